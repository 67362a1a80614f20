"""The pipeline's results: every run beside its controls."""

from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

import numpy as np

from vstory.core.errors import InputError
from vstory.core.files import atomic, write_json, write_text
from vstory.metrics import controls
from vstory.metrics.catalogue import HEADLINE, Metric
from vstory.metrics.controls import wrong_images_row
from vstory.metrics.ngram import bleu
from vstory.metrics.scores import Scores
from vstory.metrics.significance import Bootstrap, Rows, Summary, as_json
from vstory.report.comparison import Tests, control_tests, explained
from vstory.report.papers import MEAN_BLEU, write_paper_tables
from vstory.report.tables import FORMATS, Table

VERSION = 1

_DECIMALS = 4
_PLOTTED = {"bleu_4", "meteor", "cider", "cm", "cm_strict", "cm_tracked"}
_XENT = (
    "xent is the references' cross-entropy in nats per token; lower is better. It compares only "
    "between runs with the same vocabulary."
)


@dataclass(frozen=True)
class Results:
    table: Table
    tests: Tests


def write_results(
    folder: Path, runs: dict[str, list[Scores]], shared: Scores, resamples: int
) -> Results:
    """Write the metrics, the tests, the tables and the plots' data."""
    metrics = shared.columns | {MEAN_BLEU: Metric("mean B", "bleu", formula=_mean_bleu)}
    shown = {*HEADLINE, *shared.added}
    summary = Summary(_rows(runs, shared), metrics, Bootstrap(shared.clusters, resamples))
    notes = list(dict.fromkeys(note for seeds in runs.values() for s in seeds for note in s.notes))
    notes += [_XENT] * ("xent" in summary.headings)
    headings = {metric: text for metric, text in summary.headings.items() if metric in shown}
    table = Table(headings, summary.estimates, shared.signature, notes, metrics=metrics)
    tests = control_tests(summary, runs)
    table = replace(explained(table, summary, tests, shared.protocol), ranked=list(runs))
    for first, second in combinations(runs, 2):
        tests[second][first] = summary.compare(second, first)

    about = {"version": VERSION, "signature": shared.signature, "notes": table.notes}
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
