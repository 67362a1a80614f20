"""A sequence's characters, numbered by first appearance: a storyteller's input about them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from vstory.core.assignment import everyone
from vstory.core.boxes import Box
from vstory.corpus.records import Image, Sequence

SLOTS = 16


@dataclass(frozen=True)
class Cast:
    names: tuple[str | None, ...]  # by slot; None for someone whom no portrait or label names
    boxes: tuple[dict[int, Box | None], ...]  # per image, by the slots of those shown, in order

    @classmethod
    def of(cls, sequence: Sequence) -> Self:
        """From its appearances, which are labels or tracks. Bystanders get no slot."""
        characters = everyone(sequence.shown() or [])[:SLOTS]
        names = {character.id: character.name for character in sequence.characters}
        boxes: list[dict[int, Box | None]] = [{} for _ in sequence.images]
        for shown, people in zip(
            boxes, sequence.appearances.people if sequence.appearances else (), strict=False
        ):
            here = {person.character: person.box for person in people if person.main}
            shown.update({slot: here[who] for slot, who in enumerate(characters) if who in here})
        return cls(tuple(map(names.get, characters)), tuple(boxes))

    def presence(self) -> np.ndarray:
        """V [images, slots], of +1 and -1."""
        rows = [[slot in shown for slot in range(len(self.names))] for shown in self.boxes]
        return np.array(rows, int).reshape(len(self.boxes), -1 if self.names else 0) * 2 - 1


def casts_by_images(images: list[Image], sequences: list[Sequence]) -> dict[tuple[str, ...], Cast]:
    """By the images' hashes. Of two sequences with the same pictures, one with labels counts."""
    hashes = {image.id: image.hash for image in images}
    casts: dict[tuple[str, ...], Cast] = {}
    for sequence in sorted(sequences, key=lambda each: each.appearances is None):
        casts.setdefault(tuple(hashes[image] for image in sequence.images), Cast.of(sequence))
    return casts
