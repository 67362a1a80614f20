"""Asking now for the models and classes that stages will need, not hours later."""

from collections.abc import Collection
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from vstory.core.components import is_component
from vstory.core.errors import SettingError
from vstory.core.hub import fetch_config
from vstory.core.params import Params
from vstory.core.settings import ComputeSettings, RuntimeSettings, ScoreSettings
from vstory.data.listing import FolderIndex
from vstory.data.settings import SAMPLE_DIR
from vstory.features.table import store_table
from vstory.metrics.neural import NEURAL_METRICS
from vstory.metrics.registry import ALL, make_metrics
from vstory.models.settings import DecodeSettings, Recipe
from vstory.models.vlm.settings import VlmSettings
from vstory.pipeline.graph import needed_stores
from vstory.pipeline.validation import declared, read_recipe, read_runs, read_section, section_class
from vstory.vision.faces import check_faces
from vstory.vision.mmdet_files import check_mmdet
from vstory.vision.settings import (
    DetectSettings,
    EncoderSettings,
    FaceSettings,
    custom_encoder_class,
)


def models_by_stage(params: Params) -> dict[str, dict[str, str]]:
    """The pretrained models that each stage loads: names on the hub or folders, by setting."""
    table, models = store_table(params), dict[str, dict[str, str]]()
    for kind in (table[name] for name in needed_stores(params)):
        for section in kind.sections:
            models.setdefault(kind.stage, {}).update(_model(section, read_section(params, section)))
    for name, run in read_runs(params).items():
        if declared(name, run).params_section:
            key = f"runs.{name}.settings" if "model" in run.settings else run.family
            models[f"plan@{name}"] = _model(key, read_recipe(params, name).family | run.settings)
    score, models["score"] = params.read("score", ScoreSettings), {}
    for metric in NEURAL_METRICS:
        if metric.name in score.metrics:
            settings = metric.Settings().model_dump() | score.settings.get(metric.name, {})
            models["score"] |= _model(f"score.settings.{metric.name}", settings)
    return models | {"controls": models["score"]}


def _model(key: str, settings: dict[str, Any]) -> dict[str, str]:
    """The model in these settings, unless it is a class, a server's, or another backend's."""
    name, backend = settings.get("model"), settings.get("backend", "transformers")
    is_pretrained = backend == "transformers" and not settings.get("endpoint")
    if isinstance(name, str) and is_pretrained and not is_component(name):
        return {f"{key}.model": name}
    return {}


def check_stages(params: Params, stages: Collection[str]) -> None:
    """Check only these stages, since a machine that trains on pulled features needs no others."""
    compute = params.read("compute", ComputeSettings)
    if compute.engine == "ray" and not find_spec("ray"):
        cure = "Install vstory with its extra `ray`, as in `pip install '.[ray]'`, on every node."
        raise SettingError("compute.engine", "is ray, which is not installed.", cure)
    if missing := [name for name in compute.trackers if not find_spec(name)]:
        cure = f"Run `pip install {' '.join(missing)}`."
        raise SettingError("compute.trackers", f"{missing[0]} is not installed.", cure)
    if "prepare" in stages and (folder := params.read("corpus.dir", str)) != SAMPLE_DIR:
        FolderIndex(Path(folder))
    if "score" in stages and (score := params.read("score", ScoreSettings)).metrics:
        make_metrics([*ALL, *score.metrics], score.settings, "params.yaml, score.metrics")
    kinds = [kind for kind in store_table(params).values() if kind.stage in stages]
    for section in dict.fromkeys(section for kind in kinds for section in kind.sections):
        _check_extractor(params, section)
    for name in read_runs(params):
        if f"plan@{name}" in stages or "generate" in stages:
            check_recipe(name, read_recipe(params, name), params.read("decode", DecodeSettings))


def check_recipe(name: str, recipe: Recipe, decode: DecodeSettings) -> None:
    """Hold a run to what its classes declare, or find its file of predictions."""
    if not (file := recipe.run.predictions):
        from vstory.models.checks import check_run  # it imports torch

        check_run(name, recipe, decode)
    elif not Path(file).expanduser().is_file():
        raise SettingError(f"runs.{name}.predictions", f"there is no {file}.", "Name a file.")


def _check_extractor(params: Params, section: str) -> None:
    settings = params.read(section, section_class(section))
    match settings:
        case FaceSettings():
            check_faces(settings, params.read("runtime", RuntimeSettings).device)
        case VlmSettings():
            from vstory.models.vlm.weights import check_tunable  # it imports torch

            check_tunable(settings)
        case DetectSettings(backend="mmdet"):
            check_mmdet(settings)
        case DetectSettings(backend="transformers"):
            config = fetch_config(f"{section}.model", settings.model)
            settings.require_classes(config.get("id2label", {}).values())
        case DetectSettings():
            pass  # the data set's own boxes
        case EncoderSettings() if is_component(settings.model):
            custom_encoder_class(settings, section)
        case EncoderSettings():
            config = fetch_config(f"{section}.model", settings.model)
            if "vocab_size" in config and "vision_config" not in config:
                cure = "Name an image model, such as facebook/dinov2-small."
                raise SettingError(f"{section}.model", f"'{settings.model}' reads text.", cure)
            settings.require_whole_patches(config.get("patch_size"), section)
        case _:
            fetch_config(f"{section}.model", settings.model)
