"""The cast tracker over sequences whose people have been detected."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from pydantic import TypeAdapter

from vstory.core.batching import prefetched
from vstory.core.boxes import Box
from vstory.core.errors import counted
from vstory.core.files import hash_text
from vstory.corpus.appearances import People, write_appearances
from vstory.corpus.image_files import distinct, load_image
from vstory.corpus.records import Character, Image, Sequence
from vstory.corpus.tracks import SOURCE
from vstory.features.cache import FeatureCache
from vstory.features.face_finding import face_model
from vstory.features.persons import read_persons
from vstory.runtime.extraction import DIRECT, Extractor
from vstory.runtime.hardware import Hardware
from vstory.runtime.hub import fetch_config
from vstory.runtime.jobs import Item, Job, Result, Shard, hash_inputs
from vstory.store.layout import Provenance
from vstory.store.reader import Store
from vstory.vision.faces import Face, FaceModel
from vstory.vision.settings import TrackSettings
from vstory.vision.tracking.looks import Crops, Look, LookEncoder
from vstory.vision.tracking.tracker import load_fitted, track, with_faces, worth_tracking

log = logging.getLogger(__name__)

_TRACKS, _DECODED_AT_ONCE = "tracks", 8
_AS_JSON = TypeAdapter(list[People])
_Scene = list[tuple[list[Image], tuple[Character, ...]]]  # per sequence


class TrackerInputs:
    """The looks of each image's people, and of portraits. Each is worked out once."""

    def __init__(
        self,
        root: Path,
        settings: TrackSettings,
        hardware: Hardware,
        boxes: Store,
        faces: tuple[Store, FaceModel] | None,
    ) -> None:
        self.settings, self.encoder = settings, LookEncoder(settings.model, hardware)
        self._root, self._boxes, self._faces = root.absolute(), boxes, faces
        self._known: dict[str, list[Look]] = {}
        self._portraits: dict[str, Look] = {}

    def in_images(self, images: list[Image]) -> list[list[Look]]:
        new = [image for image in distinct(images) if image.hash not in self._known]
        looks = self.encoder.look(list(prefetched(self._crop, new, _DECODED_AT_ONCE)))
        self._known |= {image.hash: own for image, own in zip(new, looks, strict=True)}
        return [self._known[image.hash] for image in images]

    def of_portrait(self, character: Character) -> Look:
        path, digest = character.portrait or "", character.portrait_hash or ""
        if digest not in self._portraits:
            image = load_image(
                self._root, Image(id=path, path=path, hash=digest, width=0, height=0)
            )
            faces = self._faces[1].find(image) if self._faces else []
            if self._faces and not faces:
                log.warning("%s: no face found, so %s goes by looks alone.", path, character.name)
            face = max(faces, key=lambda each: each.box.area, default=None)
            crops = self.encoder.crop(image, [(Box(0, 0, *image.size), face)])
            self._portraits[digest] = self.encoder.look([crops])[0][0]
        return self._portraits[digest]

    def made_from(self) -> str:
        """All but the images and the encoder that shapes the looks."""
        faces = self._faces and (self._faces[1].weights, self._faces[1].preprocessing)
        return f"{self.settings.model_dump_json(exclude={'sheets', 'keep_labels'})} {faces}"

    def found_in(self, image: Image) -> list[np.ndarray]:
        stores = [self._boxes, *(self._faces[:1] if self._faces else ())]
        return [store.read(image.hash, c) for store in stores for c in sorted(store.columns)]

    def forget(self) -> None:
        self._known, self._portraits = {}, {}

    def _crop(self, image: Image) -> Crops:
        _, persons = read_persons(self._boxes, [image])
        boxes = [Box(*box) for box in persons["box"].tolist()]
        kept = worth_tracking(boxes, persons["score"].tolist(), image.height, self.settings)
        people = with_faces(boxes, self._faces_in(image) or [None] * len(boxes), kept)
        return self.encoder.crop(load_image(self._root, image), people)

    def _faces_in(self, image: Image) -> list[Face | None]:
        if self._faces is None:
            return []
        columns = (self._faces[0].read(image.hash, c) for c in ("face", "embedding", "face_score"))
        return [
            None if np.isnan(score) else Face(Box(*box.tolist()), vector.astype("f"), float(score))
            for box, vector, score in zip(*columns, strict=True)
        ]


