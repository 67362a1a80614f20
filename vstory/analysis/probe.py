"""How well each character feature tells the labelled characters of a sequence apart."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from vstory.core.boxes import Box
from vstory.corpus.records import Image, Person, Sequence
from vstory.report.probe import Probe, Separation
from vstory.store.reader import Store
from vstory.vision.assignment import match_boxes
from vstory.vision.regions import REGIONS

MIN_IOU = 0.5


@dataclass
class _Cosines:
    """Sums over the pairs of one character (True) and of two (False)."""

    sums: dict[bool, float] = field(default_factory=lambda: {True: 0.0, False: 0.0})
    pairs: Counter[bool] = field(default_factory=Counter)

    def add(self, characters: list[str], vectors: np.ndarray) -> None:
        units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
        first, second = np.triu_indices(len(units), 1)
        names = np.array(characters)
        cosines, same = (units @ units.T)[first, second], names[first] == names[second]
        for kind in (True, False):
            self.sums[kind] += float(cosines[same == kind].sum())
            self.pairs[kind] += int((same == kind).sum())

    def mean(self, same: bool) -> float | None:
        return 100 * self.sums[same] / self.pairs[same] if self.pairs[same] else None


def measure_features(
    images: list[Image], sequences: list[Sequence], regions: Store, faces: Store | None
) -> Probe:
    """Pairs are those within a sequence, pooled. One sequence is in memory at a time."""
    by_id = {image.id: image for image in images}
    models = dict.fromkeys(REGIONS, regions.provenance.model)
    if faces is not None:
        models["insightface"] = faces.provenance.model
    cosines = {feature: _Cosines() for feature in models}
    labelled = [(s.images, s.appearances) for s in sequences if s.appearances is not None]
    boxes = matched = 0
    for ids, appearances in labelled:
        found: dict[str, list[tuple[str, np.ndarray]]] = {feature: [] for feature in models}
        # A frame that comes twice counts once, or its people would be paired with themselves.
        shown = {
            by_id[i].hash: (by_id[i], p) for i, p in zip(ids, appearances.people, strict=False)
        }
        for image, people in shown.values():
            characters = _identify(image, people, regions)
            boxes += sum(p.box is not None and p.character is not None for p in people)
            matched += len(characters)
            for feature, detection, vector in _features(image.hash, regions, faces):
                if detection in characters:
                    found[feature].append((characters[detection], vector))
        for feature, instances in found.items():
            if instances:
                names, vectors = zip(*instances, strict=True)
                cosines[feature].add(list(names), np.array(vectors, np.float32))
    return Probe(
        labels=sorted({appearances.source for _, appearances in labelled}),
        sequences=len(labelled),
        labelled_boxes=boxes,
        matched_boxes=matched,
        min_iou=MIN_IOU,
        features={
            feature: Separation(
                models[feature], c.mean(True), c.mean(False), c.pairs[True], c.pairs[False]
            )
            for feature, c in cosines.items()
        },
    )


def _identify(image: Image, people: Iterable[Person], regions: Store) -> dict[int, str]:
    """The character of each detection that matches a labelled box."""
    is_body = regions.read(image.hash, "region") == regions.labels.index("body")
    detections = regions.read(image.hash, "detection")[is_body].tolist()
    bodies = [Box(*box) for box in regions.read(image.hash, "box")[is_body].tolist()]
    # Unclear people take part, so that their detections don't go to a character beside them.
    known = [(p.character, p.box.clip(image.width, image.height)) for p in people if p.box]
    return {
        detections[body]: character
        for person, body in match_boxes([box for _, box in known], bodies, MIN_IOU).items()
        if (character := known[person][0]) is not None
    }


def _features(
    key: str, regions: Store, faces: Store | None
) -> Iterator[tuple[str, int, np.ndarray]]:
    """Each row's feature, detection and vector."""
    names = [regions.labels[region] for region in regions.read(key, "region")]
    yield from zip(names, regions.read(key, "detection").tolist(), regions.read(key), strict=True)
    if faces is not None:
        for detection, vector in zip(faces.read(key, "detection"), faces.read(key), strict=True):
            yield "insightface", int(detection), vector
