"""An mmdet config, fitted to the `detect` settings: its model, preprocessing and class names."""

import logging
from typing import Any

from vstory.vision.cascade.checkpoint_file import config_path
from vstory.vision.cascade.swin_config import cascade_swin_config
from vstory.vision.cascade.weights import Checkpoint
from vstory.vision.settings import DetectSettings

log = logging.getLogger(__name__)

_COARSEST_STRIDE = 32


def read_config(settings: DetectSettings, checkpoint: Checkpoint) -> Any:
    from mmengine import Config

    path = config_path(settings)
    config = Config.fromfile(path) if path else Config(cascade_swin_config(checkpoint))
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