class _Tracking(Job):
    """An item is a scene: its sequences share their images, whose looks are too large to store."""

    batch_size = 4  # so that a shard has about 64 images

    def __init__(self, inputs: TrackerInputs) -> None:
        self._inputs, self.model = inputs, inputs.encoder
        self.empty = {_TRACKS: np.empty(0, np.uint8)}

    def load(self, item: Item) -> _Scene:
        return item.content

    def compute(self, items: Shard, loaded: Iterator[_Scene]) -> Iterator[Result]:
        inputs = self._inputs
        fitted = load_fitted(inputs.encoder, inputs.settings)
        for scene in loaded:
            tracks = [
                track(
                    inputs.in_images(images),
                    {c.id: inputs.of_portrait(c) for c in characters if c.portrait},
                    fitted,
                    inputs.settings.faces,
                )
                for images, characters in scene
            ]
            inputs.forget()
            yield Result({_TRACKS: np.frombuffer(_AS_JSON.dump_json(tracks), np.uint8)})


def track_sequences(
    images: list[Image],
    sequences: Iterable[Sequence],
    inputs: TrackerInputs,
    extractor: Extractor = DIRECT,
) -> dict[str, People]:
    by_id = {image.id: image for image in images}
    in_order = sorted(sequences, key=lambda each: each.scene)
    scenes = [list(scene) for _, scene in groupby(in_order, key=lambda each: each.scene)]
    items = [_item(scene, by_id, inputs) for scene in scenes]
    fitted = load_fitted(inputs.encoder, inputs.settings)
    provenance = Provenance(
        kind=_TRACKS,
        model=inputs.settings.model,
        weights=inputs.encoder.weights,
        layer=hash_text(repr(fitted)),
        preprocessing=inputs.made_from(),
    )
    tracks: dict[str, People] = {}
    with (
        TemporaryDirectory()
        if extractor.scratch is None
        else nullcontext(extractor.scratch) as folder
    ):
        extractor.fill(path := Path(folder, "tracks.h5"), provenance, _Tracking(inputs), items)
        store = Store(path)
        for scene, item in zip(scenes, items, strict=True):
            found = _AS_JSON.validate_json(store.read(item.key, _TRACKS).tobytes())
            tracks |= {sequence.id: people for sequence, people in zip(scene, found, strict=True)}
    people = [person for each in tracks.values() for image in each for person in image]
    log.info(
        "Tracked %s, of which %d are bystanders'.",
        *(counted(len(people), "person box", "person boxes"), sum(not p.main for p in people)),
    )
    return tracks


def _item(sequences: list[Sequence], images: dict[str, Image], inputs: TrackerInputs) -> Item:
    scene = [([images[image] for image in s.images], s.characters) for s in sequences]
    seen = distinct([image for own, _ in scene for image in own])
    digest = hash_inputs(repr(scene), *(a for image in seen for a in inputs.found_in(image)))
    return Item(hash_text(sequences[0].scene), digest, len(seen), scene)


def tracker_inputs(cache: FeatureCache) -> TrackerInputs:
    settings = cache.params.read("track", TrackSettings)
    fetch_config("track.model", settings.model)
    faces = (cache.store("faces"), face_model(cache)) if settings.faces else None
    return TrackerInputs(cache.root, settings, cache.hardware, cache.store("detect"), faces)


def fill(cache: FeatureCache, target: Path) -> None:
    inputs = tracker_inputs(cache)
    labelled = cache.sequences if inputs.settings.keep_labels else []
    kept = {s.id: s.appearances.people for s in labelled if s.appearances}
    unknown = (sequence for sequence in cache.sequences if sequence.id not in kept)
    hardware = inputs.encoder.hardware
    extractor = cache.extractor(hardware.device, hardware.precision)
    found = track_sequences(cache.images, unknown, inputs, extractor)
    write_appearances(target, SOURCE, kept | found)
