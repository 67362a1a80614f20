"""The photos that VIST's stories name."""

import logging
import re
from pathlib import Path
from typing import Any

from vstory.core.errors import InputError, counted, listed
from vstory.core.reading import as_id, read_json
from vstory.corpus.examples import gather
from vstory.corpus.folder_index import FolderIndex
from vstory.corpus.vist import VistReader
from vstory.fetch.wanted import Wanted, image_path

log = logging.getLogger(__name__)

# Flickr's sizes, the best first: 1,024, 1,600, 2,048, 800, 640 and 500 pixels, the original, which
# is large and often refused, then 320 and 240. Its smaller ones are thumbnails and crops.
_SIZES = "lhkczmons"
_ENDINGS = {"l": "_b", "z": "_z", "m": ""}  # of the sizes that the photo's `secret` gives


def wanted_images(root: Path) -> list[Wanted]:
    index = FolderIndex(root)
    listing = gather(VistReader(index))
    if faults := [problem for problem in listing.problems if problem.kind == "story"]:
        count = counted(len(faults), "story has a problem", "stories have problems")
        log.warning("warning: %s, which `vstory check` lists. The first: %s", count, faults[0])
    by_file = {str(file): _links(file) for file in VistReader(index).sources()}
    links = {photo: urls for found in by_file.values() for photo, urls in found.items()}
    if bare := [file for file, found in by_file.items() if not found]:
        problem = f"{listed(bare)}: no entry of `images` has a link (url_o, url_m or the like)"
        missing = [photo for photo, file in listing.files.items() if not file.found]
        if missing and not links:
            raise InputError(
                f"{problem}, and the folder lacks {counted(len(missing), 'photo')}.",
                "Use VIST's official SIS files, or put the photos into the folder yourself.",
            )
        log.warning("warning: %s.", problem)
    return [
        Wanted(
            name=photo,
            path=file.path if file.found else image_path(photo),
            urls=links.get(photo, ()),
            on_disk=file.found,
        )
        for photo, file in listing.files.items()
    ]


def _links(file: Path) -> dict[str, tuple[str, ...]]:
    entries = read_json(file).get("images") or []
    if not isinstance(entries, list):
        raise InputError(f"{file}: `images` is no list.", "Use VIST's official SIS file.")
    links = {}
    for number, entry in enumerate(entries, start=1):
        if not isinstance(entry, dict) or entry.get("id") in (None, ""):
            raise InputError(
                f"{file}, image {number}: has no id.", "Mend it, or use the official SIS file."
            )
        if urls := _sizes(entry):
            links[as_id(entry["id"])] = urls
    return links


def _sizes(entry: dict[str, Any]) -> tuple[str, ...]:
    """Official entries link one size. Others lie in its folder, as `{id}_{secret}_b.jpg`."""
    urls = {size: url for size in _SIZES if (url := str(entry.get(f"url_{size}") or "").strip())}
    folder = next(iter(urls.values()), "").rpartition("/")[0]
    in_link = re.search(r"/\d+_([0-9a-f]+)\.jpg$", urls.get("m", ""))  # an original has its own
    if folder and (secret := entry.get("secret") or (in_link and in_link[1])):
        stem = f"{folder}/{as_id(entry['id'])}_{secret}"
        urls = {size: f"{stem}{ending}.jpg" for size, ending in _ENDINGS.items()} | urls
    return tuple(dict.fromkeys(urls[size] for size in _SIZES if size in urls))
