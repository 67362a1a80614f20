"""Finding people and things with an mmdet model."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any

import numpy as np
import PIL.Image
import torch
from torch import Tensor

from vstory.core.boxes import Box
from vstory.core.errors import InputError, SettingError
from vstory.core.files import hash_text
from vstory.runtime.hardware import Hardware
from vstory.runtime.pretrained import fingerprint
from vstory.runtime.reloading import Reloaded
from vstory.vision.cascade.checkpoint_file import check_mmdet, checkpoint_path, shipped_configs
from vstory.vision.cascade.config import build_model, build_preprocessing, class_names, read_config
from vstory.vision.cascade.operators import import_mmdet
from vstory.vision.cascade.weights import load_weights, read_checkpoint
from vstory.vision.detector import Detection
from vstory.vision.settings import DetectSettings

Features = Callable[[Tensor], Sequence[Tensor]]


class MmdetDetector(Reloaded):
    def __init__(self, settings: DetectSettings, hardware: Hardware) -> None:
        self._settings = settings
        check_mmdet(settings)
        import_mmdet()
        checkpoint = read_checkpoint(checkpoint_path(settings))
        with _building(settings), redirect_stdout(sys.stderr):  # mmengine logs to standard output
            config = read_config(settings, checkpoint)
            self.config_hash = hash_text(repr(config))
            model = build_model(config)
            self._preprocess = build_preprocessing(config, settings)
            load_weights(model, checkpoint)
            self.labels = class_names(model, config, checkpoint)
            self.weights = fingerprint(model)
            _skip_masks(model)
            if hardware.precision != "fp32":
                model.extract_feat = _in_mixed_precision(model.extract_feat, hardware)
            model.to(hardware.device).eval()
            self._model = model
            if settings.config is not None:  # a model may build, and yet give no boxes
                self.detect([PIL.Image.new("RGB", (64, 48))])

    @torch.inference_mode()
    def detect(self, images: list[PIL.Image.Image]) -> list[list[Detection]]:
        if min(images[0].size) * self._settings.longest_edge < max(images[0].size):
            return [[] for _ in images]  # it would shrink to under a pixel across
        samples = [
            self._preprocess({"img": np.array(image)[..., ::-1].copy(), "img_id": 0})
            for image in images
        ]
        batch = {key: [sample[key] for sample in samples] for key in ("inputs", "data_samples")}
        return [self._detections(result.pred_instances) for result in self._model.test_step(batch)]

    def _detections(self, found: Any) -> list[Detection]:
        columns = (found.bboxes.tolist(), found.labels.tolist(), found.scores.tolist())
        return [
            Detection(Box(*box), label, score)
            for box, label, score in zip(*columns, strict=True)
            if score > self._settings.min_score
        ]


def _skip_masks(model: Any) -> None:
    """Only for the two heads whose masks are known to change neither boxes nor scores."""
    from mmdet.models import CascadeRoIHead, StandardRoIHead

    if type(getattr(model, "roi_head", None)) in (CascadeRoIHead, StandardRoIHead):
        model.roi_head.mask_head = None


def _in_mixed_precision(extract: Features, hardware: Hardware) -> Features:
    """The backbone and neck only: mmdet gives boxes the features' type, and at x = 1100 the
    values of bf16 are 8 pixels apart."""

    def extract_mixed(pixels: Tensor) -> Sequence[Tensor]:
        with hardware.autocast():
            levels = extract(pixels)
        if not all(level.isfinite().all() for level in levels):  # or no box would be found
            raise SettingError(
                "runtime.precision",
                f"the detector overflows in {hardware.precision}.",
                "Set runtime.precision: fp32.",
            )
        return tuple(level.float() for level in levels)

    return extract_mixed


@contextmanager
def _building(settings: DetectSettings) -> Iterator[None]:
    """A config is a program, so it can raise anything."""
    try:
        yield
    except (InputError, MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as error:
        reason = f"{type(error).__name__}: {error}".strip().splitlines()[0]
        raise SettingError(
            "detect.config",
            f"can't run {settings.config or settings.model}. {reason}",
            "Give the mmdet 3 config of a box detector. Name its bases by path, not as 'mmdet::'; "
            f"mmdet's own are in {shipped_configs()}.",
        ) from error
