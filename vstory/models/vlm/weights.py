"""A pretrained vision-language model: choosing it, loading it, and having it read pictures."""

import logging
import warnings
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import psutil
import torch
from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor
from transformers.utils import ModelOutput

from vstory.core.devices import Hardware, fastest_precision
from vstory.core.errors import SettingError
from vstory.core.hub import fetch_config, load_pretrained, loading
from vstory.core.pretrained import fingerprint, load_transformer
from vstory.features.cache import FeatureCache
from vstory.features.encoding import store_images
from vstory.models.vlm.prompts import scaled
from vstory.models.vlm.settings import SMALL_MODEL, VlmSettings
from vstory.vision.encoders import Encoder

log = logging.getLogger(__name__)

SMALL = 10**9  # parameters
ADAPTER_CONFIG = "adapter_config.json"
PIXELS = "pixels"  # the `layer` of a store that holds the pictures themselves

_SETTING = "vlm.model"
# With the free GiB that each needs for its weights, the detector, and their activations.
_GPU_DEFAULTS = {
    "Qwen/Qwen3-VL-8B-Instruct": 20,
    "Qwen/Qwen3-VL-4B-Instruct": 12,
    "Qwen/Qwen3-VL-2B-Instruct": 7,
    "HuggingFaceTB/SmolVLM2-500M-Video-Instruct": 4,
}
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
# These stretch every picture to one square, and their language model needs only its tokens.
_ENCODED_ONCE = ("idefics3", "smolvlm", "gemma3")


def default_model(device: torch.device) -> str:
    """Choose the model that `tell` takes when none is named, and say which."""
    free = _free_memory(device) / 2**30 if device.type == "cuda" else 0
    name = next((name for name, needed in _GPU_DEFAULTS.items() if needed <= free), SMALL_MODEL)
    machine = f"a GPU with {free:.0f} GiB free" if device.type == "cuda" else "a CPU"
    log.info("Telling with %s, the default for %s. --model names another.", name, machine)
    return name


def base_of(name: str) -> str:
    """The model that a folder of PEFT adapters was made for. Any other name is its own base."""
    if not (Path(name) / ADAPTER_CONFIG).is_file() or (Path(name) / "config.json").is_file():
        return name
    config = fetch_config(_SETTING, name, ADAPTER_CONFIG)
    base, revision = config.get("base_model_name_or_path"), config.get("revision")
    if not base or not any(Path(name).glob("adapter_model.*")):
        lacking = "adapter_model.safetensors" if base else "base_model_name_or_path"
        cure = "Add that, or merge it with peft's merge_and_unload() and name the merged folder."
        raise SettingError(_SETTING, f"'{name}' is a PEFT adapter, but has no {lacking}.", cure)
    return f"{base}@{revision}" if revision else base


def load_processor(name: str) -> Any:
    """Load a model's tokenizer and image processor. This is also the quick check of a model."""
    if "vision_config" not in fetch_config(_SETTING, name):
        cure = f"Name one that is, such as {SMALL_MODEL}."
        raise SettingError(_SETTING, f"'{name}' is no vision-language model.", cure)
    processor: Any = load_pretrained(AutoProcessor.from_pretrained, _SETTING, name)
    if not getattr(processor, "chat_template", None):
        cure = f"Name a model that follows instructions, such as {SMALL_MODEL}."
        raise SettingError(_SETTING, f"'{name}' has no chat template.", cure)
    if hasattr(images := processor.image_processor, "max_image_size"):  # the SmolVLM family
        # Else it scales every picture up to 2048 pixels, and reads that as 17 tiles.
        images.do_image_splitting, images.size = False, images.max_image_size
    return processor


def load_config(name: str) -> Any:
    return load_pretrained(AutoConfig.from_pretrained, _SETTING, name)


def load_model(name: str) -> Any:
    """Load a model on the CPU, in its checkpoint's own precision."""
    return load_transformer(AutoModelForImageTextToText, _SETTING, name, dtype="auto")


def load_onto(device: torch.device, name: str) -> Any:
    """Load a model, or a folder of adapters with its model, if the device has room for it."""
    base = base_of(name)
    _require_memory(base, device)
    model = load_model(base)
    if base != name:
        from peft import PeftModel  # slow to import

        with loading(_SETTING, name), warnings.catch_warnings():
            warnings.filterwarnings("error", ".*missing adapter keys")
            adapted = PeftModel.from_pretrained(model, name)  # puts its layers into `model`
            if adapted.active_peft_config.is_prompt_learning:
                raise ValueError("It tunes a prompt, and only adapters such as LoRA can be used.")
    return widen_if_slow(model.to(device))


def widen_if_slow(model: Any) -> Any:
    """Turn a small 16-bit model into fp32 where its device would emulate 16 bits.

    A larger one stays as it is, since it would take twice its checkpoint's memory.
    """
    device = model.device.type
    is_emulated = model.dtype == torch.bfloat16 and fastest_precision(device) != "bf16"
    is_slow = is_emulated or (model.dtype, device) == (torch.float16, "cpu")
    if is_slow and model.num_parameters() < SMALL:
        log.info("This %s is slow in %s, so the model runs in fp32.", device, model.dtype)
        return model.float()
    return model


