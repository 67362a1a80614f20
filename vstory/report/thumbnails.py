"""The test images and portraits, small enough that all fit in one page."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import PIL.Image
from tqdm import tqdm

from vstory.core.batching import prefetched
from vstory.core.files import atomic, require_version
from vstory.corpus.image_files import distinct, load_image
from vstory.corpus.records import Character, Image
from vstory.report.embedding import picture_url

VERSION = 1
MEGABYTES = 24

_LARGEST, _SMALLEST, _PORTRAIT = 800, 32, 160  # pixels on the longer edge
_PIXELS_PER_BYTE = 16  # of a plain picture, if it were square
_QUALITY, _QUALITY_WHEN_SHORT = 60, 35
_AHEAD = 8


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
        Image(id=each.portrait, path=each.portrait, hash=each.portrait_hash, width=0, height=0)
        for each in characters
        if each.portrait and each.portrait_hash
    ]
    images = distinct([*images, *portraits])
    share = 1e6 * megabytes / max(1, len(images))

    def line(image: Image) -> str:
        edge = _LARGEST if image.hash in frames else _PORTRAIT
        url = _url_within(share, load_image(root, image, edge), edge)
        return json.dumps({"version": VERSION, "hash": image.hash, "url": url}) + "\n"

    with atomic(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.writelines(tqdm(prefetched(line, images, _AHEAD), "thumbnails", len(images)))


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
