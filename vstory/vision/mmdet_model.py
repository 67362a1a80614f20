"""Building an mmdet model from a checkpoint and a config, without mmcv's compiled operators."""

import logging
import math
import re
import sys
from collections import OrderedDict
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, NoReturn

import torch
import torchvision
from torch import Tensor

from vstory.core.errors import InputError, SettingError, counted, listed
from vstory.vision.mmdet_files import INSTALL, bad_checkpoint, config_path, shipped_configs
from vstory.vision.settings import DetectSettings

log = logging.getLogger(__name__)

Weights = dict[str, Tensor]

_COMPILED = "mmcv._ext"
_STAGES, _COARSEST_STRIDE = range(4), 32
# mmdet ships no config of the published Swin model, but this one differs only in its backbone.
_SAME_HEADS = "convnext/cascade-mask-rcnn_convnext-t-p4-w7_fpn_4conv1fc-giou_amp-ms-crop-3x_coco.py"


def import_mmdet() -> None:
    """Import mmdet, before any import from it. A compiled mmcv is left as it is."""
    try:
        if find_spec(_COMPILED) is None:
            sys.modules[_COMPILED] = TorchvisionOperators()
        import_module("mmdet.apis")
    except (ImportError, AssertionError) as error:  # mmdet asserts the version of mmcv
        raise SettingError(
            "detect.backend",
            f"mmdet can't be imported. {error}",
            f"Uninstall mmcv, if it was built for another torch or mmdet. {INSTALL}",
        ) from error


class TorchvisionOperators(ModuleType):
    """Stands in for `mmcv._ext`, with the two operators that R-CNNs need, as mmcv calls them."""

    def __init__(self) -> None:
        super().__init__(_COMPILED)
        # Without a loader, mmengine still sees that mmcv is the lite one.
        self.__spec__ = ModuleSpec(_COMPILED, loader=None)

    @staticmethod
    def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
        boxes = boxes + boxes.new_tensor([0, 0, offset, offset])
        return torchvision.ops.nms(boxes, scores, iou_threshold)

    @staticmethod
    def roi_align_forward(
        features: Tensor,
        rois: Tensor,
        output: Tensor,
        *_argmax: Tensor,
        aligned_height: int,
        aligned_width: int,
        spatial_scale: float,
        sampling_ratio: int,
        pool_mode: int,
        aligned: bool,
    ) -> None:
        if pool_mode == 0:
            _refuse("roi_align with max pooling")
        size = (aligned_height, aligned_width)
        output.copy_(
            torchvision.ops.roi_align(features, rois, size, spatial_scale, sampling_ratio, aligned)
        )

    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        """mmcv looks up every operator on import, so the others fail only when they are called."""
        if name.startswith("_"):
            raise AttributeError(name)
        return lambda *_, **__: _refuse(name)


def _refuse(operator: str) -> NoReturn:
    raise SettingError(
        "detect.config",
        f"the model needs mmcv's compiled operator {operator}.",
        "Replace mmcv-lite with a full build of mmcv 2.1, or choose a model that needs only NMS "
        "and RoIAlign.",
    )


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


class Checkpoint(NamedTuple):
    path: Path
    weights: Weights
    classes: list[str] | None

    def error(self, problem: str, cure: str) -> InputError:
        return bad_checkpoint(self.path, problem, cure)


def read_checkpoint(path: Path) -> Checkpoint:
    """Read a checkpoint without running its code."""
    try:
        with torch.serialization.safe_globals(_ALLOWED):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except MemoryError:
        raise
    except Exception as error:
        if refused := re.search(r"GLOBAL (\S+)", str(error)):
            problem = f"holds the object {refused[1]}, and reading it could run code"
            cure = "If you trust the file, load it yourself and save its 'state_dict' alone."
            raise bad_checkpoint(path, problem, cure) from error
        raise bad_checkpoint(path, "is damaged", "Delete it, and download it again.") from error
    weights = content.get("state_dict", content) if isinstance(content, dict) else None
    if not (isinstance(weights, dict) and weights and all(map(torch.is_tensor, weights.values()))):
        cure = "Name the checkpoint of a whole mmdet detector, not that of its backbone."
        raise bad_checkpoint(path, "has no 'state_dict' of weights", cure)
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
    """Convert the original Swin's key names, and the order in which it merges patches."""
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
    """Load every weight, or refuse. mmdet itself only warns, and runs on a random one."""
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


def read_config(settings: DetectSettings, checkpoint: Checkpoint) -> Any:
    """Read `detect.config`, or else size the published model by its checkpoint."""
    from mmengine import Config

    path = config_path(settings)
    config = Config.fromfile(path) if path else cascade_swin_config(checkpoint)
    if "model" not in config or not config.get("test_dataloader"):
        raise ValueError("It needs both 'model' and 'test_dataloader'.")
    # The config's own limits must not cut off boxes that the settings ask for.
    limits = config.model.get("test_cfg") or {}
    limits = limits.get("rcnn") or limits
    if "score_thr" in limits:
        limits["score_thr"] = min(limits["score_thr"], settings.min_score)
    if limits.get("max_per_img", -1) > 0:
        limits["max_per_img"] = max(limits["max_per_img"], settings.top_k)
    return config


