"""The table of feature stores, which the pipeline, `tell` and `cast` all go by."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from vstory.core import paths
from vstory.core.errors import InputError, SettingError, listed
from vstory.core.params import Params
from vstory.core.settings import Settings
from vstory.data.records import Sequence, Split
from vstory.vision.settings import DetectSettings, FaceSettings, TrackSettings

TEXT_STORES = ("words", "sentences")  # keyed by a text, and read only in training
SEQUENCE_STORES = ("oracle", "cast", "cast_oracle")  # character ids, keyed by `sequence_keys`
LABEL_STORES = ("oracle", "cast_oracle")  # made from the data set's labels


class BertSettings(Settings):
    model: str = "google-bert/bert-base-uncased"
    batch_size: int = Field(default=64, ge=1)


@dataclass(frozen=True)
class StoreKind:
    stage: str  # of dvc.yaml. It fills its stores in the table's order
    fill: str  # `module:function`, imported only when it runs
    sections: tuple[str, ...] = ()  # of params.yaml
    inputs: tuple[str, ...] = ()  # other stores
    file: Path | None = None  # if it is not in data/features
    uses_precision: bool = True  # whether `runtime.precision` shapes it


def store_table(params: Params) -> dict[str, StoreKind]:
    """Every store that these settings can make, each after its inputs."""
    detects = params.read("detect", DetectSettings).backend != "given"
    finds_faces = params.read("faces", FaceSettings).backend != "given"
    faces = ("faces",) if params.read("track", TrackSettings).faces else ()
    more_encoders = dict(params.read("features", dict[str, Any]))
    crop_encoder = {
        name: "encoder" if more_encoders.pop(name, None) is None else f"features.{name}"
        for name in ("obj", "regions")
    }
    ids = "vstory.features.character_ids"

    def encoded(name: str, section: str, *inputs: str) -> StoreKind:
        return StoreKind(f"encode@{name}", "vstory.features.encoding:fill", (section,), inputs)

    table = {
        "given": StoreKind(
            "boxes@given",
            "vstory.features.detection:fill_given",
            file=paths.GIVEN,
            uses_precision=False,
        ),
        "detect": StoreKind(
            "detect@objects",
            "vstory.features.detection:fill_detections",
            sections=("detect",),
            inputs=() if detects else ("given",),
            file=paths.BOXES,
            uses_precision=detects,
        ),
        "faces": StoreKind(
            "faces@persons",
            "vstory.features.face_finding:fill_faces",
            sections=("faces",),
            inputs=("detect",) if finds_faces else ("detect", "given"),
            file=paths.FACES,
            uses_precision=False,
        ),
        "tracks": StoreKind(
            "track@people",
            "vstory.features.tracking:fill_tracks",
            sections=("track", *faces),
            inputs=("detect", *faces),
            file=paths.TRACKS,
        ),
        "cast": StoreKind("track@people", f"{ids}:fill_cast", ("track", *faces), ("tracks",)),
        "cast_oracle": StoreKind(
            "cast_oracle@labels",
            f"{ids}:fill_cast",
            sections=("track", *faces),
            inputs=("tracks",),
            uses_precision=False,
        ),
        "sheets": StoreKind(
            "track@people",
            "vstory.features.tracking:fill_sheets",
            sections=("track",),
            inputs=("tracks",),
            file=paths.SHEETS,
        ),
        "oracle": StoreKind("oracle@labels", f"{ids}:fill_oracle", uses_precision=False),
        "global": encoded("global", "encoder"),
        "obj": encoded("obj", crop_encoder["obj"], "detect"),
        "body": encoded("body", "encoder", "detect"),
        "regions": encoded("regions", crop_encoder["regions"], "faces"),
        "insightface": StoreKind(
            "encode@insightface",
            "vstory.features.face_finding:fill_embeddings",
            sections=("faces",),
            inputs=("faces",),
            uses_precision=False,
        ),
        "grid": encoded("grid", "cnn"),
        "vlm_tokens": StoreKind("encode@vlm_tokens", "vstory.models.vlm.weights:fill", ("vlm",)),
        "words": StoreKind("embed_text@bert", "vstory.features.bert:fill", ("bert",)),
        "sentences": StoreKind("embed_text@bert", "vstory.features.bert:fill", ("bert",)),
    }
    for name in more_encoders:
        if name in table or not (name.isascii() and name.isidentifier()):
            fault = "is a built-in store's name." if name in table else "is no valid name."
            raise SettingError(f"features.{name}", fault, "Choose another, such as vit_base.")
        table[name] = encoded(name, f"features.{name}")
    return table


def with_inputs(table: dict[str, StoreKind], names: Iterable[str]) -> list[str]:
    """These stores and all that they are made from, in the table's order."""
    wanted = set(names)
    for name in reversed(table):
        if name in wanted:
            wanted |= set(table[name].inputs)
    return [name for name in table if name in wanted]


def store_path(table: dict[str, StoreKind], name: str) -> Path:
    return table[name].file or paths.store(name)


Part = Literal["oracle", "probe", "detect", "faces"]


def lacking_labels(sequences: list[Sequence], splits: tuple[Split, ...]) -> dict[Part, str]:
    """What each part would lack. The oracle needs labels in each of `splits`."""
    people = [
        p for s in sequences if s.appearances for shown in s.appearances.people for p in shown
    ]
    lacking: dict[Part, str] = {}
    for split in reversed(splits):
        in_split = [sequence for sequence in sequences if sequence.split == split]
        labelled = sum(sequence.appearances is not None for sequence in in_split)
        # With fewer, the oracle would be its baseline under another name.
        if 2 * labelled < len(in_split):
            have = f"{labelled} of {len(in_split)} have them"
            lacking["oracle"] = f"labels for half of the {split} sequences ({have})"
    if not any(person.box and person.character for person in people):
        lacking["probe"] = "labels with a box and a character"
    if not any(person.box for person in people):
        lacking["detect"] = "labels with a box"
    if not any(person.face for person in people):
        lacking["faces"] = "labels with a face"
    return lacking


def require_oracle_labels(store: str, sequences: list[Sequence]) -> None:
    if need := lacking_labels(sequences, ("train", "test")).get("oracle"):
        raise SettingError(
            "runs",
            f"the store {store} needs {need}.",
            "Add them in appearances.json, or remove the runs that read it and run `vstory use`.",
        )


def check_labels(graph: dict[str, Any], sequences: list[Sequence], folder: str) -> None:
    """Refuse labels that won't do for the stages that are on, before any of those runs."""
    oracles = [store for store in LABEL_STORES if graph[store]]
    given = {"after": paths.GIVEN.as_posix()}
    users: dict[Part, tuple[object, str, str]] = {
        "oracle": (oracles, f"the store {listed(oracles)}", "remove the runs that read it"),
        "probe": (graph["probe"], "the probe", "set analyses.probe: false"),
        "detect": (given in graph["detect"].values(), "detect.backend: given", "change that"),
        "faces": (given in graph["faces"].values(), "faces.backend: given", "change that"),
    }
    for part, need in lacking_labels(sequences, ("train", "test")).items():
        is_on, user, cure = users[part]
        if is_on:
            raise InputError(
                f"{folder}: {user} needs {need}.",
                f"Add them in appearances.json, or {cure} and run `vstory use`.",
            )
