"""A request to a vision-language model, whether it runs here or on a server."""

from collections.abc import Callable
from dataclasses import dataclass

import PIL.Image

from vstory.models.guidance import Guide
from vstory.models.settings import DecodeSettings

_MOST_OBLONG = 8  # some processors refuse a thin strip


@dataclass(frozen=True)
class Question:
    image: PIL.Image.Image
    request: str
    decode: DecodeSettings
    # Only a local model heeds these:
    is_finished: Callable[[str], bool] = lambda _: False
    earlier: tuple[str, ...] = ()  # passages whose n-grams it may not repeat
    guide: Guide | None = None


def scaled(image: PIL.Image.Image, longest_edge: int) -> PIL.Image.Image:
    scale = min(1, longest_edge / max(image.size))
    least = max(image.size) * scale / _MOST_OBLONG
    width, height = (max(1, round(max(edge * scale, least))) for edge in image.size)
    return image.resize((width, height), PIL.Image.Resampling.BICUBIC)
