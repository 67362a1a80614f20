"""The tracker's `appearances.json`, in the place of a sequence's labels."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from vstory.core.errors import InputError, counted
from vstory.corpus.appearances import People, by_id, read_appearances
from vstory.corpus.records import Appearances, Sequence

SOURCE = "tracked"


def with_tracks(sequence: Sequence, people: People, source: str = SOURCE) -> Sequence:
    """As with labels, a data set that lists all its characters has made the others bystanders."""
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
    found = {s.id: with_tracks(s, tracks[s.id], file.source) for s in sequences if s.id in tracks}
    for key, sequence in found.items():
        if not 0 < len(tracks[key]) <= len(sequence.images):
            raise InputError(
                f"{path}, sequence {key}: has people for {counted(len(tracks[key]), 'image')}, "
                f"but there are {len(sequence.images)}.",
                "Give one list of people per image.",
            )
    if not found:
        raise InputError(
            f"{path}: has none of the data set's sequences.", "Give the tracks of this data set."
        )
    return found
