"""Finding people and things, with a detector of transformers or of mmdet."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from functools import partial
from typing import NamedTuple

import numpy as np
import PIL.Image
import torch
from torch import Tensor

from vstory.core.boxes import Box
from vstory.core.devices import Hardware
from vstory.core.errors import InputError, SettingError
from vstory.core.files import hash_text
from vstory.core.hub import Reloaded, first_line, load_pretrained
from vstory.core.pretrained import fingerprint, load_transformer
from vstory.vision import mmdet_model
from vstory.vision.mmdet_files import check_mmdet, shipped_configs
from vstory.vision.settings import DetectSettings

_Backbone = Callable[[Tensor], Sequence[Tensor]]


class Detection(NamedTuple):
    box: Box
    label: int
    score: float


def _detections(boxes: Tensor, labels: Tensor, scores: Tensor) -> list[Detection]:
    rows = zip(boxes.tolist(), labels.tolist(), scores.tolist(), strict=True)
    return [Detection(Box(*box), label, score) for box, label, score in rows]


def keep_best(
    detections: list[Detection], width: int, height: int, top_k: int
) -> tuple[list[Detection], int]:
    """The best boxes, clipped to the image, and how many were dropped for having no area."""
    clipped = [d._replace(box=d.box.clip(width, height)) for d in detections]
    usable = [detection for detection in clipped if detection.box.nonempty]
    return sorted(usable, key=lambda d: -d.score)[:top_k], len(detections) - len(usable)


class TransformersDetector(Reloaded):
    config_hash = ""

    def __init__(self, settings: DetectSettings, hardware: Hardware) -> None:
        from transformers import AutoImageProcessor, AutoModelForObjectDetection

        self._settings, self._hardware, name = settings, hardware, settings.model
        model = load_transformer(AutoModelForObjectDetection, "detect.model", name)
        self._processor = load_pretrained(AutoImageProcessor.from_pretrained, "detect.model", name)
        classes = model.config.id2label
        self.labels = [classes.get(label, "").lower() for label in range(max(classes) + 1)]
        self.weights = fingerprint(model)
        _keep_boxes_in_fp32(model)
        self._model = model.to(hardware.device, memory_format=torch.channels_last)

    @torch.inference_mode()
    def detect(self, images: list[PIL.Image.Image]) -> list[list[Detection]]:
        """The candidates in each image. All images of a call have one size."""
        width, height = images[0].size
        scale = min(
            self._settings.shortest_edge / min(width, height),
            self._settings.longest_edge / max(width, height),
        )
        size = {"height": max(1, round(height * scale)), "width": max(1, round(width * scale))}
        inputs = self._processor(images, size=size, return_tensors="pt")
        with self._hardware.autocast():
            output = self._model(**inputs.to(self._hardware.device))
        output.logits, output.pred_boxes = output.logits.float(), output.pred_boxes.float()
        results = self._processor.post_process_object_detection(
            output, self._settings.min_score, [(height, width)] * len(images)
        )
        return [_detections(r["boxes"], r["labels"], r["scores"]) for r in results]


def _keep_boxes_in_fp32(model: torch.nn.Module) -> None:
    """Exempt the box head from autocast: bf16 moves a box in steps of 1/256 of the image."""

    def forward(layer: torch.nn.Linear, inputs: Tensor) -> Tensor:
        with torch.autocast(inputs.device.type, enabled=False):
            return torch.nn.functional.linear(inputs.float(), layer.weight, layer.bias)

    for name, layer in model.named_modules():
        if "bbox" in name and isinstance(layer, torch.nn.Linear):
            layer.forward = partial(forward, layer)  # type: ignore[method-assign]


class MmdetDetector(Reloaded):
    def __init__(self, settings: DetectSettings, hardware: Hardware) -> None:
        self._settings = settings
        path = check_mmdet(settings)
        mmdet_model.import_mmdet()
        checkpoint = mmdet_model.read_checkpoint(path)
        with _building(settings), redirect_stdout(sys.stderr):  # mmengine logs to standard output
            config = mmdet_model.read_config(settings, checkpoint)
            self.config_hash = hash_text(repr(config))  # it changes the same weights' boxes
            model = mmdet_model.build_model(config)
            self._preprocess = mmdet_model.build_preprocessing(config, settings)
            mmdet_model.load_weights(model, checkpoint)
            self.labels = mmdet_model.class_names(model, config, checkpoint)
            self.weights = fingerprint(model)
            mmdet_model.skip_masks(model)
            if hardware.precision != "fp32":
                model.extract_feat = partial(_in_mixed_precision, model.extract_feat, hardware)
            model.to(hardware.device).eval()
            self._model = model
            if settings.config is not None:  # a model may build, and yet give no boxes
                self.detect([PIL.Image.new("RGB", (64, 48))])

    @torch.inference_mode()
    def detect(self, images: list[PIL.Image.Image]) -> list[list[Detection]]:
        """The candidates in each image. All images of a call have one size."""
        if min(images[0].size) * self._settings.longest_edge < max(images[0].size):
            return [[] for _ in images]  # it would shrink to under a pixel across
        samples = [
            self._preprocess({"img": np.array(image)[..., ::-1].copy(), "img_id": 0})
            for image in images
        ]
        batch = {key: [sample[key] for sample in samples] for key in ("inputs", "data_samples")}
        results = [result.pred_instances for result in self._model.test_step(batch)]
        candidates = [_detections(r.bboxes, r.labels, r.scores) for r in results]
        return [[d for d in image if d.score > self._settings.min_score] for image in candidates]


Detector = TransformersDetector | MmdetDetector


def _in_mixed_precision(
    backbone: _Backbone, hardware: Hardware, pixels: Tensor
) -> Sequence[Tensor]:
    """Run the backbone and neck under autocast, but give fp32: mmdet's boxes take that type."""
    with hardware.autocast():
        levels = backbone(pixels)
    if not all(level.isfinite().all() for level in levels):  # or no box would be found
        fault = f"the detector overflows in {hardware.precision}."
        raise SettingError("runtime.precision", fault, "Set runtime.precision: fp32.")
    return tuple(level.float() for level in levels)


@contextmanager
def _building(settings: DetectSettings) -> Iterator[None]:
    """Turn whatever a config raises into one message. A config is a program."""
    try:
        yield
    except (InputError, MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as error:
        reason = f"{type(error).__name__}: {first_line(error)}"
        raise SettingError(
            "detect.config",
            f"can't run {settings.config or settings.model}. {reason}",
            "Give the mmdet 3 config of a box detector. Name its bases by path, not as 'mmdet::'; "
            f"mmdet's own are in {shipped_configs()}.",
        ) from error
