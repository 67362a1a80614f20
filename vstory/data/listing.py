"""What a reader finds in a data set's folder, before any image is opened."""

import os
import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Literal

from vstory.core.errors import InputError
from vstory.data.records import Character, Sequence, Split, Story

IMAGE_SUFFIXES = frozenset(
    f".{kind}{size}"
    for kind in "jpg jpeg jpe jfif jif mpo png gif webp heic heif hif avif bmp tif tiff".split()
    for size in ("", "_large", "-large", ":large", "_orig", ":orig", "_medium", "_small")  # Twitter
)
# How their names start.
SYSTEM_FILES = (".", "~$", "__MACOSX", "@eaDir", "Thumbs.db", "thumbs.db", "desktop.ini", "Icon\r")


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()


def natural_order(path: str) -> tuple[list[str | int], str]:
    """A sort key that puts 2.jpg before 10.jpg, and page.jpg before page (1).jpg."""
    parts = re.split(r"(\d+)", _key(path).rsplit(".", 1)[0])
    return [int(part) if part.isdecimal() else part for part in parts], path


class FolderIndex:
    """The files below a folder. Images are given by their paths inside it."""

    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise InputError(f"{root}: no such folder.", "Give the folder that holds the data set.")
        self.root = root
        self._images: dict[str, list[str]] = defaultdict(list)
        self._by_folder: dict[tuple[str, str], str] = {}  # by its folder's name and its own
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
                name = _key(PurePosixPath(prefix).name)
                self._by_folder.setdefault((name, stem), prefix + entry.name)
            else:
                self.others.append(folder / entry.name)

    def documents(self, *suffixes: str) -> list[Path]:
        return [path for path in self.others if path.name.lower().endswith(suffixes)]

    def images(self) -> list[str]:
        return [path for paths in self._images.values() for path in paths]

    def image(self, stem: str, folder: str | None = None) -> str | None:
        """The first image of that name, with any suffix, in a folder of that name if given."""
        if folder is not None:
            return self._by_folder.get((_key(folder), _key(stem)))
        return next(iter(self._images.get(_key(stem), ())), None)


Kind = Literal["image", "story", "warning"]

_CURES: dict[Kind, str] = {
    "image": "Restore the images, or set corpus.on_bad_image: skip to leave their sequences out.",
    "story": "Fix the stories, or set corpus.on_bad_story: skip to leave them out.",
    "warning": "",
}
_SPLIT_NAMES: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "dev": "val",
    "test": "test",
}


@dataclass(frozen=True)
class Problem:
    kind: Kind  # `image` and `story` stop a run, unless the settings say to skip
    place: str
    message: str

    @property
    def cure(self) -> str:
        return _CURES[self.kind]

    def __str__(self) -> str:
        return f"{self.place}: {self.message}."


@dataclass(frozen=True)
class ImageFile:
    path: str  # relative to the data set; where it was expected, if it is not found
    found: bool
    may_be_animated: bool = False  # the data set counts it as one picture all the same


@dataclass
class Listing:
    sequences: list[Sequence] = field(default_factory=list)
    stories: list[Story] = field(default_factory=list)
    files: dict[str, ImageFile] = field(default_factory=dict)  # by image id
    problems: list[Problem] = field(default_factory=list)
    spoilt: set[str] = field(default_factory=set)  # sequences that lost a story to a problem
    named: dict[str, tuple[str, ...]] = field(default_factory=dict)  # stories with real names
    casts: dict[str, tuple[Character, ...]] = field(default_factory=dict)  # by story
    aliases: dict[str, str] = field(default_factory=dict)  # every story's id to its sequence's
    benchmark: bool = False  # these three are its reader's
    has_albums: bool = False
    ordered_by_name: bool = False


def split_named(*words: str) -> Split | None:
    """The first split that is named among these words."""
    return next((_SPLIT_NAMES[w.lower()] for w in words if w.lower() in _SPLIT_NAMES), None)
