"""Feed-forward encoders, which take image features into the decoder's embedding space."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn

from vstory.core.batching import cut
from vstory.core.errors import SettingError
from vstory.models.batches import FeatureRows, Pictures, indices
from vstory.models.data import Example, Features, Standardise
from vstory.models.gpt.settings import GptSettings
from vstory.models.settings import BOX_STORE, CAST_STORES, CHARACTER_STORES, is_pooled


@dataclass(frozen=True)
class Encoded:
    """A batch's features, as input vectors of the decoder."""

    images: Tensor  # [images, hidden]: the global features
    local: Tensor  # [rows, hidden]: the local features, image after image
    counts: tuple[int, ...]  # local rows per image
    is_person: tuple[bool, ...]  # per local row

    def local_by_image(self) -> tuple[Tensor, ...]:
        """Give a tensor [local features, hidden] for each image."""
        return self.local.split(list(self.counts))

    def pick_boxes(self, by_image: Sequence[Tensor], which: str) -> list[Tensor]:
        """From a vector per local feature of each image, keep those of "persons", or "all".

        An image may have fewer vectors than features, since a row drops the last ones for room.
        """
        picked = []
        for vectors, flags in zip(by_image, cut(list(self.is_person), self.counts), strict=True):
            kept = [n for n in range(len(vectors)) if flags[n] or which == "all"]
            picked.append(vectors[indices(kept, vectors.device)])
        return picked

    def with_leading(self, vectors: Tensor | Sequence[Tensor]) -> "Encoded":
        """Put `vectors`, a tensor [count, hidden] for each image, before its local features."""
        return _join(self.images, [_as_rows(vectors), self._local_rows()])

    def with_trailing(self, vectors: Tensor | Sequence[Tensor]) -> "Encoded":
        """Put such vectors after each image's local features."""
        return _join(self.images, [self._local_rows(), _as_rows(vectors)])

    def _local_rows(self) -> FeatureRows:
        return FeatureRows(self.local, self.counts, self.is_person)


def _as_rows(by_image: Tensor | Sequence[Tensor]) -> FeatureRows:
    return FeatureRows(torch.cat(list(by_image)), tuple(map(len, by_image)))


class FeatureEncoder(nn.Module):
    """Takes one store's rows from [rows, width] to [rows, hidden]."""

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
    """One `FeatureEncoder` per store, by the store's name."""

    def __init__(
        self,
        widths: dict[str, int],
        local_stores: tuple[str, ...],
        hidden: int,
        settings: GptSettings,
    ) -> None:
        super().__init__()
        for store, width in widths.items():
            self[store] = FeatureEncoder(width, hidden, settings)
        self.local_stores = [store for store in local_stores if store in widths]
        self.global_stores = [s for s in widths if is_pooled(s) and s not in local_stores]
        self.global_width = sum(widths[store] for store in self.global_stores)
        self.has_boxes = BOX_STORE in widths

    @staticmethod
    def check_stores(stores: Collection[str], run: str) -> None:
        """Refuse a run that has no global feature, or a character feature without its boxes."""
        key = f"runs.{run}.stores"
        if not any(map(is_pooled, stores)):
            raise SettingError(key, "gpt needs the store global.", "Add it, or one of `features`.")
        for store in CHARACTER_STORES:
            if store in stores and BOX_STORE not in stores:
                raise SettingError(key, f"{store} needs the store {BOX_STORE}.", "Add it.")

    def fit(self, features: Features, training: list[Example]) -> None:
        """Take each store's mean and spread from the training images."""
        for store in self:
            self._standardise(store).fit(features, store, training)

    def global_features(self, pictures: Pictures) -> Tensor:
        """Give the standardised global features side by side: [images, global_width]."""
        stores, features = self.global_stores, pictures.features
        return torch.cat([self._standardise(store)(features[store].values) for store in stores], 1)

    def forward(self, pictures: Pictures) -> Encoded:
        features = pictures.features
        encoded = {store: self[store](features[store].values) for store in self}  # [rows, hidden]
        images = torch.stack([encoded[store] for store in self.global_stores]).sum(0)
        for store in self:
            if store in CHARACTER_STORES:
                # It is added to its person's box. A person who lacks it has no row.
                boxes = indices(_box_rows(features[store], features[BOX_STORE]), images.device)
                encoded[BOX_STORE] = encoded[BOX_STORE].index_add(0, boxes, encoded[store])
            if store in CAST_STORES:
                # Who is shown is added to the image too, which stands right before its passage.
                owners = indices(features[store].images(), images.device)
                images = images.index_add(0, owners, encoded[store].to(images.dtype))
        local = [
            FeatureRows(encoded[store], features[store].counts, features[store].is_person)
            for store in self.local_stores
        ]
        return _join(images, local)

    def _standardise(self, store: str) -> Any:
        return self[store].standardise


def _box_rows(characters: FeatureRows, boxes: FeatureRows) -> list[int]:
    """For each row of a character feature, find its person's row among the batch's boxes."""
    first_box = list(accumulate(boxes.counts, initial=0))
    pairs = zip(characters.images(), characters.detections, strict=True)
    return [first_box[image] + detection for image, detection in pairs]


def _join(images: Tensor, kinds: list[FeatureRows]) -> Encoded:
    """Gather several kinds of local features image after image, in their order within each."""
    values = torch.cat([images[:0], *(kind.values for kind in kinds)])
    owners = [image for kind in kinds for image in kind.images()]
    is_person = [flag for kind in kinds for flag in kind.is_person or [False] * len(kind.values)]
    order = sorted(range(len(owners)), key=owners.__getitem__)
    return Encoded(
        images=images,
        local=values[indices(order, images.device)],
        counts=tuple(sum(kind.counts[image] for kind in kinds) for image in range(len(images))),
        is_person=tuple(is_person[row] for row in order),
    )
