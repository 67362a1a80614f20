"""Character matching (CM): whether a story's mentions follow who is shown."""

import json
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from vstory.core.errors import InputError, counted, listed
from vstory.core.files import hash_text
from vstory.data.records import Sequence
from vstory.metrics.base import BaseMetric, Case, Evaluation, Metric, Options, Statistics
from vstory.text import slots
from vstory.text.names import PERSON

_ERRORS = {"too_few": "too few people", "too_many": "too many people", "wrong": "a wrong person"}


def character_match(shown: ArrayLike, mentioned: ArrayLike, *, strict: bool = False) -> float:
    """CM, from 0 to 1, of V [images, shown characters] and T [images, mentioned characters].

    Both are boolean masks, or hold +1 for present and -1 for absent. The best one-to-one
    assignment's scores are divided by the number shown or, with `strict`, by the larger number.
    """
    shown, mentioned = _as_signs(shown), _as_signs(mentioned)
    if shown.ndim == 2 and mentioned.shape == (0,):
        mentioned = mentioned.reshape(len(shown), 0)
    if shown.ndim != 2 or mentioned.ndim != 2 or len(shown) != len(mentioned):
        shapes = f"{shown.shape} and {mentioned.shape}"
        raise ValueError(f"both need one row per image, but the shapes are {shapes}")
    if not shown.size:
        raise ValueError("CM is undefined when nobody is shown")
    scores = slots.pair_scores(shown, mentioned)
    best = scores[slots.best_pairs(scores)].sum()
    return float(best / (max(scores.shape) if strict else shown.shape[1]))


def _as_signs(matrix: ArrayLike) -> np.ndarray:
    matrix = np.asarray(matrix)
    signs = np.where(matrix, 1.0, -1.0) if matrix.dtype == bool else matrix.astype(float)
    if not np.isin(signs, (-1, 1)).all():
        raise ValueError("both must be boolean, or hold only +1 (present) and -1 (absent)")
    return signs


def reference_errors(
    shown: np.ndarray, mentioned: np.ndarray, same_name: np.ndarray | None = None
) -> tuple[int, int, int]:
    """How many passages have too few people, too many, and the right number but a wrong one."""
    surplus = (mentioned > 0).sum(1) - (shown > 0).sum(1)
    characters, columns = slots.best_assignment(shown, mentioned, same_name)
    named = np.zeros(shown.shape, bool)
    named[:, characters] = mentioned[:, columns] > 0
    wrong = (surplus == 0) & (named != (shown > 0)).any(1)
    return int((surplus < 0).sum()), int((surplus > 0).sum()), int(wrong.sum())


@dataclass(frozen=True)
class Presence:
    """Who is in each image and each passage of one story, as +1 and -1."""

    shown: np.ndarray  # V [images, characters]
    mentioned: np.ndarray  # T [images, people]
    same_name: np.ndarray  # [characters, people]: the story calls that person by that name
    has_name: np.ndarray  # [characters]

    def cm(self, strict: bool = False) -> float:
        return character_match(self.shown, self.mentioned, strict=strict)

    def cm_named(self) -> float | None:
        """CM where a character with a name can match only the person who is called so."""
        if not self.has_name.any():
            return None
        called = (self.mentioned > 0) @ self.same_name.T  # [images, characters]
        total = (called == (self.shown > 0)).mean(0)[self.has_name].sum()
        if nameless := np.count_nonzero(~self.has_name):
            others = self.mentioned[:, ~self.same_name.any(0)]
            total += nameless * character_match(self.shown[:, ~self.has_name], others)
        # CM matches a character with a stranger even where nobody at all would fit better.
        return min(float(total / len(self.has_name)), self.cm())


Presences = list[Presence | None]  # one system's stories: None where CM is undefined


def shown_matrix(sequence: Sequence | None) -> np.ndarray | None:
    """V, or None where CM is undefined: without labels, or with nobody shown."""
    shown = sequence.shown() if sequence else None
    return slots.presence(shown) if shown and any(shown) else None


def label_sources(cases: list[Case]) -> list[str]:
    sequences = (case.sequence for case in cases)
    return sorted({s.appearances.source for s in sequences if s and s.appearances})


def with_tracks(cases: list[Case], options: Options) -> list[Case]:
    """The cases with the tracker's output in the place of labels."""
    tracks = options.tracks or {}
    return [replace(c, sequence=c.sequence and tracks.get(c.sequence.id)) for c in cases]


