"""The GPT storyteller's state while it writes a batch of stories."""

from inspect import signature
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers.cache_utils import DynamicCache, DynamicLayer

from vstory.core.batching import cut
from vstory.models.batches import Pictures, indices
from vstory.models.gpt.layout import Segment

if TYPE_CHECKING:
    from vstory.models.gpt.model import GptStoryteller

Past = list[Tensor]  # one row's keys and values, layer after layer, each [positions, heads, width]


class GptWriter:
    """A `Writer`. It reads the rows that training does, with the model's own passages in them."""

    def __init__(self, model: "GptStoryteller", pictures: Pictures) -> None:
        self.model, self.decoder = model, CachedDecoder(model.decoder, len(pictures.lengths))
        self.encoded = model.encode(pictures)
        self.layout = model.make_layout(pictures.lengths, self.encoded)
        self.marks = model.mark_images(pictures, self.layout)  # [images, hidden]
        self.features = model.embed_features(self.encoded, self.marks, self.layout)
        self.tokens: list[list[int]] = [[] for _ in self.marks]  # each image's passage, so far
        self.stories = cut(list(range(len(self.marks))), pictures.lengths)  # each one's images
        self.read: dict[int, list[Segment]] = {}  # by story: what the decoder has read of it

    def open(self, turn: int, before: list[list[int]]) -> Tensor:
        """Read up to the first token of each story's passage `turn`, and give its logits."""
        going_on = [row for row, story in enumerate(self.stories) if turn < len(story)]
        for row in going_on if turn else []:
            self.tokens[self.stories[row][turn - 1]] = before[row]
        inputs = self.features | self.model.embed_passages(self.encoded, self.marks, self.tokens)
        unread = {}
        for row in going_on:
            image = self.stories[row][turn]
            segments = [*self.layout.context(image, self.tokens), Segment("passage", image)]
            read = self.read.get(row, [])
            if segments[: len(read)] != read or not self.decoder.can_resume:
                self.decoder.forget(row)
                read = []
            unread[row] = torch.cat([inputs[segment] for segment in segments[len(read) :]])
            self.read[row] = segments
        logits = self.model.lm_head(self.decoder.prefill(unread))

        images = [story[min(turn, len(story) - 1)] for story in self.stories]
        self.row_marks = self.marks[indices(images, logits.device)]  # [rows, hidden]
        all_logits = logits.new_zeros(len(self.stories), logits.shape[1])
        return all_logits.index_copy(0, indices(going_on, logits.device), logits)

    def room(self, turn: int) -> list[int]:
        return [
            self.layout.max_new_tokens(story[turn], self.tokens) if turn < len(story) else 0
            for story in self.stories
        ]

    def step(self, tokens: Tensor, writing: Tensor) -> Tensor:
        rows = [row for row, is_writing in enumerate(writing.tolist()) if is_writing]
        embeds = self.model.decoder.get_input_embeddings()(tokens) + self.row_marks
        return self.model.lm_head(self.decoder.step(rows, embeds[indices(rows, embeds.device)]))

    def select(self, rows: Tensor) -> None:
        self.row_marks = self.row_marks[rows]
        self.decoder.select(rows.tolist())


class CachedDecoder:
    """Runs the decoder with its own cache, over rows whose passages end at different times.

    A row leaves the batch when its passage ends. Its keys and values are set aside, and join the
    next passage's batch, so that the story so far need not be read again.
    """

    def __init__(self, decoder: Any, rows: int) -> None:
        self.decoder, self.arguments = decoder, signature(decoder.forward).parameters
        self.cache: Any = None
        self.mask = torch.empty(0)  # [batch, cached positions]: false at padding
        self.in_batch: dict[int, int] = {}  # each active row's index in the cache
        self.pasts: list[Past | None] = [None] * rows
        layers = DynamicCache(config=decoder.config).layers
        self.attends = any(isinstance(layer, DynamicLayer) for layer in layers)  # Mamba doesn't
        # Resuming leaves padding inside a row. Full attention skips it, but a local window or a
        # recurrent layer would count it.
        self.can_resume = (
            "position_ids" in self.arguments
            and all(type(layer) is DynamicLayer for layer in layers)
            and not getattr(decoder.config, "window_size", None)
        )

    def prefill(self, embeds: dict[int, Tensor]) -> Tensor:
        """Start a batch of these rows, in which each reads its `embeds` [positions, hidden]."""
        self._set_aside(list(self.in_batch))
        pasts = [self.pasts[row] for row in embeds]
        self.in_batch = {row: index for index, row in enumerate(embeds)}
        self.cache = None
        if some_past := next(filter(None, pasts), None):
            filled = [past or [part[:0] for part in some_past] for past in pasts]
            parts = [_pad_left(list(part)).transpose(1, 2) for part in zip(*filled, strict=True)]
            self.cache = DynamicCache(zip(parts[::2], parts[1::2], strict=True))
            self.mask = _padding_mask([past[0] for past in filled])
        return self._read(_pad_left(list(embeds.values())), _padding_mask(list(embeds.values())))

    def step(self, rows: list[int], embeds: Tensor) -> Tensor:
        """Let these rows read one more position, `embeds` [rows, hidden]. The others leave."""
        self._set_aside([row for row in self.in_batch if row not in rows])
        kept = [self.in_batch[row] for row in rows]
        if kept != list(range(len(self.mask))):
            self.cache.reorder_cache(indices(kept, embeds.device))
            self.mask = self.mask[indices(kept, embeds.device)]
        self.in_batch = {row: index for index, row in enumerate(rows)}
        return self._read(embeds[:, None], self.mask.new_ones(len(rows), 1))

    def select(self, rows: list[int]) -> None:
        """Keep these rows, in this order."""
        self.pasts = [self.pasts[row] for row in rows]
        active = self.in_batch
        self.in_batch = {new: active[old] for new, old in enumerate(rows) if old in active}

    def forget(self, row: int) -> None:
        self.pasts[row] = None
        self.in_batch.pop(row, None)

    def _set_aside(self, rows: list[int]) -> None:
        """Copy these rows' keys and values from the cache to `pasts`, without the padding."""
        if not self.can_resume or not rows:
            return
        masks = self.mask.tolist()
        # Each part is [batch, heads, positions, width].
        parts = [part for layer in self.cache.layers for part in (layer.keys, layer.values)]
        for row in rows:
            index = self.in_batch[row]
            positions = [position for position, is_real in enumerate(masks[index]) if is_real]
            real = indices(positions, self.mask.device)
            self.pasts[row] = [part[index].transpose(0, 1)[real] for part in parts]

    def _read(self, embeds: Tensor, mask: Tensor) -> Tensor:
        """Add `embeds` [batch, positions, hidden] to the cache, and give the last hidden state."""
        self.mask = mask if self.cache is None else torch.cat([self.mask, mask], dim=1)
        options = {"attention_mask": (self.mask if self.attends else mask).long()}
        if "position_ids" in self.arguments:
            positions = (self.mask.cumsum(1) - 1).clamp(min=0)
            options["position_ids"] = positions[:, -mask.shape[1] :]
        output = self.decoder(inputs_embeds=embeds, cache=self.cache, use_cache=True, **options)
        self.cache = output.cache
        return output.last_hidden_state[:, -1]


def _pad_left(rows: list[Tensor]) -> Tensor:
    return pad_sequence(rows, batch_first=True, padding_side="left")


def _padding_mask(rows: list[Tensor]) -> Tensor:
    """Give [rows, positions], which is false where `_pad_left` pads."""
    return _pad_left([row.new_ones(len(row), dtype=torch.bool) for row in rows])
