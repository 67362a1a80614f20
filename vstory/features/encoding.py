"""An encoder over a corpus's images, or over their detected boxes, into a feature store."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from vstory.core.batching import batched
from vstory.core.boxes import Box
from vstory.core.errors import SettingError
from vstory.corpus.image_files import distinct, load_image
from vstory.corpus.records import Image
from vstory.features.cache import FeatureCache
from vstory.features.persons import origin_of, read_persons
from vstory.runtime.extraction import DIRECT, Extractor
from vstory.runtime.jobs import Item, Job, Result, Shard, hash_inputs
from vstory.store.layout import VALUES, Provenance
from vstory.store.reader import Store
from vstory.store.writer import write_store
from vstory.vision.encoders import Encoder, GridEncoder, load_encoder
from vstory.vision.regions import REGIONS, regions_of
from vstory.vision.settings import CnnSettings, EncoderSettings


class _Settings(Protocol):
    """A section of params.yaml, such as `encoder`, `cnn` or `vlm`."""

    @property
    def model(self) -> str: ...
    @property
    def batch_size(self) -> int: ...


class _Cuts(NamedTuple):
    """A store's rows before they are encoded. The column `box` says what to cut out."""

    source: Store
    rows: Mapping[str, int]  # by image
    columns: Mapping[str, np.ndarray]
    labels: Sequence[str] = ()


class _Encoding(Job):
    """An item's content is its image, and either the boxes to cut from it or None."""

    def __init__(self, root: Path, encoder: Encoder, settings: _Settings) -> None:
        self._root, self.model, self.batch_size = root.absolute(), encoder, settings.batch_size
        self.empty = {VALUES: np.empty((0, encoder.width), np.float16)}

    def load(self, item: Item) -> list[np.ndarray]:
        if not item.size:
            return []
        image, edges = item.content
        if edges is None:
            return [self.model.resize(load_image(self._root, image, self.model.size))]
        boxes = _distinct(edges)[0]
        zoom = min(image.width, image.height) / (boxes[:, 2:] - boxes[:, :2]).min()
        whole = load_image(self._root, image, self.model.size * zoom)
        boxes = boxes * (whole.width / image.width)
        return [self.model.resize(whole.crop(tuple(box))) for box in boxes.tolist()]

    def compute(self, items: Shard, loaded: Iterator[list[np.ndarray]]) -> Iterator[Result]:
        batches = batched(chain.from_iterable(loaded), self.batch_size)
        pending = list(map(self.model.on_device, batches))
        encoded = [self.empty[VALUES], *(each.cpu().numpy() for each in pending)]
        ends = np.cumsum([item.size * self.model.rows for item in items])
        for item, values in zip(items, np.split(np.concatenate(encoded), ends[:-1]), strict=True):
            edges = item.content[1]
            yield Result({VALUES: values if edges is None else values[_distinct(edges)[1]]})


def store_images(
    target: Path,
    root: Path,
    images: list[Image],
    encoder: Encoder,
    settings: _Settings,
    extractor: Extractor = DIRECT,
) -> None:
    items = [Item(image.hash, image.hash, 1, (image, None)) for image in distinct(images)]
    provenance, job = _provenance(target, encoder, settings), _Encoding(root, encoder, settings)
    extractor.fill(target, provenance, job, items, rows=len(items) * encoder.rows)


def store_crops(
    target: Path,
    root: Path,
    images: list[Image],
    boxes: Store,
    encoder: Encoder,
    settings: _Settings,
    extractor: Extractor = DIRECT,
) -> None:
    """A row per detected box."""
    counts = {image.hash: boxes.count(image.hash) for image in distinct(images)}
    columns = {c: np.concatenate([boxes.read(k, c) for k in counts]) for c in sorted(boxes.columns)}
    cuts = _Cuts(boxes, counts, columns, boxes.labels)
    _store_boxes(target, root, images, cuts, encoder, settings, extractor)


def store_bodies(
    target: Path,
    root: Path,
    images: list[Image],
    boxes: Store,
    encoder: Encoder,
    settings: _Settings,
    extractor: Extractor = DIRECT,
) -> None:
    """A row per person."""
    cuts = _Cuts(boxes, *read_persons(boxes, distinct(images)))
    _store_boxes(target, root, images, cuts, encoder, settings, extractor)


