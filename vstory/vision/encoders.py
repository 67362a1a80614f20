"""Images to features: one pooled vector, or a CNN's grid of cells."""

import math
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import torch
from torch import Tensor

from vstory.core.components import is_component
from vstory.core.errors import SettingError
from vstory.core.files import hash_text
from vstory.core.fingerprints import module_fingerprints
from vstory.core.settings import RuntimeSettings
from vstory.runtime.hardware import Hardware
from vstory.runtime.hub import fetch_config, loading
from vstory.runtime.linear import freeze_linears
from vstory.runtime.pretrained import fingerprint, load_transformer
from vstory.runtime.reloading import Reloaded
from vstory.vision.settings import CnnSettings, EncoderSettings, custom_encoder_class

_GRID_STRIDE, _GRID_INPUT = 16, 224


class Encoder(Reloaded):
    """Stretches each image to a square, since a centre crop would cut people off."""

    layer, rows = "pooled", 1  # the rows are per image
    section: str  # of params.yaml

    def __init__(
        self, model: Any, size: int, mean: list[float], std: list[float], hardware: Hardware
    ) -> None:
        self.weights = fingerprint(model)
        self.preprocessing = f"bicubic stretch to {size}, mean {mean}, std {std}"
        self.runtime = RuntimeSettings.model_validate({"precision": hardware.precision})
        self.size, self._hardware = size, hardware
        self._model = model.eval().to(hardware.device, memory_format=torch.channels_last)
        freeze_linears(self._model)
        self._mean, self._std = (torch.tensor(x, device=hardware.device) * 255 for x in (mean, std))
        self.width: int = self.encode([np.zeros((size, size, 3), np.uint8)]).shape[1]

    def resize(self, image: PIL.Image.Image) -> np.ndarray:
        return np.asarray(image.resize((self.size, self.size), PIL.Image.Resampling.BICUBIC))

    def encode(self, resized: list[np.ndarray]) -> np.ndarray:
        """[images * rows, width]"""
        return self.on_device(resized).cpu().numpy()

    @torch.inference_mode()
    def on_device(self, resized: list[np.ndarray]) -> Tensor:
        """Returns before a GPU is done, so that the next batch is copied while it computes."""
        pixels = self._hardware.send(np.stack(resized))
        with self._hardware.autocast():
            features = self._forward(((pixels - self._mean) / self._std).permute(0, 3, 1, 2))
        return features.float().flatten(0, -2)

    def _forward(self, pixels: Tensor) -> Tensor:
        return self._model(pixels)


class PooledEncoder(Encoder):
    """A transformers model's pooled output, or its class token where it has none."""

    def __init__(self, settings: EncoderSettings, hardware: Hardware, section: str = "encoder"):
        from transformers import AutoImageProcessor, AutoModel

        self.section, setting = section, f"{section}.model"
        model = load_transformer(AutoModel, setting, settings.model, may_lack_pooler=True)
        model = getattr(model, "vision_model", model)  # of CLIP and its kin
        with loading(setting, settings.model):
            processor = AutoImageProcessor.from_pretrained(settings.model)
            edges = processor.crop_size if processor.do_center_crop else processor.size
            own = edges.get("height") or edges["shortest_edge"]
            size = settings.size or own
            settings.require_whole_patches(getattr(model.config, "patch_size", None), section)
            self._options = {} if size == own else _resizing_options(model, size)
            mean, std = list(processor.image_mean), list(processor.image_std)
            super().__init__(model, size, mean, std, hardware)

    def _forward(self, pixels: Tensor) -> Tensor:
        output = self._model(pixels, **self._options)
        pooled = output.get("pooler_output")
        return output.last_hidden_state[:, 0] if pooled is None else pooled.flatten(1)


def _resizing_options(model: Any, size: int) -> dict[str, bool]:
    """What a model needs to read another size than its own. DINOv2 and CNNs adapt by themselves."""
    config, options = model.config, {"interpolate_pos_encoding": True}
    if config.model_type != "swin":
        return options if options.keys() <= signature(model.forward).parameters.keys() else {}
    # A last map that is smaller than a window fits its position biases only when padded to one.
    last_map = math.ceil(size / config.patch_size / 2 ** (len(config.depths) - 1))
    return options | {"always_partition": last_map < config.window_size}


class TimmEncoder(Encoder):
    """A timm model's pooled output."""

    def __init__(self, settings: EncoderSettings, hardware: Hardware, section: str) -> None:
        import timm

        self.section = section
        with loading(f"{section}.model", settings.model):
            model: Any = timm.create_model(timm_name(settings.model), True, num_classes=0)
            config = model.pretrained_cfg
            if settings.size and hasattr(model, "set_input_size"):
                model.set_input_size((settings.size, settings.size))
            size = settings.size or config["input_size"][-1]
            super().__init__(model, size, list(config["mean"]), list(config["std"]), hardware)


class CustomEncoder(Encoder):
    """A user's class, whose `encode(images)` gives a vector for each PIL image."""

    layer, preprocessing = "encode", "its own"

    def __init__(self, settings: EncoderSettings, hardware: Hardware, section: str) -> None:
        self.section, self._hardware, self._name = section, hardware, settings.model
        self.runtime = RuntimeSettings.model_validate({"precision": hardware.precision})
        self.size = settings.size or 0
        kind, own = custom_encoder_class(settings, section)
        self._model = kind.__new__(kind)
        self._model.settings = own  # first, so that its __init__ can read them
        self._model.__init__()
        # Without vstory's own code, or an upgrade would make its bundles refuse these features.
        code = module_fingerprints(kind.__module__).items()
        parts = [digest for module, digest in code if module.partition(".")[0] != "vstory"]
        if isinstance(self._model, torch.nn.Module):
            parts.append(fingerprint(self._model.eval().to(hardware.device)))
        self.weights = hash_text(f"{parts} {own.model_dump_json()} {self.size}")[:16]
        self.width = self.encode([self.resize(PIL.Image.new("RGB", (224, 224)))]).shape[1]

    def resize(self, image: PIL.Image.Image) -> np.ndarray:
        return super().resize(image) if self.size else np.asarray(image)

    @torch.inference_mode()
    def on_device(self, resized: list[np.ndarray]) -> Tensor:
        with self._hardware.autocast():
            vectors = self._model.encode(list(map(PIL.Image.fromarray, resized)))
        rows = np.stack([torch.as_tensor(row).float().cpu().numpy() for row in vectors])
        if rows.ndim != 2 or len(rows) != len(resized):
            raise SettingError(
                f"{self.section}.model",
                f"{self._name} gave the shape {list(rows.shape)} for {len(resized)} images.",
                "Return one vector per image.",
            )
        return torch.from_numpy(rows)


def load_encoder(settings: EncoderSettings, hardware: Hardware, section: str) -> Encoder:
    if is_component(settings.model):
        return CustomEncoder(settings, hardware, section)
    is_transformers = "model_type" in fetch_config(f"{section}.model", settings.model)
    return (PooledEncoder if is_transformers else TimmEncoder)(settings, hardware, section)


class GridEncoder(Encoder):
    """A timm CNN's last map at stride 16. In VGG16 that is conv5_3 after its ReLU."""

    section, rows = "cnn", (_GRID_INPUT // _GRID_STRIDE) ** 2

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
        self.layer = stages[stage]["module"]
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
