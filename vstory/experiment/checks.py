"""Asking now for the models and classes that stages will need, not hours later."""

import math
from collections.abc import Collection
from importlib.util import find_spec
from pathlib import Path

from vstory.core.components import is_component, load_class, settings_class
from vstory.core.errors import SettingError, suggest
from vstory.core.params import Params
from vstory.core.settings import ComputeSettings, RuntimeSettings, Settings
from vstory.corpus.folder_index import FolderIndex
from vstory.corpus.settings import SAMPLE_DIR, CorpusSettings
from vstory.experiment.validation import built_in_runs, read_recipe, read_runs, section_class
from vstory.features.table import store_table
from vstory.metrics.settings import ScoreSettings
from vstory.models.settings import DecodeSettings, Recipe, XentSettings
from vstory.models.vlm.settings import VlmSettings
from vstory.runtime.hub import fetch_config
from vstory.vision.cascade.checkpoint_file import check_mmdet
from vstory.vision.face_pack import check_faces
from vstory.vision.settings import EncoderSettings, custom_encoder_class

_MODEL_TYPES = {"gpt": "gpt2", "track": "dinov2"}


def check_stages(params: Params, stages: Collection[str]) -> None:
    """Only these stages' needs, since a machine that trains on pulled features has no others."""
    if params.read("compute", ComputeSettings).engine == "ray" and not find_spec("ray"):
        raise SettingError(
            "compute.engine",
            "is ray, which is not installed.",
            "Install vstory with its extra `ray`, as in `pip install '.[ray]'`, on every node.",
        )
    if "prepare" in stages and (folder := params.read("corpus", CorpusSettings).dir) != SAMPLE_DIR:
        FolderIndex(Path(folder))
    if "score" in stages and ((score := params.read("score", ScoreSettings)).metrics):
        from vstory.metrics.registry import ALL, make_metrics

        make_metrics([*ALL, *score.metrics], score.settings, "params.yaml, score.metrics")
    kinds = (kind for kind in store_table(params).values() if kind.stage in stages)
    sections = [section for kind in kinds for section in kind.sections]
    for name, run in read_runs(params).items():
        if f"plan@{name}" in stages:
            _check_run(name, recipe := read_recipe(params, name))
            if not run.storyteller.startswith("vstory."):
                continue
            if run.family == "vlm":  # the run may name a model or a server of its own
                _check_vlm(recipe.settings(VlmSettings, recipe.family, name), params)
            elif run.family != "lora":  # whose model is its store's
                sections.append(run.family)
    for section in dict.fromkeys(sections):
        _check_model(params, section)


def _check_run(name: str, recipe: Recipe) -> None:
    run, key = recipe.run, f"runs.{name}"
    if run.predictions and not Path(run.predictions).expanduser().is_file():
        raise SettingError(f"{key}.predictions", f"there is no {run.predictions}.", "Name a file.")
    known = {(each["storyteller"], each["family"]) for each in built_in_runs().values()}
    if (run.storyteller, run.family) in known and not (run.settings or is_component(run.objective)):
        return  # which spares the import of torch
    from vstory.models.losses import Loss
    from vstory.models.storyteller import TokenStoryteller, storyteller_class, storyteller_settings

    kind = storyteller_class(run.storyteller, f"params.yaml, {key}.storyteller")
    if (family := getattr(kind, "params_section", run.family)) != run.family:
        fault = f"{kind.__name__} is not of the family {run.family}."
        raise SettingError(f"{key}.family", fault, f"Set it to {family}.")
    keys = [*type(storyteller_settings(kind, recipe, name)).model_fields]
    if "train" in recipe.family:
        keys += ["train"] if recipe.schedule(name) else []
    if issubclass(kind, TokenStoryteller):
        losses = [load_class(run.loss, Loss, f"params.yaml, {key}.objective")] if run.loss else []
        kinds: list[type[Settings]] = [XentSettings, *map(settings_class, losses)]
        keys += [key for each in kinds for key in dict(recipe.objective_settings(each, name))]
    elif is_component(run.objective):
        fault = f"{kind.__name__} computes its whole loss itself, so none can be added."
        raise SettingError(f"{key}.objective", fault, "Derive it from TokenStoryteller.")
    for unknown in sorted(run.settings.keys() - keys):
        raise SettingError(f"{key}.settings.{unknown}", "unknown key.", suggest(unknown, keys))


def _check_vlm(settings: VlmSettings, params: Params) -> None:
    if settings.endpoint:
        from vstory.models.vlm.served import Server

        Server(settings.endpoint).require_servable(params.read("decode", DecodeSettings))
    else:
        from vstory.models.vlm.weights import load_processor

        load_processor(settings.model)


def _check_model(params: Params, section: str) -> None:
    settings, key = params.read(section, section_class(section)), f"{section}.model"
    backend = getattr(settings, "backend", "transformers")
    if section == "faces":
        check_faces(settings, params.read("runtime", RuntimeSettings).device)
    elif section == "vlm":
        _check_vlm(settings, params)
    elif backend == "mmdet":
        check_mmdet(settings)
    elif isinstance(settings, EncoderSettings) and is_component(settings.model):
        custom_encoder_class(settings, section)
    elif backend == "transformers" and section != "lstm":
        config = fetch_config(key, settings.model)
        if (wanted := _MODEL_TYPES.get(section)) and config.get("model_type") != wanted:
            cure = f"Name one that is, such as {type(settings)().model}."
            raise SettingError(key, f"'{settings.model}' is no {wanted} model.", cure)
        if section == "detect":
            settings.require_classes(config.get("id2label", {}).values())
        if isinstance(settings, EncoderSettings) and "model_type" in config:
            if "vocab_size" in config and "vision_config" not in config:
                cure = "Name an image model, such as facebook/dinov2-small."
                raise SettingError(key, f"'{settings.model}' reads text.", cure)
            settings.require_whole_patches(config.get("patch_size"), section)
        if section == "gpt" and (settings.layers or 0) > config.get("n_layer", math.inf):
            raise SettingError(
                "gpt.layers",
                f"'{settings.model}' has only {config['n_layer']}.",
                "Lower it, or set it to null to keep them all.",
            )
