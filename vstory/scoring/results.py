"""The pipeline's results: every run beside its controls, and beside the papers' figures."""

import textwrap
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from itertools import combinations, zip_longest
from pathlib import Path

import numpy as np

from vstory.core.errors import InputError
from vstory.core.files import write_json, write_text
from vstory.metrics.base import Metric
from vstory.metrics.ngram.overlap import bleu
from vstory.scoring import controls, tables
from vstory.scoring.controls import Tests, wrong_images_row
from vstory.scoring.notes import SYNTHETIC_NOTE
from vstory.scoring.scores import Scores
from vstory.scoring.significance import LEVEL, Bootstrap, Estimate, Rows, Summary, as_json
from vstory.scoring.tables import Table

VERSION = 1

_DECIMALS = 4
_MEAN_BLEU = "mean_bleu"
_PLOTTED = {"bleu_4", "meteor", "cider", "cm", "cm_strict", "cm_tracked"}
_IN_TERMINAL = {*_PLOTTED, "cm_named", "xent_word", "xent_gap"}
_IN_TABLES = {*_IN_TERMINAL, "bleu_1", "bleu_2", "bleu_3", "rouge_l", "xent", "repetition"}
_TERMINAL_WIDTH = 110
_XENT_NOTES = {
    "xent": "xent is the references' cross-entropy in nats per token; lower is better. It is "
    "compared only between runs with the same vocabulary.",
    "xent_word": "xent/word is in nats per word, and compares between all runs that have it.",
    "xent_gap": "xent gap is xent with another story's pictures minus xent. The larger it is, the "
    "more a run uses its pictures.",
}


@dataclass(frozen=True)
class Results:
    table: Table
    tests: Tests
    brief: str = ""  # for the terminal


def summarise(
    runs: dict[str, list[Scores]],
    resamples: int,
    shared: Scores | None = None,
    fixed: Collection[str] = (),
) -> Summary:
    """Estimate each run over its seeds, beside its wrong images and any `shared` controls.

    A run's scores may be under any name. `fixed` runs depend on no seed.
    """
    first = shared or next(iter(runs.values()))[0]
    rows: Rows = {}
    wrong_rows: Rows = {}
    tokens = {}
    for run, seeds in runs.items():
        for seed in seeds:
            _require_alike(run, seed, first)
        rows[run] = [next(iter(seed.statistics.values())) for seed in seeds]
        if controls.WRONG_IMAGES in seeds[0].statistics:
            wrong_rows[wrong_images_row(run)] = [s.statistics[controls.WRONG_IMAGES] for s in seeds]
        if "xent" in rows[run][0]:
            counts = rows[run][0]["xent"][:, 1].tolist()
            tokens[run] = tokens[wrong_images_row(run)] = f"{seeds[0].vocabulary} {counts}"
    rows |= wrong_rows
    if shared:
        rows |= {name: [statistics] for name, statistics in shared.statistics.items()}
    metrics = first.columns | {_MEAN_BLEU: Metric("mean B", "bleu", formula=_mean_bleu)}
    fixed = {*fixed, *map(wrong_images_row, fixed), *controls.SHARED}
    return Summary(rows, metrics, Bootstrap(first.clusters, resamples), fixed, tokens)


def _require_alike(run: str, scores: Scores, other: Scores) -> None:
    """One table never mixes test sets, settings or two commits of a metric's model."""
    if (scores.signature, scores.ids) != (other.signature, other.ids):
        parts = zip_longest(scores.signature.split("|"), other.signature.split("|"))
        detail = next((f"{a} against {b}" for a, b in parts if a != b), "other test stories")
        raise InputError(
            f"the scores of {run} come from other settings or data than the rest: {detail}.",
            "Run `dvc repro --force --single-item score controls` to score them all alike.",
        )


def _mean_bleu(sums: np.ndarray) -> np.ndarray:
    return np.mean([bleu(order, sums) for order in (1, 2, 3, 4)], axis=0)


