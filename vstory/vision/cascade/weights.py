"""Reading a checkpoint without running its code, and loading all of it or nothing."""

import re
from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from vstory.core.errors import InputError, SettingError, counted, listed

Weights = dict[str, Tensor]

# Buffers that a model computes for itself. Checkpoints differ in which of them they hold.
_DERIVED = re.compile(
    r"\.(relative_position_index|attn_mask|num_batches_tracked)$|^data_preprocessor\.(mean|std)$"
)


class _Skipped:
    """Takes the place of a training log's objects, so that reading them calls nothing."""

    def __init__(self, *_: object) -> None: ...

    def __setstate__(self, _: object) -> None: ...


_ALLOWED: list[Any] = [
    (OrderedDict, "mmengine.config.config.ConfigDict"),
    (_Skipped, "mmengine.logging.history_buffer.HistoryBuffer"),
    (_Skipped, "builtins.getattr"),  # the real one would let a file reach any function
    (_Skipped, "numpy.dtype"),
    (_Skipped, "numpy.ndarray"),
    *(
        (_Skipped, f"numpy.{core}.multiarray.{name}")
        for core in ("core", "_core")
        for name in ("scalar", "_reconstruct")
    ),
]


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    weights: Weights
    classes: list[str] | None

    def error(self, problem: str, cure: str) -> InputError:
        return SettingError("detect.model", f"{self.path} {problem}.", cure)


def read_checkpoint(path: Path) -> Checkpoint:
    place = f"params.yaml, detect.model: {path}"
    try:
        with torch.serialization.safe_globals(_ALLOWED):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except MemoryError:
        raise
    except Exception as error:
        if refused := re.search(r"GLOBAL (\S+)", str(error)):
            raise InputError(
                f"{place} holds the object {refused[1]}, and reading it could run code.",
                "If you trust the file, load it yourself and save its 'state_dict' alone.",
            ) from error
        raise InputError(
            f"{place} is damaged, or is not a PyTorch checkpoint.",
            "Delete it, and download it again.",
        ) from error
    weights = content.get("state_dict", content) if isinstance(content, dict) else None
    if not (isinstance(weights, dict) and weights and all(map(torch.is_tensor, weights.values()))):
        raise InputError(
            f"{place} has no 'state_dict' of weights.",
            "Name the checkpoint of a whole mmdet detector, not that of its backbone.",
        )
    if all(key.startswith("module.") for key in weights):  # saved from several GPUs
        weights = {key.removeprefix("module."): value for key, value in weights.items()}
    return Checkpoint(path, weights, _classes(content.get("meta")))


def _classes(meta: object) -> list[str] | None:
    if not isinstance(meta, dict):
        return None
    holder = meta.get("dataset_meta") or meta  # mmdet 3, or mmdet 2
    names = holder.get("classes") or holder.get("CLASSES")
    if isinstance(names, str):  # a lone class, whose tuple lacked its comma
        return [names]
    return list(names) if isinstance(names, list | tuple) else None


def in_mmdet_layout(checkpoint: Checkpoint) -> Weights:
    """The original Swin has other key names, and merges patches in another order."""
    from mmdet.models.backbones.swin import swin_converter

    weights = checkpoint.weights
    if not any(key.startswith("backbone.layers.") for key in weights):
        return weights
    rest = {key: value for key, value in weights.items() if not key.startswith("backbone.")}
    backbone = {key.removeprefix("backbone."): weights[key] for key in weights if key not in rest}
    try:
        return {**swin_converter(backbone), **rest}
    except (RuntimeError, ValueError) as error:
        raise checkpoint.error(
            "has patch-merging weights of the wrong shape", "Name a checkpoint of Swin version 1."
        ) from error


def load_weights(model: Any, checkpoint: Checkpoint) -> None:
    """mmdet itself only warns of a weight that doesn't fit, and runs on a random one."""
    from mmdet.models import SwinTransformer

    has_swin = isinstance(getattr(model, "backbone", None), SwinTransformer)
    weights = in_mmdet_layout(checkpoint) if has_swin else checkpoint.weights
    cure = "Name a complete checkpoint, and set detect.config to the config that it was made with."
    if misshapen := [
        f"{key} is {tuple(weights[key].shape)}, not {tuple(wanted.shape)}"
        for key, wanted in model.state_dict().items()
        if key in weights and weights[key].shape != wanted.shape
    ]:
        count = counted(len(misshapen), "weight")
        raise checkpoint.error(f"has {count} of the wrong shape: {listed(misshapen, 2)}", cure)
    missing, unused = (
        [key for key in keys if not _DERIVED.search(key)]
        for keys in model.load_state_dict(weights, strict=False)
    )
    if missing:
        raise checkpoint.error(f"has no weights for {listed(missing, 3)}", cure)
    if unused:
        raise checkpoint.error(f"has weights that the model lacks: {listed(unused, 3)}", cure)
    if broken := [key for key, value in model.named_parameters() if not value.isfinite().all()]:
        raise checkpoint.error(
            f"has NaN or infinity in {listed(broken, 3)}",
            "Name a checkpoint from before its training diverged.",
        )
