"""Image features into GPT-2."""

import logging
from functools import partial
from itertools import accumulate
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout
from transformers import AutoTokenizer, GPT2Config, GPT2Model

from vstory.core.batching import batched, cut
from vstory.models.batches import Batch, Pictures
from vstory.models.data import Example, Features
from vstory.models.decoding import END
from vstory.models.gpt import layout
from vstory.models.gpt.encoders import LOCAL_STORES, Encoded, Encoders, stores_read
from vstory.models.gpt.reading import read_rows
from vstory.models.gpt.sampled_softmax import SampledSoftmax
from vstory.models.gpt.settings import GptSettings
from vstory.models.gpt.sliding import SlidingWriter, broken_up, slide
from vstory.models.gpt.vocabulary import GptVocabulary
from vstory.models.gpt.writer import GptWriter
from vstory.models.losses import States
from vstory.models.padding import indices
from vstory.models.settings import Recipe, is_pooled
from vstory.models.slots import with_slot_numbers
from vstory.models.storyteller import TokenStoryteller, storyteller_settings
from vstory.runtime.hub import loading
from vstory.runtime.pretrained import load_transformer

log = logging.getLogger(__name__)

_ARCHITECTURE = ("n_positions", "n_embd", "n_layer", "n_head", "n_inner", "activation_function")


