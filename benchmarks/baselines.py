"""What the libraries' own docs lead to. Tests hold the stages' paths to these results."""

import math
from typing import Any

import numpy as np
import PIL.Image
import timm
import torch
from torch import Tensor
from torchvision.transforms import v2
from transformers import AutoImageProcessor, AutoModel

from vstory.vision.encoders import timm_name


class Swin:
    def __init__(self, name: str, device: torch.device) -> None:
        self._processor = AutoImageProcessor.from_pretrained(name)
        self._model = AutoModel.from_pretrained(name).to(device).eval()

    def pixels(self, image: PIL.Image.Image) -> Tensor:
        return self._processor(image, return_tensors="pt").pixel_values

    def forward(self, pixels: Tensor) -> Tensor:
        return self._model(pixels).pooler_output


class Vgg:
    def __init__(self, name: str, device: torch.device) -> None:
        model: Any = timm.create_model(timm_name(name), pretrained=True)
        self._layers = model.features[:-1].to(device, memory_format=torch.channels_last).eval()
        self._transform = v2.Compose(
            [
                v2.Resize((224, 224), v2.InterpolationMode.BICUBIC),
                v2.ToImage(),
                v2.ToDtype(torch.float32, scale=True),
                v2.Normalize(model.pretrained_cfg["mean"], model.pretrained_cfg["std"]),
            ]
        )

    def pixels(self, image: PIL.Image.Image) -> Tensor:
        return self._transform(image)[None]

    def forward(self, pixels: Tensor) -> Tensor:
        return self._layers(pixels).permute(0, 2, 3, 1).flatten(0, 2)


def crops_of(path: Any, boxes: np.ndarray | None) -> list[PIL.Image.Image]:
    image = PIL.Image.open(path).convert("RGB")
    if boxes is None:
        return [image]
    outward = (math.floor, math.floor, math.ceil, math.ceil)
    edges: Any = ([to(edge) for to, edge in zip(outward, box, strict=True)] for box in boxes)
    return [image.crop(box) for box in edges]


@torch.no_grad()
def per_crop(model: Swin | Vgg, crops: list[PIL.Image.Image], device: torch.device) -> np.ndarray:
    return np.concatenate([model.forward(model.pixels(c).to(device)).cpu().numpy() for c in crops])
