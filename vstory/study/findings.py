"""What a study's ratings say, as tables. An undefined statistic is left out, with a note."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from statistics import fmean, median

import numpy as np

from vstory.core.errors import counted, listed
from vstory.study.agreement import (
    UndefinedError,
    cohen_kappa,
    fleiss_kappa,
    krippendorff_alpha,
    pearson_r,
)
from vstory.study.comparison import FEWEST_SOURCES, Statistic, interval, mean_of, paired_p
from vstory.study.key import Key
from vstory.study.questions import VOTES, Kind, question_names
from vstory.study.ratings import Rater

Row = dict[str, str | int | float]

TOTAL = "total"
_OF_TWO_RATERS = {"cohen_kappa": cohen_kappa, "pearson_r": pearson_r}


@dataclass(frozen=True)
class Findings:
    study: str
    kind: Kind
    tables: dict[str, list[Row]]
    notes: list[str]


class _Notes:
    """Each remark once, with all the places that it holds for."""

    def __init__(self) -> None:
        self._places: dict[str, dict[str, None]] = defaultdict(dict)

    def add(self, remark: str, place: str) -> None:
        self._places[remark][place] = None

    def lines(self) -> list[str]:
        return [f"{remark}: {listed(list(places))}." for remark, places in self._places.items()]


def find(key: Key, everyone: list[Rater], exclude_failed: bool = False) -> Findings:
    notes, measures = _Notes(), question_names(key.kind)
    progress = [_progress(key, rater, notes) for rater in everyone]
    for rater in everyone:
        if not all(rater.checks):
            result = "is left out" if exclude_failed else "counts, unless you give --exclude-failed"
            notes.add(f"whoever failed an attention check {result}", rater.name)
    raters = [r for r in everyone if r.answers and (all(r.checks) or not exclude_failed)]
    if key.kind == "pairwise":
        tables = {"wins": _wins(key, raters, notes)}
    else:
        raters, measures = list(map(_with_totals, raters)), [*measures, TOTAL]
        tables = {"errors": _errors(key, raters, measures, notes)}
        tables["differences"] = _differences(key, raters, measures, notes)
    tables["agreement"], tables["rater_pairs"] = _agreement(key, raters, measures, notes)
    tables["raters"] = progress
    if key.raters_per_item or len(key.batches) > 1:
        tables["batches"] = [_batch(key, batch, raters, notes) for batch in key.batches]
    return Findings(key.study, key.kind, tables, notes.lines())


def _finished(key: Key, rater: Rater) -> set[str]:
    questions = len(question_names(key.kind))
    return {number for number, given in rater.answers.items() if len(given) == questions}


def _progress(key: Key, rater: Rater, notes: _Notes) -> Row:
    done = _finished(key, rater)
    items = sum(item.batch in rater.batches for item in key.items.values())
    if len(done) < items:
        notes.add("some ratings are partial", f"{rater.name} ({len(done)} of {items} items)")
    if unfinished := sum(len(saved.unfinished) for saved in rater.batches.values()):
        place = f"{rater.name} ({counted(unfinished, 'item')})"
        notes.add("marks that were not confirmed with Done are only in the export", place)
    row: Row = {"rater": rater.name, "finished": len(done), "items": items}
    timed = (pair for saved in rater.batches.values() for pair in saved.seconds.items())
    if seconds := [time for number, time in timed if number in done]:
        row["median_seconds"] = float(median(seconds))
    if key.checks:
        row |= {"checks_passed": sum(rater.checks), "checks_failed": rater.checks.count(False)}
    return row


def _batch(key: Key, batch: int, raters: list[Rater], notes: _Notes) -> Row:
    items = {number for number, item in key.items.items() if item.batch == batch}
    done = sum(items <= _finished(key, rater) for rater in raters)
    missing = max(0, (key.raters_per_item or 1) - done)
    if missing:
        notes.add("some batches need more raters", f"batch {batch} needs {missing}")
    return {"batch": batch, "items": len(items), "raters": done, "missing": missing}


def _with_totals(rater: Rater) -> Rater:
    answers = {item: given | {TOTAL: sum(given.values())} for item, given in rater.answers.items()}
    return replace(rater, answers=answers)


def _by_sequence(
    key: Key, raters: list[Rater], measure: str, systems: tuple[str, ...]
) -> dict[str, list[int]]:
    """The answers about these systems. A vote is turned, so that 1 is for the first of them."""
    found = defaultdict(list)
    for rater in raters:
        for number, answer in rater.answers_to(measure).items():
            item = key.items[number]
            if set(item.systems) == set(systems):
                found[item.sequence].append(answer if item.systems == systems else -answer)
    return dict(sorted(found.items()))


def _wins(key: Key, raters: list[Rater], notes: _Notes) -> list[Row]:
    rows = []
    for system, other in combinations(key.systems, 2):
        for measure in question_names(key.kind):
            votes = _by_sequence(key, raters, measure, (system, other))
            row: Row = {"system": system, "against": other, "measure": measure}
            row |= {"sequences": len(votes), "votes": sum(map(len, votes.values()))}
            if votes:
                win, tie, loss = (
                    {sequence: given.count(vote) / len(given) for sequence, given in votes.items()}
                    for vote in VOTES.values()
                )
                shares = {"win": win, "tie": tie, "loss": loss}
                row |= _mean(key, "win", {name: 100 * share for name, share in win.items()})
                row |= {name: 100 * fmean(share.values()) for name, share in shares.items()}
                row |= _test(key, win, loss, f"{system} against {other}", notes)
            else:
                notes.add("no win rate, as nobody voted", f"{system} against {other} on {measure}")
            rows.append(row)
    return rows


def _mean_marks(key: Key, raters: list[Rater], measure: str, system: str) -> dict[str, float]:
    marks = _by_sequence(key, raters, measure, (system,))
    return {sequence: fmean(counts) for sequence, counts in marks.items()}


def _errors(key: Key, raters: list[Rater], measures: list[str], notes: _Notes) -> list[Row]:
    rows = []
    for system in key.systems:
        marks = {measure: _mean_marks(key, raters, measure, system) for measure in measures}
        row: Row = {"system": system, "sequences": len(marks[TOTAL])}
        if marks[TOTAL]:
            row |= {measure: sum(counts.values()) for measure, counts in marks.items()}
            row |= _mean(key, "per_story", marks[TOTAL])
        else:
            notes.add("no error counts, as no story is rated", system)
        rows.append(row)
        own = [item for item in key.items.values() if item.systems == (system,)]
        if whole := sum(item.aligned is False for item in own):
            place = f"{system} ({whole} of {len(own)})"
            notes.add("some stories were shown whole, and marked by picture", place)
    if len({row["sequences"] for row in rows}) > 1:
        counts = ", ".join(f"{row['system']} {row['sequences']}" for row in rows)
        notes.add("compare errors per story, as the counts cover unequal numbers of them", counts)
    return rows


def _differences(key: Key, raters: list[Rater], measures: list[str], notes: _Notes) -> list[Row]:
    rows = []
    for system, other in combinations(key.systems, 2):
        for measure in measures:
            one, two = (_mean_marks(key, raters, measure, name) for name in (system, other))
            one = {sequence: marks for sequence, marks in one.items() if sequence in two}
            row: Row = {"system": system, "against": other, "measure": measure}
            row["sequences"] = len(one)
            if one:
                row |= _mean(key, "difference", {name: one[name] - two[name] for name in one})
                row |= _test(key, one, two, f"{system} against {other}", notes)
            else:
                notes.add(
                    "no difference, as no sequence is rated for both", f"{system} and {other}"
                )
            rows.append(row)
    return rows


def _sources(key: Key, sequences: list[str]) -> list[str]:
    source_of = {item.sequence: item.source for item in key.items.values()}
    return [source_of[sequence] for sequence in sequences]


def _estimate(name: str, statistic: Statistic, sources: Sequence[str]) -> Row:
    row: Row = {name: float(statistic(np.ones((1, len(sources))))[0])}
    if bounds := interval(statistic, sources):
        row[f"{name}_low"], row[f"{name}_high"] = bounds
    return row


def _mean(key: Key, name: str, by_sequence: dict[str, float]) -> Row:
    values = list(by_sequence.values())
    return _estimate(name, mean_of(values), _sources(key, list(by_sequence))) | {
        name: fmean(values)
    }


def _test(key: Key, one: dict[str, float], two: dict[str, float], place: str, notes: _Notes) -> Row:
    sources = _sources(key, list(one))
    p = paired_p(list(one.values()), [two[sequence] for sequence in one], sources)
    if p is None:
        notes.add("no p or interval, as all that is rated comes from one film or album", place)
        return {}
    if len(set(sources)) < FEWEST_SOURCES:
        few = f"with under {FEWEST_SOURCES} films or albums"
        notes.add(f"p can't reach 0.05, and there is no interval, {few}", place)
    return {"p": p}


def _agreement(
    key: Key, raters: list[Rater], measures: list[str], notes: _Notes
) -> tuple[list[Row], list[Row]]:
    """Among all raters, and between each two who share an item."""
    overall: list[Row] = []
    by_pair: list[Row] = []
    for measure in measures:
        answers = {rater.name: given for rater in raters if (given := rater.answers_to(measure))}
        if len(answers) < 2:
            notes.add("no agreement, as it takes two raters", measure)
            continue
        pairs = [
            _of_pair(one, other, answers, measure, notes)
            for one, other in combinations(answers, 2)
            if answers[one].keys() & answers[other].keys()
        ]
        row: Row = {"measure": measure, "raters": len(answers)}
        row |= _of_all(key, answers, measure, notes)
        for name in _OF_TWO_RATERS:
            if defined := [(float(p[name]), float(p["items"])) for p in pairs if name in p]:
                row[name] = fmean(*zip(*defined, strict=True))
        overall.append(row)
        by_pair += pairs
    return overall, by_pair


def _of_all(key: Key, answers: dict[str, dict[str, int]], measure: str, notes: _Notes) -> Row:
    """Over every item with two answers or more, so that a rater who quits takes nothing away."""
    by_item = {n: [given[n] for given in answers.values() if n in given] for n in key.items}
    shared = {number: given for number, given in by_item.items() if len(given) > 1}
    sources = [key.items[number].source for number in shared]
    alpha = partial(krippendorff_alpha, interval_scale=key.kind == "errors")
    row: Row = {"items": len(shared)}
    try:
        row |= _estimate("krippendorff_alpha", alpha(list(shared.values())), sources)
        row |= _estimate("fleiss_kappa", fleiss_kappa(list(shared.values())), sources)
    except UndefinedError as reason:
        notes.add(f"no krippendorff_alpha or fleiss_kappa, as {reason}", measure)
    return row


def _of_pair(
    one: str, other: str, answers: dict[str, dict[str, int]], measure: str, notes: _Notes
) -> Row:
    items = sorted(answers[one].keys() & answers[other].keys())
    row: Row = {"measure": measure, "rater": one, "with": other, "items": len(items)}
    for name, statistic in _OF_TWO_RATERS.items():
        try:
            row[name] = statistic(*([answers[rater][n] for n in items] for rater in (one, other)))
        except UndefinedError as reason:
            notes.add(f"no {name}, as {reason}", f"{one} with {other} on {measure}")
    return row
