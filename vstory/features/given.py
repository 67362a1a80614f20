"""A data set's own person and face boxes, for the backends named `given`.

The file holds geometry alone, in a fixed order, so that a change of split or of who is who leaves
it as it was, and no vision stage reruns.
"""

import logging
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from vstory.core.boxes import Box
from vstory.core.errors import InputError, SettingError
from vstory.corpus.records import Image, Record, Sequence, read_records, write_records
from vstory.features.cache import FeatureCache
from vstory.vision.assignment import match_boxes

log = logging.getLogger(__name__)

GIVEN = "given"
_SAME_BOX = 0.8  # the IoU from which two sequences' labels of one image mean the same box
_CURES = {
    "persons": 'Give each person in appearances.json a "box", or set detect.backend: transformers.',
    "faces": 'Give the people in appearances.json a "face", or set faces.backend: insightface.',
}


class GivenBoxes(Record):
    hash: str  # of the image
    persons: tuple[Box, ...]  # the largest first
    faces: tuple[Box, ...]


def gather_boxes(images: list[Image], sequences: list[Sequence]) -> list[GivenBoxes]:
    hashes = {image.id: image.hash for image in images}
    labels = defaultdict(list)
    for sequence in sequences:
        if sequence.appearances is not None:
            for image, people in zip(sequence.images, sequence.appearances.people, strict=False):
                labels[hashes[image]].append(people)
    gathered = [
        GivenBoxes(
            hash=key,
            persons=_merge([p.box for p in people if p.box] for people in labels[key]),
            faces=_merge([p.face for p in people if p.face] for people in labels[key]),
        )
        for key in sorted(labels)
    ]
    if not any(each.persons or each.faces for each in gathered):
        raise InputError(
            "params.yaml: a backend is given, but the data set labels no person or face boxes.",
            "Add them in appearances.json (docs/data.md), or set detect.backend: transformers and "
            "faces.backend: insightface.",
        )
    if unlabelled := len(set(hashes.values())) - len(gathered):
        log.warning("%d images have no labels, so nobody is given in them.", unlabelled)
    return gathered


def _merge(labellings: Iterable[list[Box]]) -> tuple[Box, ...]:
    """Boxes of one labelling are different people, however much they overlap."""
    merged: list[Box] = []
    for boxes in sorted({tuple(sorted(set(boxes))) for boxes in labellings}):
        known = match_boxes(boxes, merged, _SAME_BOX) if merged else {}
        merged += [box for place, box in enumerate(boxes) if place not in known]
    return tuple(sorted(set(merged), key=lambda box: (-box.area, box)))


def read_given(path: Path, part: Literal["persons", "faces"]) -> dict[str, tuple[Box, ...]]:
    """By image hash. An image without labels has no entry."""
    boxes = {each.hash: getattr(each, part) for each in read_records(path, GivenBoxes)}
    if not any(boxes.values()):
        section = "detect" if part == "persons" else "faces"
        raise SettingError(
            f"{section}.backend",
            f"is given, but the data set has no boxes of {part}.",
            _CURES[part],
        )
    return boxes


def fill(cache: FeatureCache, target: Path) -> None:
    write_records(target, gather_boxes(cache.images, cache.sequences))
