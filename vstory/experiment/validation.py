"""Refusing a bad params.yaml, whichever stage comes first. Nothing here shapes an output."""

import math
import re
from importlib.util import find_spec
from typing import Any

from vstory.core import paths
from vstory.core.errors import InputError, SettingError, suggest
from vstory.core.fingerprints import defines, source_file
from vstory.core.params import Params
from vstory.core.settings import ComputeSettings, RuntimeSettings
from vstory.corpus.records import Sequence
from vstory.corpus.settings import CorpusSettings, SampleSettings
from vstory.experiment import graph
from vstory.features.labels import Part, lacking_labels
from vstory.metrics.settings import ScoreSettings
from vstory.models.gpt.settings import GptSettings, TapmSettings, VclSettings
from vstory.models.lstm.settings import LstmSettings
from vstory.models.settings import DecodeSettings, Run, XentSettings
from vstory.models.vlm.settings import VlmSettings, check_vlm
from vstory.runtime.hub import fetch_config
from vstory.text.settings import BertSettings
from vstory.vision.cascade.checkpoint_file import check_mmdet
from vstory.vision.face_pack import check_faces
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
    "swin": EncoderSettings,
    "cnn": CnnSettings,
    "bert": BertSettings,
    "gpt": GptSettings,
    "lstm": LstmSettings,
    "vlm": VlmSettings,
    "xent": XentSettings,
    "vcl": VclSettings,
    "tapm": TapmSettings,
    "decode": DecodeSettings,
    "score": ScoreSettings,
    "analyses": graph.AnalysisSettings,
}
_MODEL_TYPES = {"gpt": ("gpt2",), "swin": ("swin", "dinov2"), "track": ("dinov2",)}
_LISTS = ("seeds", "runs", "stores", "stages")
_STORYTELLER_PACKAGES = ("vstory.models.", "storytellers.")  # what the plan stage watches


def validate(params: Params) -> None:
    for name in params.sections():
        if name not in SECTIONS and name not in _LISTS:
            cure = suggest(name, [*SECTIONS, *_LISTS])
            raise SettingError(name, "unknown section.", cure)
    for name, kind in SECTIONS.items():
        if kind is not ComputeSettings or name in params.sections():
            params.read(name, kind)
    seeds = params.read("seeds", list[int])
    if not seeds or len(set(seeds)) < len(seeds) or not all(0 <= s < 2**32 for s in seeds):
        raise SettingError("seeds", f"is {seeds}.", "List distinct seeds, from 0 up.")
    _check_wiring(params, read_needs(params))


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
    runs = {name: params.read(f"runs.{name}", Run) for name in names}
    for name, run in runs.items():
        module, _, attribute = run.storyteller.partition(":")
        file = source_file(module) if module.startswith(_STORYTELLER_PACKAGES) else None
        if file is None or not defines(file, attribute):
            raise SettingError(
                f"runs.{name}.storyteller",
                f"there is no {run.storyteller}.",
                "Correct the name. Your own class goes in storytellers/NAME.py, and is named "
                "storytellers.NAME:Class.",
            )
        if module.startswith("vstory.") and not module.startswith(f"vstory.models.{run.family}."):
            raise SettingError(
                f"runs.{name}.family",
                f"{attribute} is not of the family {run.family}.",
                "Correct the family or the storyteller.",
            )
    return runs


def read_needs(params: Params) -> graph.Needs:
    sections = ("analyses", "corpus", "detect", "faces", "track", "decode")
    needs = graph.Needs(read_runs(params), *(params.read(s, SECTIONS[s]) for s in sections))
    if needs.faces.backend == "given" and "insightface" in needs.stores():
        raise SettingError(
            "faces.backend",
            "given faces have no embedding, but a run reads the store insightface.",
            "Set faces.backend: insightface, and run `vstory use`.",
        )
    if needs.faces.backend == "given" and needs.track.faces and needs.tracks():
        raise SettingError(
            "track.faces",
            "is true, but given faces have no embedding to track by.",
            "Set track.faces: false or faces.backend: insightface, and run `vstory use`.",
        )
    return needs


