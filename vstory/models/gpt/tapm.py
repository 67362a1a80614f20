"""TAPM (Yu et al. 2021): context from the neighbouring images, and a first phase of adaptation.

In that phase the decoder is frozen, and three projections of each image learn to match the
passage before it, its own passage, and the one after it.
"""

from dataclasses import replace
from statistics import fmean
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, normalize

from vstory.core.batching import cut
from vstory.models.batches import Batch, Pictures, indices
from vstory.models.decoding import END
from vstory.models.gpt.encoders import Encoded
from vstory.models.gpt.model import GptStoryteller
from vstory.models.gpt.settings import TapmSettings
from vstory.models.losses import STORY, Phase
from vstory.models.settings import Recipe

_ADAPTATION = "adaptation"
_OFFSETS = (-1, 0, 1)  # past, present and future
_AROUND = (-2, -1, 1, 2)  # the images that give a context token each


def neighbours(lengths: tuple[int, ...], offset: int) -> list[int]:
    """For each image, find the one at `offset` from it in its sequence, or -1."""
    return [
        images[index + offset] if 0 <= index + offset < len(images) else -1
        for images in cut(list(range(sum(lengths))), lengths)
        for index in range(len(images))
    ]


def shifted(vectors: Tensor, lengths: tuple[int, ...], offset: int) -> Tensor:
    """Give each image its neighbour's row of `vectors` [images, hidden], or zeros."""
    with_zeros = torch.cat([torch.zeros_like(vectors[:1]), vectors])
    return embedding(indices(neighbours(lengths, offset), vectors.device) + 1, with_zeros)


def ranking_loss(images: Tensor, passages: Tensor, wanted: list[int], margin: float) -> Tensor:
    """Take the mean of max(0, margin + cos(image, other passage) - cos(image, wanted passage)).

    `images` is [images, hidden], `passages` [passages, hidden], and `wanted` is -1 for none.
    """
    kept = [image for image, passage in enumerate(wanted) if passage >= 0]
    right = indices([wanted[image] for image in kept], images.device)[:, None]
    kept_images = images[indices(kept, images.device)]
    cosines = normalize(kept_images.float()) @ normalize(passages.float()).T  # [kept, passages]
    hinges = (margin + cosines - cosines.gather(1, right)).clamp(min=0)
    return hinges.scatter(1, right, 0).sum() / max(1, len(kept) * (len(passages) - 1))


class ContextTokens(nn.Module):
    """Five vectors for each image: its story's mean, and the two images on either side."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.projections = nn.ModuleList(nn.Linear(hidden, hidden) for _ in range(1 + len(_AROUND)))

    def forward(self, vectors: Tensor, lengths: tuple[int, ...]) -> Tensor:
        """Go from [images, hidden] to [images, 5, hidden], with zeros beyond the story's ends."""
        for_mean, *around = (project(vectors) for project in self.projections)
        means = [story.mean(0).expand_as(story) for story in for_mean.split(list(lengths))]
        others = [shifted(v, lengths, offset) for offset, v in zip(_AROUND, around, strict=True)]
        return torch.stack([torch.cat(means), *others], dim=1)


class Tapm(GptStoryteller):
    """The GPT storyteller with TAPM's encoder and its phase of adaptation."""

    own_objective = "tapm"

    def __init__(self, recipe: Recipe, assets: dict[str, Any]) -> None:
        super().__init__(recipe, assets)
        self.tapm = TapmSettings(**recipe.objective)
        hidden = self.width()
        if self.tapm.context_tokens:
            kinds = 2 if set(self.local_stores) & set(recipe.run.stores) else 1
            self.contexts = nn.ModuleList(ContextTokens(hidden) for _ in range(kinds))
        else:
            self.context = nn.Sequential(
                nn.Linear(3 * hidden, hidden), nn.GELU(), nn.Linear(hidden, hidden)
            )
        self.projections = nn.ModuleList(nn.Linear(hidden, hidden) for _ in _OFFSETS)

    def encode(self, pictures: Pictures) -> Encoded:
        encoded, lengths = super().encode(pictures), pictures.lengths
        if not self.tapm.context_tokens:
            around = torch.cat([shifted(encoded.images, lengths, n) for n in _OFFSETS], dim=1)
            return replace(encoded, images=encoded.images + self.context(around))
        # The context of the global feature, and then that of the local features' mean.
        local = [rows.sum(0) / max(1, len(rows)) for rows in encoded.local_by_image()]
        kinds = zip(self.contexts, [encoded.images, torch.stack(local)], strict=False)
        return encoded.with_leading(torch.cat([context(v, lengths) for context, v in kinds], dim=1))

    def phases(self) -> list[Phase]:
        share = self.tapm.pretrain_share
        if not share:
            return [STORY]
        return [Phase(_ADAPTATION, share, frozen=("decoder",)), Phase(STORY.name, 1 - share)]

    def forward(self, batch: Batch, phase: Phase = STORY) -> dict[str, Tensor]:
        if phase.name != _ADAPTATION:
            return super().forward(batch, phase)
        lengths = batch.pictures.lengths
        stories = batch.whole or cut(list(batch.passages), lengths)
        texts = list(dict.fromkeys(text for story in stories for text in story))  # no twins
        images = self._image_vectors(self.encode(batch.pictures))  # [images, hidden]
        passages = self._passage_vectors(texts)  # [texts, hidden]
        text_of = [*map(texts.index, batch.passages), -1]  # by image, and for "no image"
        losses = []
        for offset, project in zip(_OFFSETS, self.projections, strict=True):
            wanted = [text_of[image] for image in neighbours(lengths, offset)]
            loss = ranking_loss(project(images), passages, wanted, self.tapm.margin)
            # It is a mean over images, but a part of a split batch is weighed by its stories.
            pairs_here = fmean(lengths) - abs(offset)
            pairs_overall = fmean(map(len, stories)) - abs(offset)
            losses.append(loss * pairs_here / pairs_overall if pairs_overall else loss)
        total = torch.stack(losses).sum()
        return {"loss": total, _ADAPTATION: total}

    def _image_vectors(self, encoded: Encoded) -> Tensor:
        pairs = zip(encoded.images, encoded.local_by_image(), strict=True)
        return self._mean_states([torch.cat([image[None], local]) for image, local in pairs])

    @torch.no_grad()
    def _passage_vectors(self, texts: list[str]) -> Tensor:
        # The end token comes first, so that an empty passage has a vector too.
        rows = [self.embed_tokens([END, *tokens]) for tokens in self.vocabulary.encode(texts)]
        vectors = self._mean_states(rows)
        return vectors - vectors.mean(0)  # the states share an offset that would swamp a cosine

    def _mean_states(self, rows: list[Tensor]) -> Tensor:
        """Give the decoder's mean output for each of `rows`: [rows, hidden]."""
        outputs = self.read_rows([row[: self.window] for row in rows])
        return torch.stack([output.float().mean(0) for output in outputs])
