"""The cast tracker over sequences whose people have been detected, and sheets of its tracks."""

import logging
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from pydantic import TypeAdapter

from vstory.core.batching import prefetched
from vstory.core.boxes import Box
from vstory.core.errors import counted
from vstory.core.files import atomic, hash_text
from vstory.data.appearances import SOURCE, People, write_appearances
from vstory.data.image_files import distinct, load_image
from vstory.data.records import Character, Image, Sequence
from vstory.features.cache import FeatureCache
from vstory.features.contact_sheet import draw_sheet
from vstory.features.extraction import Item, Job, Result, Shard, hash_inputs
from vstory.features.face_finding import face_model
from vstory.features.provenance import Provenance
from vstory.features.store import Store
from vstory.vision.faces import Face
from vstory.vision.looks import Look, LookEncoder, PersonCrops
from vstory.vision.settings import TrackSettings
from vstory.vision.tracker import load_fitted, track, worth_tracking

log = logging.getLogger(__name__)

_TRACKS, _DECODED_AT_ONCE = "tracks", 8
_AS_JSON = TypeAdapter(list[People])
_Scene = list[tuple[list[Image], tuple[Character, ...]]]  # per sequence


class Tracking(Job):
    """An item is a scene: its sequences share their images, whose looks are too large to store."""

    batch_size = 4  # so that a shard has about 64 images

    def __init__(self, cache: FeatureCache) -> None:
        self.settings = cache.pinned_settings("track", TrackSettings)
        self.model = LookEncoder(self.settings.model, cache.hardware)
        self.fitted = load_fitted(self.model, self.settings)
        self.empty = {_TRACKS: np.empty(0, np.uint8)}
        self._faces = cache.store("faces") if self.settings.faces else None
        self._face_model = face_model(cache) if self.settings.faces else None
        self._root, self._boxes = cache.root.absolute(), cache.store("detect")
        self._image_looks: dict[str, list[Look]] = {}  # by hash, within a scene
        self._portrait_looks: dict[str, Look] = {}

    def compute(self, items: Shard, loaded: Iterator[_Scene]) -> Iterator[Result]:
        for scene in loaded:
            tracks = []
            for images, characters in scene:
                frames = self.looks_in(images)
                portraits = {c.id: self.look_of(c) for c in characters if c.portrait}
                tracks.append(track(frames, portraits, self.fitted, self.settings.faces))
            self._image_looks, self._portrait_looks = {}, {}
            yield Result({_TRACKS: np.frombuffer(_AS_JSON.dump_json(tracks), np.uint8)})

    def looks_in(self, images: list[Image]) -> list[list[Look]]:
        """The looks of each image's people."""
        new = [image for image in distinct(images) if image.hash not in self._image_looks]
        looks = self.model.look(list(prefetched(self._crop, new, _DECODED_AT_ONCE)))
        self._image_looks.update(zip((image.hash for image in new), looks, strict=True))
        return [self._image_looks[image.hash] for image in images]

    def look_of(self, character: Character) -> Look:
        """The look of a character's portrait, with its largest face."""
        path, digest = character.portrait or "", character.portrait_hash or ""
        if digest not in self._portrait_looks:
            record = Image(id=path, path=path, hash=digest, width=0, height=0)
            image = load_image(self._root, record)
            faces = self._face_model.find(image) if self._face_model else []
            if self._face_model and not faces:
                log.warning("%s: no face found, so %s goes by looks alone.", path, character.name)
            largest = max(faces, key=lambda face: face.box.area, default=None)
            crops = self.model.crop(image, [(Box(0, 0, *image.size), largest)])
            self._portrait_looks[digest] = self.model.look([crops])[0][0]
        return self._portrait_looks[digest]

    def item(self, sequences: list[Sequence], images: dict[str, Image]) -> Item:
        """The item of one scene's sequences. `images` is by id."""
        scene = [([images[key] for key in s.images], s.characters) for s in sequences]
        shown = distinct([images[key] for sequence in sequences for key in sequence.images])
        stores = [self._boxes] if self._faces is None else [self._boxes, self._faces]
        columns = [(store, name) for store in stores for name in sorted(store.columns)]
        rows = [store.read(image.hash, name) for image in shown for store, name in columns]
        key = hash_text(sequences[0].scene)
        return Item(key, hash_inputs(repr(scene), *rows), len(shown), scene)

    def provenance(self) -> Provenance:
        settings = self.settings.model_dump_json(exclude={"sheets", "keep_labels"})
        faces = self._face_model and (self._face_model.weights, self._face_model.preprocessing)
        return Provenance(
            kind=_TRACKS,
            model=self.settings.model,
            weights=self.model.weights,
            layer=hash_text(repr(self.fitted)),
            preprocessing=f"{settings} {faces}",
        )

    def _crop(self, image: Image) -> PersonCrops:
        _, persons = self._boxes.persons([image.hash])
        boxes = [Box(*box) for box in persons["box"].tolist()]
        kept = worth_tracking(boxes, persons["score"].tolist(), image.height, self.settings)
        faces: list[Face | None] = [None] * len(boxes)
        if self._faces is not None:
            columns = (self._faces.read(image.hash, c) for c in ("face", "embedding", "face_score"))
            for person, (box, vector, score) in enumerate(zip(*columns, strict=True)):
                if not np.isnan(score):
                    faces[person] = Face(Box(*box.tolist()), vector.astype("f"), float(score))
        people = [(boxes[person], faces[person]) for person in kept]
        return self.model.crop(load_image(self._root, image), people)