def _require_memory(name: str, device: torch.device) -> None:
    """Refuse a model whose weights can't fit, before they are downloaded."""
    config = load_config(name)
    with loading(_SETTING, name), torch.device("meta"):
        size = (config.dtype or torch.bfloat16).itemsize
        needed = size * AutoModelForImageTextToText.from_config(config).num_parameters()
    if needed > (free := _free_memory(device)) and not hasattr(config, "quantization_config"):
        raise SettingError(
            _SETTING,
            f"'{name}' needs {needed / 1e9:.1f} GB, but the {device.type} has {free / 1e9:.1f}.",
            "Name a smaller model, stop other programs, or use a model on a server.",
        )


def _free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    free = psutil.virtual_memory().available
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else "max"
    return free if limit == "max" else min(free, int(limit))


def process(
    processor: Any, text: str, images: list[list[PIL.Image.Image]], model: Any, **options: Any
) -> dict[str, Any]:
    """The model's inputs for a rendered chat, with a row for each list of images."""
    bos = processor.tokenizer.bos_token
    inputs = processor(
        text=[text] * len(images),
        images=images,
        add_special_tokens=not (bos and text.startswith(bos)),
        return_tensors="pt",
        **options,
    )
    return dict(inputs.to(model.device, model.dtype))


def encode_pictures(model: Any, processor: Any, images: list[PIL.Image.Image]) -> dict[str, Any]:
    """Run the vision tower, and keep those of its outputs that a language model reads."""
    inputs = process(processor, processor.image_token, [[image] for image in images], model)
    tower = model.base_model.get_image_features
    output = tower(**{name: inputs[name] for name in signature(tower).parameters if name in inputs})
    return {key: output[key] for key in ("pooler_output", "deepstack_features") if key in output}


def with_encoded(inputs: dict[str, Any], **encoded: Any) -> dict[str, Any]:
    """A model's inputs, with the vision tower's outputs in the place of the pixels."""
    kept = {name: value for name, value in inputs.items() if not name.startswith("pixel_")}
    return kept | {"mm_encoder_outputs": {"image": ModelOutput(encoded)}}


class VisionTower(Encoder):
    """Gives a row for each of the tokens that stand for a picture in the language model's input."""

    section, layer = "vlm", "image tokens"
    _resizing = "bicubic stretch to {}, then its own"

    def __init__(self, name: str, size: int, hardware: Hardware) -> None:
        self._processor, self._hardware = load_processor(name), hardware
        _require_memory(name, hardware.device)
        model = load_model(name)
        self.weights, self.size = fingerprint(model), size
        self.preprocessing = self._resizing.format(size)
        self._model = widen_if_slow(model.to(hardware.device))
        blank = PIL.Image.new("RGB", (1, 1), "grey")
        self.rows, self.width = self.encode([self.resize(blank)]).shape

    @torch.inference_mode()
    def on_device(self, resized: list[np.ndarray]) -> torch.Tensor:
        images = [PIL.Image.fromarray(pixels) for pixels in resized]
        with self._hardware.autocast():
            tokens = encode_pictures(self._model, self._processor, images)["pooler_output"]
        return torch.cat(list(tokens)).float()


class Pixels(VisionTower):
    """Keeps each picture itself, for a model that reads a picture by its shape.

    A picture is scaled down, and padded with -1 to [size, size * 3].
    """

    layer, _resizing = PIXELS, "bicubic, to at most {}"

    def resize(self, image: PIL.Image.Image) -> np.ndarray:
        pixels = np.asarray(scaled(image, self.size), np.float16)  # [height, width, 3]
        padding = [(0, self.size - edge) for edge in pixels.shape[:2]]
        return np.pad(pixels, [*padding, (0, 0)], constant_values=-1)

    def on_device(self, resized: list[np.ndarray]) -> torch.Tensor:
        return torch.from_numpy(np.concatenate(resized)).flatten(1)

    @staticmethod
    def picture(rows: torch.Tensor) -> PIL.Image.Image:
        """The picture that these rows of the store hold."""
        pixels = rows[rows[:, 0] >= 0][:, rows[0] >= 0].unflatten(1, (-1, 3))
        return PIL.Image.fromarray(pixels.byte().cpu().numpy())


def check_tunable(settings: VlmSettings) -> None:
    """Refuse a `vlm` section whose model vlm_lora can't read."""
    if settings.endpoint:
        cure = "Move it, and the server's model, to runs.NAME.settings of the untrained run."
        raise SettingError("vlm.endpoint", "is set, but vlm_lora needs a local model.", cure)
    load_processor(settings.model)


def fill(cache: FeatureCache, target: Path) -> None:
    """Fill the store that vlm_lora reads."""
    check_tunable(cache.params.read("vlm", VlmSettings))
    settings, hardware = cache.pinned_settings("vlm", VlmSettings), cache.hardware
    kind = VisionTower if load_config(settings.model).model_type in _ENCODED_ONCE else Pixels
    encoder = kind(settings.model, settings.longest_edge, hardware)
    # Without the prompt's settings, which shape no feature.
    recorded = VlmSettings(**settings.model_dump(include={"model", "longest_edge", "batch_size"}))
    store_images(target, cache.root, cache.images, encoder, recorded, cache.extractor())
