"""The boxes of people and things in a corpus's images, detected or given, into a store."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import Literal

import numpy as np
import PIL.Image

from vstory.core.batching import batched
from vstory.core.boxes import Box, match_boxes
from vstory.core.devices import Hardware
from vstory.core.errors import SettingError
from vstory.core.files import hash_text
from vstory.data.image_files import distinct, load_image
from vstory.data.records import Image, Record, Sequence, read_records, write_records
from vstory.features.cache import FeatureCache
from vstory.features.extraction import DIRECT, Extractor, Item, Job, Result, Shard
from vstory.features.provenance import Provenance
from vstory.features.store import Columns, Store, write_store
from vstory.vision.detector import (
    Detection,
    Detector,
    MmdetDetector,
    TransformersDetector,
    keep_best,
)
from vstory.vision.settings import DetectSettings

log = logging.getLogger(__name__)

GIVEN = "given"
_SAME_BOX = 0.8  # the IoU from which two sequences' labels of one image mean the same box


class _Detecting(Job):
    def __init__(self, root: Path, detector: Detector, settings: DetectSettings) -> None:
        self._root, self.model, self._top_k = root.absolute(), detector, settings.top_k
        self.batch_size, self.empty = settings.batch_size, _columns([])

    def load(self, item: Item) -> PIL.Image.Image:
        return load_image(self._root, item.content)

    def compute(self, items: Shard, loaded: Iterator[PIL.Image.Image]) -> Iterator[Result]:
        # Padding moves a detector's boxes, so only images of one size share a batch.
        for (width, height), images in groupby(loaded, key=lambda image: image.size):
            for batch in batched(images, self.batch_size):
                for detections in self.model.detect(batch):
                    kept, dropped = keep_best(detections, width, height, self._top_k)
                    yield Result(_columns(kept), dropped)


def load_detector(settings: DetectSettings, hardware: Hardware) -> Detector:
    backend = MmdetDetector if settings.backend == "mmdet" else TransformersDetector
    return backend(settings, hardware)


def store_detections(
    target: Path,
    root: Path,
    images: list[Image],
    detector: Detector,
    settings: DetectSettings,
    extractor: Extractor = DIRECT,
) -> None:
    settings.require_classes(detector.labels)
    classes = sorted(set(settings.characters))
    remark = "" if classes == ["person"] else f", with {', '.join(classes)} as characters"
    provenance = Provenance(
        kind="boxes",
        model=settings.model,
        weights=detector.weights,
        layer=f"top {settings.top_k} from score {settings.min_score:g}{remark}",
        preprocessing=f"edges {settings.shortest_edge} to {settings.longest_edge}",
    ).with_settings(detect=settings)
    items = [
        Item(image.hash, hash_text(image.hash + detector.config_hash), 1, image)
        for image in distinct(images)
    ]
    job = _Detecting(root, detector, settings)
    dropped = extractor.fill(target, provenance, job, items, labels=detector.labels)
    _report(list(map(Store(target).count, (item.key for item in items))), dropped)


def store_given_persons(
    target: Path, images: list[Image], given: Mapping[str, Iterable[Box]], top_k: int
) -> None:
    """Store labelled boxes as detections. All score 1, so `top_k` keeps each image's first."""
    counts, detections, dropped = {}, [], 0
    for image in distinct(images):
        persons = [Detection(box, label=0, score=1.0) for box in given.get(image.hash, ())]
        kept, without_area = keep_best(persons, image.width, image.height, top_k)
        counts[image.hash] = len(kept)
        detections += kept
        dropped += without_area
    provenance = Provenance(
        kind="boxes", model=GIVEN, weights=GIVEN, layer=f"top {top_k}", preprocessing="as labelled"
    ).with_settings(detect=DetectSettings(backend="given", top_k=top_k))
    write_store(target, provenance, counts, None, columns=_columns(detections), labels=["person"])
    _report(list(counts.values()), dropped)


def _columns(detections: list[Detection]) -> Columns:
    return {
        "box": np.array([d.box for d in detections], np.float32).reshape(-1, 4),
        "score": np.array([d.score for d in detections], np.float32),
        "label": np.array([d.label for d in detections], np.int16),
    }


def _report(counts: list[int], dropped: int) -> None:
    message = "Kept %d boxes. Dropped %d new ones with no area. %d of %d images have none."
    log.info(message, sum(counts), dropped, counts.count(0), len(counts))


def fill_detections(cache: FeatureCache, target: Path) -> None:
    settings = cache.params.read("detect", DetectSettings)
    if settings.backend == "given":
        given = read_given(cache.source("given"), "persons")
        store_given_persons(target, cache.images, given, settings.top_k)
        return
    if settings.backend == "transformers":
        settings = cache.pinned_settings("detect", DetectSettings)
    detector = load_detector(settings, cache.hardware)
    store_detections(target, cache.root, cache.images, detector, settings, cache.extractor())


class GivenBoxes(Record):
    hash: str  # of the image
    persons: tuple[Box, ...]  # the largest first
    faces: tuple[Box, ...]


def gather_boxes(images: list[Image], sequences: list[Sequence]) -> list[GivenBoxes]:
    """Gather each labelled image's boxes, and nothing else, in a fixed order.

    A change of split or of who is who then leaves them as they were, and no vision stage reruns.
    """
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
    if unlabelled := len(set(hashes.values())) - len(gathered):
        log.warning("%d images have no labels, so nobody is given in them.", unlabelled)
    return gathered


def _merge(labellings: Iterable[list[Box]]) -> tuple[Box, ...]:
    """Join an image's labellings. Within one, boxes are different people even if they overlap."""
    merged: list[Box] = []
    for boxes in sorted({tuple(sorted(set(boxes))) for boxes in labellings}):
        known = match_boxes(boxes, merged, _SAME_BOX) if merged else {}
        merged += [box for index, box in enumerate(boxes) if index not in known]
    return tuple(sorted(set(merged), key=lambda box: (-box.area, box)))


def read_given(path: Path, part: Literal["persons", "faces"]) -> dict[str, tuple[Box, ...]]:
    """Read the boxes, by image hash. An image without labels has no entry."""
    boxes = {image.hash: getattr(image, part) for image in read_records(path, GivenBoxes)}
    if not any(boxes.values()):
        section, field = ("detect", "box") if part == "persons" else ("faces", "face")
        cure = f'Give the people in appearances.json a "{field}", or choose another backend.'
        fault = f"is given, but the data set has no boxes of {part}."
        raise SettingError(f"{section}.backend", fault, cure)
    return boxes


def fill_given(cache: FeatureCache, target: Path) -> None:
    write_records(target, gather_boxes(cache.images, cache.sequences))