def write_results(
    folder: Path, runs: dict[str, list[Scores]], shared: Scores, resamples: int
) -> Results:
    """Write the metrics, the tests, the tables and the plots' data."""
    # All trained runs have the same seeds, so beside those a run with one is not trained.
    fixed = [run for run, seeds in runs.items() if len(seeds) == 1]
    summary = summarise(runs, resamples, shared, fixed)
    all_headings = summary.headings_of(runs)
    headings = {m: text for m, text in all_headings.items() if m in {*_IN_TABLES, *shared.added}}
    all_scores = [*(seed for seeds in runs.values() for seed in seeds), shared]
    notes = list(dict.fromkeys(note for scores in all_scores for note in scores.notes))
    notes += summary.scarcity_notes(runs, headings)
    notes += [note for metric, note in _XENT_NOTES.items() if metric in headings]
    metrics = dict(summary.metrics)
    if len(set(summary.tokens.values())) > 1:
        metrics["xent"] = replace(metrics["xent"], has_best=False)
    table = Table(
        headings=headings,
        rows=summary.estimates,
        signature=shared.signature,
        notes=notes,
        metrics=metrics,
        ranked=list(runs),
        leak=shared.leak,
    )
    tests = controls.control_tests(summary, runs)
    table = tables.explained(table, summary, tests, shared.protocol)
    brief = _brief(table, tests, {*_IN_TERMINAL, *shared.added}, folder)
    for first, second in combinations(runs, 2):
        tests[second][first] = summary.compare(second, first)

    about = {"version": VERSION, "signature": shared.signature, "notes": table.notes}
    figures = as_json({"systems": summary.estimates, "tests": tests})
    write_json(folder / "scores.json", about | {"flagged": table.flagged} | figures)
    write_text(folder / "table.txt", tables.as_text(table))
    write_text(folder / "table.tex", tables.as_latex(table))
    full = replace(table, intervals=True)
    write_text(folder / "table.md", tables.as_markdown(full))
    write_text(folder / "table.csv", tables.as_csv(replace(full, headings=all_headings)))
    _write_paper_tables(folder, table)
    values = {
        run: {m: round(e.value, _DECIMALS) for m, e in table.rows[run].items() if m in headings}
        for run in runs
    }
    write_json(folder / "metrics.json", values)
    _write_plots(folder / "plots", table)
    return Results(table, tests, brief)


def _brief(table: Table, tests: Tests, headline: set[str], folder: Path) -> str:
    """The runs in the headline metrics, and the controls' verdict on each in words."""
    headings = {name: table.metrics[name].heading for name in table.headings if name in headline}
    names = [["run", *map(table.label, tests)]]
    grids: list[list[list[str]]] = []  # each is a list of columns that fit the terminal
    for metric, heading in headings.items():
        column = [heading, *(table.cell(run, metric).value for run in tests)]
        if not grids or len(_grid_of([*grids[-1], column]).partition("\n")[0]) > _TERMINAL_WIDTH:
            grids.append(list(names))
        grids[-1].append(column)
    # Every trained run has `xent`, whose test against the wrong images is that of the gap.
    judged = {name: text for name, text in headings.items() if name != "xent_word"}
    judged["xent"] = "xent"
    lines = [_verdict(run, tests, table, judged) for run in tests]
    if flagged := ", ".join(headings[metric] for metric in table.flagged if metric in headings):
        lines.append(f"Even the data set's stories don't beat the controls in {flagged}.")
    lines += [note for note in table.notes if note in (table.leak, SYNTHETIC_NOTE)]
    lines.append(f"{folder / 'table.md'} has the controls, the other metrics and the notes.")
    wrapped = (textwrap.fill(line, _TERMINAL_WIDTH, subsequent_indent="  ") for line in lines)
    return "\n\n".join([*map(_grid_of, grids), "\n".join(wrapped)])


def _grid_of(columns: list[list[str]]) -> str:
    return tables.text_grid([list(line) for line in zip(*columns, strict=True)])


def _verdict(run: str, tests: Tests, table: Table, headings: dict[str, str]) -> str:
    tested = {m for gaps in tests[run].values() for m, gap in gaps.items() if gap.is_testable}
    if tested.isdisjoint(headings):
        return f"{run}: there is too little test data to compare it with the controls."
    failures = []
    for letter, control in controls.WORDS.items():
        if lost := [h for m, h in headings.items() if letter in table.marked.get((run, m), "")]:
            failures.append(f"{control} ({', '.join(lost)})")
    verdict = f"does not beat {', or '.join(failures)}" if failures else "beats every control"
    return f"{run} {verdict} at p < {LEVEL}."


def _write_plots(folder: Path, table: Table) -> None:
    """A file per metric, since `dvc plots` fails on a column that only some data sets give."""
    folder.mkdir(exist_ok=True)
    for metric in _PLOTTED:
        if metric not in table.headings:
            (folder / f"{metric}.json").unlink(missing_ok=True)
            continue
        rows = [
            {"system": row, "score": round(estimates[metric].value, _DECIMALS)}
            for row, estimates in table.rows.items()
            if metric in estimates and not row.startswith(controls.WRONG_IMAGES)
        ]
        write_json(folder / f"{metric}.json", rows)


