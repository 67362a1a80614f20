"""An encoder over a corpus's images, or over boxes in them, into a feature store."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vstory.core.batching import batched
from vstory.core.boxes import REGIONS, Box, regions_of
from vstory.data.image_files import distinct, load_image
from vstory.data.records import Image
from vstory.features.cache import FeatureCache
from vstory.features.extraction import DIRECT, Extractor, Item, Job, Result, Shard, hash_inputs
from vstory.features.provenance import Provenance
from vstory.features.store import VALUES, Columns, Store
from vstory.vision.encoders import Encoder, load_encoder
from vstory.vision.settings import CnnSettings, EncoderSettings


class Crops(NamedTuple):
    """A store's rows before they are encoded. The column `box` says what to cut out."""

    counts: dict[str, int]  # by image hash
    columns: Columns
    labels: Sequence[str] = ()


def object_crops(boxes: Store, images: list[Image]) -> Crops:
    """A crop per detected box."""
    counts = {image.hash: boxes.count(image.hash) for image in images}
    columns = {
        column: np.concatenate([boxes.read(key, column) for key in counts])
        for column in sorted(boxes.columns)
    }
    return Crops(counts, columns, boxes.labels)


def body_crops(boxes: Store, images: list[Image]) -> Crops:
    """A crop per person."""
    return Crops(*boxes.persons([image.hash for image in images]))


def region_crops(faces: Store, images: list[Image]) -> Crops:
    """A crop per person and region that the person has."""
    counts = dict.fromkeys((image.hash for image in images), 0)
    boxes, detections, regions = [], [], []
    for image in images:
        persons = (faces.read(image.hash, name).tolist() for name in ("detection", "box", "face"))
        for detection, person, face_edges in zip(*persons, strict=True):
            face = None if np.isnan(face_edges[0]) else Box(*face_edges)
            for name, box in regions_of(Box(*person), face, image.width, image.height).items():
                counts[image.hash] += 1
                boxes.append(box)
                detections.append(detection)
                regions.append(REGIONS.index(name))
    columns: Columns = {
        "box": np.array(boxes, np.float32).reshape(-1, 4),
        "detection": np.array(detections, np.int32),
        "region": np.array(regions, np.int16),
    }
    return Crops(counts, columns, REGIONS)


class _Picture(NamedTuple):
    image: Image
    boxes: np.ndarray | None = None  # [distinct boxes, 4]; None for the whole image
    box_of_row: np.ndarray | None = None  # [rows]: boxes that cut the same pixels are encoded once


class _Encoding(Job):
    def __init__(self, root: Path, encoder: Encoder, batch_size: int) -> None:
        self._root, self.model, self.batch_size = root.absolute(), encoder, batch_size
        self.empty = {VALUES: np.empty((0, encoder.width), np.float16)}

    def load(self, item: Item) -> list[np.ndarray]:
        image, boxes, _ = item.content
        if boxes is None:
            return [self.model.resize(load_image(self._root, image, self.model.size))]
        if not len(boxes):
            return []
        # Decode only as many pixels as the smallest box needs.
        zoom = min(image.width, image.height) / (boxes[:, 2:] - boxes[:, :2]).min()
        whole = load_image(self._root, image, self.model.size * zoom)
        boxes = boxes * (whole.width / image.width)
        return [self.model.resize(whole.crop(tuple(box))) for box in boxes.tolist()]

    def compute(self, items: Shard, loaded: Iterator[list[np.ndarray]]) -> Iterator[Result]:
        batches = batched(chain.from_iterable(loaded), self.batch_size)
        on_device = [self.model.on_device(batch) for batch in batches]
        encoded = np.concatenate([self.empty[VALUES], *(rows.cpu().numpy() for rows in on_device)])
        ends = np.cumsum([item.size * self.model.rows for item in items])
        for item, values in zip(items, np.split(encoded, ends[:-1]), strict=True):
            box_of_row = item.content.box_of_row
            yield Result({VALUES: values if box_of_row is None else values[box_of_row]})


def store_images(
    target: Path,
    root: Path,
    images: list[Image],
    encoder: Encoder,
    settings: Any,
    extractor: Extractor = DIRECT,
) -> None:
    """Encode whole images. `settings` is the encoder's section, with `model` and `batch_size`."""
    items = [Item(image.hash, image.hash, 1, _Picture(image)) for image in distinct(images)]
    provenance = _provenance(target, encoder, settings)
    job = _Encoding(root, encoder, settings.batch_size)
    extractor.fill(target, provenance, job, items, rows=len(items) * encoder.rows)


def store_crops(
    target: Path,
    root: Path,
    images: list[Image],
    source: Store,
    encoder: Encoder,
    settings: Any,
    extractor: Extractor = DIRECT,
    choose: Callable[[Store, list[Image]], Crops] = object_crops,
) -> None:
    """Encode the crops that `choose` takes from the boxes in `source`."""
    images = distinct(images)
    crops = choose(source, images)
    boxes = crops.columns["box"]
    # Outwards, so that rounding never leaves a box with no width.
    edges = np.hstack([np.floor(boxes[:, :2]), np.ceil(boxes[:, 2:])])
    ends = np.cumsum(list(crops.counts.values()))
    items = []
    for image, image_edges in zip(images, np.split(edges, ends[:-1]), strict=True):
        unique, box_of_row = np.unique(image_edges, axis=0, return_inverse=True)
        picture = _Picture(image, unique, box_of_row.ravel())
        items.append(Item(image.hash, hash_inputs(image.hash, image_edges), len(unique), picture))
    provenance = _provenance(target, encoder, settings, source.provenance)
    job = _Encoding(root, encoder, settings.batch_size)
    extractor.fill(target, provenance, job, items, crops.columns, crops.labels, len(edges))


def _provenance(
    target: Path, encoder: Encoder, settings: Any, source: Provenance | None = None
) -> Provenance:
    return Provenance(
        kind=target.stem,
        model=settings.model,
        weights=encoder.weights,
        layer=encoder.layer,
        preprocessing=encoder.preprocessing + (source.as_origin if source else ""),
    ).with_settings(source, runtime=encoder.runtime, **{encoder.section: settings})


_CROPS = {"obj": object_crops, "body": body_crops, "regions": region_crops}


def fill(cache: FeatureCache, target: Path) -> None:
    """Encode the crops in the store that this one is made from, or else whole images."""
    kind, root, images = cache.table[target.stem], cache.root, cache.images
    (section,) = kind.sections
    settings = cache.pinned_settings(section, CnnSettings if section == "cnn" else EncoderSettings)
    encoder = cache.model(load_encoder, settings, cache.hardware, section)
    if kind.inputs:
        boxes, choose = cache.store(*kind.inputs), _CROPS[target.stem]
        store_crops(target, root, images, boxes, encoder, settings, cache.extractor(), choose)
    else:
        store_images(target, root, images, encoder, settings, cache.extractor())
