"""TAPM (Yu et al. 2021): context from the neighbouring images, and a phase of adaptation."""

from dataclasses import replace
from statistics import fmean
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, normalize

from vstory.core.batching import cut
from vstory.models.batches import Batch, Pictures
from vstory.models.gpt.encoders import LOCAL_STORES, Encoded
from vstory.models.gpt.model import GptStoryteller
from vstory.models.gpt.settings import TapmSettings
from vstory.models.losses import STORY, Phase, with_first_phase
from vstory.models.padding import indices, padded
from vstory.models.settings import Recipe
from vstory.models.storyteller import Term

_ADAPTATION = "adaptation"
_OFFSETS = (-1, 0, 1)  # past, present and future
_AROUND = (-2, -1, 1, 2)  # the images that give a context token each


def neighbours(lengths: tuple[int, ...], offset: int) -> list[int]:
    """For each image, the one at `offset` from it in its sequence, or -1."""
    return [
        images[place + offset] if 0 <= place + offset < len(images) else -1
        for images in cut(list(range(sum(lengths))), lengths)
        for place in range(len(images))
    ]


def ranking_loss(images: Tensor, passages: Tensor, wanted: list[int], margin: float) -> Tensor:
    """The mean of max(0, margin + cos(image, another passage) - cos(image, its wanted passage)).

    `images` is [images, width], `passages` [passages, width], and `wanted` -1 where there is none.
    """
    kept = [image for image, passage in enumerate(wanted) if passage >= 0]
    rows, right = padded([kept, [wanted[image] for image in kept]], 0, images.device)
    cosines = normalize(images[rows].float()) @ normalize(passages.float()).T
    hinges = (margin + cosines - cosines.gather(1, right[:, None])).clamp(min=0)
    return hinges.scatter(1, right[:, None], 0).sum() / max(1, len(kept) * (len(passages) - 1))


class ContextTokens(nn.Module):
    """Five tokens for each image: its story's mean, and the two images on either side."""

    COUNT = 1 + len(_AROUND)

    def __init__(self, width: int) -> None:
        super().__init__()
        self.projections = nn.ModuleList(nn.Linear(width, width) for _ in range(self.COUNT))

    def forward(self, own: Tensor, lengths: tuple[int, ...]) -> Tensor:
        """From [images, width] to [images, 5, width], with zeros beyond the story's ends."""
        whole, *around = (project(own) for project in self.projections)
        tokens = [torch.cat([s.mean(0).expand_as(s) for s in whole.split(list(lengths))])]
        for offset, values in zip(_AROUND, around, strict=True):
            or_none = torch.cat([values, torch.zeros_like(values[:1])])
            places = indices(neighbours(lengths, offset), own.device)
            tokens.append(embedding(places % len(or_none), or_none))
        return torch.stack(tokens, 1)


class Tapm(GptStoryteller):
    def __init__(self, recipe: Recipe, assets: dict[str, Any]) -> None:
        super().__init__(recipe, assets)
        self.tapm = recipe.settings(TapmSettings, recipe.objective)
        width = self.decoder.config.n_embd
        if self.tapm.context_tokens:
            has_local = any(store in self.encoders for store in LOCAL_STORES)
            self.contexts = nn.ModuleList(ContextTokens(width) for _ in range(1 + has_local))
        else:
            self.context = nn.Sequential(
                nn.Linear(3 * width, width), nn.GELU(), nn.Linear(width, width)
            )
        self.projections = nn.ModuleList(nn.Linear(width, width) for _ in _OFFSETS)

    def phases(self) -> list[Phase]:
        return with_first_phase(_ADAPTATION, self.tapm.pretrain_share)

    def forward(self, batch: Batch, phase: Phase = STORY) -> dict[str, Tensor]:
        if phase.name != _ADAPTATION:
            return super().forward(batch, phase)
        images = self._image_vectors(self.encode(batch.pictures))
        lengths = batch.pictures.lengths
        whole = batch.whole or cut(list(batch.passages), lengths)
        # A passage's twin is no negative.
        texts = list(dict.fromkeys(passage for story in whole for passage in story))
        passages = self._passage_vectors(texts)
        places = [*map(texts.index, batch.passages), -1]
        losses = []
        for offset, project in zip(_OFFSETS, self.projections, strict=True):
            wanted = [places[image] for image in neighbours(lengths, offset)]
            # The loop weighs a part of a batch by its stories, and this is a mean over images.
            own, usual = (fmean(n - abs(offset) for n in of) for of in (lengths, map(len, whole)))
            loss = ranking_loss(project(images), passages, wanted, self.tapm.margin)
            losses.append(loss * (own / usual if usual else 1))
        loss = torch.stack(losses).sum()
        return {"loss": loss, _ADAPTATION: loss}

    def terms(self, batch: Batch, phase: Phase) -> dict[str, Term]:
        return {} if phase.name == _ADAPTATION else super().terms(batch, phase)

    def encode(self, pictures: Pictures) -> Encoded:
        encoded = super().encode(pictures)
        if self.tapm.context_tokens:
            return self._with_context_tokens(pictures, encoded)
        own = encoded.images
        or_none = torch.cat([own, torch.zeros_like(own[:1])])
        around = padded(
            [neighbours(pictures.lengths, offset) for offset in _OFFSETS], 0, own.device
        )
        return replace(
            encoded,
            images=own + self.context(embedding(around.T % len(or_none), or_none).flatten(1)),
        )

    def _with_context_tokens(self, pictures: Pictures, encoded: Encoded) -> Encoded:
        """They stand before the image's local features: the global feature's, then the boxes'."""
        local = encoded.local.split(list(encoded.counts))
        means = torch.stack([rows.sum(0) / max(1, len(rows)) for rows in local])
        features = zip(self.contexts, (encoded.images, means), strict=False)
        tokens = [context(own, pictures.lengths) for context, own in features]
        return encoded.with_leading(torch.cat(tokens, 1))

    def _local_counts(self, pictures: Pictures) -> tuple[int, ...]:
        added = ContextTokens.COUNT * len(self.contexts) if self.tapm.context_tokens else 0
        return tuple(count + added for count in super()._local_counts(pictures))

    def _image_vectors(self, encoded: Encoded) -> Tensor:
        pool = torch.cat([encoded.images, encoded.local])
        local = cut(list(range(len(encoded.images), len(pool))), encoded.counts)
        return self._mean_state(pool, [[image, *rows] for image, rows in enumerate(local)])

    @torch.no_grad()
    def _passage_vectors(self, texts: list[str]) -> Tensor:
        # The end token comes first, so that an empty passage has a vector too.
        rows = [[self.vocabulary.END, *tokens] for tokens in self.vocabulary.encode(texts)]
        vectors = self._mean_state(self.decoder.wte.weight, rows)
        return vectors - vectors.mean(0)  # GPT-2's states share an offset that swamps a cosine

    def _mean_state(self, pool: Tensor, rows: list[list[int]]) -> Tensor:
        """GPT-2's mean output for each row of `pool`'s vectors, read alone."""
        rows = [row[: self.window] for row in rows]
        states = self.read(pool, rows).float().split(list(map(len, rows)))
        return torch.stack([each.mean(0) for each in states])
