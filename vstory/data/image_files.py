"""Image files on disk: checking them, loading them, and doubts about a folder of them."""

import hashlib
import math
import re
from datetime import datetime
from itertools import combinations
from pathlib import Path

import numpy as np
import PIL.Image

from vstory.core.errors import InputError, listed
from vstory.core.images import MEGAPIXELS_KEY, BadImageError, capture_time, decode, measure
from vstory.data.listing import ImageFile, natural_order
from vstory.data.records import Image

_SAME_PHOTO = 0.99  # the least correlation of a photo's pattern with an edited copy's


def open_image(
    root: Path, image: str, file: ImageFile, max_megapixels: float, setting: str = MEGAPIXELS_KEY
) -> Image | str:
    """The image's record, or what is wrong with it."""
    if not file.found:
        return "is missing"
    try:
        raw = (root / file.path).read_bytes()
        width, height, has_pages = measure(raw, max_megapixels, setting)
    except OSError as error:
        return f"can't be read ({error.strerror})"
    except BadImageError as error:
        return str(error)
    if has_pages and not file.may_be_animated:
        return "has several pages or frames; save each as an image of its own"
    digest = hashlib.sha256(raw).hexdigest()
    return Image(id=image, path=file.path, hash=digest, width=width, height=height)


def load_image(root: Path, image: Image, least_edge: float | None = None) -> PIL.Image.Image:
    """The pixels of an image that `open_image` has checked against the user's limit."""
    path = root / image.path
    raw = path.read_bytes()
    if hashlib.sha256(raw).hexdigest() != image.hash:
        raise InputError(
            f"{path}: has changed since the corpus was prepared.",
            "Run `dvc repro --force --single-item prepare`, then `dvc repro`.",
        )
    try:
        return decode(raw, least_edge, max_megapixels=math.inf)
    except BadImageError as error:
        raise InputError(f"{path}: {error}.", "Replace it, or remove it.") from None


def distinct(images: list[Image]) -> list[Image]:
    """Each content once, with images of one size next to each other."""
    by_content = {image.hash: image for image in images}
    return sorted(by_content.values(), key=lambda image: (image.width, image.height, image.hash))


def grey_pattern(picture: PIL.Image.Image) -> np.ndarray:
    """16 x 16 grey levels, centred and of length 1: [256]. A dot product is a correlation."""
    grey = np.asarray(picture.convert("L").resize((16, 16), PIL.Image.Resampling.BOX), float)
    pattern = grey.ravel() - grey.mean()
    return pattern / (np.linalg.norm(pattern) or 1)


def capture_times(root: Path, paths: list[str]) -> dict[str, datetime]:
    """When each of these files was taken. Those that don't say are left out."""
    times = {
        path: capture_time((root / path).read_bytes()) for path in paths if (root / path).is_file()
    }
    return {path: time for path, time in times.items() if time}


def doubts(root: Path, images: list[Image], time_option: str) -> list[str]:
    """Warnings on a sequence that file names alone define: a wrong order, or a photo twice."""
    paths = [image.path for image in images]
    names, times = {path: Path(path).name for path in paths}, capture_times(root, paths)
    messages = []
    if len(times) == len(paths) and paths == sorted(paths, key=natural_order):
        by_time = sorted(paths, key=times.__getitem__)
        if by_time != paths:
            messages.append(
                f"the names give the order {listed([names[path] for path in paths], 64)}, but the "
                f"capture times give {listed([names[path] for path in by_time], 64)}; "
                f"{time_option} takes the times'"
            )
    pairs = [
        f"{names[first.path]} and {names[second.path]}"
        for first, second in combinations(images, 2)
        if (first.path in times and times[first.path] == times.get(second.path))
        or _is_copy(root, first, second)
    ]
    if pairs:
        messages.append(f"one picture seems to be there twice: {listed(pairs)}; remove any copy")
    return messages


def _is_copy(root: Path, first: Image, second: Image) -> bool:
    """Whether one is named after the other and looks like it. A book may repeat a picture."""
    short, long = sorted((Path(image.path).stem.lower() for image in (first, second)), key=len)
    if short == long:
        return Path(first.path).parent == Path(second.path).parent
    if short not in long or long.isdecimal():
        return False
    if re.search("edit|crop", long.replace(short, "")):  # it may be cropped or turned
        return True
    one, other = (grey_pattern(load_image(root, image, 16)) for image in (first, second))
    return bool(one @ other > _SAME_PHOTO)