def store_regions(
    target: Path,
    root: Path,
    images: list[Image],
    faces: Store,
    encoder: Encoder,
    settings: _Settings,
    extractor: Extractor = DIRECT,
) -> None:
    """A row per person and region that the person has. `box` is the region's."""
    images = distinct(images)
    counts = dict.fromkeys((image.hash for image in images), 0)
    detections: list[int] = []
    regions: list[int] = []
    boxes: list[Box] = []
    for image in images:
        persons = (faces.read(image.hash, c).tolist() for c in ("detection", "box", "face"))
        for detection, person, edges in zip(*persons, strict=True):
            face = None if np.isnan(edges[0]) else Box(*edges)
            found = regions_of(Box(*person), face, image.width, image.height)
            counts[image.hash] += len(found)
            detections += [detection] * len(found)
            regions += map(REGIONS.index, found)
            boxes += found.values()
    columns: dict[str, np.ndarray] = {
        "box": np.array(boxes, np.float32).reshape(-1, 4),
        "detection": np.array(detections, np.int32),
        "region": np.array(regions, np.int16),
    }
    cuts = _Cuts(faces, counts, columns, REGIONS)
    _store_boxes(target, root, images, cuts, encoder, settings, extractor)


def store_face_embeddings(target: Path, images: list[Image], faces: Store) -> None:
    """A row per person with a face. `box` is the face's."""
    if "embedding" not in faces.columns:
        raise SettingError(
            "faces.backend",
            f"given faces have no embedding for '{target.stem}'.",
            "Set faces.backend: insightface, or drop the runs that read that store.",
        )
    kept = {i.hash: ~np.isnan(faces.read(i.hash, "face")[:, 0]) for i in distinct(images)}

    def rows(column: str) -> Iterator[np.ndarray]:
        return (faces.read(key, column)[has_face] for key, has_face in kept.items())

    write_store(
        target,
        faces.provenance.model_copy(update={"kind": target.stem}),
        {key: int(has_face.sum()) for key, has_face in kept.items()},
        next(rows("embedding")).shape[1],
        rows("embedding"),
        {"box": np.concatenate([*rows("face")]), "detection": np.concatenate([*rows("detection")])},
    )


def _store_boxes(
    target: Path,
    root: Path,
    images: list[Image],
    cuts: _Cuts,
    encoder: Encoder,
    settings: _Settings,
    extractor: Extractor,
) -> None:
    boxes, by_hash = cuts.columns["box"], {image.hash: image for image in images}
    # Outwards, so that rounding never leaves a box with no width.
    edges = np.hstack([np.floor(boxes[:, :2]), np.ceil(boxes[:, 2:])])
    by_image = np.split(edges, np.cumsum(list(cuts.rows.values()))[:-1])
    items = [
        Item(key, hash_inputs(key, own), len(_distinct(own)[0]), (by_hash[key], own))
        for key, own in zip(cuts.rows, by_image, strict=True)
    ]
    provenance = _provenance(target, encoder, settings, cuts.source)
    job = _Encoding(root, encoder, settings)
    extractor.fill(target, provenance, job, items, cuts.columns, cuts.labels, len(edges))


def _distinct(edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Boxes that cut the same pixels are encoded once: those, and which of them each box is."""
    boxes, places = np.unique(edges, axis=0, return_inverse=True)
    return boxes, places.ravel()


def _provenance(
    target: Path, encoder: Encoder, settings: _Settings, source: Store | None = None
) -> Provenance:
    sections: dict[str, Any] = {"runtime": encoder.runtime, encoder.section: settings}
    return Provenance(
        kind=target.stem,
        model=settings.model,
        weights=encoder.weights,
        layer=encoder.layer,
        preprocessing=encoder.preprocessing + (origin_of(source) if source else ""),
    ).with_settings(source.provenance if source else None, **sections)


def _encoder(cache: FeatureCache, target: Path) -> tuple[Encoder, EncoderSettings, Extractor]:
    (section,), hardware = cache.table[target.stem].sections, cache.hardware
    settings = cache.params.read(section, EncoderSettings)
    encoder = cache.model(load_encoder, settings, hardware, section)
    return encoder, settings, cache.extractor(hardware.device, hardware.precision)


def fill_pooled(cache: FeatureCache, target: Path) -> None:
    store_images(target, cache.root, cache.images, *_encoder(cache, target))


def fill_crops(cache: FeatureCache, target: Path) -> None:
    store = {"obj": store_crops, "body": store_bodies, "regions": store_regions}[target.stem]
    boxes = cache.store(cache.table[target.stem].inputs[0])
    store(target, cache.root, cache.images, boxes, *_encoder(cache, target))


def fill_face_embeddings(cache: FeatureCache, target: Path) -> None:
    store_face_embeddings(target, cache.images, cache.store("faces"))


def fill_grid(cache: FeatureCache, target: Path) -> None:
    settings, hardware = cache.params.read("cnn", CnnSettings), cache.hardware
    extractor = cache.extractor(hardware.device, hardware.precision)
    encoder = GridEncoder(settings, hardware)
    store_images(target, cache.root, cache.images, encoder, settings, extractor)
