"""Putting pictures and data inside a page, so that it needs no other file."""

import base64
import io
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import PIL.Image
from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from tqdm import tqdm

from vstory.core.batching import prefetched
from vstory.core.files import atomic, require_version
from vstory.data.image_files import distinct, load_image
from vstory.data.records import Character, Image

VERSION = 1  # of the thumbnails' file
MEGABYTES = 24

_LARGEST, _SMALLEST, _PORTRAIT = 800, 32, 160  # pixels on a thumbnail's longer edge
_PIXELS_PER_BYTE = 16  # of a plain picture, if it were square
_QUALITY, _QUALITY_WHEN_SHORT = 60, 35
_SCRIPT_SAFE = str.maketrans({c: f"\\u{ord(c):04x}" for c in "<>&"})


def template(folder: str, name: str) -> Template:
    """A page's template, from a folder of the package. It escapes whatever is filled in."""
    loader = PackageLoader("vstory", folder)
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    return pages.get_template(name)


def picture_url(
    image: PIL.Image.Image, longest_edge: int, quality: int = 85, kind: str = "jpeg"
) -> str:
    """The image as a data: URL. It is saved anew, without EXIF tags such as its location."""
    small, file = image.copy(), io.BytesIO()
    small.thumbnail((longest_edge, longest_edge))
    small.info.clear()
    small.save(file, kind, quality=quality)
    return data_url(file.getvalue(), f"image/{kind}")


def data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def json_in_script(value: Any) -> str:
    """JSON in which no story can close the script element, or open a comment."""
    return json.dumps(value, allow_nan=False, separators=(",", ":")).translate(_SCRIPT_SAFE)


def write_thumbnails(
    path: Path,
    root: Path,
    images: list[Image],
    characters: Iterable[Character] = (),
    megabytes: float = MEGABYTES,
) -> None:
    """Write the images and the characters' portraits, which share `megabytes` equally."""
    frames = {image.hash for image in images}
    portraits = [
        Image(id=c.portrait, path=c.portrait, hash=c.portrait_hash, width=0, height=0)
        for c in characters
        if c.portrait and c.portrait_hash
    ]
    images = distinct([*images, *portraits])
    share = 1e6 * megabytes / max(1, len(images))

    def line(image: Image) -> str:
        edge = _LARGEST if image.hash in frames else _PORTRAIT
        url = _url_within(share, load_image(root, image, edge), edge)
        return json.dumps({"version": VERSION, "hash": image.hash, "url": url}) + "\n"

    with atomic(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.writelines(tqdm(prefetched(line, images, 8), "thumbnails", len(images)))


def _url_within(size: float, image: PIL.Image.Image, longest_edge: int) -> str:
    """Shrink the image until its data: URL has at most `size` bytes."""
    affordable = max(_SMALLEST, int((size * _PIXELS_PER_BYTE) ** 0.5))
    quality = _QUALITY if affordable >= _LARGEST else _QUALITY_WHEN_SHORT
    edge = min(longest_edge, affordable, max(image.size))
    image.thumbnail((edge, edge))
    while len(url := picture_url(image, edge, quality, "webp")) > size and edge > _SMALLEST:
        edge = max(_SMALLEST, int(0.97 * edge * (size / len(url)) ** 0.5))
    return url


def read_thumbnails(path: Path) -> Iterator[tuple[str, str]]:
    """Each image's hash and data: URL, one at a time."""
    with path.open(encoding="utf-8") as file:
        for thumbnail in map(json.loads, file):
            require_version(path, thumbnail.get("version"), VERSION)
            yield thumbnail["hash"], thumbnail["url"]


def story_page(images: Iterable[PIL.Image.Image], passages: Iterable[str], model: str) -> str:
    """One story with its pictures, as HTML."""
    urls = (picture_url(image, longest_edge=1280) for image in images)
    figures = zip(urls, passages, strict=True)
    return template("report/page", "story.html").render(figures=figures, model=model)
