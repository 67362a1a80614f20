"""Who is shown in each image of each sequence, into a store: one-hot slots, by first appearance."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from vstory.core.boxes import Box, match_boxes
from vstory.data.appearances import SLOTS, casts_by_images, labels_first
from vstory.data.records import Image, Sequence
from vstory.features.cache import FeatureCache
from vstory.features.provenance import Provenance
from vstory.features.store import Columns, sequence_keys, write_store
from vstory.features.table import require_oracle_labels
from vstory.vision.settings import FaceSettings, TrackSettings

log = logging.getLogger(__name__)

_SAME_BOX = 0.5  # IoU


def store_oracle(target: Path, images: list[Image], sequences: list[Sequence]) -> None:
    """Store a row per labelled character."""
    require_oracle_labels("oracle", sequences)
    if unlabelled := sum(sequence.appearances is None for sequence in sequences):
        message = "%d of %d sequences have no labels. The oracle sees nobody in them."
        log.warning(message, unlabelled, len(sequences))
    slots = {key: list(shown) for key, _, shown in _positions(images, sequences)}
    _write(target, _provenance("oracle", "labels"), slots)


def fill_oracle(cache: FeatureCache, target: Path) -> None:
    store_oracle(target, cache.images, cache.sequences)


def fill_cast(cache: FeatureCache, target: Path) -> None:
    """Store a row per detected person whose track, or label, is a main character's."""
    sequences, boxes = cache.tracked, cache.store("detect")
    if target.stem == "cast_oracle":
        require_oracle_labels(target.stem, cache.sequences)
        sequences = labels_first(cache.sequences, sequences)
    slots, detections, missed = {}, [], 0
    for key, image, shown in _positions(cache.images, sequences):
        _, persons = boxes.persons([image.hash])
        tracked = [(slot, box) for slot, box in shown.items() if box]
        detected = [Box(*box) for box in persons["box"].tolist()]
        # By overlap, since a user may have corrected the tracks.
        matches = match_boxes([box for _, box in tracked], detected, _SAME_BOX)
        slots[key] = [tracked[index][0] for index in matches]
        detections += persons["detection"][list(matches.values())].tolist()
        missed += len(shown) - len(matches)
    if missed:
        log.warning("%d labelled people match no detected box, so they get no slot there.", missed)
    track = cache.pinned_settings("track", TrackSettings)
    faces = {"faces": cache.params.read("faces", FaceSettings)} if track.faces else {}
    provenance = _provenance("cast", "tracks").with_settings(boxes.provenance, track=track, **faces)
    _write(target, provenance, slots, {"detection": np.array(detections, np.int32)})


def _positions(
    images: list[Image], sequences: list[Sequence]
) -> Iterator[tuple[str, Image, dict[int, Box | None]]]:
    """Yield each position of each sequence: its key, its image, and the box of each slot."""
    by_hash = {image.hash: image for image in images}
    for hashes, cast in casts_by_images(images, sequences).items():
        for key, image, shown in zip(sequence_keys(hashes), hashes, cast.boxes, strict=True):
            yield key, by_hash[image], shown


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
    columns: Columns | None = None,
) -> None:
    values = np.eye(SLOTS)[[slot for rows in slots.values() for slot in rows]]
    counts = {key: len(rows) for key, rows in slots.items()}
    write_store(target, provenance, counts, SLOTS, [values], columns)