def _check_wiring(params: Params, needs: graph.Needs) -> None:
    """A stage that is off leaves its old output behind, which must not be read."""
    cure = "Run `vstory use`, with no preset, to derive stores and stages from the other settings."
    names = params.read("stores", dict[str, Any])
    stores = {name: params.read(f"stores.{name}", graph.StoreWiring) for name in names}
    for name, store in stores.items():
        if graph.STORES.get(name) != store:
            raise SettingError(f"stores.{name}", "is not how such a store is made.", cure)
    for name in needs.stores():
        if name not in stores:
            raise SettingError("stores", f"lacks '{name}', which is read.", cure)
    stages = params.read("stages", graph.Stages)
    for (stage, items), (_, wanted) in zip(stages, needs.stages(stores), strict=True):
        if wanted and not items:
            raise SettingError(f"stages.{stage}", "is off, but its output is read.", cure)
        if items != wanted and (wanted or stage in ("probe", "analyse", "track")):
            raise SettingError(f"stages.{stage}", "does not fit the other settings.", cure)


def check_models(params: Params) -> None:
    """Ask for every model now, not hours later when their stage comes up."""
    if params.compute().engine == "ray" and not find_spec("ray"):
        raise SettingError(
            "compute.engine",
            "is ray, which is not installed.",
            "Install vstory with its extra `ray`, as in `pip install '.[ray]'`, on every node.",
        )
    stages = params.read("stages", graph.Stages)
    sections = {
        store.section for store in params.read("stores", dict[str, graph.StoreWiring]).values()
    }
    families = {run.family for run in read_runs(params).values()}
    if "vlm" in families:
        check_vlm(params.read("vlm", VlmSettings))
    sections |= {"gpt"} & families
    sections |= {"track"} if stages.track else set()
    sections |= {"bert"} if stages.embed_text else set()
    detect, faces = params.read("detect", DetectSettings), params.read("faces", FaceSettings)
    # A machine that only trains on finished features needs neither extra, nor its weights.
    if stages.faces and faces.backend == "insightface" and not paths.FACES.exists():
        check_faces(faces, params.read("runtime", RuntimeSettings).device)
    if stages.detect and detect.backend == "mmdet" and not paths.BOXES.exists():
        check_mmdet(detect)
    if stages.detect and detect.backend == "transformers":
        sections.add("detect")
    for section in sorted(sections - {"faces"}):
        settings = params.read(section, SECTIONS[section])
        config = fetch_config(f"{section}.model", settings.model)
        wanted = _MODEL_TYPES.get(section)
        if wanted and config.get("model_type") not in wanted:
            raise SettingError(
                f"{section}.model",
                f"'{settings.model}' is no {' or '.join(wanted)} model.",
                f"Name one that is, such as {SECTIONS[section]().model}.",
            )
        if section == "detect":
            settings.require_classes(config.get("id2label", {}).values())
        if section == "swin":
            settings.require_whole_patches(config.get("patch_size", 1))
        if section == "gpt" and (settings.layers or 0) > config.get("n_layer", math.inf):
            raise SettingError(
                "gpt.layers",
                f"'{settings.model}' has only {config['n_layer']}.",
                "Lower it, or set it to null to keep them all.",
            )


def check_labels(params: Params, sequences: list[Sequence]) -> None:
    """Refuse labels that won't do, before the vision stages run for their sake."""
    stages = params.read("stages", graph.Stages)
    users: dict[Part, tuple[object, str, str]] = {
        "oracle": (stages.oracle, "the store oracle", "remove the runs that read it"),
        "probe": (stages.probe, "the probe", "set analyses.probe: false"),
        "detect": (graph.GIVEN in stages.detect.values(), "detect.backend: given", "change that"),
        "faces": (graph.GIVEN in stages.faces.values(), "faces.backend: given", "change that"),
    }
    for part, need in lacking_labels(sequences, ("train", "test")).items():
        is_on, user, cure = users[part]
        if is_on:
            raise InputError(
                f"{params.read('corpus.dir', str)}: {user} needs {need}.",
                f"Add them in appearances.json, or {cure} and run `vstory use`.",
            )
