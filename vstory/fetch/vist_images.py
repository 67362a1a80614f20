"""The photos that VIST's stories name."""

import logging
from pathlib import Path

from vstory.core.errors import InputError, counted, listed
from vstory.core.reading import as_id, read_json
from vstory.corpus.examples import gather
from vstory.corpus.folder_index import FolderIndex
from vstory.corpus.vist import VistReader
from vstory.fetch.wanted import Wanted, image_path

log = logging.getLogger(__name__)

# Flickr's sizes from the original down to 240 pixels. Its smaller ones are thumbnails and crops.
_SIZES = [f"url_{size}" for size in "okhlczmns"]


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
        sizes = (str(entry.get(size) or "").strip() for size in _SIZES)
        if urls := tuple(dict.fromkeys(filter(None, sizes))):
            links[as_id(entry["id"])] = urls
    return links
