"""Who is shown in each image of each sequence, into a store: one-hot slots, by first appearance."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from vstory.core.boxes import Box
from vstory.corpus.cast import SLOTS, casts_by_images
from vstory.corpus.records import Image, Sequence
from vstory.corpus.tracks import labels_first
from vstory.features.cache import FeatureCache
from vstory.features.labels import require_oracle_labels
from vstory.features.persons import read_persons
from vstory.store.keys import sequence_keys
from vstory.store.layout import Provenance
from vstory.store.reader import Store
from vstory.store.writer import write_store
from vstory.vision.assignment import match_boxes
from vstory.vision.settings import FaceSettings, TrackSettings

log = logging.getLogger(__name__)

_SAME_BOX = 0.5


def store_oracle(target: Path, images: list[Image], sequences: list[Sequence]) -> None:
    """A row per labelled character."""
    require_oracle_labels("oracle", sequences)
    if unlabelled := sum(sequence.appearances is None for sequence in sequences):
        log.warning(
            "%d of %d sequences have no labels. The oracle sees nobody in them.",
            *(unlabelled, len(sequences)),
        )
    slots = {key: list(shown) for key, _, shown in _places(images, sequences)}
    _write(target, _provenance("oracle", "labels"), slots)


def store_cast(
    target: Path,
    images: list[Image],
    sequences: list[Sequence],
    boxes: Store,
    **settings: BaseModel,
) -> None:
    """A row per detected person whose track is a main character's."""
    slots, detections, missed = {}, [], 0
    for key, image, shown in _places(images, sequences):
        _, persons = read_persons(boxes, [image])
        tracked = [(slot, box) for slot, box in shown.items() if box]
        detected = [Box(*box) for box in persons["box"].tolist()]
        # By overlap, since a user may have corrected the tracks.
        matches = match_boxes([box for _, box in tracked], detected, _SAME_BOX)
        slots[key] = [tracked[place][0] for place in matches]
        detections += persons["detection"][list(matches.values())].tolist()
        missed += len(shown) - len(matches)
    if missed:
        log.warning("%d labelled people match no detected box, so they get no slot there.", missed)
    provenance = _provenance("cast", "tracks").with_settings(boxes.provenance, **settings)
    _write(target, provenance, slots, {"detection": np.array(detections, np.int32)})


def _places(
    images: list[Image], sequences: list[Sequence]
) -> Iterator[tuple[str, Image, dict[int, Box | None]]]:
    by_hash = {image.hash: image for image in images}
    for hashes, cast in casts_by_images(images, sequences).items():
        yield from zip(
            sequence_keys(hashes), (by_hash[key] for key in hashes), cast.boxes, strict=True
        )


def _provenance(kind: str, origin: str) -> Provenance:
    return Provenance(
        kind=kind,
        model=origin,
        weights="none",
        layer=f"one of {SLOTS} slots",
        preprocessing="by first appearance",
    )


def _write(
    target: Path,
    provenance: Provenance,
    slots: dict[str, list[int]],
    columns: dict[str, np.ndarray] | None = None,
) -> None:
    values = np.eye(SLOTS)[[slot for rows in slots.values() for slot in rows]]
    counts = {key: len(rows) for key, rows in slots.items()}
    write_store(target, provenance, counts, SLOTS, [values], columns)


def fill_oracle(cache: FeatureCache, target: Path) -> None:
    store_oracle(target, cache.images, cache.sequences)


def fill_cast(cache: FeatureCache, target: Path) -> None:
    _fill_slots(cache, target, cache.tracked)


def fill_cast_oracle(cache: FeatureCache, target: Path) -> None:
    require_oracle_labels("cast_oracle", cache.sequences)
    _fill_slots(cache, target, labels_first(cache.sequences, cache.tracked))


def _fill_slots(cache: FeatureCache, target: Path, sequences: list[Sequence]) -> None:
    track = cache.params.read("track", TrackSettings)
    faces = {"faces": cache.params.read("faces", FaceSettings)} if track.faces else {}
    store_cast(target, cache.images, sequences, cache.store("detect"), track=track, **faces)
