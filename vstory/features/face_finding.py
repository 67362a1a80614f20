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

from vstory.core.boxes import Box, assign_faces
from vstory.core.settings import RuntimeSettings
from vstory.data.image_files import distinct, load_image
from vstory.data.records import Image
from vstory.features.cache import FeatureCache
from vstory.features.detection import GIVEN, read_given
from vstory.features.extraction import DIRECT, Extractor, Item, Job, Result, Shard, hash_inputs
from vstory.features.provenance import Provenance
from vstory.features.store import Columns, Store, write_store
from vstory.vision.faces import Face, FaceModel
from vstory.vision.settings import FaceSettings

log = logging.getLogger(__name__)


class _FindingFaces(Job):
    """An item's content is an image, its persons' boxes and their scores."""

    batch_size = 4  # the model takes one image at a time; this many load ahead

    def __init__(self, root: Path, model: FaceModel) -> None:
        self._root, self.model = root.absolute(), model
        self.empty = _no_faces(0, model.width)

    def load(self, item: Item) -> PIL.Image.Image | None:
        return load_image(self._root, item.content[0]) if item.size else None

    def compute(self, items: Shard, loaded: Iterator[PIL.Image.Image | None]) -> Iterator[Result]:
        for item, image in zip(items, loaded, strict=True):
            yield _assign(item, self.model.find(image) if image else [], self.model.width)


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
        preprocessing=model.preprocessing + boxes.provenance.as_origin,
    ).with_settings(boxes.provenance, faces=model.settings)
    items, columns = _persons(distinct(images), boxes)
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
        preprocessing="faces as labelled" + boxes.provenance.as_origin,
    )
    items, columns = _persons(distinct(images), boxes)
    results = {i.key: _assign(i, [Face(box) for box in given.get(i.key, ())], None) for i in items}
    columns["face"] = np.concatenate([result.columns["face"] for result in results.values()])
    counts = {key: len(result.columns["face"]) for key, result in results.items()}
    write_store(target, provenance, counts, width=None, columns=columns)
    _report(target, items, sum(result.dropped for result in results.values()))


def store_face_embeddings(target: Path, images: list[Image], faces: Store) -> None:
    """Store a row of features per person with a face. `box` is the face's."""
    has_face = {i.hash: ~np.isnan(faces.read(i.hash, "face")[:, 0]) for i in distinct(images)}

    def rows(column: str) -> Iterator[np.ndarray]:
        return (faces.read(key, column)[mask] for key, mask in has_face.items())

    write_store(
        target,
        faces.provenance.model_copy(update={"kind": target.stem}),
        {key: int(mask.sum()) for key, mask in has_face.items()},
        next(rows("embedding")).shape[1],
        rows("embedding"),
        {"box": np.concatenate([*rows("face")]), "detection": np.concatenate([*rows("detection")])},
    )


def _persons(images: list[Image], boxes: Store) -> tuple[list[Item], Columns]:
    counts, columns = boxes.persons([image.hash for image in images])
    items, start = [], 0
    for image in images:
        end = start + counts[image.hash]
        persons = columns["box"][start:end], columns["score"][start:end]
        inputs = hash_inputs(image.hash, *persons)
        items.append(Item(image.hash, inputs, min(1, end - start), (image, *persons)))
        start = end
    return items, columns


def _no_faces(persons: int, width: int | None) -> Columns:
    columns: Columns = {"face": np.full((persons, 4), np.nan, np.float32)}
    if width is not None:
        columns["embedding"] = np.full((persons, width), np.nan, np.float16)
        columns["face_score"] = np.full(persons, np.nan, np.float32)
    return columns


def _assign(item: Item, faces: list[Face], width: int | None) -> Result:
    """Give an image's faces to its persons. `width` is an embedding's, if they have one."""
    image, boxes, scores = item.content
    columns = _no_faces(len(boxes), width)
    clipped = [face.box.clip(image.width, image.height) for face in faces]
    face_of_person = assign_faces([Box(*box) for box in boxes.tolist()], clipped, scores.tolist())
    for person, face in face_of_person.items():
        columns["face"][person] = clipped[face]
        if width is not None:
            columns["embedding"][person] = faces[face].embedding
            columns["face_score"][person] = faces[face].score
    return Result(columns, dropped=len(faces) - len(face_of_person))


def _report(target: Path, items: list[Item], dropped: int) -> None:
    store = Store(target)
    has_face = np.concatenate([~np.isnan(store.read(item.key, "face")[:, 0]) for item in items])
    message = "%d of %d persons have a face. Dropped %d new faces that fit no person."
    log.info(message, has_face.sum(), len(has_face), dropped)


def face_model(cache: FeatureCache) -> FaceModel:
    device = cache.params.read("runtime", RuntimeSettings).device
    return cache.model(FaceModel, cache.params.read("faces", FaceSettings), device)


def fill_faces(cache: FeatureCache, target: Path) -> None:
    if cache.params.read("faces", FaceSettings).backend == "given":
        given = read_given(cache.source("given"), "faces")
        store_given_faces(target, cache.images, cache.store("detect"), given)
    else:
        model = face_model(cache)  # first, since it may fail before the long detection
        boxes, extractor = cache.store("detect"), cache.extractor(model.device, "fp32")
        store_faces(target, cache.root, cache.images, boxes, model, extractor)


def fill_embeddings(cache: FeatureCache, target: Path) -> None:
    store_face_embeddings(target, cache.images, cache.store("faces"))
