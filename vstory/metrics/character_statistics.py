"""CM's statistics: from labels and stories to the two matrices, and from those to numbers."""

from dataclasses import replace

import numpy as np

from vstory.core.assignment import everyone, namesakes, presence
from vstory.core.errors import InputError, counted, listed
from vstory.corpus.records import Sequence
from vstory.metrics.alignment import Case
from vstory.metrics.catalogue import Statistics
from vstory.metrics.characters import character_match, reference_errors
from vstory.metrics.options import Options
from vstory.metrics.predictions import Entry
from vstory.text.mentions import find_mentions

Matrices = tuple[np.ndarray, ...]  # V and T; then, if known, which of their columns share a name

_SOURCES = {"cm": ("cm", "cm_strict"), "errors": ("too_few", "too_many", "wrong")}


def shown_matrix(sequence: Sequence | None) -> np.ndarray | None:
    """V, or None where CM is undefined: without labels, or with nobody shown."""
    shown = sequence.shown() if sequence else None
    return presence(shown) if shown and any(shown) else None


def against_tracks(cases: list[Case], options: Options) -> list[Case]:
    tracks = options.tracks or {}
    return [
        replace(case, sequence=case.sequence and tracks.get(case.sequence.id)) for case in cases
    ]


def as_tracked(statistics: Statistics) -> Statistics:
    """CM against tracks has a key of its own, so that nobody takes it for CM against labels."""
    return {"cm_tracked": statistics["cm"]} if "cm" in statistics else {}


def _mentioned(story: Entry, sequence: Sequence, images: int, options: Options) -> list[set[str]]:
    """The people in each of the first `images` passages."""
    story = story.as_written
    passages = (story.passages or (story.text,)) if story.text.strip() else ("",) * images
    names = [character.name for character in sequence.characters]
    if options.chains is None:
        mentions = find_mentions(passages, names)
    elif (found := options.chains.mentions(passages, names)) is not None:
        mentions = found
    else:
        raise InputError(
            f"{story.place}: no line of {options.chains.path} has this story's text.",
            "Give chains for every story, with one list of tokens per passage.",
        )
    return mentions.passages(options.plurals, options.people == "listed")[:images]


def system_matrices(
    systems: dict[str, list[Case]], options: Options, notes: list[str]
) -> dict[str, list[Matrices | None]]:
    """A story that one system can't be scored on is left out for all, so that they stay paired."""
    skipped: set[int] = set()
    cut = {}
    for name, cases in systems.items():
        misfits = {place: case for place, case in enumerate(cases) if _is_misfit(case)}
        if misfits and not any(case.story.passages for case in cases):
            notes.append(f"{name}: CM is left out, since its stories are not cut into passages.")
            continue
        if misfits:
            notes.append(_refuse_or_note(name, list(misfits.values()), options))
        skipped |= set(misfits)
        cut[name] = cases
    return {
        name: [
            None if place in skipped else matrices(case, options)
            for place, case in enumerate(cases)
        ]
        for name, cases in cut.items()
    }


def matrices(case: Case, options: Options) -> Matrices | None:
    shown = shown_matrix(case.sequence)
    if shown is None or case.sequence is None:
        return None
    people = _mentioned(case.story, case.sequence, len(shown), options)
    names = {character.id: character.name for character in case.sequence.characters}
    cast = [names.get(character) for character in everyone(case.sequence.shown() or [])]
    return shown, presence(people), namesakes(cast, everyone(people))


def _is_misfit(case: Case) -> bool:
    shown = shown_matrix(case.sequence)
    if shown is None or case.sequence is None or not case.story.text.strip():
        return False
    return _count(case.story) not in (len(shown), len(case.sequence.images))


def _refuse_or_note(name: str, misfits: list[Case], options: Options) -> str:
    story, sequence = misfits[0].story, misfits[0].sequence
    assert sequence
    ids = f"{counted(len(misfits), 'story', 'stories')}: {listed([c.story.id for c in misfits])}"
    if options.on_bad_story == "fail":
        raise InputError(
            f"{story.place} (story {story.id}): {counted(len(sequence.images), 'image')} but "
            f"{counted(_count(story), 'passage')}. This concerns {ids}.",
            "Fix them, or pass --on-bad-story skip to leave them out of CM.",
        )
    return f"{name}: passages and images differ in number, so every system's CM skips {ids}."


def _count(story: Entry) -> int:
    return 1 if story.passages is None else len(story.passages)


def character_statistics(pairs: list[Matrices | None], metrics: tuple[str, ...]) -> Statistics:
    if all(pair is None for pair in pairs):
        return {}
    values = np.array([_values(*pair) if pair else (0,) * 5 for pair in pairs], dtype=float)
    counts = [pair is not None for pair in pairs]
    wanted = {source for metric in metrics for source in _SOURCES.get(metric, ())}
    columns = zip((*_SOURCES["cm"], *_SOURCES["errors"]), values.T, strict=True)
    return {s: np.column_stack([column, counts]) for s, column in columns if s in wanted}


def _values(shown: np.ndarray, mentioned: np.ndarray, *same_name: np.ndarray) -> tuple[float, ...]:
    lenient, strict = (character_match(shown, mentioned, strict=strict) for strict in (False, True))
    return lenient, strict, *reference_errors(shown, mentioned, *same_name)
