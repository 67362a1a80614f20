"""Boxes, in pixels from the upright image's top left corner: a person's regions, and pairing."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

# A store's `region` column holds indices into this list.
REGIONS = (
    "body",
    "head_from_body",
    "upper_from_body",
    "face",
    "head_from_face",
    "upper_from_face",
    "body_from_face",
)
_HEADS_WIDE, _HEADS_TALL = 3, 6
_LEAST_INSIDE = 0.6  # of a face's area
_MOST_FACES_ABOVE = 3  # room for a hat or raised arms
_MOST_FACES_TALL = 16  # about twice a standing person


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        return max(0.0, self.right - self.left)

    @property
    def height(self) -> float:
        return max(0.0, self.bottom - self.top)

    @property
    def area(self) -> float:
        return self.width * self.height

    @property
    def nonempty(self) -> bool:
        return self.width >= 1 and self.height >= 1

    def intersection(self, other: "Box") -> "Box":
        return Box(
            max(self.left, other.left),
            max(self.top, other.top),
            min(self.right, other.right),
            min(self.bottom, other.bottom),
        )

    def clip(self, width: float, height: float) -> "Box":
        return self.intersection(Box(0, 0, width, height))

    def iou(self, other: "Box") -> float:
        shared = self.intersection(other).area
        return shared / (self.area + other.area - shared) if shared else 0.0


def regions_of(person: Box, face: Box | None, width: int, height: int) -> dict[str, Box]:
    """A person's regions, clipped to the image. One that needs a missing face is left out."""
    regions = {
        "body": person,
        "head_from_body": head_from_body(person),
        "upper_from_body": upper_half(person),
    }
    if face is not None:
        head = head_from_face(person, face)
        body = body_from_head(head)
        regions |= {
            "face": face,
            "head_from_face": head,
            "upper_from_face": upper_half(body),
            "body_from_face": body,
        }
    clipped = {name: box.clip(width, height) for name, box in regions.items()}
    return {name: box for name, box in clipped.items() if box.nonempty}


def head_from_face(person: Box, face: Box) -> Box:
    """Extend a face up to the top of its person box, so that the crop takes in hair and hats."""
    return face._replace(top=min(person.top, face.top))


def body_from_head(head: Box) -> Box:
    return _from_top_centre(head, head.width * _HEADS_WIDE, head.height * _HEADS_TALL)


def head_from_body(body: Box) -> Box:
    return _from_top_centre(body, body.width / _HEADS_WIDE, body.height / _HEADS_TALL)


def upper_half(body: Box) -> Box:
    return body._replace(bottom=body.top + body.height / 2)


def _from_top_centre(box: Box, width: float, height: float) -> Box:
    centre = (box.left + box.right) / 2
    return Box(centre - width / 2, box.top, centre + width / 2, box.top + height)


def match_boxes(first: Sequence[Box], second: Sequence[Box], min_iou: float) -> dict[int, int]:
    """The index in `second` of each box of `first` that has a match."""
    ious = _table(first, second, Box.iou)
    return _assign(np.where(ious >= min_iou, ious, 0))


def assign_faces(
    persons: Sequence[Box], faces: Sequence[Box], scores: Sequence[float] | None = None
) -> dict[int, int]:
    """The index in `faces` of each person who has one.

    The detector's `scores` keep a doubtful duplicate of a person from taking that person's face.
    """
    weights = np.ones(len(persons)) if scores is None else np.asarray(scores)
    return _assign(_table(persons, faces, _face_fit) * weights[:, None])


def _face_fit(person: Box, face: Box) -> float:
    """Highest for a face at the box's top centre, and 0 for one that can't be this person's.

    Distances count in face heights, so a small face in the background fits a large box badly.
    """
    if not face.nonempty:
        return 0.0
    inside = person.intersection(face).area / face.area
    down = (face.top - person.top) / face.height
    aside = (face.left + face.right - person.left - person.right) / 2 / face.height
    too_small = person.height > _MOST_FACES_TALL * face.height
    if inside < _LEAST_INSIDE or down > _MOST_FACES_ABOVE or too_small:
        return 0.0
    return inside / (1 + math.hypot(down, aside))


def _table(
    first: Sequence[Box], second: Sequence[Box], fit: Callable[[Box, Box], float]
) -> np.ndarray:
    return np.array([[fit(a, b) for b in second] for a in first]).reshape(len(first), len(second))


def _assign(fits: np.ndarray) -> dict[int, int]:
    from scipy.optimize import linear_sum_assignment  # slow to import

    rows, columns = linear_sum_assignment(fits, maximize=True)
    return {int(r): int(c) for r, c in zip(rows, columns, strict=True) if fits[r, c] > 0}