class GptStoryteller(TokenStoryteller):
    """GPT-2 reads the images' features, and writes a passage for each."""

    Settings, params_section = GptSettings, "gpt"

    def __init__(self, recipe: Recipe, assets: dict[str, Any]) -> None:
        super().__init__(recipe, assets)
        self.vocabulary = GptVocabulary.from_json(assets["vocabulary"])
        config = GPT2Config(
            **assets["architecture"],
            resid_pdrop=self.settings.decoder_dropout,
            embd_pdrop=self.settings.decoder_dropout,
            attn_pdrop=self.settings.decoder_dropout,
            vocab_size=len(self.vocabulary),
            bos_token_id=None,
            eos_token_id=None,
        )
        self.window: int = config.n_positions
        self.decoder = GPT2Model(config)
        self.encoders = Encoders(assets["widths"], config.n_embd, self.settings)
        self._sampled: SampledSoftmax | None = None
        if self.settings.image_on_tokens:
            pooled = sum(width for store, width in assets["widths"].items() if is_pooled(store))
            self.on_tokens = nn.Linear(pooled, config.n_embd, bias=False)
            nn.init.zeros_(self.on_tokens.weight)  # so that it starts as the language model was
        else:
            self.image_marks = nn.Embedding(layout.most_images(self.window), config.n_embd)
            nn.init.normal_(self.image_marks.weight, std=0.1)

    @classmethod
    def targets(cls, features: Features, examples: list[Example]) -> list[Example]:
        return with_slot_numbers(features, examples)

    @classmethod
    def create(cls, recipe: Recipe, features: Features, training: list[Example]) -> Self:
        settings = storyteller_settings(cls, recipe)
        depth = {"n_layer": settings.layers} if settings.layers else {}
        pretrained = load_transformer(GPT2Model, "gpt.model", settings.model, **depth)
        with loading("gpt.model", settings.model):
            tokenizer: Any = AutoTokenizer.from_pretrained(settings.model)
        passages = [passage for example in training for passage in example.passages]
        vocabulary, table = GptVocabulary.build(
            tokenizer.backend_tokenizer,
            tokenizer.eos_token_id,
            pretrained.wte.weight.detach(),
            passages,
            cut=settings.vocabulary == "corpus",
            placeholders=settings.placeholder_tokens,
        )
        widths = {s: features.stores[s].width for s in stores_read(features.stores)}
        architecture = {key: getattr(pretrained.config, key) for key in _ARCHITECTURE}
        if architecture["activation_function"] == "gelu_new":  # the same function, in one kernel
            architecture["activation_function"] = "gelu_pytorch_tanh"
        assets = {
            "vocabulary": vocabulary.to_json(),
            "architecture": architecture,
            "widths": widths,
        }
        model = cls(recipe, assets)
        model.decoder.load_state_dict(pretrained.state_dict() | {"wte.weight": table})
        model.encoders.fit(features, training)
        if settings.softmax_samples:
            used = (token for passage in vocabulary.encode(passages) for token in passage)
            model._sampled = SampledSoftmax(used, len(vocabulary), settings.softmax_samples)
        model._report_overflow(features, training)
        return model

    def width(self) -> int:
        return self.assets["architecture"]["n_embd"]

    def encode(self, pictures: Pictures) -> Encoded:
        """The features in GPT-2's embedding space. Override it to change what GPT-2 sees."""
        return self.encoders(pictures)

    def states(self, batch: Batch, with_text: bool = True) -> States:
        encoded = self.encode(batch.pictures)
        pool, rows, targets = (
            self._story_rows(batch, encoded) if with_text else (encoded.local[:0], [], [])
        )
        by_sequence = cut(self._persons(batch.pictures, encoded), batch.pictures.lengths)
        casts = {
            place: images
            for place, images in enumerate(by_sequence)
            if self.added_loss and self.added_loss.reads_persons(list(map(len, images)))
        }
        # The persons share the stories' pass, since a second one would cast every weight again.
        persons = [image for cast in casts.values() for image in cast]
        pool, rows, places = self._add_persons(batch.pictures, encoded, persons, pool, rows)
        scored = [place for place, target in enumerate(targets) if target != layout.NO_TARGET]
        hidden = self.read(pool, rows, scored + places)
        right = indices([targets[place] for place in scored], hidden.device)
        ends = (right == END).long()
        tokens = hidden[: len(scored)]
        logits, right = self._logits(tokens, right) if with_text else (tokens, right)
        return States(
            encoded.images,
            tokens,
            logits,
            right,
            ends.cumsum(0) - ends,
            hidden[len(scored) :],
            {place: list(map(len, images)) for place, images in casts.items()},
        )

    def count_tokens(self, batch: Batch) -> int:
        rows, tokens = self._prefixes(batch.pictures), self.vocabulary.encode(list(batch.passages))
        _, targets = layout.with_text(rows, tokens, 0, END, self.window)
        return sum(target != layout.NO_TARGET for row in targets for target in row)

    def similarities(self, pictures: Pictures) -> Tensor | None:
        encoded = self.encode(pictures)
        if self.added_loss is None or not any(persons := self._persons(pictures, encoded)):
            return None
        states = self.read(*self._add_persons(pictures, encoded, persons, encoded.local[:0], []))
        return self.added_loss.similarities(list(states.split(list(map(len, persons)))))

    def writer(self, pictures: Pictures) -> GptWriter:
        rows = self._prefixes(pictures)
        is_whole = self.settings.context == "story"
        stories = cut(rows, [1] * len(rows) if is_whole else pictures.lengths)
        marks = self._marks(pictures, rows)
        kind = SlidingWriter if self.settings.context == "sliding" else GptWriter
        return kind(self.decoder, marks, self._pool(self.encode(pictures), marks), stories)

    def text(self, tokens: list[int]) -> str:
        return self.vocabulary.decode(tokens)

    def person_tokens(self) -> dict[int, str]:
        return self.vocabulary.people()

    def _logits(self, states: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        states = dropout(states, self.settings.output_dropout, self.training)
        if self.training and self._sampled:
            return self._sampled(states, self.decoder.wte.weight, targets)
        return (states @ self.decoder.wte.weight.T).float(), targets

    def _prefixes(self, pictures: Pictures) -> list[layout.Prefix]:
        alone = (1,) * sum(pictures.lengths)
        lengths = pictures.lengths if self.settings.context == "story" else alone
        return layout.prefixes(lengths, self._local_counts(pictures), self.window)

    def _local_counts(self, pictures: Pictures) -> tuple[int, ...]:
        """What `encode` will give as its `counts`."""
        counts = [pictures.features[s].counts for s in LOCAL_STORES if s in self.encoders]
        return tuple(sum(each[image] for each in counts) for image in range(sum(pictures.lengths)))

    def _persons(self, pictures: Pictures, encoded: Encoded) -> list[list[int]]:
        """The boxes of each image that the added loss compares, as rows of the local features."""
        loss, kept = self.added_loss, set(range(len(encoded.local)))
        if not loss or loss.person_boxes == "persons":
            kept = {row for row in kept if encoded.is_person[row]}
        if loss and loss.person_states == "story":  # the window may not hold every box
            first = len(encoded.images)
            kept &= {place - first for row in self._prefixes(pictures) for place in row.positions}
        by_image = cut(list(range(len(encoded.local))), encoded.counts)
        return [[row for row in rows if row in kept] for rows in by_image]

    def _add_persons(
        self,
        pictures: Pictures,
        encoded: Encoded,
        persons: list[list[int]],
        pool: Tensor,
        rows: list[list[int]],
    ) -> tuple[Tensor, list[list[int]], list[int]]:
        """The stories' pool and rows with what the persons need, and each person's place."""
        how = self.added_loss.person_states if self.added_loss else "alone"
        if how == "story":
            if not rows:
                prefixes = self._prefixes(pictures)
                pool = self._pool(encoded, self._marks(pictures, prefixes))
                rows = [prefix.positions for prefix in prefixes]
            homes: dict[int, int] = {}
            for place, position in enumerate(position for row in rows for position in row):
                homes.setdefault(position - len(encoded.images), place)
            return pool, rows, [homes[row] for image in persons for row in image]
        # Each image's persons are read alone and unmarked, so that position can't tell their order.
        start = [self.decoder.wte.weight[END][None]] if how == "prefixed" else []
        lead, first = [len(pool) + len(encoded.local)] * len(start), len(pool)
        own = [[*lead, *(first + row for row in image)] for image in persons if image]
        begins = accumulate(map(len, own), initial=sum(map(len, rows)))
        places = [
            begin + n
            for begin, row in zip(begins, own, strict=False)
            for n in range(len(lead), len(row))
        ]
        return torch.cat([pool, encoded.local, *start]), rows + own, places

    def _marks(self, pictures: Pictures, rows: list[layout.Prefix]) -> Tensor:
        """[images, width], added to an image's features and passage so that they belong together.

        It is a projection of the image itself, or else an embedding of its place in the row.
        """
        if self.settings.image_on_tokens:
            values = self.encoders.standardised(pictures)
            return self.on_tokens(dropout(values, self.settings.encoder_dropout, self.training))
        turns = [turn for row in rows for turn in range(len(row.images))]
        return self.image_marks(indices(turns, self.image_marks.weight.device))

    def _pool(
        self, encoded: Encoded, marks: Tensor, tokens: list[list[int]] | None = None
    ) -> Tensor:
        """[global + local features + tokens, width], each with its image's mark added."""
        as_tensor = partial(indices, device=encoded.images.device)
        counts = [*[1] * len(marks), *encoded.counts, *map(len, tokens or [])]
        owners = [place % len(marks) for place, count in enumerate(counts) for _ in range(count)]
        read = as_tensor([token for passage in tokens or [] for token in passage])
        # A sparse gradient is added into the logits' dense one, which saves a whole table of zeros.
        words = nn.functional.embedding(read, self.decoder.wte.weight, sparse=read.is_cpu)
        added = nn.functional.embedding(as_tensor(owners), marks)
        return torch.cat([encoded.images, encoded.local, words]) + added

    def _story_rows(
        self, batch: Batch, encoded: Encoded
    ) -> tuple[Tensor, list[list[int]], list[int]]:
        """A pool, each story's places in it, and what each place of all stories should predict."""
        rows, tokens = self._prefixes(batch.pictures), self.vocabulary.encode(list(batch.passages))
        first_token = len(encoded.images) + len(encoded.local)
        positions, targets = layout.with_text(rows, tokens, first_token, END, self.window)
        if self.settings.context == "sliding":
            lengths = broken_up(batch, self.settings.context_dropout * self.training)
            positions, targets = slide(positions, targets, lengths, self.window)
        pool = self._pool(encoded, self._marks(batch.pictures, rows), tokens)
        return pool, positions, [target for row in targets for target in row]

    def read(self, pool: Tensor, rows: list[list[int]], wanted: list[int] | None = None) -> Tensor:
        """GPT-2's output for each row of `pool`'s vectors, read alone: [places, width]."""
        places = [place for row in rows for place in row]
        if not places:
            return pool[:0]
        inputs = nn.functional.embedding(indices(places, pool.device), pool)
        return read_rows(self.decoder, inputs, list(map(len, rows)), wanted)

    def _report_overflow(self, features: Features, training: list[Example]) -> None:
        too_long = 0
        for batch in map(features.batch, batched(training, 256)):
            tokens = self.vocabulary.encode(list(batch.passages))
            rows = self._prefixes(batch.pictures)
            too_long += sum(layout.overflows(row, tokens, self.window) for row in rows)
        if too_long:
            log.warning(
                "%d training texts overflow GPT-2's window, and their passages are cut to fit. "
                "With gpt.context: sliding, only a passage longer than the window is cut.",
                too_long,
            )
