"""Any image file as upright 8-bit RGB."""

import io
import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

pillow_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = None  # `measure` applies the user's own limit

BACKGROUND = "white"
_FORMATS = ["JPEG", "PNG", "WEBP", "GIF", "HEIF", "AVIF", "BMP", "TIFF", "PPM"]
_SIDEWAYS = (5, 6, 7, 8)  # EXIF orientations
_BAD_TAGS = (SyntaxError, ValueError, TypeError, AttributeError, struct.error)
_DRAFT_FROM = 4e6  # pixels; a smaller image is decoded in less time than a model takes
_HEADROOM = 1.5  # JPEG's own shrinking is coarser than the bicubic one that follows

MEGAPIXELS_KEY = "corpus.max_megapixels"


class BadImageError(Exception):
    """Says what is wrong with the bytes; the caller knows the file."""


@contextmanager
def _opened(raw: bytes) -> Iterator[Image.Image]:
    if not raw:
        raise BadImageError("is empty")
    try:
        with Image.open(io.BytesIO(raw), formats=_FORMATS) as image:
            yield image
    except UnidentifiedImageError:
        if raw.startswith((b"II*\0", b"MM\0*")):
            raise BadImageError("is a damaged TIFF, or a kind that Pillow can't read") from None
        is_page = raw.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<")
        raise BadImageError("is a web page" if is_page else "is not an image") from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, struct.error) as error:
        raise BadImageError("is cut off or damaged") from error


def measure(raw: bytes, max_megapixels: float, setting: str = MEGAPIXELS_KEY) -> tuple[int, int]:
    """The upright width and height, once the whole file has proved readable."""
    with _opened(raw) as image:
        width, height = image.size
        if width * height > max_megapixels * 1e6:
            raise BadImageError(
                f"has {width * height / 1e6:.0f} megapixels, over the limit of "
                f"{max_megapixels:g} ({setting})"
            )
        if image.format == "JPEG":
            image.draft(None, (1, 1))  # still reads every byte, at a fraction of the cost
        image.load()
        with suppress(*_BAD_TAGS):
            if image.getexif().get(ExifTags.Base.Orientation) in _SIDEWAYS:
                return height, width
    return width, height


def decode(raw: bytes, least_edge: float | None = None) -> Image.Image:
    """With `least_edge`, a large JPEG may come at a half, a quarter or an eighth of its size."""
    with _opened(raw) as image:
        if least_edge and image.width * image.height > _DRAFT_FROM:
            image.draft(None, (math.ceil(least_edge * _HEADROOM),) * 2)
        image.load()
        # The pixels are turned first. Only then does writing back a camera's faulty tag fail.
        with suppress(*_BAD_TAGS):
            ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I"):  # `convert` would clip 16 bits instead of scaling them
            bits = getattr(image, "tag_v2", {}).get(ExifTags.Base.BitsPerSample)
            white = 4095 if bits == (12,) else 65535
            levels = np.asarray(image).clip(0, white) / (white / 255)
            image = Image.fromarray(levels.round().astype(np.uint8))
        if image.has_transparency_data:
            background = Image.new("RGBA", image.size, BACKGROUND)
            image = Image.alpha_composite(background, image.convert("RGBA"))
        return image.convert("RGB")
