"""Images to features: one pooled vector, or a CNN's grid of cells."""

import math
from inspect import signature
from typing import Any

import numpy as np
import PIL.Image
import torch
from torch import Tensor

from vstory.core.components import is_component
from vstory.core.devices import Hardware
from vstory.core.errors import SettingError
from vstory.core.files import hash_text
from vstory.core.fingerprints import module_fingerprints
from vstory.core.hub import Reloaded, fetch_config, is_folder, load_pretrained, loading
from vstory.core.pretrained import fingerprint, load_transformer
from vstory.core.settings import RuntimeSettings
from vstory.vision.settings import CnnSettings, EncoderSettings, custom_encoder_class

_GRID_STRIDE, _GRID_INPUT = 16, 224


class Encoder(Reloaded):
    """Turns images into rows. It stretches each to a square, since a crop would cut people off."""

    layer, rows = "pooled", 1  # the rows are per image
    section: str  # of params.yaml

    def __init__(
        self, model: Any, size: int, mean: list[float], std: list[float], hardware: Hardware
    ) -> None:
        self.weights = fingerprint(model)
        self.preprocessing = f"bicubic stretch to {size}, mean {mean}, std {std}"
        self.size, self._hardware = size, hardware
        self._model = model.eval().to(hardware.device, memory_format=torch.channels_last)
        self._mean, self._std = (torch.tensor(x, device=hardware.device) * 255 for x in (mean, std))
        self.width: int = self.encode([np.zeros((size, size, 3), np.uint8)]).shape[1]

    @property
    def runtime(self) -> RuntimeSettings:
        return RuntimeSettings.model_validate({"precision": self._hardware.precision})

    def resize(self, image: PIL.Image.Image) -> np.ndarray:
        return np.asarray(image.resize((self.size, self.size), PIL.Image.Resampling.BICUBIC))

    def encode(self, resized: list[np.ndarray]) -> np.ndarray:
        """The features of resized images, as [images * rows, width]."""
        return self.on_device(resized).cpu().numpy()

    @torch.inference_mode()
    def on_device(self, resized: list[np.ndarray]) -> Tensor:
        """Like `encode`, but returns before a GPU is done, so that the next batch can be sent."""
        pixels = self._hardware.send(np.stack(resized))  # [images, size, size, 3]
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
        processor = load_pretrained(AutoImageProcessor.from_pretrained, setting, settings.model)
        with loading(setting, settings.model):
            edges = processor.crop_size if processor.do_center_crop else processor.size
            native_size = edges.get("height") or edges["shortest_edge"]
            size = settings.size or native_size
            settings.require_whole_patches(getattr(model.config, "patch_size", None), section)
            self._options = {} if size == native_size else _resizing_options(model, size)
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
        self.section = section
        model = load_pretrained(_load_timm, f"{section}.model", settings.model, num_classes=0)
        with loading(f"{section}.model", settings.model):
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
        self.size = settings.size or 0
        encoder_class, class_settings = custom_encoder_class(settings, section)
        self._model = encoder_class.__new__(encoder_class)
        self._model.settings = class_settings  # first, so that its __init__ can read them
        self._model.__init__()
        # Without vstory's own code, or an upgrade would make its bundles refuse these features.
        code = module_fingerprints(encoder_class.__module__).items()
        parts = [digest for module, digest in code if module.partition(".")[0] != "vstory"]
        if isinstance(self._model, torch.nn.Module):
            parts.append(fingerprint(self._model.eval().to(hardware.device)))
        self.weights = hash_text(f"{parts} {class_settings.model_dump_json()} {self.size}")[:16]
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


def load_encoder(settings: Any, hardware: Hardware, section: str) -> Encoder:
    if isinstance(settings, CnnSettings):
        return GridEncoder(settings, hardware)
    if is_component(settings.model):
        return CustomEncoder(settings, hardware, section)
    is_transformers = "model_type" in fetch_config(f"{section}.model", settings.model)
    return (PooledEncoder if is_transformers else TimmEncoder)(settings, hardware, section)


class GridEncoder(Encoder):
    """A timm CNN's last map at stride 16. In VGG16 that is conv5_3 after its ReLU."""

    section, rows = "cnn", (_GRID_INPUT // _GRID_STRIDE) ** 2

    def __init__(self, settings: CnnSettings, hardware: Hardware) -> None:
        import timm

        whole = load_pretrained(_load_timm, "cnn.model", settings.model)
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
    if is_folder(name):
        return f"local-dir:{name}"
    return name.removeprefix("timm/") if name.startswith("timm/") else f"hf-hub:{name}"


def _load_timm(name: str, revision: str | None = None, **options: Any) -> Any:
    import timm

    source = timm_name(name)
    if source.startswith("hf-hub:"):
        source += f"@{revision}"
    elif revision:  # timm knows this model's config, and fetches only its weights
        weights = {"hf_hub_id": f"{name}@{revision}", "hf_hub_filename": None}
        options["pretrained_cfg_overlay"] = weights
    return timm.create_model(source, pretrained=True, **options)
