"""Who is shown in each image: labels and tracks, and their file `appearances.json`."""

import difflib
import json
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from vstory.core.boxes import Box
from vstory.core.errors import InputError, counted, listed
from vstory.core.files import require_version, write_text
from vstory.core.reading import as_id, as_name, parse_json, read_text
from vstory.data.listing import Listing, Problem
from vstory.data.records import (
    Appearances,
    Character,
    Image,
    Person,
    Record,
    Sequence,
    parse_record,
)
from vstory.text.slots import everyone

log = logging.getLogger(__name__)


FILE = "appearances.json"
VERSION = 1
UNNAMED = re.compile(r"person\d+")  # the label of a track that nobody has named

People = tuple[tuple[Person, ...], ...]

SOURCE = "tracked"
SLOTS = 16
_LAYOUT = (
    'Write {"source": "...", "sequences": {story id: [a list of people per image]}}, '
    'where a person is {"box": [x0, y0, x1, y1], "character": "char0"}.'
)


class AppearancesFile(Record):
    version: int = VERSION
    source: str
    sequences: dict[str, People]


def add_appearances(listing: Listing, path: Path) -> None:
    """Give the listing's sequences their labels. Labels that don't fit get a warning."""

    def warn(message: str, story: str | None = None) -> None:
        place = f"{path}, story {story}" if story else str(path)
        listing.problems.append(Problem("warning", place, message))

    labels = read_appearances(path, warn)
    if unknown := [story for story in labels.sequences if story not in listing.aliases]:
        count = counted(len(unknown), "unknown story", "unknown stories")
        warn(f"labels for {count}: {listed(unknown)}")
    labelled: dict[str | None, str] = {}
    for story, people in labels.sequences.items():
        first = labelled.setdefault(listing.aliases.get(story), story)
        if story in listing.aliases and labels.sequences[first] != people:
            warn(f"story {first} has the same images and other labels, which count", story)
    listed_only = any(listing.casts.values())
    for position, sequence in enumerate(listing.sequences):
        if sequence.id not in labelled:
            continue
        story = labelled[sequence.id]
        people, cast = labels.sequences[story], listing.casts.get(story, ())
        # Nobody could label a last frame that has no file, as many of VWP's tenth frames don't.
        unlabelled = [listing.files[image] for image in sequence.images[len(people) :]]
        if not 0 < len(people) <= len(sequence.images) or any(file.found for file in unlabelled):
            warn(
                f"labels for {len(people)} of {len(sequence.images)} images, so it has no CM", story
            )
            continue
        appearances = Appearances(
            source=labels.source,
            people=by_id(people, cast),
            listed_only=listed_only and not sequence.open_cast,
        )
        if sequence.open_cast:
            cast = with_those_named(cast, people)
        # The labelled story's cast, since another row may list the same people in another order.
        listing.sequences[position] = sequence.model_copy(
            update={"appearances": appearances, "characters": cast}
        )
    if not any(any(sequence.shown() or ()) for sequence in listing.sequences):
        warn(
            "no label names a character of the data set (char0 to char4 in VWP), so there is no CM"
        )


def with_those_named(cast: tuple[Character, ...], people: People) -> tuple[Character, ...]:
    """Add those whom a user's labels name: any label but `person1` and the like."""
    labels = dict.fromkeys(p.character for image in people for p in image if p.character)
    new = (n for n in labels if not UNNAMED.fullmatch(n) and all(c.id != n for c in cast))
    return (*cast, *(Character(id=name, name=name) for name in new))


def by_id(people: People, cast: tuple[Character, ...]) -> People:
    """Replace characters' names in labels by their ids, unless two characters share a name."""
    names = [character.name for character in cast]
    ids: dict[str | None, str] = {c.name: c.id for c in cast if names.count(c.name) == 1}
    return tuple(
        tuple(p.model_copy(update={"character": ids.get(p.character, p.character)}) for p in image)
        for image in people
    )


def write_appearances(path: Path, source: str, sequences: Mapping[str, People]) -> None:
    """Write the file with a line per person, so that it can be corrected in any editor."""

    def image(people: tuple[Person, ...]) -> str:
        fields = (person.model_dump(mode="json", exclude_defaults=True) for person in people)
        return "  [" + ",\n   ".join(json.dumps(f, ensure_ascii=False) for f in fields) + "]"

    entries = ",\n".join(
        f" {json.dumps(key)}: [\n" + ",\n".join(map(image, images)) + "\n ]"
        for key, images in sequences.items()
    )
    head = f'"version": {VERSION}, "source": {json.dumps(source)}'
    write_text(path, f'{{{head}, "sequences": {{\n{entries}\n}}}}\n')


