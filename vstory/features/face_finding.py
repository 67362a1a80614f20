"""Faces over a corpus's images, each with its person, into a store.

The store has a row per person: `detection` (the person's row among the image's boxes), `box`,
`score`, `face` and, from a face model, `embedding` and `face_score`. The last three are NaN
where there is no face.
"""

import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import PIL.Image

from vstory.core.boxes import Box
from vstory.core.settings import RuntimeSettings
from vstory.corpus.image_files import distinct, load_image
from vstory.corpus.records import Image
from vstory.features.cache import FeatureCache
from vstory.features.given import GIVEN, read_given
from vstory.features.persons import origin_of, read_persons
from vstory.runtime.extraction import DIRECT, Extractor
from vstory.runtime.jobs import Item, Job, Result, Shard, hash_inputs
from vstory.store.layout import Provenance
from vstory.store.reader import Store
from vstory.store.shards import Rows
from vstory.store.writer import write_store
from vstory.vision.assignment import assign_faces
from vstory.vision.faces import Face, FaceModel, InsightFaceModel
from vstory.vision.settings import FaceSettings

log = logging.getLogger(__name__)


class _FindingFaces(Job):
    batch_size = 4  # the model takes one image at a time; this many load ahead

    def __init__(self, root: Path, model: FaceModel) -> None:
        self._root, self.model = root.absolute(), model
        self.empty = _no_faces(0, model.width)

    def load(self, item: Item) -> PIL.Image.Image | None:
        return load_image(self._root, item.content[0]) if item.size else None

    def compute(self, items: Shard, loaded: Iterator[PIL.Image.Image | None]) -> Iterator[Result]:
        for item, image in zip(items, loaded, strict=True):
            yield _assigned(item, self.model.find(image) if image else [], self.model.width)


def store_faces(
    target: Path,
    root: Path,
    images: list[Image],
    boxes: Store,
    model: FaceModel,
    extractor: Extractor = DIRECT,
) -> None:
    provenance = Provenance(
        kind="faces",
        model=model.name,
        weights=model.weights,
        layer="normalised embedding",
        preprocessing=model.preprocessing + origin_of(boxes),
    ).with_settings(boxes.provenance, faces=model.settings)
    items, columns = _persons(images, boxes)
    job, rows = _FindingFaces(root, model), len(columns["box"])
    _report(target, items, extractor.fill(target, provenance, job, items, columns, rows=rows))


def store_given_faces(
    target: Path, images: list[Image], boxes: Store, given: Mapping[str, Sequence[Box]]
) -> None:
    provenance = Provenance(
        kind="faces",
        model=GIVEN,
        weights=GIVEN,
        layer="no embedding",
        preprocessing="faces as labelled" + origin_of(boxes),
    )
    items, columns = _persons(images, boxes)
    found = {i.key: _assigned(i, list(map(Face, given.get(i.key, ()))), None) for i in items}
    columns["face"] = np.concatenate([each.rows["face"] for each in found.values()])
    counts = {key: len(each.rows["face"]) for key, each in found.items()}
    write_store(target, provenance, counts, width=None, columns=columns)
    _report(target, items, sum(each.dropped for each in found.values()))


def _persons(images: list[Image], boxes: Store) -> tuple[list[Item], Rows]:
    images = distinct(images)
    counts, columns = read_persons(boxes, images)
    ends = np.cumsum(list(counts.values()))[:-1]
    by_image = zip(images, *(np.split(columns[c], ends) for c in ("box", "score")), strict=True)
    return [
        Item(image.hash, hash_inputs(image.hash, *own), min(1, len(own[0])), (image, *own))
        for image, *own in by_image
    ], columns


def _no_faces(persons: int, width: int | None) -> Rows:
    rows: Rows = {"face": np.full((persons, 4), np.nan, np.float32)}
    if width is not None:
        rows["embedding"] = np.full((persons, width), np.nan, np.float16)
        rows["face_score"] = np.full(persons, np.nan, np.float32)
    return rows


def _assigned(item: Item, faces: list[Face], width: int | None) -> Result:
    image, boxes, scores = item.content
    rows = _no_faces(len(boxes), width)
    clipped = [face.box.clip(image.width, image.height) for face in faces]
    owners = assign_faces([Box(*box) for box in boxes.tolist()], clipped, scores.tolist())
    for person, face in owners.items():
        rows["face"][person] = clipped[face]
        if width is not None:
            rows["embedding"][person] = faces[face].embedding
            rows["face_score"][person] = faces[face].score
    return Result(rows, len(faces) - len(owners))


def _report(target: Path, items: list[Item], dropped: int) -> None:
    store = Store(target)
    lacks = np.concatenate([np.isnan(store.read(item.key, "face")[:, 0]) for item in items])
    log.info(
        "%d of %d persons have a face. Dropped %d new faces that fit no person.",
        *(len(lacks) - lacks.sum(), len(lacks), dropped),
    )


def face_model(cache: FeatureCache) -> InsightFaceModel:
    device = cache.params.read("runtime", RuntimeSettings).device
    return cache.model(InsightFaceModel, cache.params.read("faces", FaceSettings), device)


def fill(cache: FeatureCache, target: Path) -> None:
    if cache.params.read("faces", FaceSettings).backend == "given":
        given = read_given(cache.source("given"), "faces")
        store_given_faces(target, cache.images, cache.store("detect"), given)
    else:
        model = face_model(cache)  # first, since it may fail before the long detection
        boxes, extractor = cache.store("detect"), cache.extractor(model.device)
        store_faces(target, cache.root, cache.images, boxes, model, extractor)
