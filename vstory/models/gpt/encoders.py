"""Global and local features, through feed-forward encoders into GPT-2's embedding space."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import accumulate
from typing import cast

import torch
from torch import Tensor, nn

from vstory.core.batching import cut
from vstory.models.batches import Pictures
from vstory.models.data import Example, Features
from vstory.models.gpt.settings import GptSettings
from vstory.models.padding import indices
from vstory.models.settings import CAST_STORES, CHARACTER_STORES, is_pooled
from vstory.models.standardise import Standardise

LOCAL_STORES = ("oracle", "obj")  # in the order that they take within an image


def stores_read(stores: Collection[str]) -> list[str]:
    """Those of a run's stores that GPT-2 reads, the ones with a vector per image first."""
    others = (store for store in (*LOCAL_STORES, *CHARACTER_STORES) if store in stores)
    return [*filter(is_pooled, stores), *others]


@dataclass(frozen=True)
class Encoded:
    images: Tensor  # [images, width]
    local: Tensor  # [rows, width], image after image
    counts: tuple[int, ...]  # local rows per image
    is_person: tuple[bool, ...]  # per local row

    def with_leading(self, rows: Tensor) -> "Encoded":
        """With `rows` [images, count, width] before each image's local features."""
        local, count = self.local.split(list(self.counts)), rows.shape[1]
        persons = cut(list(self.is_person), self.counts)
        return Encoded(
            self.images,
            torch.cat([each for pair in zip(rows, local, strict=True) for each in pair]),
            tuple(count + own for own in self.counts),
            tuple(each for own in persons for each in [False] * count + own),
        )


class FeatureEncoder(nn.Module):
    def __init__(self, width: int, hidden: int, settings: GptSettings) -> None:
        super().__init__()
        self.standardise = Standardise(width)
        first, dropout = nn.Linear(width, hidden), nn.Dropout(settings.encoder_dropout)
        if settings.encoder == "linear":
            self.layers = nn.Sequential(first, nn.LeakyReLU(), dropout)
        else:
            self.layers = nn.Sequential(first, nn.GELU(), dropout, nn.Linear(hidden, hidden))

    def forward(self, values: Tensor) -> Tensor:
        return self.layers(self.standardise(values))


class Encoders(nn.ModuleDict):
    """One encoder per store."""

    def __init__(self, widths: dict[str, int], hidden: int, settings: GptSettings) -> None:
        super().__init__({s: FeatureEncoder(n, hidden, settings) for s, n in widths.items()})

    def fit(self, features: Features, training: list[Example]) -> None:
        for store, encoder in self.items():
            cast(FeatureEncoder, encoder).standardise.fit(features, store, training)

    def standardised(self, pictures: Pictures) -> Tensor:
        """[images, widths]: the stores with a vector per image, side by side."""
        scales = {s: self.get_submodule(f"{s}.standardise") for s in self if is_pooled(s)}
        return torch.cat([scale(pictures.features[s].values) for s, scale in scales.items()], 1)

    def forward(self, pictures: Pictures) -> Encoded:
        encoded = {s: encode(pictures.features[s].values) for s, encode in self.items()}
        first, *further = (encoded[store] for store in self if is_pooled(store))
        images = sum(further, first)
        for store in (store for store in CHARACTER_STORES if store in self):
            # A person who lacks the feature, such as a face, has no row, and gets nothing added.
            owners = indices(_owners(pictures, store), images.device)
            encoded["obj"] = encoded["obj"].index_add(0, owners, encoded[store])
        for store in (store for store in CAST_STORES if store in self):
            # The image opens its passage, and there the slots are at hand without a search.
            counts = pictures.features[store].counts
            homes = [image for image, count in enumerate(counts) for _ in range(count)]
            images = images.index_add(0, indices(homes, images.device), encoded[store])
        local = [store for store in LOCAL_STORES if store in self]
        by_image: list[list[int]] = [[] for _ in images]
        is_person: list[bool] = []
        for rows in (pictures.features[store] for store in local):
            places = list(range(len(is_person), len(is_person) + len(rows.values)))
            for image, own in zip(by_image, cut(places, rows.counts), strict=True):
                image += own
            is_person += rows.is_person or [False] * len(places)
        order = [row for image in by_image for row in image]
        values = torch.cat([images[:0], *(encoded[store] for store in local)])
        return Encoded(
            images,
            values[indices(order, images.device)],
            tuple(map(len, by_image)),
            tuple(is_person[row] for row in order),
        )


def _owners(pictures: Pictures, store: str) -> list[int]:
    """For each row of a character feature, its person's row among the batch's objects."""
    rows, firsts = pictures.features[store], accumulate(pictures.features["obj"].counts, initial=0)
    by_image = cut(list(rows.detections), rows.counts)
    return [first + place for first, own in zip(firsts, by_image, strict=False) for place in own]
