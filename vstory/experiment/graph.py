"""Which optional stages are needed: the `stores` and `stages` sections of params.yaml."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from vstory.core.settings import Settings
from vstory.corpus.settings import SAMPLE_DIR, CorpusSettings
from vstory.models.settings import TEXT_STORES, DecodeSettings, Run
from vstory.vision.settings import DetectSettings, FaceSettings, TrackSettings


class AnalysisSettings(Settings):
    probe: bool = False  # how well each feature tells characters apart
    lstm: bool = False  # nearest sentences and words, and word probabilities
    track: bool = False  # track the cast even if no run needs it, for cm_tracked


class Input(Settings):
    """The one file among a stage's deps that differs by its settings."""

    after: str


class StoreWiring(Input):
    section: str


class Stages(Settings):
    """DVC runs a stage once per item, so an empty list turns it off."""

    draw: list[Literal["sample"]]
    boxes: list[Literal["given"]]
    detect: dict[str, Input]
    faces: dict[str, Input]
    track: dict[str, Input]
    tracks: Input  # what the stages that may read the tracks depend on
    oracle: list[Literal["labels"]]
    embed_text: list[Literal["bert"]]
    probe: dict[str, Input]
    analyse: list[str]


_IMAGES, _BOXES, _FACES = "data/corpus/images.jsonl", "data/detect.h5", "data/faces.h5"
GIVEN = Input(after="data/given.jsonl")
_TRACKS = Input(after="data/tracks/appearances.json")

STORES = {
    "global": StoreWiring(after=_IMAGES, section="swin"),
    "obj": StoreWiring(after=_BOXES, section="swin"),
    "body": StoreWiring(after=_BOXES, section="swin"),
    "regions": StoreWiring(after=_FACES, section="swin"),
    "insightface": StoreWiring(after=_FACES, section="faces"),
    "grid": StoreWiring(after=_IMAGES, section="cnn"),
}


@dataclass(frozen=True)
class Needs:
    """The settings that decide which stages run."""

    runs: dict[str, Run]
    analyses: AnalysisSettings
    corpus: CorpusSettings
    detect: DetectSettings
    faces: FaceSettings
    track: TrackSettings
    decode: DecodeSettings

    def tracks(self) -> bool:
        is_read = any(run.reads_tracks(self.decode) for run in self.runs.values())
        return is_read or self.analyses.track

    def _read(self) -> set[str]:
        read: set[str] = {store for run in self.runs.values() for store in run.stores}
        if self.analyses.probe:
            read |= {"regions"} if self.faces.backend == "given" else {"regions", "insightface"}
        return read

    def stores(self) -> dict[str, StoreWiring]:
        return {name: wiring for name, wiring in STORES.items() if name in self._read()}

    def stages(self, stores: dict[str, StoreWiring]) -> Stages:
        people = Input(after=_FACES if self.track.faces else _BOXES)
        track = {"people": people} if self.tracks() else {}
        inputs = {each.after for each in (*stores.values(), *track.values())}
        find_faces = GIVEN if self.faces.backend == "given" else Input(after=_IMAGES)
        detect = {"objects": self._detector_input()} if inputs & {_BOXES, _FACES} else {}
        faces = {"persons": find_faces} if _FACES in inputs else {}
        probed = "insightface" if "insightface" in stores else "regions"
        probe = {"characters": Input(after=f"data/features/{probed}.h5")}
        lstm = [name for name, run in self.runs.items() if run.family == "lstm"]
        return Stages(
            draw=["sample"] if self.corpus.dir == SAMPLE_DIR else [],
            boxes=["given"] if GIVEN in (detect | faces).values() else [],
            detect=detect,
            faces=faces,
            track=track,
            tracks=_TRACKS if track else Input(after=_IMAGES),
            oracle=["labels"] if "oracle" in self._read() else [],
            embed_text=["bert"] if self._read() & set(TEXT_STORES) else [],
            probe=probe if self.analyses.probe else {},
            analyse=[
                name for name in sorted(lstm) if self.analyses.lstm and self._is_built_in(name)
            ],
        )

    def _detector_input(self) -> Input:
        if self.detect.backend == "mmdet" and self.detect.config:
            return Input(after=str(Path(self.detect.config).expanduser()))
        return GIVEN if self.detect.backend == "given" else Input(after=_IMAGES)

    def _is_built_in(self, run: str) -> bool:
        return self.runs[run].storyteller.startswith("vstory.")
