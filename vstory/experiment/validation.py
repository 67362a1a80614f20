"""The sections of params.yaml, and refusing one that is wrong. No model is loaded here."""

import re
from functools import cache
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from vstory.core.components import is_component
from vstory.core.errors import SettingError, suggest
from vstory.core.params import Params, parse_yaml
from vstory.core.settings import ComputeSettings, RuntimeSettings
from vstory.corpus.settings import CorpusSettings, SampleSettings
from vstory.experiment import graph
from vstory.features.table import store_table
from vstory.metrics.settings import ScoreSettings
from vstory.models.gpt.settings import GptSettings, TapmSettings, VclSettings
from vstory.models.lstm.settings import LstmSettings
from vstory.models.settings import (
    CHARACTER_STORES,
    SEQUENCE_STORES,
    TEXT_STORES,
    VLM_STORE,
    DecodeSettings,
    Recipe,
    Run,
    XentSettings,
    is_pooled,
)
from vstory.models.vlm.settings import LoraSettings, VlmSettings
from vstory.text.settings import BertSettings
from vstory.vision.settings import (
    CnnSettings,
    DetectSettings,
    EncoderSettings,
    FaceSettings,
    TrackSettings,
)

SECTIONS: dict[str, Any] = {
    "runtime": RuntimeSettings,
    "compute": ComputeSettings,
    "corpus": CorpusSettings,
    "sample": SampleSettings,
    "detect": DetectSettings,
    "faces": FaceSettings,
    "track": TrackSettings,
    "encoder": EncoderSettings,
    "cnn": CnnSettings,
    "bert": BertSettings,
    "gpt": GptSettings,
    "lstm": LstmSettings,
    "vlm": VlmSettings,
    "lora": LoraSettings,
    "xent": XentSettings,
    "vcl": VclSettings,
    "tapm": TapmSettings,
    "decode": DecodeSettings,
    "score": ScoreSettings,
    "analyses": graph.AnalysisSettings,
}
_OTHER_SECTIONS = ("seeds", "runs", "features")
_DERIVED = ("stores", "stages")  # in released files; graph.yaml has taken their place

_NEEDS = {  # a store, by the family, objective, storyteller or other store that needs it
    "lstm": ["grid"],
    "lora": [VLM_STORE],
    **{part: ["obj"] for part in ("vcl", *CHARACTER_STORES)},
    "vstory.models.lstm.model:BertHlstm": list(TEXT_STORES),
}
_READS = {  # GPT-2 also reads every store with a vector per image
    "gpt": ("obj", *CHARACTER_STORES, *SEQUENCE_STORES),
    "lstm": ("grid", *TEXT_STORES),
    "vlm": ("cast",),
    "lora": (VLM_STORE, *SEQUENCE_STORES),
}


@cache
def built_in_runs() -> dict[str, Any]:
    runs = parse_yaml(Path(__file__).with_name("runs.yaml"), YAML(typ="safe", pure=True))
    return {name: Run(**run).model_dump() for name, run in runs.items()}


def section_class(name: str) -> Any:
    return EncoderSettings if name.startswith("features.") else SECTIONS[name]


def read_section(params: Params, name: str, without: str = "") -> dict[str, Any]:
    """A section with its defaults filled in, as JSON."""
    return params.read(name, section_class(name)).model_dump(mode="json", exclude={without})


def read_recipe(params: Params, name: str) -> Recipe:
    run = params.read(f"runs.{name}", Run)
    family, objective = (
        read_section(params, section) if section in SECTIONS and not run.predictions else {}
        for section in (run.family, "xent" if is_component(run.objective) else run.objective)
    )
    return Recipe(run=run, family=family, objective=objective)


def validate(params: Params) -> None:
    for name in params.sections():
        if name not in (*SECTIONS, *_OTHER_SECTIONS, *_DERIVED):
            cure = suggest(name, [*SECTIONS, *_OTHER_SECTIONS])
            raise SettingError(name, "unknown section.", cure)
    for name, kind in SECTIONS.items():
        params.read(name, kind)
    params.read("corpus.dir", str)  # stages read it alone
    params.read("features", dict[str, EncoderSettings])
    seeds = params.read("seeds", list[int])
    if not seeds or len(set(seeds)) < len(seeds) or not all(0 <= s < 2**32 for s in seeds):
        raise SettingError("seeds", f"is {seeds}.", "List distinct seeds, from 0 up.")
    known = [name for name, kind in store_table(params).items() if not kind.file]
    for name, run in read_runs(params).items():
        _check_stores(f"runs.{name}.stores", run, known)
        if VLM_STORE in run.stores and params.read("vlm", VlmSettings).endpoint:
            cure = "Move it, and the server's model, to runs.NAME.settings of the untrained run."
            raise SettingError("vlm.endpoint", f"is set, but {name} needs a local model.", cure)
        if run.family == "lora" and params.read("decode", DecodeSettings).cast_bias:
            cure = f"Set it to 0, or remove the run {name}."
            raise SettingError("decode.cast_bias", f"{name} can't be guided.", cure)
    if params.read("faces", FaceSettings).backend == "given":
        needed = graph.needed_stores(params)
        if "insightface" in needed:
            fault = "given faces have no embedding, but a run reads the store insightface."
            raise SettingError("faces.backend", fault, "Set faces.backend: insightface.")
        if "tracks" in needed and params.read("track", TrackSettings).faces:
            raise SettingError(
                "track.faces",
                "is true, but given faces have no embedding to track by.",
                "Set track.faces: false, or faces.backend: insightface.",
            )


def read_runs(params: Params) -> dict[str, Run]:
    names = params.read("runs", dict[str, Any])
    if not names:
        raise SettingError("runs", "is empty.", "Add a run, or run `vstory use PRESET`.")
    for name in names:
        if not re.fullmatch(r"[A-Za-z]\w*", name) or name.startswith("control_"):
            raise SettingError(
                f"runs.{name}",
                "is no valid name.",
                "Use letters, digits and underscores, and don't start with control_.",
            )
    return {name: params.read(f"runs.{name}", Run) for name in names}


def _check_stores(key: str, run: Run, known: list[str]) -> None:
    for store in run.stores:
        if store not in known:
            cure = f"{suggest(store, known)} A store of your own is declared under `features`."
            raise SettingError(key, f"there is no store '{store}'.", cure)
    if run.predictions or not run.storyteller.startswith("vstory."):
        return  # a user's class reads what it likes
    pooled = [store for store in run.stores if run.family == "gpt" and is_pooled(store)]
    if run.family == "gpt" and not pooled:
        raise SettingError(key, "gpt needs the store global.", "Add it, or one of `features`.")
    read = [] if run.family in ("vlm", "lora") else run.stores  # they need no boxes
    for part in (run.family, run.objective, run.storyteller, *read):
        for store in (store for store in _NEEDS.get(part, []) if store not in run.stores):
            raise SettingError(key, f"{part} needs the store {store}.", "Add it.")
    for store in (store for store in run.stores if store not in (*pooled, *_READS[run.family])):
        raise SettingError(key, f"{run.storyteller} does not read the store {store}.", "Remove it.")
