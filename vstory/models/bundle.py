"""A trained storyteller on disk: safetensors and JSON, never a pickle."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from vstory.core.errors import InputError
from vstory.core.files import (
    atomic,
    hash_text,
    require_space,
    require_version,
    write_json,
    write_text,
)
from vstory.core.reading import read_json
from vstory.features.provenance import Provenance
from vstory.features.table import TEXT_STORES
from vstory.models.data import Features
from vstory.models.settings import Recipe
from vstory.models.storyteller import Storyteller, storyteller_class
from vstory.text.style import TextStyle

VERSION = 2
MANIFEST, ASSETS, WEIGHTS = "bundle.json", "assets.json", "model.safetensors"

_CURE = "Fetch the bundle again with `dvc pull --force`, or train it anew."
_MODEL_CARD = """---
library_name: vstory
pipeline_tag: image-to-text
tags: [visual-storytelling]
---

# A vstory storyteller

It writes a passage for each image of a sequence. It is a `{storyteller}`, trained with the
objective `{objective}` and seed {seed}. `bundle.json` has its settings, and the models that turn
pictures into its features.

```sh
vstory tell PICTURES --model THIS_FOLDER_OR_ITS_NAME_ON_THE_HUB
```
"""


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
    """Write the model's folder. Tied weights are stored once."""
    manifest = Manifest(
        recipe=model.recipe,
        features={name: store.provenance for name, store in features.stores.items()},
        seed=seed,
        step=step,
        noted=noted or {},
        style=style or TextStyle(),
    )
    weights = model.state_dict()
    tied = _tied_names(weights)
    untied = {name: weight for name, weight in weights.items() if name not in tied}
    # One key, since safetensors writes several in a random order.
    metadata = {"vstory": json.dumps({"assets": _digest(model.assets), "tied": tied})}
    with atomic(target) as folder:
        write_json(folder / MANIFEST, manifest.model_dump(mode="json"))
        write_json(folder / ASSETS, model.assets)
        write_text(folder / "README.md", _MODEL_CARD.format(seed=seed, **dict(model.recipe.run)))
        save_tensors(folder / WEIGHTS, untied, metadata)
        model.save_extras(folder)
        for file in folder.glob("*.safetensors"):  # safetensors lets only their owner read them
            shutil.copymode(folder / MANIFEST, file)


def save_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str]) -> None:
    """Write a safetensors file that has every one of these names."""
    require_space(path, sum(tensor.nbytes for tensor in tensors.values()))
    tied = _tied_names(tensors)  # safetensors refuses two names for one memory
    separate = {
        name: tensor.to("cpu", copy=name in tied).contiguous() for name, tensor in tensors.items()
    }
    try:
        save_file(separate, path, metadata)
    except SafetensorError as error:
        problem = f"{path}: could not be written ({error})."
        raise InputError(problem, "Check the free space, then run again.") from None


def load_bundle(folder: Path, features: Features | None = None) -> Bundle:
    """Load the model, on the CPU. With `features`, refuse any but those that it was trained on."""
    manifest = _read_manifest(folder / MANIFEST)
    if features is not None:
        require_features(folder, manifest, features)
    assets = read_json(folder / ASSETS)
    weights, digest = _read_weights(folder / WEIGHTS)
    if digest != _digest(assets):
        problem = f"{folder / ASSETS}: is not the vocabulary that {WEIGHTS} was trained with."
        raise InputError(problem, _CURE)
    if manifest.version == 1:
        _upgrade_version_1(assets, weights)
    model = storyteller_class(manifest.recipe.run.storyteller, str(folder))(manifest.recipe, assets)
    try:
        model.load_state_dict(weights)
    except RuntimeError:
        problem = f"{folder / WEIGHTS}: does not fit the model that {MANIFEST} describes."
        raise InputError(problem, _CURE) from None
    return Bundle(model.eval(), manifest, folder)


def require_features(folder: Path, manifest: Manifest, features: Features) -> None:
    """Refuse stores that were made in another way than the bundle's."""
    for name, provenance in manifest.features.items():
        if name in features.stores:
            features.stores[name].require(provenance, f"the model in {folder}")
        elif name not in TEXT_STORES:  # which only training reads
            raise InputError(f"{folder}: needs the store '{name}'.", "Add it to the run.")


def _upgrade_version_1(assets: dict[str, Any], weights: dict[str, Tensor]) -> None:
    """In version 1 the decoder was always GPT-2, and its word table was its head."""
    if "decoder.wte.weight" in weights and {"architecture", "vocabulary"} <= assets.keys():
        architecture = assets["architecture"]
        assets["decoder"] = json.dumps({"model_type": "gpt2", **architecture})
        assets["hidden"] = architecture["n_embd"]
        assets["window"] = architecture["n_positions"]
        assets["vocabulary"]["start"] = []
        weights["lm_head.layer.weight"] = weights["decoder.wte.weight"]


def _tied_names(tensors: dict[str, Tensor]) -> dict[str, str]:
    """Map each further name of a tensor to its first name."""
    first_names: dict[object, str] = {}
    tied = {}
    for name, tensor in tensors.items():
        first = first_names.setdefault((tensor.data_ptr(), tensor.shape, tensor.stride()), name)
        if first != name:
            tied[name] = first
    return tied


def _read_weights(path: Path) -> tuple[dict[str, Tensor], str | None]:
    """Give the weights by all their names, and the digest of the assets that they belong to."""
    try:
        with safe_open(path, "pt") as file:
            metadata: Any = file.metadata() or {}
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, OSError):
        raise InputError(f"{path}: is missing, cut off or no safetensors file.", _CURE) from None
    if "vstory" in metadata:  # version 1 has the digest alone, under its own key
        metadata = json.loads(metadata["vstory"])
    for name, first in metadata.get("tied", {}).items():
        weights[name] = weights[first]
    return weights, metadata.get("assets")


def _digest(assets: object) -> str:
    return hash_text(json.dumps(json.loads(json.dumps(assets)), sort_keys=True))


def _read_manifest(path: Path) -> Manifest:
    document = read_json(path)
    version = document.get("version") if isinstance(document, dict) else None
    if version != 1:
        require_version(path, version, VERSION)
    try:
        return Manifest.model_validate(document)
    except ValidationError as error:
        key = ".".join(map(str, error.errors()[0]["loc"]))
        raise InputError(f"{path}, at {key}: {error.errors()[0]['msg']}.", _CURE) from None
