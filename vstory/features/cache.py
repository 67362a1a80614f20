"""The stages' own code over one album, into scratch stores: so `tell` sees what they see."""

import json
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from vstory.core.settings import RuntimeSettings
from vstory.corpus.records import Sequence
from vstory.corpus.tracks import with_tracks
from vstory.features import encoding
from vstory.features.character_ids import store_cast, store_oracle
from vstory.features.detection import load_detector, store_detections, store_given_persons
from vstory.features.face_finding import store_faces
from vstory.features.given import gather_boxes
from vstory.features.tracking import TrackerInputs, track_sequences
from vstory.inference.image_sequence import ROOT, ImageSequence
from vstory.runtime.hardware import Hardware, choose_hardware
from vstory.runtime.hub import fetch_config
from vstory.store.layout import Provenance
from vstory.store.reader import Store
from vstory.vision.encoders import GridEncoder, PooledEncoder
from vstory.vision.faces import InsightFaceModel
from vstory.vision.settings import (
    CnnSettings,
    DetectSettings,
    EncoderSettings,
    FaceSettings,
    TrackSettings,
)


class Preprocessing(BaseModel):
    """The sections of params.yaml that turn images into features."""

    runtime: RuntimeSettings = RuntimeSettings()
    detect: DetectSettings = DetectSettings(shortest_edge=480, top_k=100, min_score=0.8)
    faces: FaceSettings = FaceSettings()
    swin: EncoderSettings = EncoderSettings()
    cnn: CnnSettings = CnnSettings()
    track: TrackSettings = TrackSettings()

    @classmethod
    def of(cls, features: Iterable[Provenance], noted: dict[str, Any]) -> Self:
        """A bundle's: as its features were made, and the rest as its project had them."""
        sections = {k: v for each in features for k, v in json.loads(each.settings).items()}
        return cls.model_validate_json(json.dumps(noted | sections))

    def here(self, device: str, faces: bool | None) -> Self:
        """For this machine, which may lack the mixed precision that the features were made in."""
        precision = "fp32" if self.runtime.precision == "fp32" else "auto"
        runtime = RuntimeSettings.model_validate({"device": device, "precision": precision})
        track = self.track if faces is None else self.track.model_copy(update={"faces": faces})
        return self.model_copy(update={"runtime": runtime, "track": track})


class FeatureCache:
    def __init__(self, album: ImageSequence, settings: Preprocessing, scratch: Path) -> None:
        self._album, self._settings, self._scratch = album, settings, scratch

    @cached_property
    def hardware(self) -> Hardware:
        return choose_hardware(self._settings.runtime)

    @cached_property
    def tracked(self) -> Sequence:
        """The album's sequence with who is who: the user's own word, or else the tracker's."""
        sequence = self._album.sequence
        if sequence.appearances is not None:
            return sequence
        people = track_sequences(self._album.images, [sequence], self.sightings())[sequence.id]
        return with_tracks(sequence, people)

    def sightings(self) -> TrackerInputs:
        settings = self._settings.track
        fetch_config("track.model", settings.model)
        faces = (self._faces, self._face_model) if settings.faces else None
        return TrackerInputs(ROOT, settings, self.hardware, self._boxes, faces)

    def store(self, name: str) -> Store:
        target, images, swin = self._scratch / f"{name}.h5", self._album.images, self._settings.swin
        if name == "grid":
            cnn = self._settings.cnn
            encoding.store_images(target, ROOT, images, GridEncoder(cnn, self.hardware), cnn)
        elif name == "global":
            encoding.store_images(target, ROOT, images, self._encoder, swin)
        elif name == "insightface":
            encoding.store_face_embeddings(target, images, self._faces)
        elif name == "oracle":
            store_oracle(target, images, [self.tracked])
        elif name == "cast":
            store_cast(target, images, [self.tracked], self._boxes)
        else:
            store = {"obj": encoding.store_crops, "body": encoding.store_bodies}[name]
            store(target, ROOT, images, self._boxes, self._encoder, swin)
        return Store(target)

    @cached_property
    def _encoder(self) -> PooledEncoder:
        return PooledEncoder(self._settings.swin, self.hardware)

    @cached_property
    def _face_model(self) -> InsightFaceModel:
        return InsightFaceModel(self._settings.faces, self._settings.runtime.device)

    @cached_property
    def _boxes(self) -> Store:
        target, images, settings = self._scratch / "boxes.h5", self._album.images, self._settings
        if settings.detect.backend == "given":
            given = {g.hash: g.persons for g in gather_boxes(images, [self._album.sequence])}
            store_given_persons(target, images, given, settings.detect.top_k)
        else:
            detector = load_detector(settings.detect, self.hardware)
            store_detections(target, ROOT, images, detector, settings.detect)
        return Store(target)

    @cached_property
    def _faces(self) -> Store:
        target, model = self._scratch / "faces.h5", self._face_model
        store_faces(target, ROOT, self._album.images, self._boxes, model)
        return Store(target)
