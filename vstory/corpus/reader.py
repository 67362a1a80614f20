"""The base class of data set readers, and the record that they yield."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from vstory.core import settings as base
from vstory.corpus.folder_index import FolderIndex
from vstory.corpus.listing import ImageFile, Problem
from vstory.corpus.records import Character, Split


@dataclass(frozen=True)
class Example:
    """One story with its images. A reader's dict is the short way to write one."""

    id: str
    place: str  # where it stands, for messages
    files: list[tuple[str, ImageFile]]  # each image's id and file, in order
    passages: tuple[str, ...] | None  # None: it has no story
    split: Split | None
    source: str  # the film or the album
    scene: str
    characters: tuple[Character, ...] = ()
    named: tuple[str, ...] = ()  # the passages with real names in place of placeholders
    fault: str | None = None  # why its story can't be used


class Reader(ABC):
    """Reads one layout of data set. Name a subclass as `module:Class` in `corpus.format`."""

    class Settings(base.Settings):
        """A subclass declares its own keys of `corpus.settings` here."""

    settings: Any
    expects: ClassVar[str] = "the files that the reader reads"
    # A benchmark lists all its characters, and its sequences without a story are held-back ones.
    benchmark: ClassVar[bool] = False
    has_albums: ClassVar[bool] = False  # its sources are photo albums, not films with scenes

    def __init__(self, index: FolderIndex, settings: base.Settings | None = None) -> None:
        self.root = index.root.absolute()
        self.index = index
        self.settings = settings or self.Settings()

    @abstractmethod
    def read(self) -> Iterator[Mapping[str, Any] | Example | Problem]:
        """Yield a dict per story, from the data set in the folder `self.root`.

        Its keys are `id` and `images` (paths), and optionally `passages` (a text per image),
        `split`, `source` (the film or album) and `characters` (each name's portrait, or None).
        """

    def sources(self) -> list[Path]:
        """The files that this layout is recognised by; none if the folder has another."""
        return [self.root]
