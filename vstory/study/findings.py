"""What a study's ratings say, as tables. An undefined statistic is left out, with a note."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from statistics import fmean

from vstory.core.errors import listed
from vstory.study.agreement import UndefinedError, cohen_kappa, fleiss_kappa, pearson_r
from vstory.study.comparison import paired_p
from vstory.study.key import Key
from vstory.study.questions import VOTES, Kind, question_names
from vstory.study.ratings import Rater

Row = dict[str, str | int | float]

TOTAL = "total"
_FEWEST_SOURCES = 6  # five signs fall all one way, or all the other, once in 16 times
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


def find(key: Key, everyone: list[Rater]) -> Findings:
    notes, measures = _Notes(), question_names(key.kind)
    progress = [_progress(key, rater, notes) for rater in everyone]
    raters = [rater for rater in everyone if rater.answers]
    if key.kind == "pairwise":
        tables = {"wins": _wins(key, raters, notes)}
    else:
        raters, measures = list(map(_with_totals, raters)), [*measures, TOTAL]
        tables = {"errors": _errors(key, raters, measures, notes)}
        tables["differences"] = _differences(key, raters, measures, notes)
    tables["agreement"], tables["rater_pairs"] = _agreement(raters, measures, notes)
    return Findings(key.study, key.kind, tables | {"raters": progress}, notes.lines())


def _progress(key: Key, rater: Rater, notes: _Notes) -> Row:
    done = sum(len(given) == len(question_names(key.kind)) for given in rater.answers.values())
    if done < len(key.items):
        notes.add("some ratings are partial", f"{rater.name} ({done} of {len(key.items)} items)")
    return {"rater": rater.name, "finished": done, "items": len(key.items)}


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
            row["per_story"] = fmean(marks[TOTAL].values())
        else:
            notes.add("no error counts, as no story is rated", system)
        rows.append(row)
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
                row["difference"] = fmean(marks - two[sequence] for sequence, marks in one.items())
                row |= _test(key, one, two, f"{system} against {other}", notes)
            else:
                notes.add(
                    "no difference, as no sequence is rated for both", f"{system} and {other}"
                )
            rows.append(row)
    return rows


def _test(key: Key, one: dict[str, float], two: dict[str, float], place: str, notes: _Notes) -> Row:
    source_of = {item.sequence: item.source for item in key.items.values()}
    sources = [source_of[sequence] for sequence in one]
    p = paired_p(list(one.values()), [two[sequence] for sequence in one], sources)
    if p is None:
        notes.add("no p, as all that is rated comes from one film or album", place)
        return {}
    if len(set(sources)) < _FEWEST_SOURCES:
        notes.add(f"p can't reach 0.05 with under {_FEWEST_SOURCES} films or albums", place)
    return {"p": p}


def _agreement(
    raters: list[Rater], measures: list[str], notes: _Notes
) -> tuple[list[Row], list[Row]]:
    """Among all raters, and between each two."""
    overall: list[Row] = []
    by_pair: list[Row] = []
    for measure in measures:
        answering = [rater for rater in raters if rater.answers_to(measure)]
        if len(answering) < 2:
            notes.add("no agreement, as it takes two raters", measure)
            continue
        pairs = [_of_pair(pair, measure, notes) for pair in combinations(answering, 2)]
        answers = _in_common(answering, measure)
        row: Row = {"measure": measure, "raters": len(answering), "items": len(answers[0])}
        row |= _if_defined("fleiss_kappa", partial(fleiss_kappa, answers), measure, notes)
        for name in _OF_TWO_RATERS:
            if values := [float(pair[name]) for pair in pairs if name in pair]:
                row[name] = fmean(values)
        overall.append(row)
        by_pair += pairs
    return overall, by_pair


def _of_pair(pair: tuple[Rater, Rater], measure: str, notes: _Notes) -> Row:
    one, other = (rater.name for rater in pair)
    answers = _in_common(pair, measure)
    row: Row = {"measure": measure, "rater": one, "with": other, "items": len(answers[0])}
    for name, statistic in _OF_TWO_RATERS.items():
        place = f"{one} with {other} on {measure}"
        row |= _if_defined(name, partial(statistic, *answers), place, notes)
    return row


def _in_common(raters: Sequence[Rater], measure: str) -> list[list[int]]:
    answers = [rater.answers_to(measure) for rater in raters]
    items = sorted(set(answers[0]).intersection(*answers))
    return [[given[item] for item in items] for given in answers]


def _if_defined(name: str, statistic: Callable[[], float], place: str, notes: _Notes) -> Row:
    try:
        return {name: statistic()}
    except UndefinedError as reason:
        notes.add(f"no {name}, as {reason}", place)
        return {}