def presence_of(case: Case, mentioned: list[set[str]]) -> Presence | None:
    """Set the people whom each passage mentions against those whom the case's images show."""
    if case.sequence is None or (shown := shown_matrix(case.sequence)) is None:
        return None
    mentioned = mentioned[: len(shown)]
    names = {character.id: character.name for character in case.sequence.characters}
    cast = [names.get(character) for character in slots.everyone(case.sequence.shown() or [])]
    called = [case.story.names.get(person, person) for person in slots.everyone(mentioned)]
    has_name = np.array([bool(name) for name in cast])
    return Presence(shown, slots.presence(mentioned), slots.namesakes(cast, called), has_name)


def story_presence(case: Case, options: Options) -> Presence | None:
    if (shown := shown_matrix(case.sequence)) is None:
        return None
    story = case.story.as_written
    passages = (story.passages or (story.text,)) if story.text.strip() else ("",) * len(shown)
    return presence_of(case, options.mentioned(case, passages))


def uses_names(cases: list[Case], presences: Presences) -> bool:
    """False for a system that mostly writes placeholders, and never says whom they stand for."""
    with_placeholders = sum(PERSON.search(case.story.text.lower()) is not None for case in cases)
    with_names = sum(bool(story.same_name.any()) for story in presences if story)
    return any(case.story.names for case in cases) or with_names >= with_placeholders


def cm_statistics(presences: Presences, columns: list[str]) -> Statistics:
    """Each story's value and a count of 1, for those of CM's columns that are defined."""
    statistics = {column: np.zeros((len(presences), 2)) for column in columns}
    for index, story in enumerate(presences):
        if story is None:
            continue
        for column in columns:
            value = story.cm_named() if column == "cm_named" else story.cm(column == "cm_strict")
            if value is not None:
                statistics[column][index] = value, 1
    return {column: rows for column, rows in statistics.items() if rows.any()}


@dataclass(frozen=True)
class _Matching:
    """All systems against one source of who is shown: labels or tracks."""

    presences: dict[str, Presences]  # by system
    scored: list[Case]  # the cases that count


def _match(cases: list[Case], systems: dict[str, list[Case]], evaluation: Evaluation) -> _Matching:
    """A story that one system can't be scored on is left out for all, so that they stay paired."""
    options = evaluation.options
    skipped: set[str] = set()
    cut_systems = {}
    for name, told in systems.items():
        misfits = list(filter(_is_misfit, told))
        if misfits and not any(case.story.passages for case in told):
            note = f"{name}: CM is left out, since its stories are not cut into passages."
            evaluation.notes.append(note)
            continue
        if misfits:
            evaluation.notes.append(_misfit_note(name, misfits, options))
            skipped.update(case.id for case in misfits)
        cut_systems[name] = told
    presences = {
        name: [None if case.id in skipped else story_presence(case, options) for case in told]
        for name, told in cut_systems.items()
    }
    scored = [c for c in cases if c.id not in skipped and shown_matrix(c.sequence) is not None]
    return _Matching(presences, scored)


def _passage_count(case: Case) -> int:
    return 1 if case.story.passages is None else len(case.story.passages)


def _is_misfit(case: Case) -> bool:
    """Whether the story's passages and its images differ in number."""
    shown = shown_matrix(case.sequence)
    if shown is None or case.sequence is None or not case.story.text.strip():
        return False
    return _passage_count(case) not in (
        len(shown),
        len(case.sequence.images),
    )


def _misfit_note(name: str, misfits: list[Case], options: Options) -> str:
    """Say which stories are skipped, or refuse them."""
    first = misfits[0]
    assert first.sequence
    ids = f"{counted(len(misfits), 'story', 'stories')}: {listed([c.story.id for c in misfits])}"
    if options.on_bad_story == "fail":
        images = counted(len(first.sequence.images), "image")
        raise InputError(
            f"{first.story.location} (story {first.story.id}): {images} but "
            f"{counted(_passage_count(first), 'passage')}. This concerns {ids}.",
            "Give one passage per image. Or pass --on-bad-story skip to leave them out of CM.",
        )
    return f"{name}: passages and images differ in number, so every system's CM skips {ids}."