def _track_sequences(cache: FeatureCache, sequences: Iterable[Sequence]) -> dict[str, People]:
    job, images = Tracking(cache), {image.id: image for image in cache.images}
    by_scene = groupby(sorted(sequences, key=attrgetter("scene")), key=attrgetter("scene"))
    scenes = [list(scene) for _, scene in by_scene]
    items = [job.item(scene, images) for scene in scenes]
    extractor = cache.extractor(precision=job.model.hardware.precision)
    tracks: dict[str, People] = {}
    with TemporaryDirectory() as temporary:
        path = Path(extractor.scratch or temporary, "tracks.h5")
        extractor.fill(path, job.provenance(), job, items)
        store = Store(path)
        for scene, item in zip(scenes, items, strict=True):
            people = _AS_JSON.validate_json(store.read(item.key, _TRACKS).tobytes())
            tracks.update(zip((sequence.id for sequence in scene), people, strict=True))
    persons = [person for people in tracks.values() for image in people for person in image]
    boxes = counted(len(persons), "person box", "person boxes")
    log.info("Tracked %s, of which %d are bystanders'.", boxes, sum(not p.main for p in persons))
    return tracks


def fill_tracks(cache: FeatureCache, target: Path) -> None:
    labels = {}
    if cache.params.read("track", TrackSettings).keep_labels:
        labels = {s.id: s.appearances.people for s in cache.sequences if s.appearances}
    unlabelled = [sequence for sequence in cache.sequences if sequence.id not in labels]
    write_appearances(target, SOURCE, labels | _track_sequences(cache, unlabelled))


def fill_sheets(cache: FeatureCache, target: Path) -> None:
    images = {image.id: image for image in cache.images}
    test_first = sorted(cache.tracked, key=lambda sequence: sequence.split != "test")
    with atomic(target) as folder:
        folder.mkdir()
        for sequence in test_first[: cache.params.read("track", TrackSettings).sheets]:
            name = re.sub(r"[^\w-]", "_", sequence.id)
            if name != sequence.id:
                name += f"-{hash_text(sequence.id)[:6]}"
            frames = (load_image(cache.root, images[key]) for key in sequence.images)
            draw_sheet(frames, sequence).save(folder / f"{name}.jpg", quality=88)
