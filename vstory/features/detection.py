"""The detector over a corpus's images, into a store of boxes."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
import PIL.Image

from vstory.core.batching import batched
from vstory.core.boxes import Box
from vstory.core.files import hash_text
from vstory.corpus.image_files import distinct, load_image
from vstory.corpus.records import Image
from vstory.features.cache import FeatureCache
from vstory.features.given import GIVEN, read_given
from vstory.runtime.extraction import DIRECT, Extractor
from vstory.runtime.hardware import Hardware
from vstory.runtime.jobs import Item, Job, Result, Shard
from vstory.store.layout import Provenance
from vstory.store.reader import Store
from vstory.store.shards import Rows
from vstory.store.writer import write_store
from vstory.vision.detector import Detection, Detector, TransformersDetector, keep_best
from vstory.vision.settings import DetectSettings

log = logging.getLogger(__name__)


class _Detecting(Job):
    def __init__(self, root: Path, detector: Detector, settings: DetectSettings) -> None:
        self._root, self.model, self._top_k = root.absolute(), detector, settings.top_k
        self.batch_size, self.empty = settings.batch_size, _rows([])

    def load(self, item: Item) -> PIL.Image.Image:
        return load_image(self._root, item.content)

    def compute(self, items: Shard, loaded: Iterator[PIL.Image.Image]) -> Iterator[Result]:
        # Padding moves a detector's boxes, so only images of one size share a batch.
        for (width, height), group in groupby(loaded, key=lambda image: image.size):
            for batch in batched(group, self.batch_size):
                for found in self.model.detect(batch):
                    kept, dropped = keep_best(found, width, height, self._top_k)
                    yield Result(_rows(kept), dropped)


def load_detector(settings: DetectSettings, hardware: Hardware) -> Detector:
    if settings.backend == "mmdet":
        from vstory.vision.cascade.detector import MmdetDetector  # needs an extra

        return MmdetDetector(settings, hardware)
    return TransformersDetector(settings, hardware)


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
    counted = "" if classes == ["person"] else f", with {', '.join(classes)} as characters"
    provenance = Provenance(
        kind="boxes",
        model=settings.model,
        weights=detector.weights,
        layer=f"top {settings.top_k} from score {settings.min_score:g}{counted}",
        preprocessing=f"edges {settings.shortest_edge} to {settings.longest_edge}",
    ).with_settings(detect=settings)
    # An mmdet config can change the boxes that the same weights give.
    config = getattr(detector, "config_hash", "")
    items = [Item(i.hash, hash_text(i.hash + config), 1, i) for i in distinct(images)]
    job = _Detecting(root, detector, settings)
    dropped = extractor.fill(target, provenance, job, items, labels=detector.labels)
    _report(target, [item.key for item in items], dropped)


def store_given_persons(
    target: Path, images: list[Image], given: Mapping[str, Sequence[Box]], top_k: int
) -> None:
    """All score 1, so `top_k` keeps the first of each image."""
    best = {
        i.hash: keep_best(
            [Detection(box, 0, 1.0) for box in given.get(i.hash, ())], i.width, i.height, top_k
        )
        for i in distinct(images)
    }
    provenance = Provenance(
        kind="boxes", model=GIVEN, weights=GIVEN, layer=f"top {top_k}", preprocessing="as labelled"
    ).with_settings(detect=DetectSettings(backend="given", top_k=top_k))
    counts = {key: len(kept) for key, (kept, _) in best.items()}
    columns = _rows([detection for kept, _ in best.values() for detection in kept])
    write_store(target, provenance, counts, width=None, columns=columns, labels=["person"])
    _report(target, list(best), sum(dropped for _, dropped in best.values()))


def _rows(detections: list[Detection]) -> Rows:
    return {
        "box": np.array([d.box for d in detections], np.float32).reshape(-1, 4),
        "score": np.array([d.score for d in detections], np.float32),
        "label": np.array([d.label for d in detections], np.int16),
    }


def _report(target: Path, keys: list[str], dropped: int) -> None:
    counts = list(map(Store(target).count, keys))
    log.info(
        "Kept %d boxes. Dropped %d new ones with no area. %d of %d images have none.",
        *(sum(counts), dropped, counts.count(0), len(counts)),
    )


def fill(cache: FeatureCache, target: Path) -> None:
    settings = cache.params.read("detect", DetectSettings)
    if settings.backend == "given":
        given = read_given(cache.source("given"), "persons")
        store_given_persons(target, cache.images, given, settings.top_k)
    else:
        extractor = cache.extractor(cache.hardware.device, cache.hardware.precision)
        detector = load_detector(settings, cache.hardware)
        store_detections(target, cache.root, cache.images, detector, settings, extractor)
