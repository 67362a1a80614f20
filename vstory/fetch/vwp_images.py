"""The frames and portraits that VWP's tables link to."""

import logging
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from vstory.core.errors import InputError, counted
from vstory.corpus.examples import gather
from vstory.corpus.folder_index import FolderIndex

# The reader's own view of a row, so that the two can't disagree on what a row names.
from vstory.corpus.vwp import IMAGE_ID, Entry, VwpReader, distinct_entries, url_path
from vstory.fetch.wanted import Wanted, image_path

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Use:
    """One cell's need for an image."""

    frame: str | None  # its id; None for a portrait
    found: str | None
    url: str
    by_link: str | None  # the two paths at which the reader looks
    by_story: str | None


def wanted_images(root: Path) -> list[Wanted]:
    index = FolderIndex(root)
    listing = gather(VwpReader(index))
    uses = []
    for entry in distinct_entries(index, []):
        for position, image in enumerate(entry.images):
            file = listing.files[image]
            uses.append(_frame(entry, position, file.path if file.found else None))
        for character in listing.casts[entry.id]:
            if url := entry.cell(f"{character.id}_url"):
                by_story = image_path(f"{entry.id}_{character.id}")
                uses.append(_Use(None, character.portrait, url, _by_link(url), by_story))
    if faults := [problem for problem in listing.problems if problem.kind == "story"]:
        count = counted(len(faults), "row has a problem", "rows have problems")
        log.warning("warning: %s, which `vstory check` lists. The first: %s", count, faults[0])
    if not any(use.url or use.found for use in uses):
        raise InputError(
            f"{root}: its CSV files have no links to frames.",
            "Use VWP's official files, with the columns link0 to link9.",
        )
    return _merged(uses)


def _frame(entry: Entry, position: int, found: str | None) -> _Use:
    image = entry.images[position]
    url = entry.cell(f"link{position}")
    findable = bool(url or entry.cell("link0"))
    if not url and (parts := IMAGE_ID.fullmatch(image)):
        links = (entry.cell(f"link{n}") for n in range(len(entry.images)))
        if folder := next(filter(None, links), "").partition("?")[0].rpartition("/")[0]:
            url = f"{folder}/shot_{parts[1]}_img_{parts[2]}.jpg"
    by_story = image_path(f"{entry.id}_img{position}")
    return _Use(image, found, url, _by_link(url) if findable else None, by_story)


def _by_link(url: str) -> str | None:
    link = url_path(url)
    return image_path(link.parent.name, link.stem)


def _merged(uses: list[_Use]) -> list[Wanted]:
    """Each image once, however many stories and scenes it is in."""
    claims: dict[str, set[str]] = defaultdict(set)
    for use in uses:
        if use.by_link:
            claims[use.by_link.lower()].add(use.url)
    images: dict[str, Wanted] = {}
    for use in uses:
        # Links that differ only before their folder, or in their query, must not share a file.
        distinct = use.by_link and len(claims[use.by_link.lower()]) == 1
        path = use.found or (use.by_link if distinct else use.by_story)
        name = use.frame or path or use.url
        image = images.get(name) or Wanted(name, path, (), on_disk=use.found is not None)
        urls = tuple(dict.fromkeys(filter(None, (*image.urls, use.url))))
        images[name] = replace(image, path=image.path or path, urls=urls)
    return list(images.values())