def build_model(config: Any) -> Any:
    from mmdet.registry import MODELS
    from mmengine.model import revert_sync_batchnorm
    from mmengine.registry import init_default_scope

    init_default_scope(config.get("default_scope") or "mmdet")
    return revert_sync_batchnorm(MODELS.build(config.model))


def build_preprocessing(config: Any, settings: DetectSettings) -> Any:
    """The config's test pipeline, from a BGR array, at the size that the settings give."""
    from mmcv.transforms import Compose, Pad, Resize
    from mmdet.utils import get_test_pipeline_cfg

    load, *rest = get_test_pipeline_cfg(config)
    pipeline = Compose([{**load, "type": "mmdet.LoadImageFromNDArray"}, *rest])
    resizes = [step for step in pipeline if isinstance(step, Resize) and step.keep_ratio]
    if not resizes:
        log.warning("%s sets its own input size, so detect's edges don't apply.", settings.config)
        return pipeline
    for resize in resizes:
        resize.scale = (settings.longest_edge, min(settings.shortest_edge, settings.longest_edge))
    for step in pipeline:
        if isinstance(step, Pad) and not step.size_divisor:  # it pads to the config's own size
            step.size, step.pad_to_square, step.size_divisor = None, False, _COARSEST_STRIDE
    return pipeline


def class_names(model: Any, config: Any, checkpoint: Checkpoint) -> list[str]:
    from mmdet.evaluation import get_classes

    counts = (
        part.num_classes
        for name, part in model.named_modules()
        if "bbox_head" in name and hasattr(part, "num_classes")
    )
    count = next(counts, 0)
    metainfo = config.test_dataloader.dataset.get("metainfo") or {}
    names = checkpoint.classes or metainfo.get("classes") or []
    if not names and count == len(coco := get_classes("coco")):
        log.info("%s doesn't name its %d classes. Taking them for COCO's.", checkpoint.path, count)
        names = coco
    if not names or len(names) < count:
        raise checkpoint.error(
            f"names {len(names)} of its {count} classes",
            "List them all in its meta['CLASSES'], or, if it names none, in the config's "
            "test_dataloader.dataset.metainfo.classes.",
        )
    return [name.lower() for name in names]


def skip_masks(model: Any) -> None:
    """Drop the mask head, of the two kinds whose masks change neither boxes nor scores."""
    from mmdet.models import CascadeRoIHead, StandardRoIHead

    if type(getattr(model, "roi_head", None)) in (CascadeRoIHead, StandardRoIHead):
        model.roi_head.mask_head = None


def cascade_swin_config(checkpoint: Checkpoint) -> Any:
    """Cascade Mask R-CNN on Swin, as in Liu et al. (2021), sized by the shapes of the weights."""
    weights = in_mmdet_layout(checkpoint)

    def size(key: str, axis: int = 0) -> int:
        if key not in weights or weights[key].dim() <= axis:
            raise checkpoint.error(
                f"is not a Cascade Mask R-CNN on Swin: it has no weights for {key}",
                "Name a complete checkpoint, or set detect.config to the config of its model.",
            )
        return weights[key].shape[axis]

    def depth(stage: int) -> int:
        blocks = (re.match(rf"backbone\.stages\.{stage}\.blocks\.(\d+)\.", key) for key in weights)
        return 1 + max(int(block[1]) for block in blocks if block)

    table = "backbone.stages.{}.blocks.0.attn.w_msa.relative_position_bias_table".format
    backbone = {
        "embed_dims": size("backbone.patch_embed.projection.weight"),
        "num_heads": [size(table(stage), 1) for stage in _STAGES],
        "depths": [depth(stage) for stage in _STAGES],
        "window_size": (math.isqrt(size(table(0))) + 1) // 2,  # (2w - 1)² offsets
    }
    return sized_cascade_config(
        backbone,
        channels=size("neck.lateral_convs.0.conv.weight"),
        hidden=size("roi_head.bbox_head.0.fc_cls.weight", 1),
        classes=size("roi_head.bbox_head.0.fc_cls.weight") - 1,  # the last is the background
    )


def sized_cascade_config(backbone: dict[str, Any], channels: int, hidden: int, classes: int) -> Any:
    """The config of Cascade Mask R-CNN on the Swin that mmdet builds from `backbone`."""
    from mmengine import Config

    config = Config.fromfile(shipped_configs() / _SAME_HEADS, import_custom_modules=False)
    model, heads, width = config.model, config.model.roi_head, backbone["embed_dims"]
    model.backbone = {"type": "SwinTransformer", **backbone}
    model.neck.update(in_channels=[width * 2**stage for stage in _STAGES], out_channels=channels)
    model.rpn_head.update(in_channels=channels, feat_channels=channels)
    heads.bbox_roi_extractor.out_channels = heads.mask_roi_extractor.out_channels = channels
    for head in [*heads.bbox_head, heads.mask_head]:
        head.update(in_channels=channels, conv_out_channels=channels, num_classes=classes)
    for head in heads.bbox_head:
        head.fc_out_channels = hidden
    return config
