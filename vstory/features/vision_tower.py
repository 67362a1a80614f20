"""A vision-language model's frozen vision tower, into a store of the tokens that it makes."""

from pathlib import Path

import numpy as np
import torch

from vstory.core.errors import SettingError
from vstory.core.settings import RuntimeSettings
from vstory.features.cache import FeatureCache
from vstory.features.encoding import store_images
from vstory.models.vlm.settings import SMALL_MODEL, VlmSettings
from vstory.models.vlm.weights import image_inputs, load_model, load_processor, place
from vstory.runtime.hardware import Hardware
from vstory.runtime.linear import freeze_linears
from vstory.runtime.pretrained import fingerprint
from vstory.vision.encoders import Encoder


class VisionTower(Encoder):
    """A row for each of the tokens that stand for an image in the language model's input."""

    section, layer = "vlm", "image tokens"

    def __init__(self, name: str, size: int, hardware: Hardware) -> None:
        self._processor, model = load_processor(name).image_processor, load_model(name)
        self.weights, self.size = fingerprint(model), size
        self.preprocessing = f"bicubic stretch to {size}, then its own"
        self.runtime = RuntimeSettings.model_validate({"precision": hardware.precision})
        self._model, self._hardware = place(model, hardware.device), hardware
        if hardware.device.type == "cpu":
            freeze_linears(model)
        blank = [np.full((size, size, 3), 128, np.uint8)]
        if not all(key.startswith("pixel_") for key in self._inputs(blank)):
            raise SettingError(
                "vlm.model",
                f"'{name}' needs more of a picture than its tokens, so vlm_lora can't tune it.",
                f"Name one with a fixed number of tokens per picture, such as {SMALL_MODEL}.",
            )
        self.rows, self.width = self.encode(blank).shape

    @torch.inference_mode()
    def on_device(self, resized: list[np.ndarray]) -> torch.Tensor:
        with self._hardware.autocast():
            output = self._model.base_model.get_image_features(**self._inputs(resized))
        return torch.cat([each.flatten(0, -2) for each in output.pooler_output]).float()

    def _inputs(self, resized: list[np.ndarray]) -> dict[str, torch.Tensor]:
        inputs = self._processor([[pixels.copy()] for pixels in resized], return_tensors="pt")
        return image_inputs(self._model, inputs.to(self._hardware.device))


def fill(cache: FeatureCache, target: Path) -> None:
    settings, hardware = cache.params.read("vlm", VlmSettings), cache.hardware
    tower = VisionTower(settings.model, settings.longest_edge, hardware)
    # Without the prompt's settings, which shape no feature.
    own = VlmSettings(**settings.model_dump(include={"model", "longest_edge", "batch_size"}))
    extractor = cache.extractor(hardware.device, hardware.precision)
    store_images(target, cache.root, cache.images, tower, own, extractor)
