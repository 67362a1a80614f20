"""VWP's official CSV files, and the frames and portraits that they link to."""

import logging
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from vstory.core.errors import InputError, listed
from vstory.core.files import atomic
from vstory.data.fetch.client import Client
from vstory.data.fetch.downloads import (
    Wanted,
    image_path,
    locked_folder,
    require_no_other,
    save,
    warn_of_bad_stories,
)
from vstory.data.listing import FolderIndex
from vstory.data.reader import gather
from vstory.data.records import SPLITS
from vstory.data.vwp import IMAGE_ID, Entry, VwpReader, distinct_entries, url_path

log = logging.getLogger(__name__)


_RELEASE = "vwp_v2.1"


def provide_tables(root: Path, base_url: str, client: Client) -> None:
    """Download the tables, unless the folder has any."""
    index = FolderIndex(root)
    require_no_other(index, "vwp")
    if tables := VwpReader(index).sources():
        log.info("Using %s.", listed([str(table) for table in tables]))
        return
    if (root / _RELEASE).exists():
        raise InputError(f"{root / _RELEASE}: exists, but holds no VWP table.", "Move it away.")
    # All or none, or the next run would take one split for the whole data set.
    cure = "Check the network and --base-url, or put VWP's CSV files into the folder yourself."
    with locked_folder(root), atomic(root / _RELEASE) as scratch:
        for split in SPLITS:
            table = scratch / f"{_RELEASE}_{split}.csv"
            url = f"{base_url.rstrip('/')}/{table.name}"
            save(table, client.require(url, cure))
            with suppress(InputError):
                if table in VwpReader(FolderIndex(scratch)).sources():
                    continue
            raise InputError(f"{url}: is cut off, or is no CSV with an img_id_list column.", cure)


@dataclass(frozen=True)
class _Use:
    """One cell's need for an image."""

    frame: str | None  # its id; None for a portrait
    on_disk: str | None  # its path, if it is there already
    url: str
    by_link: str | None  # the two paths at which the reader looks
    by_story: str | None


def wanted_images(root: Path) -> list[Wanted]:
    """The frames and portraits that the folder's tables name."""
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
    warn_of_bad_stories(listing)
    if not any(use.url or use.on_disk for use in uses):
        raise InputError(
            f"{root}: its CSV files have no links to frames.",
            "Use VWP's official files, with the columns link0 to link9.",
        )
    return _merged(uses)


def _frame(entry: Entry, position: int, on_disk: str | None) -> _Use:
    image = entry.images[position]
    url = entry.cell(f"link{position}")
    findable = bool(url or entry.cell("link0"))
    if not url and (parts := IMAGE_ID.fullmatch(image)):
        links = (entry.cell(f"link{n}") for n in range(len(entry.images)))
        if folder := next(filter(None, links), "").partition("?")[0].rpartition("/")[0]:
            url = f"{folder}/shot_{parts[1]}_img_{parts[2]}.jpg"
    by_story = image_path(f"{entry.id}_img{position}")
    return _Use(image, on_disk, url, _by_link(url) if findable else None, by_story)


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
        path = use.on_disk or (use.by_link if distinct else use.by_story)
        name = use.frame or path or use.url
        image = images.get(name) or Wanted(name, path, (), on_disk=use.on_disk is not None)
        urls = tuple(dict.fromkeys(filter(None, (*image.urls, use.url))))
        images[name] = replace(image, path=image.path or path, urls=urls)
    return list(images.values())
