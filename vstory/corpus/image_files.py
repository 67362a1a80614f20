"""A corpus's images on disk."""

import hashlib
from pathlib import Path

import PIL.Image

from vstory.core.errors import InputError
from vstory.core.images import BadImageError, decode
from vstory.corpus.records import Image


def distinct(images: list[Image]) -> list[Image]:
    """Each content once, with images of one size next to each other."""
    by_content = {image.hash: image for image in images}
    return sorted(by_content.values(), key=lambda image: (image.width, image.height, image.hash))


def load_image(root: Path, image: Image, least_edge: float | None = None) -> PIL.Image.Image:
    path = root / image.path
    raw = path.read_bytes()
    if hashlib.sha256(raw).hexdigest() != image.hash:
        raise InputError(
            f"{path}: has changed since the corpus was prepared.",
            "Run `dvc repro --force --single-item prepare`, then `dvc repro`.",
        )
    try:
        return decode(raw, least_edge)
    except BadImageError as error:
        raise InputError(
            f"{path}: {error}.", "Replace it, or remove it from the data set."
        ) from None
