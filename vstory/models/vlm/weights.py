"""Loading a vision-language model and its processor, and choosing the one that fits a machine."""

import logging
from collections.abc import Mapping
from inspect import signature
from typing import Any

import torch
from transformers import AutoModelForImageTextToText, AutoProcessor

from vstory.core.errors import SettingError
from vstory.models.vlm.attention import speed_up_decoding
from vstory.models.vlm.settings import LARGER_MODEL, SMALL_MODEL
from vstory.runtime.hardware import fastest_precision
from vstory.runtime.hub import fetch_config, loading
from vstory.runtime.pretrained import load_transformer

log = logging.getLogger(__name__)

_ROOM_FOR_LARGER = 4 << 30  # bytes: its 2 GB of weights, the detector, and their activations


def default_model(device: torch.device) -> str:
    """The model that `tell` takes when none is named. It says which."""
    has_room = device.type == "cuda" and torch.cuda.mem_get_info(device)[0] >= _ROOM_FOR_LARGER
    name = LARGER_MODEL if has_room else SMALL_MODEL
    place = "a CPU" if device.type == "cpu" else "a GPU" if has_room else "a GPU with little room"
    log.info("Telling with %s, the default for %s. --model names another.", name, place)
    return name


def load_processor(name: str) -> Any:
    """A model's tokenizer and image processor. This is also the quick check of a model."""
    if "vision_config" not in fetch_config("vlm.model", name):
        cure = f"Name one that is, such as {SMALL_MODEL}."
        raise SettingError("vlm.model", f"'{name}' is no vision-language model.", cure)
    with loading("vlm.model", name):
        processor: Any = AutoProcessor.from_pretrained(name)
    if not getattr(processor, "chat_template", None):
        cure = f"Name a model that follows instructions, such as {SMALL_MODEL}."
        raise SettingError("vlm.model", f"'{name}' has no chat template.", cure)
    if hasattr(images := processor.image_processor, "max_image_size"):  # the SmolVLM family
        # Else it scales every picture up to 2048 pixels, and reads that as 17 tiles.
        images.do_image_splitting, images.size = False, images.max_image_size
    return processor


def load_model(name: str) -> Any:
    """The model on the CPU, in its checkpoint's own precision."""
    return load_transformer(AutoModelForImageTextToText, "vlm.model", name, dtype="auto")


def place(model: Any, device: torch.device) -> Any:
    """Move a model to a device. 16-bit weights are widened where the device would emulate them."""
    if device.type == "cpu":
        speed_up_decoding(model)
    is_emulated = model.dtype == torch.bfloat16 and fastest_precision(device.type) != "bf16"
    if is_emulated or (model.dtype, device.type) == (torch.float16, "cpu"):
        log.info("This %s is slow in %s, so the model runs in fp32.", device.type, model.dtype)
        return model.to(device, torch.float32)
    return model.to(device)


def image_inputs(model: Any, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a processor's outputs that the vision tower reads."""
    names = signature(model.base_model.get_image_features).parameters
    return {name: inputs[name] for name in names if name in inputs}
