"""The `vlm` section of params.yaml."""

from pydantic import Field

from vstory.core.errors import SettingError
from vstory.core.settings import Settings
from vstory.runtime.hub import fetch_config


class VlmSettings(Settings):
    model: str = "Qwen/Qwen3-VL-2B-Instruct"
    longest_edge: int = Field(default=512, ge=64)  # images are scaled down to this
    sentences: int = Field(default=2, ge=1)  # per passage, at most
    lead: bool = True  # start each passage for the model, with the names of those shown
    no_repeat_ngram: int = Field(default=4, ge=0)  # where decode.no_repeat_ngram is 0
    batch_size: int = Field(default=8, ge=1)


def check_vlm(settings: VlmSettings) -> None:
    if "vision_config" not in fetch_config("vlm.model", settings.model):
        raise SettingError(
            "vlm.model",
            f"'{settings.model}' is no vision-language model.",
            f"Name one that is, such as {VlmSettings().model}.",
        )
