"""The pipeline's results: every run beside its controls."""

from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

import numpy as np

from vstory.core.errors import InputError
from vstory.core.files import atomic, write_json, write_text
from vstory.metrics import controls
from vstory.metrics.catalogue import HEADLINE, Metric
from vstory.metrics.ngram import bleu
from vstory.metrics.scores import Scores
from vstory.metrics.significance import LEVEL, Bootstrap, Difference, Rows, Summary, as_json
from vstory.report.papers import MEAN_BLEU, write_paper_tables
from vstory.report.tables import FLAG, FORMATS, MARK, Table, with_flags

VERSION = 1

_DECIMALS = 4
_PLOTTED = {"bleu_4", "meteor", "cider", "cm", "cm_strict", "cm_tracked"}
_MARKED = f"{MARK} does not beat all of its controls (paired bootstrap, p < {LEVEL})."
_XENT = (
    "xent is the references' cross-entropy in nats per token; lower is better. It compares only "
    "between runs with the same vocabulary."
)
_HUMAN = (
    f"{controls.HUMAN} is one of the data set's own stories. Its text scores have one reference "
    "fewer than the runs', and cover only the sequences that have several."
)


@dataclass(frozen=True)
class Results:
    table: Table
    tests: dict[str, dict[str, dict[str, Difference]]]  # by run, the other row, and metric


def write_results(
    folder: Path, runs: dict[str, list[Scores]], shared: Scores, resamples: int
) -> Results:
    """Write the metrics, the tests, the tables and the plots' data."""
    metrics = shared.columns | {MEAN_BLEU: Metric("mean B", "bleu", formula=_mean_bleu)}
    shown = {*HEADLINE, *shared.added}
    summary = Summary(_rows(runs, shared), metrics, Bootstrap(shared.clusters, resamples))
    tests: dict[str, dict[str, dict[str, Difference]]] = {run: {} for run in runs}
    marked = set()
    for run in runs:
        for control in (wrong_images_row(run), *controls.FLOORS):
            if control in summary.estimates:
                tests[run][control] = found = summary.compare(run, control)
                failed = (metric for metric, gap in found.items() if not gap.is_gain)
                marked |= {(run, metric) for metric in failed if metrics[metric].must_beat_controls}
    for first, second in combinations(runs, 2):
        tests[second][first] = summary.compare(second, first)
    flagged = _failing_metrics(summary)
    notes = [_MARKED] * bool(marked)
    notes += dict.fromkeys(note for seeds in runs.values() for s in seeds for note in s.notes)
    notes += [note for metric, note in flagged.items() if metric in shown]
    notes += [_XENT] * ("xent" in summary.headings)
    notes += [_HUMAN] * ("bleu_1" in summary.estimates.get(controls.HUMAN, {}))
    headings = with_flags({m: h for m, h in summary.headings.items() if m in shown}, flagged)
    table = Table(headings, summary.estimates, shared.signature, notes, marked=marked)
    table = replace(table, metrics=metrics, flagged=list(flagged))

    about = {"version": VERSION, "signature": shared.signature, "notes": notes}
    figures = as_json({"systems": summary.estimates, "tests": tests})
    write_json(folder / "scores.json", about | {"flagged": table.flagged} | figures)
    write_text(folder / "table.txt", FORMATS["text"](table))
    write_text(folder / "table.tex", FORMATS["latex"](table))
    full = replace(table, intervals=True)
    write_text(folder / "table.md", FORMATS["markdown"](full))
    write_text(folder / "table.csv", FORMATS["csv"](replace(full, headings=summary.headings)))
    write_paper_tables(folder, table)
    values = {
        row: {m: round(e.value, _DECIMALS) for m, e in estimates.items() if m in shown}
        for row, estimates in summary.estimates.items()
    }
    write_json(folder / "metrics.json", {r: v for r, v in values.items() if v or r in runs})
    _write_plots(folder / "plots", table)
    return Results(table, tests)


def _failing_metrics(summary: Summary) -> dict[str, str]:
    """A note for each metric on which the data set's own stories don't beat every control."""
    notes = {}
    for name, human in summary.estimates.get(controls.HUMAN, {}).items():
        metric = summary.metrics[name]
        sign = -1 if metric.lower_is_better else 1
        unbeaten = [
            f"{floor} ({found.value:.{metric.decimals}f})"
            for floor in controls.FLOORS
            if (found := summary.estimates.get(floor, {}).get(name))
            and sign * human.value <= sign * found.value
        ]
        if unbeaten and metric.must_beat_controls:
            notes[name] = (
                f"{FLAG} {metric.heading} fails its own controls on this data: the data set's "
                f"stories ({human.value:.{metric.decimals}f}) don't beat {' or '.join(unbeaten)}."
            )
    return notes


def _write_plots(target: Path, table: Table) -> None:
    """A file per metric, since `dvc plots` fails on a column that only some data sets give."""
    with atomic(target) as folder:
        folder.mkdir()
        for metric in table.headings.keys() & _PLOTTED:
            rows = [
                {"system": row, "score": round(estimates[metric].value, _DECIMALS)}
                for row, estimates in table.rows.items()
                if metric in estimates and not row.startswith(controls.WRONG_IMAGES)
            ]
            write_json(folder / f"{metric}.json", rows)


def _mean_bleu(sums: np.ndarray) -> np.ndarray:
    return np.mean([bleu.value(size, sums) for size in (1, 2, 3, 4)], axis=0)


def wrong_images_row(run: str) -> str:
    return f"{controls.WRONG_IMAGES}_{run}"


def _rows(runs: dict[str, list[Scores]], shared: Scores) -> Rows:
    for run, seeds in runs.items():
        if any((seed.signature, seed.ids) != (shared.signature, shared.ids) for seed in seeds):
            raise InputError(
                f"the scores of {run} and of the controls come from different settings or data.",
                "Run `dvc repro` to score them all alike.",
            )
    rows = {run: [seed.statistics[run] for seed in seeds] for run, seeds in runs.items()}
    for run, seeds in runs.items():
        if controls.WRONG_IMAGES in seeds[0].statistics:
            rows[wrong_images_row(run)] = [seed.statistics[controls.WRONG_IMAGES] for seed in seeds]
    return rows | {name: [statistics] for name, statistics in shared.statistics.items()}