def _as_typed(pairs: list[tuple[str, Any]], path: Path) -> dict[str, Any]:
    """A JSON object of a file that people edit. A plain dict would drop a repeated key unsaid."""
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key == "character" and type(value) in (str, int):
            value = as_name(str(value)) or None
        name = key if key.isalpha() else as_id(key)
        if name in fields and fields[name] != value:
            raise InputError(f"{path}: has '{name}' twice.", "Keep one of them.")
        fields[name] = value
    return fields


def _misspelt_keys(sequences: dict[str, Any]) -> Iterator[str]:
    """Warnings for keys that look like ours. Others, such as a detector's score, get none."""
    people = (person for images in sequences.values() for image in images for person in image)
    keys = {key for person in people for key in person}
    for key in sorted(keys - Person.model_fields.keys()):
        if meant := difflib.get_close_matches(key.lower(), Person.model_fields, 1, 0.75):
            yield f"'{key}' is not read; rename it if you meant '{meant[0]}'"


def read_appearances(path: Path, warn: Callable[[str], None] | None = None) -> AppearancesFile:
    document = parse_json(read_text(path), path, object_pairs_hook=lambda p: _as_typed(p, path))
    if isinstance(document, dict):
        require_version(path, document.get("version", VERSION), VERSION)
    file = parse_record(AppearancesFile, document, path, _LAYOUT)
    for message in _misspelt_keys(document["sequences"]):
        if warn:
            warn(message)
        else:
            log.warning("warning: %s: %s.", path, message)
    return file


def with_tracks(sequence: Sequence, people: People, source: str = SOURCE) -> Sequence:
    """The sequence with these tracks. Where all characters are listed, others are bystanders."""
    appearances = Appearances(
        source=source,
        people=by_id(people, sequence.characters),
        listed_only=not sequence.open_cast and any(c.portrait for c in sequence.characters),
    )
    return sequence.model_copy(update={"appearances": appearances})


def labels_first(sequences: Iterable[Sequence], tracked: Iterable[Sequence]) -> list[Sequence]:
    """The `tracked` sequences, with their labels in place of the tracks where they have any."""
    labelled = {sequence.id: sequence for sequence in sequences if sequence.appearances}
    return [labelled.get(sequence.id, sequence) for sequence in tracked]


def read_tracks(
    path: Path, sequences: Iterable[Sequence], aliases: Mapping[str, str] | None = None
) -> dict[str, Sequence]:
    """Those of the sequences that the file has, by id. A story's id may stand for its sequence."""
    file = read_appearances(path)
    tracks = {(aliases or {}).get(key, key): people for key, people in file.sequences.items()}
    tracked = {s.id: with_tracks(s, tracks[s.id], file.source) for s in sequences if s.id in tracks}
    for key, sequence in tracked.items():
        if not 0 < len(tracks[key]) <= len(sequence.images):
            raise InputError(
                f"{path}, sequence {key}: has people for {counted(len(tracks[key]), 'image')}, "
                f"but there are {len(sequence.images)}.",
                "Give one list of people per image.",
            )
    if not tracked:
        raise InputError(
            f"{path}: has none of the data set's sequences.", "Give the tracks of this data set."
        )
    return tracked


@dataclass(frozen=True)
class Cast:
    """A sequence's characters, in slots that are numbered by first appearance."""

    names: tuple[str | None, ...]  # by slot; None for someone whom no portrait or label names
    boxes: tuple[dict[int, Box | None], ...]  # per image, by the slots of those shown, in order

    @classmethod
    def of(cls, sequence: Sequence) -> Self:
        """The cast by a sequence's labels or tracks. Bystanders get no slot."""
        characters = everyone(sequence.shown() or [])[:SLOTS]
        names = {character.id: character.name for character in sequence.characters}
        boxes: list[dict[int, Box | None]] = [{} for _ in sequence.images]
        for shown, people in zip(
            boxes, sequence.appearances.people if sequence.appearances else (), strict=False
        ):
            here = {person.character: person.box for person in people if person.main}
            shown.update({slot: here[who] for slot, who in enumerate(characters) if who in here})
        return cls(tuple(map(names.get, characters)), tuple(boxes))

    def presence(self) -> np.ndarray:
        """Who is shown: +1 or -1, as an array [images, slots]."""
        rows = [[slot in shown for slot in range(len(self.names))] for shown in self.boxes]
        return np.array(rows, int).reshape(len(self.boxes), -1 if self.names else 0) * 2 - 1


def casts_by_images(images: list[Image], sequences: list[Sequence]) -> dict[tuple[str, ...], Cast]:
    """The casts by their images' hashes. Of two with the same pictures, a labelled one counts."""
    hashes = {image.id: image.hash for image in images}
    casts: dict[tuple[str, ...], Cast] = {}
    for sequence in sorted(sequences, key=lambda sequence: sequence.appearances is None):
        casts.setdefault(tuple(hashes[image] for image in sequence.images), Cast.of(sequence))
    return casts
