"""One walk over a data set's folder, so that readers find files wherever they were unpacked."""

import os
import re
import unicodedata
from collections import defaultdict
from pathlib import Path, PurePosixPath

from vstory.core.errors import InputError

IMAGE_SUFFIXES = frozenset(
    f".{kind}{size}"
    for kind in "jpg jpeg jpe jfif jif mpo png gif webp heic heif hif avif bmp tif tiff".split()
    for size in ("", "_large", "-large", ":large", "_orig", ":orig", "_medium", "_small")  # Twitter
)
# How their names start.
SYSTEM_FILES = (".", "~$", "__MACOSX", "@eaDir", "Thumbs.db", "thumbs.db", "desktop.ini", "Icon\r")


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts 2.jpg before 10.jpg."""
    parts = re.split(r"(\d+)", _key(name))
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name


class FolderIndex:
    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise InputError(f"{root}: no such folder.", "Give the folder that holds the data set.")
        self.root = root
        self._images: dict[str, list[str]] = defaultdict(list)
        self.others: list[Path] = []  # the files that are no images
        self._walk(root, "", {root.resolve()})

    def _walk(self, folder: Path, prefix: str, above: set[Path]) -> None:
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            if entry.name.startswith(SYSTEM_FILES):
                continue
            stem, dot, suffix = _key(entry.name).rpartition(".")
            if entry.is_dir():
                inner = folder / entry.name
                if inner.resolve() not in above:
                    self._walk(inner, f"{prefix}{entry.name}/", above | {inner.resolve()})
            elif dot + suffix in IMAGE_SUFFIXES:
                self._images[stem].append(prefix + entry.name)
            else:
                self.others.append(folder / entry.name)

    def documents(self, *suffixes: str) -> list[Path]:
        return [path for path in self.others if path.name.lower().endswith(suffixes)]

    def images(self) -> list[str]:
        return [path for paths in self._images.values() for path in paths]

    def image(self, stem: str, folder: str | None = None) -> str | None:
        """The first image of that name, with any suffix, in a folder of that name if given."""
        for path in self._images.get(_key(stem), ()):
            if folder is None or _key(PurePosixPath(path).parent.name) == _key(folder):
                return path
        return None
