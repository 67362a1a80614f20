"""The base class of data set readers, and the gathering of what one yields into a listing."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from vstory.core import settings as base
from vstory.core.errors import InputError, counted, suggest
from vstory.core.limits import MAX_ID_LENGTH
from vstory.core.reading import as_id, as_name
from vstory.data.listing import FolderIndex, ImageFile, Listing, Problem, split_named
from vstory.data.records import Character, Sequence, Split, Story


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
    ordered_by_name: ClassVar[bool] = False  # only file names say what a sequence is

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


class _Fields(BaseModel):
    """The dict that a user's reader yields."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, str_strip_whitespace=True)

    id: str = Field(min_length=1)
    images: list[Path] = Field(min_length=1)
    passages: tuple[str, ...] | None = None
    split: str | None = None
    source: str | None = None
    characters: dict[str, Path | None] = {}


def gather(reader: Reader) -> Listing:
    """Read a data set. Stories with the same images are one sequence, under the first one's id."""
    listing = Listing(
        benchmark=reader.benchmark,
        has_albums=reader.has_albums,
        ordered_by_name=reader.ordered_by_name,
    )
    # By split too, so that no training story becomes a test reference.
    sequences: dict[tuple[Split | None, tuple[str, ...]], Sequence] = {}
    for number, item in enumerate(reader.read(), start=1):
        if isinstance(item, Problem):
            listing.problems.append(item)
            continue
        example = item if isinstance(item, Example) else _from_dict(item, number, reader)
        images = tuple(image for image, _ in example.files)
        if (length := max(map(len, (example.id, *images)))) > MAX_ID_LENGTH:
            place = re.sub(r"(\S{300})\S+", r"\1...", example.place)
            message = f"has an id of {length:,} characters, over the limit of {MAX_ID_LENGTH:,}"
            listing.problems.append(Problem("story", place, message))
            continue
        if example.id in listing.aliases:
            listing.problems.append(Problem("story", example.place, "another story has this id"))
            continue
        if (key := (example.split, images)) not in sequences:
            sequences[key] = Sequence(
                id=example.id,
                images=images,
                split=example.split,
                source=example.source,
                scene=example.scene,
                characters=example.characters,
                open_cast=not reader.benchmark,
            )
        _add(listing, example, sequences[key])
    listing.sequences = list(sequences.values())
    return listing


def _add(listing: Listing, example: Example, sequence: Sequence) -> None:
    listing.aliases[example.id], listing.casts[example.id] = sequence.id, example.characters
    for image, file in example.files:
        if image not in listing.files or not listing.files[image].found:
            listing.files[image] = file
    passages, fault = example.passages, example.fault
    if passages is not None and len(passages) != len(sequence.images):
        fault = f"{counted(len(sequence.images), 'image')} but {counted(len(passages), 'passage')}"
    if fault:
        listing.problems.append(Problem("story", example.place, fault))
        listing.spoilt.add(sequence.id)
    elif passages:
        listing.stories.append(Story(id=example.id, sequence=sequence.id, passages=passages))
        if example.named:
            listing.named[example.id] = example.named


def _from_dict(item: Mapping[str, Any], number: int, reader: Reader) -> Example:
    place = f"{reader.index.root}, record {number} of {type(reader).__name__}"
    try:
        fields = _Fields.model_validate(item)
    except ValidationError as error:
        first = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        key = ".".join(map(str, first["loc"]))
        raise InputError(
            f"{place}: {key or 'the record'}: {first['msg']}.",
            suggest(key, _Fields.model_fields)
            if first["type"] == "extra_forbidden"
            else "Yield a dict with an id, a list of image paths, and a list of passages.",
        ) from None
    story, split = as_id(fields.id), split_named(fields.split or "")
    place += f" (story {story})"
    if fields.split and not split:
        raise InputError(f"{place}: the split is '{fields.split}'.", "Use train, val or test.")

    def relative(path: Path) -> str:
        """The corpus keeps no absolute path, so that it holds wherever the data is moved."""
        inside = Path(os.path.relpath(reader.root / path, reader.root))
        if inside.is_relative_to(".."):
            raise InputError(
                f"{place}: {path} lies outside the data set's folder.",
                "Give a folder that holds the images too, and paths that are relative to it.",
            )
        return inside.as_posix()

    paths = list(map(relative, fields.images))
    source = as_id(fields.source or story)
    cast = {as_name(name): relative(p) if p else None for name, p in fields.characters.items()}
    passages = fields.passages if any(fields.passages or ()) else None
    return Example(
        id=story,
        place=place,
        files=[(path, ImageFile(path, os.path.lexists(reader.root / path))) for path in paths],
        passages=passages,
        split=split,
        source=source,
        scene=source,
        characters=tuple(Character(id=n, name=n, portrait=path) for n, path in cast.items()),
        named=passages or (),
        fault="one of its passages is empty" if passages and not all(passages) else None,
    )
