"""VIST's story-in-sequence (SIS) files, and the photos that they name."""

import filecmp
import logging
import re
import tarfile
import tempfile
import zlib
from pathlib import Path, PurePosixPath
from typing import Any

from vstory.core.errors import InputError, counted, listed
from vstory.core.reading import as_id, read_json
from vstory.data.fetch.downloads import (
    Wanted,
    image_path,
    require_no_other,
    save,
    warn_of_bad_stories,
)
from vstory.data.listing import FolderIndex, split_named
from vstory.data.reader import gather
from vstory.data.vist import VistReader, read_stories

log = logging.getLogger(__name__)


_ENDING = "story-in-sequence.json"
_CURE = (
    "Get SIS-with-labels.tar.gz from visionandlanguage.net/VIST, and give it, "
    f"or its *.{_ENDING} files, with --sis."
)


def provide_sis_files(root: Path, given: list[Path]) -> None:
    """Copy what is `given`: SIS files, folders with them, or tar archives of them."""
    index = FolderIndex(root)
    require_no_other(index, "vist")
    present = {_name(file).lower(): file for file in VistReader(index).sources()}
    if not present and not given:
        raise InputError(f"{root}: holds no *.{_ENDING} file.", _CURE)
    with tempfile.TemporaryDirectory() as scratch:
        new = []
        for number, source in enumerate(given):
            for file in _files_of(source, Path(scratch, str(number))):
                twin = present.setdefault(_name(file).lower(), file)
                if twin is file:
                    read_stories(file)  # a broken file is refused where it lies, not copied
                    new.append(file)
                elif not filecmp.cmp(twin, file, shallow=False):
                    raise InputError(
                        f"{source}: its {file.name} differs from {twin}.", "Keep only one of them."
                    )
        for file in new:
            save(root / "sis" / _name(file), file.read_bytes())
            log.info("Wrote %s.", root / "sis" / _name(file))


def _name(file: Path) -> str:
    """A copy's name, which gains the split if only the file's folder gave that."""
    split = split_named(file.parent.name)
    named = split_named(*re.split(r"[\W_]", file.name))
    return file.name if named or not split else f"{split}.{file.name}"


def _files_of(source: Path, scratch: Path) -> list[Path]:
    if not source.exists():
        raise InputError(f"{source}: no such file or folder.", "Check the path after --sis.")
    if source.is_dir():
        files = VistReader(FolderIndex(source)).sources()
    elif source.name.lower().endswith(_ENDING):
        files = [source]
    else:
        files = _unpack(source, scratch)
    if not files:
        raise InputError(f"{source}: holds no *.{_ENDING} file.", _CURE)
    return files


def _unpack(archive: Path, scratch: Path) -> list[Path]:
    files = []
    try:
        with tarfile.open(archive) as tar:
            for number, member in enumerate(tar):
                path = PurePosixPath(member.name)
                is_sis = path.name.lower().endswith(_ENDING) and not path.name.startswith(".")
                if is_sis and member.isfile() and (content := tar.extractfile(member)):
                    files.append(scratch / str(number) / _name(Path(path)))
                    save(files[-1], content.read())
    except (tarfile.TarError, EOFError, zlib.error):
        raise InputError(
            f"{archive}: is neither a *.{_ENDING} file nor a whole tar archive.", _CURE
        ) from None
    return files


# Flickr's sizes, the best first: 1,024, 1,600, 2,048, 800, 640 and 500 pixels, the original, which
# is large and often refused, then 320 and 240. Its smaller ones are thumbnails and crops.
_SIZES = "lhkczmons"
_ENDINGS = {"l": "_b", "z": "_z", "m": ""}  # of the sizes that the photo's `secret` gives


def wanted_images(root: Path) -> list[Wanted]:
    index = FolderIndex(root)
    listing = gather(VistReader(index))
    warn_of_bad_stories(listing)
    by_file = {str(file): _links(file) for file in VistReader(index).sources()}
    links = {photo: urls for photos in by_file.values() for photo, urls in photos.items()}
    if bare := [file for file, photos in by_file.items() if not photos]:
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
            photo, file.path if file.found else image_path(photo), links.get(photo, ()), file.found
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
    """A photo's links, the best first. An entry links one size, and the others lie beside it."""
    urls = {size: url for size in _SIZES if (url := str(entry.get(f"url_{size}") or "").strip())}
    folder = next(iter(urls.values()), "").rpartition("/")[0]
    in_link = re.search(r"/\d+_([0-9a-f]+)\.jpg$", urls.get("m", ""))  # an original has its own
    if folder and (secret := entry.get("secret") or (in_link and in_link[1])):
        stem = f"{folder}/{as_id(entry['id'])}_{secret}"
        urls = {size: f"{stem}{ending}.jpg" for size, ending in _ENDINGS.items()} | urls
    return tuple(dict.fromkeys(urls[size] for size in _SIZES if size in urls))
