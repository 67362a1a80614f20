"""What a storyteller is given. Pictures and text are apart, so `write` can't see a target."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import PIL.Image
import torch
from torch import Tensor

from vstory.core.batching import cut
from vstory.data.appearances import Cast


@dataclass(frozen=True)
class FeatureRows:
    """One store's features for a batch, image after image, with no padding."""

    values: Tensor  # [rows, width]
    counts: tuple[int, ...]  # rows per image
    is_person: tuple[bool, ...] = ()  # per row, in a store of boxes
    detections: tuple[int, ...] = ()  # per row, in a store of persons: which of its image's boxes

    def images(self) -> list[int]:
        """Give each row's image, as its index in the batch."""
        return [image for image, count in enumerate(self.counts) for _ in range(count)]

    def slots_by_image(self) -> list[list[int]]:
        """List each image's character ids, from a store of one-hot ids such as `cast`."""
        return cut(self.values.argmax(1).tolist(), self.counts)


@dataclass(frozen=True)
class Pictures:
    lengths: tuple[int, ...]  # images per sequence
    features: dict[str, FeatureRows]  # by store
    seeds: tuple[int, ...]  # per sequence, from its images: for sampling
    # Only when stories are written:
    casts: tuple[Cast, ...] = ()  # per sequence, if the model or the decoding is to know them
    images: tuple[Callable[[], PIL.Image.Image], ...] = ()  # each opens its image

    def to(self, device: torch.device, non_blocking: bool = False) -> "Pictures":
        return self.apply(lambda values: values.to(device, non_blocking=non_blocking))

    def apply(self, move: Callable[[Tensor], Tensor]) -> "Pictures":
        moved = {name: replace(r, values=move(r.values)) for name, r in self.features.items()}
        return replace(self, features=moved)


@dataclass(frozen=True)
class Batch:
    pictures: Pictures
    passages: tuple[str, ...]  # one per image
    sentences: Tensor | None = None  # [images, width]: BERT's vector of each passage
    draw: tuple[int, ...] = ()  # with a sequence's own seed, it seeds what a step draws for it
    whole: tuple[tuple[str, ...], ...] = ()  # every story of the step that this is a part of
    tracks: FeatureRows | None = None  # the store `cast`, only for a loss that needs the tracks

    def to(self, device: torch.device, non_blocking: bool = False) -> "Batch":
        return self._apply(lambda values: values.to(device, non_blocking=non_blocking))

    def pin_memory(self) -> "Batch":
        return self._apply(Tensor.pin_memory)

    def _apply(self, move: Callable[[Tensor], Tensor]) -> "Batch":
        sentences = None if self.sentences is None else move(self.sentences)
        return replace(self, pictures=self.pictures.apply(move), sentences=sentences)


def indices(values: Any, device: torch.device | None = None) -> Tensor:
    """Make a tensor of integers on the device, without waiting for a GPU to finish its work."""
    return torch.tensor(values, dtype=torch.long).to(device, non_blocking=True)
