"""Images to features: one pooled vector, or a CNN's grid of cells."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import torch
from torch import Tensor

from vstory.core.errors import SettingError
from vstory.core.settings import RuntimeSettings
from vstory.runtime.hardware import Hardware
from vstory.runtime.hub import loading
from vstory.runtime.linear import freeze_linears
from vstory.runtime.pretrained import fingerprint, load_transformer
from vstory.runtime.reloading import Reloaded
from vstory.vision.settings import CnnSettings, EncoderSettings

_GRID_STRIDE, _GRID_INPUT = 16, 224


class Encoder(Reloaded):
    """Stretches each image to a square, since a centre crop would cut people off."""

    layer: str
    rows: int  # per image
    width: int

    def __init__(
        self, model: Any, size: int, mean: list[float], std: list[float], hardware: Hardware
    ) -> None:
        self.weights = fingerprint(model)
        self.preprocessing = f"bicubic stretch to {size}, mean {mean}, std {std}"
        self.runtime = RuntimeSettings.model_validate({"precision": hardware.precision})
        self._size, self._hardware = size, hardware
        self._model = model.eval().to(hardware.device, memory_format=torch.channels_last)
        freeze_linears(self._model)
        self._mean, self._std = (torch.tensor(x, device=hardware.device) * 255 for x in (mean, std))

    def resize(self, image: PIL.Image.Image) -> np.ndarray:
        return np.asarray(image.resize((self._size, self._size), PIL.Image.Resampling.BICUBIC))

    @torch.inference_mode()
    def encode(self, resized: list[np.ndarray]) -> np.ndarray:
        """[images * rows, width]"""
        pixels = torch.from_numpy(np.stack(resized)).to(self._hardware.device)
        with self._hardware.autocast():
            features = self._forward(((pixels - self._mean) / self._std).permute(0, 3, 1, 2))
        return features.float().reshape(-1, self.width).cpu().numpy()

    def _forward(self, pixels: Tensor) -> Tensor:
        raise NotImplementedError


class PooledEncoder(Encoder):
    """Swin's pooled output, or DINOv2's."""

    layer, rows = "pooled", 1

    def __init__(self, settings: EncoderSettings, hardware: Hardware) -> None:
        from transformers import AutoImageProcessor, AutoModel

        model = load_transformer(AutoModel, "swin.model", settings.model)
        with loading("swin.model", settings.model):
            processor = AutoImageProcessor.from_pretrained(settings.model)
        own = (processor.crop_size if processor.do_center_crop else processor.size)["height"]
        size = settings.size or own
        settings.require_whole_patches(model.config.patch_size)
        self._options = {} if size == own else _resizing_options(model.config, size)
        mean, std = list(processor.image_mean), list(processor.image_std)
        super().__init__(model, size, mean, std, hardware)
        self.width = model.config.hidden_size

    def _forward(self, pixels: Tensor) -> Tensor:
        return self._model(pixels, **self._options).pooler_output


def _resizing_options(config: Any, size: int) -> dict[str, bool]:
    """What a model needs to read another size than its own. DINOv2 adapts by itself."""
    patch = config.patch_size
    if config.model_type != "swin":
        return {}
    # A last map that is smaller than a window fits its position biases only when padded to one.
    last_map = math.ceil(size / patch / 2 ** (len(config.depths) - 1))
    return {"interpolate_pos_encoding": True, "always_partition": last_map < config.window_size}


class GridEncoder(Encoder):
    """A timm CNN's last map at stride 16. In VGG16 that is conv5_3 after its ReLU."""

    rows = (_GRID_INPUT // _GRID_STRIDE) ** 2

    def __init__(self, settings: CnnSettings, hardware: Hardware) -> None:
        import timm

        with loading("cnn.model", settings.model):
            whole: Any = timm.create_model(timm_name(settings.model), pretrained=True)
        stages = list(getattr(whole, "feature_info", []))
        strides = [stage["reduction"] for stage in stages]
        if strides.count(_GRID_STRIDE) != 1:
            raise SettingError(
                "cnn.model",
                f"'{settings.model}' has no single stage at stride 16.",
                "Use a timm CNN, such as timm/vgg16.tv_in1k.",
            )
        stage = strides.index(_GRID_STRIDE)
        self.layer, self.width = stages[stage]["module"], stages[stage]["num_chs"]
        nested = "." in self.layer  # as VGG's features.29 is
        model = timm.models.FeatureListNet(whole, out_indices=(stage,), flatten_sequential=nested)
        mean, std = list(whole.pretrained_cfg["mean"]), list(whole.pretrained_cfg["std"])
        super().__init__(model, _GRID_INPUT, mean, std, hardware)

    def _forward(self, pixels: Tensor) -> Tensor:
        return self._model(pixels)[0].permute(0, 2, 3, 1)


def timm_name(name: str) -> str:
    if Path(name).is_dir():
        return f"local-dir:{name}"
    return name.removeprefix("timm/") if name.startswith("timm/") else f"hf-hub:{name}"
