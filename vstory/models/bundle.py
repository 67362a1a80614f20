"""A trained storyteller on disk: safetensors and JSON, never a pickle."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from vstory.core.errors import InputError
from vstory.core.files import atomic, hash_text, require_space, require_version, write_json
from vstory.core.reading import read_json
from vstory.models.data import Features
from vstory.models.settings import TEXT_STORES, Recipe
from vstory.models.storyteller import Storyteller, storyteller_class
from vstory.store.layout import Provenance
from vstory.text.style import TextStyle

VERSION = 1
MANIFEST, ASSETS, WEIGHTS = "bundle.json", "assets.json", "model.safetensors"

_CURE = "Fetch the bundle again with `dvc pull --force`, or train it anew."


class Manifest(BaseModel):
    version: int = VERSION
    recipe: Recipe
    features: dict[str, Provenance]
    seed: int
    step: int  # of the checkpoint that was kept
    noted: dict[str, Any] = {}  # its project's other settings, for use outside it
    style: TextStyle = TextStyle()


@dataclass(frozen=True)
class Bundle:
    model: Storyteller
    manifest: Manifest
    folder: Path


def save_bundle(
    target: Path,
    model: Storyteller,
    features: Features,
    seed: int,
    step: int,
    noted: dict[str, Any] | None = None,
    style: TextStyle | None = None,
) -> None:
    manifest = Manifest(
        recipe=model.recipe,
        features={name: store.provenance for name, store in features.stores.items()},
        seed=seed,
        step=step,
        noted=noted or {},
        style=style or TextStyle(),
    )
    with atomic(target) as folder:
        write_json(folder / MANIFEST, manifest.model_dump(mode="json"))
        write_json(folder / ASSETS, model.assets)
        save_tensors(folder / WEIGHTS, model.state_dict(), {"assets": _digest(model.assets)})


def save_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str]) -> None:
    require_space(path, sum(value.nbytes for value in tensors.values()))
    try:
        save_file({k: value.cpu().contiguous() for k, value in tensors.items()}, path, metadata)
    except SafetensorError as error:
        raise InputError(
            f"{path}: could not be written ({error}).", "Check the free space, then run again."
        ) from None


def load_bundle(folder: Path, features: Features | None = None) -> Bundle:
    """The model, on the CPU. With `features`, refuse any but those that it was trained on."""
    manifest = _read_manifest(folder / MANIFEST)
    if features is not None:
        require_features(folder, manifest, features)
    assets = read_json(folder / ASSETS)
    try:
        with safe_open(folder / WEIGHTS, "pt") as file:
            trained_with = (file.metadata() or {}).get("assets")
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, OSError):
        problem = f"{folder / WEIGHTS}: is missing, cut off or no safetensors file."
        raise InputError(problem, _CURE) from None
    if trained_with != _digest(assets):
        problem = f"{folder / ASSETS}: is not the vocabulary that {WEIGHTS} was trained with."
        raise InputError(problem, _CURE)
    model = storyteller_class(manifest.recipe.run.storyteller, str(folder))(manifest.recipe, assets)
    try:
        model.load_state_dict(weights)
    except RuntimeError:
        problem = f"{folder / WEIGHTS}: does not fit the model that {MANIFEST} describes."
        raise InputError(problem, _CURE) from None
    return Bundle(model.eval(), manifest, folder)


def require_features(folder: Path, manifest: Manifest, features: Features) -> None:
    for name, provenance in manifest.features.items():
        if name in TEXT_STORES and name not in features.stores:
            continue  # only training reads these
        if name not in features.stores:
            raise InputError(f"{folder}: needs the store '{name}'.", "Add it to the run.")
        features.stores[name].require(provenance, f"the model in {folder}")


def _digest(assets: object) -> str:
    return hash_text(json.dumps(json.loads(json.dumps(assets)), sort_keys=True))


def _read_manifest(path: Path) -> Manifest:
    document = read_json(path)
    require_version(path, document.get("version") if isinstance(document, dict) else None, VERSION)
    try:
        return Manifest.model_validate(document)
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"]))
        raise InputError(f"{path}, at {place}: {error.errors()[0]['msg']}.", _CURE) from None
