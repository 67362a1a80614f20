"""Running mmdet without mmcv's compiled operators: torchvision has the two that R-CNNs need."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import NoReturn

import torchvision
from torch import Tensor

from vstory.core.errors import SettingError
from vstory.vision.cascade.checkpoint_file import INSTALL

_COMPILED = "mmcv._ext"


def import_mmdet() -> None:
    """Call this before any import from mmdet. A compiled mmcv is left as it is."""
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
    """Stands in for `mmcv._ext`, so the signatures are those that mmcv calls."""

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
