"""A prepared corpus and its folder."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from vstory.core.boxes import Box
from vstory.core.errors import InputError
from vstory.core.files import require_version, write_json_lines
from vstory.core.reading import read_json_lines

VERSION = 1
SYNTHETIC = "synthetic"
_PREPARE_AGAIN = "Make the file again with `dvc repro prepare`."

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Image(Record):
    id: str
    path: str  # relative to the data set
    hash: str  # SHA-256 of the file: the key of its features
    width: int
    height: int


class Character(Record):
    id: str
    name: str
    portrait: str | None = None
    portrait_hash: str | None = None  # once the file has proved readable


class Person(Record):
    """Someone in an image. `character` is None where it is unclear who."""

    character: str | None
    box: Box | None = None
    face: Box | None = None
    main: bool = True  # false for a bystander, who doesn't count as shown


class Appearances(Record):
    source: str  # where the knowledge came from
    people: tuple[tuple[Person, ...], ...]  # per image; last images with no file may have none
    listed_only: bool  # the data set lists its characters, so that the others are bystanders


class Sequence(Record):
    id: str
    images: tuple[str, ...]
    split: Split | None
    source: str  # the film or the album
    scene: str  # the part of the source that the images were picked from
    characters: tuple[Character, ...] = ()
    open_cast: bool = False  # there may be main characters besides these
    appearances: Appearances | None = None

    @property
    def is_synthetic(self) -> bool:
        """Whether it is of the sample, whose stories come from templates and may coincide."""
        return self.appearances is not None and self.appearances.source == SYNTHETIC

    def shown(self) -> list[set[str]] | None:
        """The characters in each image, or None without labels."""
        if self.appearances is None:
            return None
        listed = {character.id for character in self.characters}
        return [
            {
                person.character
                for person in people
                if person.character is not None
                and person.main
                and (person.character in listed or not self.appearances.listed_only)
            }
            for people in self.appearances.people
        ]


class StoryFilter(Record):
    """What was done to all of a corpus's stories. Its scores must say so."""

    max_words: int | None = None
    punctuation: Literal["keep", "remove"] = "keep"


NO_FILTER = StoryFilter()


class Story(Record):
    id: str
    sequence: str
    passages: tuple[str, ...]
    filter: StoryFilter = Field(default=NO_FILTER, exclude_if=lambda given: given == NO_FILTER)


R = TypeVar("R", bound=BaseModel)


def parse_record(kind: type[R], value: Any, origin: Path | str, cure: str) -> R:
    """A JSON value as a `kind`, or an error that names the first place where it is none."""
    try:
        return kind.model_validate(value)
    except ValidationError as error:
        fault = error.errors()[0]
        where = f", at {'.'.join(map(str, fault['loc']))}" if fault["loc"] else ""
        message = fault["msg"].removeprefix("Value error, ")
        raise InputError(f"{origin}{where}: {message[0].lower()}{message[1:]}.", cure) from None


def write_records(path: Path, records: Iterable[Record]) -> None:
    write_json_lines(path, ({"version": VERSION, **r.model_dump(mode="json")} for r in records))


def read_records(path: Path, kind: type[R]) -> list[R]:
    records = []
    for number, value in read_json_lines(path):
        place = f"{path}, line {number}"
        if isinstance(value, dict):
            require_version(place, value.get("version"), VERSION)
        records.append(parse_record(kind, value, place, _PREPARE_AGAIN))
    return records


IMAGES, SEQUENCES, STORIES = "images.jsonl", "sequences.jsonl", "stories.jsonl"


@dataclass(frozen=True)
class Corpus:
    images: list[Image]
    sequences: list[Sequence]
    stories: list[Story]

    @classmethod
    def read(cls, folder: Path) -> "Corpus":
        return cls(
            read_records(folder / IMAGES, Image),
            read_records(folder / SEQUENCES, Sequence),
            read_records(folder / STORIES, Story),
        )

    def write(self, folder: Path) -> None:
        write_records(folder / IMAGES, self.images)
        write_records(folder / SEQUENCES, self.sequences)
        write_records(folder / STORIES, self.stories)

    def without(self, sequence_ids: set[str]) -> "Corpus":
        """The corpus less these sequences, their stories, and the images that only they show."""
        sequences = [sequence for sequence in self.sequences if sequence.id not in sequence_ids]
        used = {image for sequence in sequences for image in sequence.images}
        return Corpus(
            [image for image in self.images if image.id in used],
            sequences,
            [story for story in self.stories if story.sequence not in sequence_ids],
        )

    def sequences_in(self, split: Split) -> list[Sequence]:
        return [sequence for sequence in self.sequences if sequence.split == split]

    def stories_in(self, split: Split) -> list[Story]:
        wanted = {sequence.id for sequence in self.sequences_in(split)}
        return [story for story in self.stories if story.sequence in wanted]
