"""The table of feature stores, which the pipeline, `tell` and `cast` all go by."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vstory.core import paths
from vstory.core.errors import SettingError
from vstory.core.params import Params
from vstory.vision.settings import DetectSettings, FaceSettings, TrackSettings


@dataclass(frozen=True)
class StoreKind:
    stage: str  # of dvc.yaml. It fills its stores in the table's order
    fill: str  # `module:function` in this package, imported only when it runs
    sections: tuple[str, ...] = ()  # of params.yaml
    inputs: tuple[str, ...] = ()  # other stores
    file: Path | None = None  # if it is not in data/features


def store_table(params: Params) -> dict[str, StoreKind]:
    """Every store that these settings can make, each after its inputs."""
    given_boxes = ("given",) * (params.read("detect", DetectSettings).backend == "given")
    given_faces = ("given",) * (params.read("faces", FaceSettings).backend == "given")
    faces = ("faces",) * params.read("track", TrackSettings).faces
    boxes, track = ("detect",), "track@people"
    further = dict(params.read("features", dict[str, Any]))
    of_boxes = "encoder" if further.pop("obj", None) is None else "features.obj"

    def encoded(name: str, fill: str, section: str, *inputs: str) -> dict[str, StoreKind]:
        return {name: StoreKind(f"encode@{name}", f"encoding:{fill}", (section,), inputs)}

    table = {
        "given": StoreKind("boxes@given", "given:fill", file=paths.GIVEN),
        "detect": StoreKind("detect@objects", "detection:fill", boxes, given_boxes, paths.BOXES),
        "faces": StoreKind(
            "faces@persons", "face_finding:fill", ("faces",), boxes + given_faces, paths.FACES
        ),
        "tracks": StoreKind(track, "tracking:fill", ("track", *faces), boxes + faces, paths.TRACKS),
        "cast": StoreKind(track, "character_ids:fill_cast", ("track", *faces), ("tracks",)),
        "cast_oracle": StoreKind(
            "cast_oracle@labels", "character_ids:fill_cast_oracle", ("track", *faces), ("tracks",)
        ),
        "sheets": StoreKind(track, "sheets:fill", ("track",), ("tracks",), paths.SHEETS),
        "oracle": StoreKind("oracle@labels", "character_ids:fill_oracle"),
        **encoded("global", "fill_pooled", "encoder"),
        **encoded("obj", "fill_crops", of_boxes, "detect"),
        **encoded("body", "fill_crops", "encoder", "detect"),
        **encoded("regions", "fill_crops", "encoder", "faces"),
        **encoded("insightface", "fill_face_embeddings", "faces", "faces"),
        **encoded("grid", "fill_grid", "cnn"),
        "vlm_tokens": StoreKind("encode@vlm_tokens", "vision_tower:fill", ("vlm",)),
        "words": StoreKind("embed_text@bert", "text_vectors:fill", ("bert",)),
        "sentences": StoreKind("embed_text@bert", "text_vectors:fill", ("bert",)),
    }
    for name in further:
        if name in table or not (name.isascii() and name.isidentifier()):
            fault = "is a built-in store's name." if name in table else "is no valid name."
            raise SettingError(f"features.{name}", fault, "Choose another, such as vit_base.")
        table |= encoded(name, "fill_pooled", f"features.{name}")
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