def _without_characters(cases: list[Case]) -> str:
    count = sum(shown_matrix(case.sequence) is None for case in cases)
    return f"{count} of {len(cases)} stories" if count else ""


def _against_labels(evaluation: Evaluation) -> _Matching:
    cases, notes = evaluation.cases, evaluation.notes
    if not label_sources(cases):
        notes.append(
            "CM is left out: it needs a data set with appearances.json, and ids of sequences."
        )
    elif left_out := _without_characters(cases):
        notes.append(f"CM leaves out {left_out}: they have no labels, or show no character.")
    return _match(cases, evaluation.systems, evaluation)


def _against_tracks(evaluation: Evaluation) -> _Matching:
    options = evaluation.options
    if options.tracks is None:
        return _Matching({}, [])
    cases = with_tracks(evaluation.cases, options)
    if left_out := _without_characters(cases):
        evaluation.notes.append(f"Tracked CM leaves out {left_out}: no character was tracked.")
    systems = {name: with_tracks(told, options) for name, told in evaluation.systems.items()}
    return _match(cases, systems, evaluation)


def _signature(options: Options, labelled: list[Case], tracked: list[Case]) -> dict[str, str]:
    parts = {}
    for origin, items, cases in (
        ("labels", "cm-items", labelled),
        ("tracks", "tracked-items", tracked),
    ):
        if sequences := [case.sequence for case in cases if case.sequence]:
            shown = sorted([sorted(image) for image in s.shown() or ()] for s in sequences)
            parts[origin] = f"{'+'.join(label_sources(cases))}-{hash_text(json.dumps(shown))[:8]}"
            parts[items] = str(len(cases))
    if parts:
        parts["mentions"] = "chains" if options.chains else "built-in"
        parts["people"] = options.people
        parts["plurals"] = "yes" if options.plurals else "no"
    return parts


class CharacterMatching(BaseMetric):
    name = "cm"

    def columns(self, protocol: str) -> dict[str, Metric]:
        return {
            "cm": Metric("CM", "cm", "Whether passages mention the characters who are shown."),
            "cm_strict": Metric("CM strict", "cm_strict", "CM where invented people cost points."),
            "cm_named": Metric("CM named", "cm_named", "CM where a wrong name costs points."),
            "cm_tracked": Metric("CM tracked", "cm_tracked", "CM against the tracker's output."),
        }

    def statistics(self, evaluation: Evaluation) -> dict[str, Statistics]:
        statistics: dict[str, Statistics] = {name: {} for name in evaluation.systems}
        for name, presences in evaluation.shared(_against_labels).presences.items():
            statistics[name] |= cm_statistics(presences, ["cm", "cm_strict"])
            if uses_names(evaluation.systems[name], presences):
                statistics[name] |= cm_statistics(presences, ["cm_named"])
        for name, presences in evaluation.shared(_against_tracks).presences.items():
            statistics[name] |= cm_statistics(presences, ["cm_tracked"])
        return statistics

    def signature(self, evaluation: Evaluation) -> dict[str, str]:
        labelled, tracked = evaluation.shared(_against_labels), evaluation.shared(_against_tracks)
        return _signature(evaluation.options, labelled.scored, tracked.scored)


class ReferenceErrors(BaseMetric):
    name = "errors"
    lower_is_better = True
    must_beat_controls = False
    scale = 1

    def columns(self, protocol: str) -> dict[str, Metric]:
        return {
            key: self.column(key, key.replace("_", " "), f"Passages per story that mention {what}.")
            for key, what in _ERRORS.items()
        }

    def statistics(self, evaluation: Evaluation) -> dict[str, Statistics]:
        statistics = {}
        for name, presences in evaluation.shared(_against_labels).presences.items():
            rows = np.zeros((len(_ERRORS), len(presences), 2))
            for index, story in enumerate(presences):
                if story:
                    errors = reference_errors(story.shown, story.mentioned, story.same_name)
                    rows[:, index] = [(count, 1) for count in errors]
            statistics[name] = dict(zip(_ERRORS, rows, strict=True)) if rows.any() else {}
        return statistics

    def signature(self, evaluation: Evaluation) -> dict[str, str]:
        return _signature(evaluation.options, evaluation.shared(_against_labels).scored, [])


CHARACTER_METRICS: tuple[type[BaseMetric], ...] = (CharacterMatching, ReferenceErrors)
