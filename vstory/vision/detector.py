"""Finding people and things."""

from dataclasses import dataclass
from functools import partial
from typing import Protocol

import PIL.Image
import torch
from transformers import AutoImageProcessor, AutoModelForObjectDetection

from vstory.core.boxes import Box
from vstory.runtime.hardware import Hardware
from vstory.runtime.hub import loading
from vstory.runtime.pretrained import fingerprint, load_transformer
from vstory.runtime.reloading import Reloaded
from vstory.vision.settings import DetectSettings


@dataclass(frozen=True)
class Detection:
    box: Box
    label: int
    score: float


class Detector(Protocol):
    labels: list[str]
    weights: str

    def detect(self, images: list[PIL.Image.Image]) -> list[list[Detection]]:
        """The candidates in each image. All images of a call have one size."""


class TransformersDetector(Reloaded):
    def __init__(self, settings: DetectSettings, hardware: Hardware) -> None:
        self._settings, self._hardware = settings, hardware
        model = load_transformer(AutoModelForObjectDetection, "detect.model", settings.model)
        with loading("detect.model", settings.model):
            self._processor = AutoImageProcessor.from_pretrained(settings.model)
        names = model.config.id2label
        self.labels = [names.get(label, "").lower() for label in range(max(names) + 1)]
        self.weights = fingerprint(model)
        _keep_boxes_in_fp32(model)
        self._model = model.to(hardware.device, memory_format=torch.channels_last)

    @torch.inference_mode()
    def detect(self, images: list[PIL.Image.Image]) -> list[list[Detection]]:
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
        return [
            [
                Detection(Box(*box), label, score)
                for box, label, score in zip(
                    *(result[key].tolist() for key in ("boxes", "labels", "scores")), strict=True
                )
            ]
            for result in results
        ]


def _keep_boxes_in_fp32(model: torch.nn.Module) -> None:
    """In bf16, a box's centre would move in steps of up to 1/256 of the image's width."""

    def forward(layer: torch.nn.Linear, inputs: torch.Tensor) -> torch.Tensor:
        with torch.autocast(inputs.device.type, enabled=False):
            return torch.nn.functional.linear(inputs.float(), layer.weight, layer.bias)

    for name, layer in model.named_modules():
        if "bbox" in name and isinstance(layer, torch.nn.Linear):
            layer.forward = partial(forward, layer)  # type: ignore[method-assign]


def keep_best(
    found: list[Detection], width: int, height: int, top_k: int
) -> tuple[list[Detection], int]:
    """The best boxes, clipped to the image, and how many were dropped for having no area."""
    clipped = [Detection(d.box.clip(width, height), d.label, d.score) for d in found]
    usable = [detection for detection in clipped if detection.box.nonempty]
    return sorted(usable, key=lambda d: -d.score)[:top_k], len(found) - len(usable)