_VCL = "Hong et al., Visual Coherence Loss"
_ON_VWP = (
    "The published figures are on VWP's test split, whose stories and labels are not public. "
    "They are not results of this run, and don't compare with it directly."
)


@dataclass(frozen=True)
class _Published:
    title: str
    headings: dict[str, str]  # by metric
    rows: dict[str, tuple[float, ...]]  # by run, in the order of the headings
    note: str
    controls: dict[str, tuple[float, ...]] = field(default_factory=dict)


_PUBLISHED = (
    _Published(
        f"{_VCL}, Table 1: the baselines",
        {"cm": "CM"},
        {"seq2seq": (68.03,), "seq2seq_obj": (67.41,), "tapm": (67.33,), "tapm_obj": (67.99,)},
        f"{_ON_VWP} Its lower bound is given as {controls.SHUFFLED}, and can't be reproduced.",
        {controls.HUMAN: (73.65,), controls.SHUFFLED: (32.04,)},
    ),
    _Published(
        f"{_VCL}, Table 2: all models",
        {"cm": "CM", **{f"bleu_{n}": f"B-{n}" for n in (1, 2, 3, 4)}}
        | {"meteor": "M", "rouge_l": "R-L", "cider": "C"},
        {
            "seq2seq": (68.03, 38.65, 20.28, 9.78, 4.68, 31.64, 24.24, 1.66),
            "seq2seq_obj": (67.41, 40.65, 21.35, 10.20, 4.87, 31.69, 24.05, 1.85),
            "tapm": (67.33, 39.85, 21.70, 10.72, 5.19, 32.38, 25.09, 1.48),
            "tapm_obj": (67.99, 40.86, 22.13, 10.83, 5.25, 32.34, 24.91, 1.82),
            "vcl": (70.13, 46.83, 25.40, 12.41, 5.84, 33.40, 24.78, 3.55),
            "oracle": (74.00, 48.23, 26.26, 12.69, 6.01, 33.23, 24.94, 4.26),
        },
        _ON_VWP,
    ),
    _Published(
        f"{_VCL}, Table 5: character features",
        {"cm": "CM", _MEAN_BLEU: "B", "meteor": "M", "rouge_l": "R-L", "cider": "C"},
        {
            "vcl": (70.12, 22.66, 32.90, 24.88, 4.19),
            "vcl_body": (70.11, 22.16, 32.92, 24.64, 3.65),
            "vcl_insightface": (71.52, 21.34, 32.86, 24.36, 2.48),
        },
        f"{_ON_VWP} B is the mean of BLEU-1 to 4. The paper's Tables 2 and 5 come from different "
        "runs of vcl.",
    ),
    _Published(
        "Su et al., BERT-hLSTMs, Table 1",
        {"bleu_3": "BLEU-3", "cider": "CIDEr"},
        {
            "enc_dec": (19.58, 4.65),
            "enc_attn_dec": (19.73, 4.96),
            "hlstm": (21.67, 7.98),
            "bert_hlstm": (23.00, 8.37),
        },
        "The published figures are on 2,300 of VIST's test stories that the paper doesn't name. "
        "They are not results of this run, and don't compare with it directly. The paper says "
        "only BLEU; its figures are in the range of BLEU-3.",
    ),
)


def paper_tables(results: Table) -> dict[str, Table]:
    """The papers' tables that have any of the runs, with the published figures, by title."""
    return {
        paper.title: _beside(paper, results)
        for paper in _PUBLISHED
        if paper.rows.keys() & results.rows.keys()
    }


def _write_paper_tables(folder: Path, results: Table) -> None:
    papers = paper_tables(results).items()
    markdown = (f"## {title}\n\n{tables.as_markdown(table)}" for title, table in papers)
    write_text(folder / "papers.md", "\n".join(["# The papers' tables\n", *markdown]))
    latex = (f"% {title}\n{tables.as_latex(table)}" for title, table in papers)
    write_text(folder / "papers.tex", "\n".join(latex))


def _beside(paper: _Published, results: Table) -> Table:
    rows = {}
    for run, figures in (paper.rows | paper.controls).items():
        rows[run] = results.rows.get(run, {})
        rows[f"{run}, as published"] = {
            metric: Estimate(figure, None, None, None)
            for metric, figure in zip(paper.headings, figures, strict=True)
        }
    for control in controls.SHARED:
        if paper.headings.keys() & results.rows.get(control, {}).keys():
            rows.setdefault(control, results.rows[control])
    headings = tables.with_flags(paper.headings, results.flagged)
    return replace(results, headings=headings, rows=rows, notes=[paper.note, *results.notes])
