"""The test images, small enough that all fit in one page."""

import json
from collections.abc import Iterator
from pathlib import Path

from tqdm import tqdm

from vstory.core.batching import prefetched
from vstory.core.files import atomic, require_version
from vstory.corpus.image_files import distinct, load_image
from vstory.corpus.records import Image
from vstory.report.embedding import picture_url

VERSION = 1

_LARGEST, _SMALLEST = 560, 160
_AT_FULL_SIZE = 1500  # more images than this share the pixels of this many
_QUALITY, _AHEAD = 60, 8


def longest_edge(images: int) -> int:
    return max(_SMALLEST, round(_LARGEST * min(1, _AT_FULL_SIZE / max(1, images)) ** 0.5))


def write_thumbnails(path: Path, root: Path, images: list[Image]) -> None:
    images = distinct(images)
    edge = longest_edge(len(images))

    def line(image: Image) -> str:
        url = picture_url(load_image(root, image), edge, _QUALITY, "webp")
        return json.dumps({"version": VERSION, "hash": image.hash, "url": url}) + "\n"

    with atomic(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.writelines(tqdm(prefetched(line, images, _AHEAD), "thumbnails", len(images)))


def read_thumbnails(path: Path) -> Iterator[tuple[str, str]]:
    """Each image's hash and data: URL, one at a time."""
    with path.open(encoding="utf-8") as file:
        for thumbnail in map(json.loads, file):
            require_version(path, thumbnail.get("version"), VERSION)
            yield thumbnail["hash"], thumbnail["url"]
