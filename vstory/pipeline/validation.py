"""The sections and runs of params.yaml, and refusing one that is wrong."""

import json
import re
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from vstory.core.components import import_name, is_component
from vstory.core.errors import SettingError, suggest
from vstory.core.fingerprints import code_fingerprint, remembered
from vstory.core.params import Params, parse_yaml, validated
from vstory.core.settings import ComputeSettings, RuntimeSettings, ScoreSettings, Settings
from vstory.data.settings import CorpusSettings, SampleSettings
from vstory.features.table import BertSettings, store_table
from vstory.models.gpt.settings import GptSettings, TapmSettings, VclSettings
from vstory.models.lstm.settings import LstmSettings
from vstory.models.settings import DecodeSettings, Recipe, Run, XentSettings
from vstory.models.vlm.settings import LoraSettings, VlmSettings
from vstory.vision import settings as vision


class AnalysisSettings(Settings):
    probe: bool = False  # how well each feature tells characters apart
    lstm: bool = False  # nearest sentences and words, and word probabilities
    track: bool = False  # track the cast even if no run needs it, for cm_tracked


SECTIONS: dict[str, Any] = {
    "runtime": RuntimeSettings,
    "compute": ComputeSettings,
    "corpus": CorpusSettings,
    "sample": SampleSettings,
    "detect": vision.DetectSettings,
    "faces": vision.FaceSettings,
    "track": vision.TrackSettings,
    "encoder": vision.EncoderSettings,
    "cnn": vision.CnnSettings,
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
    "analyses": AnalysisSettings,
}
ALL_SECTIONS = ("seeds", "runs", "features", *SECTIONS)


class Declared(NamedTuple):
    """What a storyteller's class says of itself."""

    params_section: str | None
    is_trained: bool


def declared(name: str, run: Run) -> Declared:
    if run.predictions:
        return Declared(params_section=None, is_trained=False)
    for built_in in built_in_runs().values():  # so that `vstory init` and `use` need no torch
        if built_in["storyteller"] == run.storyteller:
            return Declared(
                built_in["family"], "train" in SECTIONS[built_in["family"]].model_fields
            )
    return declared_by_class(run.storyteller, f"params.yaml, runs.{name}.storyteller")


@cache
def declared_by_class(storyteller: str, setting: str) -> Declared:
    return Declared(*_attributes(storyteller, setting, params_section=None, is_trained=True))


def loss_needs_tracks(name: str, run: Run) -> bool:
    """Say whether the run's objective is a user's loss that takes the tracks as supervision."""
    if not is_component(run.objective):
        return False
    return any(
        _attributes(run.objective, f"params.yaml, runs.{name}.objective", needs_tracks=False)
    )


def _attributes(component: str, setting: str, **defaults: Any) -> list[Any]:
    """Read a class's attributes. They are remembered by its code, as torch is slow to import."""

    def ask() -> str:
        kind = import_name(component, setting)
        return json.dumps([getattr(kind, name, default) for name, default in defaults.items()])

    code = code_fingerprint(component.partition(":")[0])
    return json.loads(remembered(f"{list(defaults)} of {component} {code}", ask))


@cache
def built_in_runs() -> dict[str, Any]:
    runs = parse_yaml(Path(__file__).with_name("runs.yaml"))
    return {name: Run(**run).model_dump() for name, run in runs.items()}


def read_runs(params: Params) -> dict[str, Run]:
    """The runs, each with the family that its class declares."""
    entries, runs = params.read("runs", dict[str, dict[str, Any]]), {}
    if not entries:
        raise SettingError("runs", "is empty.", "Add a run, or run `vstory use PRESET`.")
    for name, entry in entries.items():
        key = f"runs.{name}"
        if not re.fullmatch(r"[A-Za-z]\w*", name) or name.startswith("control_"):
            cure = "Use letters, digits and underscores, and don't start with control_."
            raise SettingError(key, "is no valid name.", cure)
        runs[name] = run = validated(entry, Run, key)
        if family := declared(name, run).params_section:
            if entry.get("family", family) != family:
                fault = f"is {run.family}, but {run.storyteller} reads the section {family}."
                raise SettingError(f"{key}.family", fault, "Remove the key.")
            runs[name] = validated(entry | {"family": family}, Run, key)
    return runs


def section_class(name: str) -> Any:
    return vision.EncoderSettings if name.startswith("features.") else SECTIONS[name]


def read_section(params: Params, name: str, without: str = "") -> dict[str, Any]:
    """A section with its defaults filled in, as JSON."""
    return params.read(name, section_class(name)).model_dump(mode="json", exclude={without})


def run_sections(run: Run) -> tuple[str, str]:
    """The names of the sections that hold a run's family and its objective."""
    return run.family, "xent" if is_component(run.objective) else run.objective


def read_recipe(params: Params, name: str) -> Recipe:
    run = read_runs(params)[name]
    family, objective = (
        read_section(params, section) if section in SECTIONS and not run.predictions else {}
        for section in run_sections(run)
    )
    return Recipe(run=run, family=family, objective=objective)


def validate(params: Params) -> None:
    """Refuse an unknown key or store, and a value of the wrong type or range."""
    if unknown := [str(name) for name in params.document if name not in ALL_SECTIONS]:
        raise SettingError(unknown[0], "unknown section.", suggest(unknown[0], ALL_SECTIONS))
    for name, kind in SECTIONS.items():
        params.read(name, kind)
    params.read("features", dict[str, vision.EncoderSettings])
    seeds = params.read("seeds", list[int])
    if not seeds or len(set(seeds)) < len(seeds) or not all(0 <= s < 2**32 for s in seeds):
        raise SettingError("seeds", f"is {seeds}.", "List distinct seeds, from 0 up.")
    stores = [name for name, kind in store_table(params).items() if not kind.file]
    for name, run in read_runs(params).items():
        if unknown := [store for store in run.stores if store not in stores]:
            cure = f"{suggest(unknown[0], stores)} Declare a store of your own under `features`."
            raise SettingError(f"runs.{name}.stores", f"there is no store '{unknown[0]}'.", cure)
