"""CM and its errors as metrics: from labels and stories to the two matrices, and on to numbers."""

import json
from dataclasses import replace

import numpy as np

from vstory.core.assignment import everyone, namesakes, presence
from vstory.core.errors import InputError, counted, listed
from vstory.core.files import hash_text
from vstory.corpus.records import Sequence
from vstory.metrics.alignment import Case
from vstory.metrics.base import BaseMetric, Evaluation
from vstory.metrics.catalogue import Metric, Statistics
from vstory.metrics.characters.matching import character_match, reference_errors
from vstory.metrics.notes import label_sources
from vstory.metrics.options import Options
from vstory.metrics.predictions import Entry
from vstory.text.mentions import find_mentions

Matrices = tuple[np.ndarray, ...]  # V and T; then, if known, which of their columns share a name
Found = dict[str, list[Matrices | None]]  # by system

_NO_LABELS = "CM is left out: it needs a data set with appearances.json, and ids of sequences."
_ERRORS = {"too_few": "too few people", "too_many": "too many people", "wrong": "a wrong person"}


def shown_matrix(sequence: Sequence | None) -> np.ndarray | None:
    """V, or None where CM is undefined: without labels, or with nobody shown."""
    shown = sequence.shown() if sequence else None
    return presence(shown) if shown and any(shown) else None


def against_tracks(cases: list[Case], options: Options) -> list[Case]:
    tracks = options.tracks or {}
    return [replace(c, sequence=c.sequence and tracks.get(c.sequence.id)) for c in cases]


def matrices(case: Case, options: Options) -> Matrices | None:
    shown, story = shown_matrix(case.sequence), case.story.as_written
    if shown is None or case.sequence is None:
        return None
    passages = (story.passages or (story.text,)) if story.text.strip() else ("",) * len(shown)
    names, chains = [character.name for character in case.sequence.characters], options.chains
    if (mentions := (chains.mentions if chains else find_mentions)(passages, names)) is None:
        raise InputError(
            f"{story.place}: no line of {chains and chains.path} has this story's text.",
            "Give chains for every story, with one list of tokens per passage.",
        )
    rows = mentions.passages(options.plurals, options.people == "listed")[: len(shown)]
    by_id = {character.id: character.name for character in case.sequence.characters}
    cast = [by_id.get(character) for character in everyone(case.sequence.shown() or [])]
    return shown, presence(rows), namesakes(cast, everyone(rows))


def _system_matrices(systems: dict[str, list[Case]], options: Options, notes: list[str]) -> Found:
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
        name: [None if n in skipped else matrices(c, options) for n, c in enumerate(cases)]
        for name, cases in cut.items()
    }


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


def _labelled(evaluation: Evaluation) -> Found:
    cases, notes = evaluation.alignment.cases, evaluation.notes
    if not label_sources(cases):
        notes.append(_NO_LABELS)
    elif left_out := _undefined(cases):
        notes.append(f"CM leaves out {left_out}: they have no labels, or show no character.")
    return _system_matrices(evaluation.systems, evaluation.options, notes)


def _tracked(evaluation: Evaluation) -> Found:
    options, notes = evaluation.options, evaluation.notes
    if options.tracks is None:
        return {}
    if left_out := _undefined(against_tracks(evaluation.alignment.cases, options)):
        notes.append(f"Tracked CM leaves out {left_out}: no character was tracked.")
    tracked = {name: against_tracks(each, options) for name, each in evaluation.systems.items()}
    return _system_matrices(tracked, options, notes)


def _undefined(cases: list[Case]) -> str:
    count = sum(shown_matrix(case.sequence) is None for case in cases)
    return f"{count} of {len(cases)} stories" if count else ""


def cm_statistics(pairs: list[Matrices | None], source: str) -> Statistics:
    """For `cm`, `cm_strict` or `cm_tracked`."""
    strict = source == "cm_strict"
    rows = [(character_match(*p[:2], strict=strict), 1) if p else (0, 0) for p in pairs]
    return {source: np.array(rows, dtype=float)} if any(pairs) else {}


def _signature(evaluation: Evaluation, tracked: Found) -> dict[str, str]:
    cases, options, parts = evaluation.alignment.cases, evaluation.options, {}
    for origin, items, found, each in (
        ("labels", "cm-items", evaluation.shared(_labelled), cases),
        ("tracks", "tracked-items", tracked, against_tracks(cases, options)),
    ):
        own = (found.get(system, []) for system in evaluation.alignment.systems)
        if pairs := next(filter(any, own), None):
            scored = [case.sequence for case, pair in zip(each, pairs, strict=True) if pair]
            shown = sorted([sorted(here) for here in s.shown() or ()] for s in scored if s)
            parts[origin] = f"{'+'.join(label_sources(each))}-{hash_text(json.dumps(shown))[:8]}"
            parts[items] = str(len(scored))
    how = {"mentions": "chains" if options.chains else "built-in", "people": options.people}
    return parts and parts | how | {"plurals": "yes" if options.plurals else "no"}


class CharacterMatching(BaseMetric):
    name = "cm"

    def columns(self, protocol: str) -> dict[str, Metric]:
        return {
            "cm": Metric("CM", "cm", "Whether passages mention the characters who are shown."),
            "cm_strict": Metric("CM strict", "cm_strict", "CM where invented people cost points."),
            "cm_tracked": Metric("CM tracked", "cm_tracked", "CM against the tracker's output."),
        }

    def statistics(self, evaluation: Evaluation) -> dict[str, Statistics]:
        labelled, tracked = evaluation.shared(_labelled), evaluation.shared(_tracked)
        found: dict[str, Statistics] = {name: {} for name in evaluation.systems}
        for source, side in (("cm", labelled), ("cm_strict", labelled), ("cm_tracked", tracked)):
            for name, pairs in side.items():
                found[name] |= cm_statistics(pairs, source)
        return found

    def signature(self, evaluation: Evaluation) -> dict[str, str]:
        return _signature(evaluation, evaluation.shared(_tracked))


class ReferenceErrors(BaseMetric):
    name, lower_is_better, must_beat_controls, scale = "errors", True, False, 1

    def columns(self, protocol: str) -> dict[str, Metric]:
        about = "Passages per story that mention {}."
        return {k: self.column(k, k.replace("_", " "), about.format(v)) for k, v in _ERRORS.items()}

    def statistics(self, evaluation: Evaluation) -> dict[str, Statistics]:
        found = {}
        for name, pairs in evaluation.shared(_labelled).items():
            rows = np.array([(*reference_errors(*p), 1) if p else (0,) * 4 for p in pairs], float)
            found[name] = {key: rows[:, [n, -1]] for n, key in enumerate(_ERRORS) if rows.any()}
        return found

    def signature(self, evaluation: Evaluation) -> dict[str, str]:
        return _signature(evaluation, {})


CHARACTER_METRICS: tuple[type[BaseMetric], ...] = (CharacterMatching, ReferenceErrors)
