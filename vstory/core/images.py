"""Any image file as upright 8-bit RGB, and the colours that are drawn on it."""

import io
import math
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from vstory.core.limits import MAX_MEGAPIXELS

# Okabe and Ito's colours, which stay apart for colour-blind readers.
CHARACTER_COLOURS = ("#E69F00", "#56B4E9", "#009E73", "#D55E00", "#CC79A7", "#0072B2", "#F0E442")
BYSTANDER_COLOUR = "#999999"

pillow_heif.register_heif_opener()

BACKGROUND = "white"
MEGAPIXELS_KEY = "corpus.max_megapixels"
_FORMATS = ["JPEG", "PNG", "WEBP", "GIF", "HEIF", "AVIF", "BMP", "TIFF", "PPM"]
_FAULTS = {  # by how a file starts that Pillow can't open
    (b"II*\0", b"MM\0*"): "is a damaged TIFF, or a kind that Pillow can't read",
    (b"%PDF", b"PK\3\4", b"Rar!"): "is a PDF or an archive; save or unpack its pages as images",
    (b"<",): "is a web page",
}
_BAD_TAGS = (SyntaxError, ValueError, TypeError, AttributeError, struct.error)
_DRAFT_FROM = 4e6  # pixels; a smaller image is decoded in less time than a model takes
_HEADROOM = 1.5  # JPEG's own shrinking is coarser than the bicubic one that follows
_GUARD_LOCK = threading.Lock()


class BadImageError(Exception):
    """Says what is wrong with the bytes; the caller knows the file."""


class Measures(NamedTuple):
    width: int  # upright
    height: int
    has_pages: bool  # a TIFF with several, or an animation


@contextmanager
def _opened(raw: bytes, max_megapixels: float, setting: str) -> Iterator[Image.Image]:
    """Open an image within vstory's limit. Pillow's own rises only as far as that image needs."""
    try:
        with _GUARD_LOCK:
            guard, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
            try:
                image = Image.open(io.BytesIO(raw), formats=_FORMATS)  # reads only the header
                if (pixels := image.width * image.height) > max_megapixels * 1e6:
                    limit = f"the limit of {max_megapixels:g} ({setting})"
                    raise BadImageError(f"has {pixels / 1e6:.0f} megapixels, over {limit}")
                guard = guard and max(guard, pixels)
            finally:
                Image.MAX_IMAGE_PIXELS = guard
        with image:
            yield image
    except UnidentifiedImageError:
        start = raw.lstrip(b"\xef\xbb\xbf \t\r\n")
        faults = (fault for starts, fault in _FAULTS.items() if start.startswith(starts))
        raise BadImageError(next(faults, "is not an image") if raw else "is empty") from None
    except (OSError, EOFError, RuntimeError, Image.DecompressionBombError, *_BAD_TAGS) as error:
        raise BadImageError("is cut off or damaged") from error


def measure(raw: bytes, max_megapixels: float, setting: str = MEGAPIXELS_KEY) -> Measures:
    """An image's size, once the whole file has proved readable."""
    with _opened(raw, max_megapixels, setting) as image:
        width, height = image.size
        image.draft(None, (1, 1))  # a JPEG is still read to its end, at a fraction of the cost
        image.load()
        with suppress(*_BAD_TAGS):
            if image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8):  # sideways
                width, height = height, width
        # A phone's further images are previews and depth maps.
        has_pages = image.format not in ("MPO", "HEIF") and getattr(image, "is_animated", False)
    return Measures(width, height, has_pages)


def capture_time(raw: bytes) -> datetime | None:
    """When the camera took a photo, if its header says so."""
    with suppress(BadImageError), _opened(raw, MAX_MEGAPIXELS, MEGAPIXELS_KEY) as image:
        tags = image.getexif().get_ifd(ExifTags.IFD.Exif)
        return datetime.strptime(
            tags.get(ExifTags.Base.DateTimeOriginal, "")[:19], "%Y:%m:%d %H:%M:%S"
        )
    return None


def _as_8_bits(image: Image.Image) -> Image.Image:
    """Scale a deeper grey image, which `convert` would clip."""
    levels = np.nan_to_num(np.asarray(image)).clip(0)
    bits, *_ = getattr(image, "tag_v2", {}).get(ExifTags.Base.BitsPerSample, (16,))
    white = 2**bits - 1
    if bits > 16:  # such a file doesn't say what white is
        white = next((top for top in (1, 255, 65535) if levels.max() <= top), levels.max())
    return Image.fromarray((levels / (white / 255)).clip(0, 255).round().astype(np.uint8))


def decode(
    raw: bytes, least_edge: float | None = None, max_megapixels: float = MAX_MEGAPIXELS
) -> Image.Image:
    """An image's pixels. With `least_edge`, a large JPEG may come smaller, which is faster."""
    with _opened(raw, max_megapixels, MEGAPIXELS_KEY) as image:
        if least_edge and image.width * image.height > _DRAFT_FROM:
            image.draft(None, (math.ceil(least_edge * _HEADROOM),) * 2)
        image.load()
        # The pixels are turned first. Only then does writing back a camera's faulty tag fail.
        with suppress(*_BAD_TAGS):
            ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith(("I", "F")):
            image = _as_8_bits(image)
        if image.has_transparency_data:
            background = Image.new("RGBA", image.size, BACKGROUND)
            image = Image.alpha_composite(background, image.convert("RGBA"))
        return image.convert("RGB")
