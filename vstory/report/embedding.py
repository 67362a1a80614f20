"""Putting pictures and data inside a page, so that it needs no other file."""

import base64
import io
import json
from typing import Any

import PIL.Image

_SCRIPT_SAFE = str.maketrans({c: f"\\u{ord(c):04x}" for c in "<>&"})


def picture_url(
    image: PIL.Image.Image, longest_edge: int, quality: int = 85, kind: str = "jpeg"
) -> str:
    """Saved anew, so that the page holds no EXIF tag, such as where a photo was taken."""
    small, file = image.copy(), io.BytesIO()
    small.thumbnail((longest_edge, longest_edge))
    small.info.clear()
    small.save(file, kind, quality=quality)
    return data_url(file.getvalue(), f"image/{kind}")


def data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def json_in_script(value: Any) -> str:
    """No story can close the script element, or open a comment in it."""
    return json.dumps(value, allow_nan=False, separators=(",", ":")).translate(_SCRIPT_SAFE)
