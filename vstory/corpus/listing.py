"""What a reader finds in a data set's folder, before any image is opened."""

from dataclasses import dataclass, field
from typing import Literal

from vstory.corpus.records import Character, Sequence, Split, Story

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
    benchmark: bool = False  # these two are its reader's
    has_albums: bool = False


def split_named(*words: str) -> Split | None:
    """The first split that is named among these words."""
    return next((_SPLIT_NAMES[w.lower()] for w in words if w.lower() in _SPLIT_NAMES), None)
