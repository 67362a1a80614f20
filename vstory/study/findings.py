"""What a study's ratings say, as tables. An undefined statistic is left out, with a note."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import combinations, product
from statistics import fmean, median

import numpy as np

from vstory.core.errors import counted, listed
from vstory.scoring.significance import FEWEST_CLUSTERS
from vstory.study import stats
from vstory.study.formats import QUESTIONS, VOTES, Key, Kind, Rater

Row = dict[str, str | int | float]
BySequence = dict[str, float]

_OF_TWO_RATERS = {"cohen_kappa": stats.cohen_kappa, "pearson_r": stats.pearson_r}


@dataclass(frozen=True)
class Findings:
    study: str
    kind: Kind
    tables: dict[str, list[Row]]
    notes: list[str]


def find(key: Key, everyone: list[Rater], exclude_failed: bool = True) -> Findings:
    """Make every table. Raters who failed or skipped a check stand only in the table of raters."""
    raters = [r for r in everyone if r.answers and (all(r.checks) or not exclude_failed)]
    study = _Analysis(key, raters)
    progress = [study.progress(rater) for rater in everyone]
    for rater in everyone:
        if not all(rater.checks):
            outcome = "is left out" if exclude_failed else "counts, as you gave --include-failed"
            study.note(f"whoever failed or skipped an attention check {outcome}", rater.name)
    if key.kind == "pairwise":
        tables = {"wins": study.wins()}
    else:
        tables = {"errors": study.errors(), "differences": study.differences()}
    tables["agreement"], tables["rater_pairs"] = study.agreement()
    tables["raters"] = progress
    if key.raters_per_item or len(key.batches) > 1:
        tables["batches"] = [study.coverage(batch) for batch in key.batches]
    notes = [f"{remark}: {listed(list(subjects))}." for remark, subjects in study.notes.items()]
    return Findings(key.study, key.kind, tables, notes)


class _Analysis:
    """Makes the tables' rows from the raters who count, and collects the notes on them."""

    def __init__(self, key: Key, raters: list[Rater]) -> None:
        self.key, self.raters, self.measures = key, raters, list(QUESTIONS[key.kind])
        self.source_of = {item.sequence: item.source for item in key.items.values()}
        self.notes: dict[str, dict[str, None]] = defaultdict(dict)  # each remark's subjects
        if key.kind == "errors":
            self.raters = list(map(_with_totals, raters))
            self.measures.append("total")

    def note(self, remark: str, subject: str) -> None:
        self.notes[remark][subject] = None

    def progress(self, rater: Rater) -> Row:
        done, items = len(rater.finished), sum(len(self.key.items_in(b)) for b in rater.batches)
        if done < items:
            self.note("some ratings are partial", f"{rater.name} ({done} of {items} items)")
        if unfinished := sum(len(saved.unfinished) for saved in rater.batches.values()):
            subject = f"{rater.name} ({counted(unfinished, 'item')})"
            self.note("marks that were not confirmed with Done are only in the export", subject)
        row: Row = {"rater": rater.name, "finished": done, "items": items}
        timed = (pair for saved in rater.batches.values() for pair in saved.seconds.items())
        if seconds := [time for number, time in timed if number in rater.finished]:
            row["median_seconds"] = float(median(seconds))
        if self.key.checks:
            row |= {"checks_passed": sum(rater.checks), "checks_failed": rater.checks.count(False)}
        return row

    def coverage(self, batch: int) -> Row:
        items = self.key.items_in(batch)
        done = sum(items <= rater.finished for rater in self.raters)
        missing = max(0, (self.key.raters_per_item or 1) - done)
        if missing:
            self.note("some batches need more raters", f"batch {batch} needs {missing}")
        return {"batch": batch, "items": len(items), "raters": done, "missing": missing}

    def wins(self) -> list[Row]:
        rows = []
        for (system, other), measure in product(combinations(self.key.systems, 2), self.measures):
            votes, pair = self._answers(measure, (system, other)), f"{system} against {other}"
            row: Row = {"system": system, "against": other, "measure": measure}
            row |= {"sequences": len(votes), "votes": sum(map(len, votes.values()))}
            if votes:
                win, tie, loss = (_percentages(votes, vote) for vote in VOTES.values())
                row |= self._mean("win", win)
                row |= {"tie": fmean(tie.values()), "loss": fmean(loss.values())}
                row |= self._test(win, loss, pair)
            else:
                self.note("no win rate, as nobody voted", f"{pair} on {measure}")
            rows.append(row)
        return rows

    def errors(self) -> list[Row]:
        rows = []
        for system in self.key.systems:
            marks = {measure: self._mean_marks(measure, system) for measure in self.measures}
            row: Row = {"system": system, "sequences": len(marks["total"])}
            if marks["total"]:
                row |= {measure: sum(counts.values()) for measure, counts in marks.items()}
                row |= self._mean("per_story", marks["total"])
            else:
                self.note("no error counts, as no story is rated", system)
            rows.append(row)
            items = [item for item in self.key.items.values() if item.systems == (system,)]
            if whole := sum(item.aligned is False for item in items):
                subject = f"{system} ({whole} of {len(items)})"
                self.note("some stories were shown whole, and marked by picture", subject)
        if len({row["sequences"] for row in rows}) > 1:
            sizes = ", ".join(f"{row['system']} {row['sequences']}" for row in rows)
            self.note("compare errors per story, as the counts cover unequal numbers", sizes)
        return rows

    def differences(self) -> list[Row]:
        rows = []
        for (system, other), measure in product(combinations(self.key.systems, 2), self.measures):
            ours, theirs = self._mean_marks(measure, system), self._mean_marks(measure, other)
            ours = {sequence: marks for sequence, marks in ours.items() if sequence in theirs}
            row: Row = {"system": system, "against": other, "measure": measure}
            row["sequences"], pair = len(ours), f"{system} against {other}"
            if ours:
                row |= self._mean("difference", {s: ours[s] - theirs[s] for s in ours})
                row |= self._test(ours, theirs, pair)
            else:
                self.note("no difference, as no sequence is rated for both", pair)
            rows.append(row)
        return rows

    def agreement(self) -> tuple[list[Row], list[Row]]:
        """The agreement among all raters, and between each two who share an item."""
        overall: list[Row] = []
        by_pair: list[Row] = []
        for measure in self.measures:
            answers = {r.name: given for r in self.raters if (given := r.answers_to(measure))}
            if len(answers) < 2:
                self.note("no agreement, as it takes two raters", measure)
                continue
            pairs = [
                self._agreement_of_two(measure, one, other, answers)
                for one, other in combinations(answers, 2)
                if answers[one].keys() & answers[other].keys()
            ]
            row = self._agreement_of_all(measure, list(answers.values()))
            for name in _OF_TWO_RATERS:
                if defined := [pair for pair in pairs if name in pair]:
                    weights = [float(pair["items"]) for pair in defined]
                    row[name] = fmean([float(pair[name]) for pair in defined], weights)
            overall.append(row)
            by_pair += pairs
        return overall, by_pair

    def _agreement_of_all(self, measure: str, answers: list[dict[str, int]]) -> Row:
        """Over every item with two answers or more, so that a rater who quits takes none away."""
        by_item = {n: [given[n] for given in answers if n in given] for n in self.key.items}
        shared = {number: given for number, given in by_item.items() if len(given) > 1}
        items, sources = list(shared.values()), [self.key.items[n].source for n in shared]
        row: Row = {"measure": measure, "raters": len(answers), "items": len(items)}
        try:
            alpha = stats.krippendorff_alpha(items, interval_scale=self.key.kind == "errors")
            row |= _estimate("krippendorff_alpha", alpha, sources)
            row |= _estimate("fleiss_kappa", stats.fleiss_kappa(items), sources)
        except stats.UndefinedError as reason:
            self.note(f"no krippendorff_alpha or fleiss_kappa, as {reason}", measure)
        return row

    def _agreement_of_two(
        self, measure: str, one: str, other: str, answers: dict[str, dict[str, int]]
    ) -> Row:
        items = sorted(answers[one].keys() & answers[other].keys())
        first, second = ([answers[rater][number] for number in items] for rater in (one, other))
        row: Row = {"measure": measure, "rater": one, "with": other, "items": len(items)}
        for name, statistic in _OF_TWO_RATERS.items():
            try:
                row[name] = statistic(first, second)
            except stats.UndefinedError as reason:
                self.note(f"no {name}, as {reason}", f"{one} with {other} on {measure}")
        return row

    def _answers(self, measure: str, systems: tuple[str, ...]) -> dict[str, list[int]]:
        """The answers about these systems, by sequence. A vote of 1 is for the first of them."""
        answers = defaultdict(list)
        for rater in self.raters:
            for number, answer in rater.answers_to(measure).items():
                item = self.key.items[number]
                if set(item.systems) == set(systems):
                    answers[item.sequence].append(answer if item.systems == systems else -answer)
        return dict(sorted(answers.items()))

    def _mean_marks(self, measure: str, system: str) -> BySequence:
        return {s: fmean(counts) for s, counts in self._answers(measure, (system,)).items()}

    def _mean(self, name: str, values: BySequence) -> Row:
        sources = [self.source_of[sequence] for sequence in values]
        return _estimate(name, stats.mean_of(list(values.values())), sources)

    def _test(self, ours: BySequence, theirs: BySequence, pair: str) -> Row:
        sources = [self.source_of[sequence] for sequence in ours]
        p = stats.paired_p(list(ours.values()), [theirs[s] for s in ours], sources)
        if p is None:
            self.note("no p or interval, as all that is rated comes from one film or album", pair)
            return {}
        if len(set(sources)) < FEWEST_CLUSTERS:
            few = f"with under {FEWEST_CLUSTERS} films or albums"
            self.note(f"p can't reach 0.05, and there is no interval, {few}", pair)
        return {"p": p}


def _with_totals(rater: Rater) -> Rater:
    answers = {n: given | {"total": sum(given.values())} for n, given in rater.answers.items()}
    return replace(rater, answers=answers)


def _percentages(votes: dict[str, list[int]], vote: int) -> BySequence:
    return {sequence: 100 * given.count(vote) / len(given) for sequence, given in votes.items()}


def _estimate(name: str, statistic: stats.Statistic, sources: list[str]) -> Row:
    """The statistic's value, and its interval if it has one."""
    row: Row = {name: float(statistic(np.ones((1, len(sources))))[0])}
    if bounds := stats.interval(statistic, sources):
        row[f"{name}_low"], row[f"{name}_high"] = bounds
    return row
