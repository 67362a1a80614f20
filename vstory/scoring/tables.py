"""A table of scores with its marks, as text, Markdown, CSV or LaTeX.

A name is never read as markup.
"""

import csv
import io
import math
import re
import textwrap
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from tabulate import tabulate

from vstory.core.errors import counted
from vstory.metrics.base import Metric
from vstory.metrics.ngram.overlap import PROTOCOLS
from vstory.scoring import controls
from vstory.scoring.significance import LEVEL, Difference, Estimate, Pair, Summary

PairTests = Mapping[Pair, Mapping[str, Difference]]

STARS = (0.05, 0.01, 0.001)  # a star for each that p is below
MARK = "†"  # on a score that does not beat a control, with a letter for which
FLAG = "‡"  # on the heading of a metric that fails its own controls
_LATEX = {
    **{character: rf"\{character}" for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"},
    **{"[": "{[}", "]": "{]}", "*": "{*}"},  # after \\ these would be read as its arguments
    **{MARK: r"$\dagger$", FLAG: r"$\ddagger$"},
}
_NOTE_WIDTH = 100


class Cell(NamedTuple):
    """The parts of one score, as text."""

    value: str
    interval: tuple[str, ...] = ()
    stars: str = ""
    failed: str = ""  # the letters of the controls that it does not beat
    is_best: bool = False

    @property
    def marks(self) -> str:
        return self.stars + (self.failed and MARK + self.failed)


@dataclass(frozen=True)
class Table:
    headings: Mapping[str, str]  # by metric
    rows: Mapping[str, Mapping[str, Estimate]]
    signature: str
    notes: list[str] = field(default_factory=list)
    intervals: bool = False
    marked: Mapping[tuple[str, str], str] = field(default_factory=dict)  # by row and metric
    differences: Mapping[str, Mapping[str, Difference]] = field(default_factory=dict)  # by row
    metrics: Mapping[str, Metric] = field(default_factory=dict)
    flagged: Collection[str] = ()  # metrics
    ranked: Collection[str] = ()  # the rows of which the best is in bold
    labels: Mapping[str, str] = field(default_factory=dict)  # by row
    pairs: Sequence[list[str]] = ()  # a second table, of differences
    caption: str | None = None
    leak: str | None = None  # the first of the notes, which every format shows

    def decimals(self, metric: str) -> int:
        return self.metrics[metric].decimals if metric in self.metrics else Metric.decimals

    def label(self, row: str) -> str:
        return " ".join(self.labels.get(row, row).split())

    def best(self, metric: str) -> list[str]:
        """The ranked rows with the best score as it is printed, if there is a contest."""
        column = self.metrics.get(metric, Metric(metric, metric))
        scored = (row for row in self.ranked if metric in self.rows.get(row, {}))
        values = {row: round(self.rows[row][metric].value, column.decimals) for row in scored}
        if len(set(values.values())) < 2 or not column.has_best:
            return []
        best = (min if column.lower_is_better else max)(values.values())
        return [row for row, value in values.items() if value == best]

    def cell(self, row: str, metric: str) -> Cell:
        if (estimate := self.rows[row].get(metric)) is None:
            return Cell("-")
        decimals, p = self.decimals(metric), self.p(row, metric)
        spread = "" if estimate.spread is None else f" ± {estimate.spread:.{decimals}f}"
        ends = (estimate.low, estimate.high) if self.intervals else ()
        return Cell(
            f"{estimate.value:.{decimals}f}{spread}",
            tuple(f"{end:.{max(0, decimals - 1)}f}" for end in ends if end is not None),
            "*" * sum(p is not None and p < level for level in STARS),
            self.marked.get((row, metric), ""),
            row in self.best(metric),
        )

    def p(self, row: str, metric: str) -> float | None:
        if (gap := self.differences.get(row, {}).get(metric)) is None:
            return None
        return gap.p if gap.p_holm is None else gap.p_holm

    def lines(self, escape: Callable[[str], str], draw: Callable[[Cell], str]) -> list[list[str]]:
        """The header, and a line for each row."""
        return [
            [escape(text) for text in ("system", *self.headings.values())],
            *(
                [escape(self.label(row)), *(draw(self.cell(row, m)) for m in self.headings)]
                for row in self.rows
            ),
        ]

    def cells(self) -> list[list[str]]:
        """The lines as plain text, without intervals."""
        return self.lines(str, lambda cell: cell.value + cell.marks)

    def footer(self, brackets: bool = False) -> list[str]:
        notes = ["In brackets: 95% bootstrap intervals."] if brackets and self.intervals else []
        notes += [*self.notes, f"Signature: {self.signature}"]
        return [" ".join(line.split()) for line in notes]


def explained(table: Table, summary: Summary, tests: controls.Tests, protocol: str) -> Table:
    """Add the marks that the tests against the controls call for, and a note on each kind."""
    marked = controls.unbeaten_by_runs(summary, tests)
    flagged = controls.unbeaten_by_people(summary)
    shown = "".join(marked.get((row, m), "") for row in table.rows for m in table.headings)
    notes = [table.leak] if table.leak else []
    if legend := [f"{key}, {words}" for key, words in controls.WORDS.items() if key in shown]:
        notes.append(f"{MARK} Does not beat a control at p < {LEVEL}: {'; '.join(legend)}.")
    notes += table.notes
    for metric, fault in flagged.items():
        if (heading := table.headings.get(metric)) is not None:
            notes.append(f"{FLAG} {heading} fails its own controls on this data: {fault}.")
    if "meteor" in table.headings:
        notes.append(f"METEOR is version 1.5 with {PROTOCOLS[protocol].meteor.variant}.")
    if table.rows.get(controls.HUMAN, {}).keys() & {"bleu_1", "meteor", "rouge_l", "cider"}:
        notes.append(
            f"{table.label(controls.HUMAN)} is one of the data set's own stories. Its text scores "
            "have one reference fewer than the systems', and cover only the sequences that have "
            "several."
        )
    headings = with_flags(table.headings, flagged)
    return replace(table, headings=headings, notes=notes, marked=marked, flagged=list(flagged))


def starred(table: Table, tests: PairTests, baseline: str | None) -> Table:
    """Add stars against the baseline or, without one, to a score that beats all the others."""
    differences: dict[str, dict[str, Difference]] = {}
    if baseline is not None:
        claim = f"Differs from {table.label(baseline)}"
        differences = {row: dict(gaps) for (row, other), gaps in tests.items() if other == baseline}
    else:
        claim = "Beats every other system"
        for metric in (name for name in table.headings if table.metrics[name].has_best):
            gaps = {pair: tests[pair][metric] for pair in tests if metric in tests[pair]}
            losers = {pair[1] if gap.favours_first else pair[0] for pair, gap in gaps.items()}
            for winner in {row for pair in gaps for row in pair} - losers:
                wins = (gap for pair, gap in gaps.items() if winner in pair)
                closest = max(wins, key=lambda gap: math.inf if gap.p_holm is None else gap.p_holm)
                differences.setdefault(winner, {})[metric] = closest
    levels = ", ".join(f"{'*' * n} p < {level}" for n, level in enumerate(STARS, start=1))
    note = f"{claim}: {levels}, by paired approximate randomisation"
    if _is_corrected(tests.values()):
        note += f", with Holm's correction for {counted(len(tests), 'pair')}"
    return replace(table, differences=differences, notes=[f"{note}.", *table.notes])


def _is_corrected(tests: Iterable[Mapping[str, Difference]]) -> bool:
    return any(gap.p_holm is not None for gaps in tests for gap in gaps.values())


def pair_cells(table: Table, tests: PairTests) -> Sequence[list[str]]:
    """A line per pair: the first's score minus the second's, and the corrected p."""

    def cell(gap: Difference | None, metric: str) -> str:
        if gap is None:
            return "-"
        p = "" if gap.p_holm is None else f" ({p_value(gap.p_holm)})"
        return f"{gap.value:+.{table.decimals(metric)}f}{p}"

    return [
        ["system", "minus (p)", *table.headings.values()],
        *(
            [*map(table.label, pair), *(cell(gaps.get(m), m) for m in table.headings)]
            for pair, gaps in tests.items()
            if all(row in table.rows for row in pair)
        ),
    ]


def with_flags(headings: Mapping[str, str], flagged: Collection[str]) -> dict[str, str]:
    return {name: text + FLAG if name in flagged else text for name, text in headings.items()}


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def as_text(table: Table) -> str:
    """A row's interval and its p-value go on lines of their own, to keep the table narrow."""
    cells = {row: [table.cell(row, metric) for metric in table.headings] for row in table.rows}
    columns = zip(*cells.values(), strict=True)
    mark_widths = [max(len(cell.marks) for cell in column) for column in columns]

    def line(name: str, texts: list[str], marks: list[str] | None = None) -> list[str]:
        parts = zip(texts, marks or [""] * len(texts), mark_widths, strict=True)
        return [name, *(text + mark.ljust(width) for text, mark, width in parts)]

    lines = [line("system", list(table.headings.values()))]
    for row, scores in cells.items():
        lines.append(line(table.label(row), [c.value for c in scores], [c.marks for c in scores]))
        if any(cell.interval for cell in scores):
            lines.append(line("  95% interval", ["..".join(cell.interval) for cell in scores]))
        if row in table.differences:
            ps = (table.p(row, metric) for metric in table.headings)
            lines.append(line("  p", ["" if p is None else p_value(p) for p in ps]))
    *notes, signature = map(_printable, table.footer())
    notes = [textwrap.fill(note, _NOTE_WIDTH) for note in notes]
    grids = [text_grid(lines), *([text_grid(table.pairs, 2)] if table.pairs else [])]
    return "\n".join(["\n\n".join(grids), "", *notes, signature]) + "\n"


def _grid(cells: Sequence[list[str]], labels: int, style: str) -> str:
    """A header and its rows. The first `labels` columns hold names, and the others numbers."""
    sides = ["left" if n < labels else "right" for n in range(len(cells[0]))] if cells[1:] else None
    options: dict[str, Any] = {"disable_numparse": True, "preserve_whitespace": True}
    grid = tabulate(cells[1:], cells[0], style, colalign=sides, **options)
    return grid if style == "simple" else re.sub(" +", " ", grid)  # markup needs no padding


def text_grid(cells: Sequence[list[str]], labels: int = 1) -> str:
    return _grid([list(map(_printable, line)) for line in cells], labels, "simple")


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)


def as_markdown(table: Table) -> str:
    def draw(cell: Cell) -> str:
        value = f"**{cell.value}**" if cell.is_best else cell.value
        interval = f" [{', '.join(cell.interval)}]" if cell.interval else ""
        return value + escape_markdown(cell.marks) + interval

    parts = [escape_markdown(" ".join(table.caption.split()))] if table.caption else []
    parts.append(_grid(table.lines(escape_markdown, draw), 1, "pipe"))
    parts += [markdown_grid(table.pairs, 2)] if table.pairs else []
    return "\n\n".join([*parts, *map(escape_markdown, table.footer(brackets=True))]) + "\n"


def markdown_grid(cells: Sequence[list[str]], labels: int = 1) -> str:
    escaped = [[escape_markdown(" ".join(cell.split())) for cell in line] for line in cells]
    return _grid(escaped, labels, "pipe")


def escape_markdown(text: str) -> str:
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"[\\`*|\[\]~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def as_csv(table: Table) -> str:
    """One line per system, with plain numbers, for programs and spreadsheets."""
    parts = ["low", "high"] if table.intervals else []
    if any(e.spread is not None for row in table.rows.values() for e in row.values()):
        parts.append("spread")
    is_holm = _is_corrected(table.differences.values())
    lines: list[dict[str, object]] = []
    for row, estimates in table.rows.items():
        line: dict[str, object] = {"system": table.label(row)}
        for metric in table.headings:
            estimate, difference = estimates.get(metric), table.differences.get(row, {}).get(metric)
            line[metric] = estimate and estimate.value
            line |= {f"{metric}_{part}": estimate and getattr(estimate, part) for part in parts}
            if table.differences:
                line[f"{metric}_p"] = difference and difference.p
            if is_holm:
                line[f"{metric}_p_holm"] = difference and difference.p_holm
        if table.marked:
            marked = {m: table.marked[row, m] for m in table.headings if (row, m) in table.marked}
            line["not_above_controls"] = " ".join(marked)
            line["controls_not_beaten"] = " ".join(marked.values())
        if table.flagged:
            line["metrics_that_fail_controls"] = " ".join(table.flagged)
        if table.leak:
            line["leak"] = table.leak
        lines.append(line | {"signature": table.signature})
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(no_formula, lines[0]))
    for line in lines:
        writer.writerow(no_formula(c) if isinstance(c, str) else c for c in line.values())
    return text.getvalue()


def no_formula(text: str) -> str:
    text = " ".join(text.split())
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text


def as_latex(table: Table) -> str:
    """A bare tabular with its notes as comments. With a caption, a whole float that shows them."""

    def draw(cell: Cell) -> str:
        value = _signed(_latex(cell.value))
        value = rf"\textbf{{{value}}}" if cell.is_best else value
        marks = cell.stars + (cell.failed and rf"\dagger\mathrm{{{cell.failed}}}")
        interval = rf" {{\scriptsize [{_signed(', '.join(cell.interval))}]}}"
        return value + (f"$^{{{marks}}}$" if marks else "") + (interval if cell.interval else "")

    lines, is_ranked = table.lines(_latex, draw), [row in table.ranked for row in table.rows]
    if any(is_ranked) and not all(is_ranked) and is_ranked == sorted(is_ranked, reverse=True):
        first_control = lines[1 + sum(is_ranked)]
        first_control[0] = rf"\midrule {first_control[0]}"
    grids = [_tabular(lines, 1)]
    if table.pairs:
        grids.append(_tabular([[_signed(_latex(c)) for c in line] for line in table.pairs], 2))
    *notes, signature = table.footer(brackets=True)
    if table.caption is None:
        if table.leak:  # a comment would not reach the paper
            row = rf"\multicolumn{{{len(lines[0])}}}{{l}}{{\footnotesize {_latex(table.leak)}}} \\"
            grids[0] = grids[0].replace(r"\bottomrule", f"\\bottomrule\n{row}")
        comments = (f"% {line}" for line in (*notes, signature))
        return "\n".join([r"% Needs \usepackage{booktabs}.", *comments, "\n\n".join(grids)]) + "\n"
    fit = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    caption = _latex(" ".join([*table.caption.split(), *notes]))
    parts = [r"% Needs \usepackage{booktabs,graphicx}.", f"% {signature}"]
    parts += [r"\begin{table*}[t]", r"\centering\small"]
    parts.append("\n\\par\\medskip\n".join(f"{fit}\n{grid}}}" for grid in grids))
    return "\n".join([*parts, rf"\caption{{{caption}}}", r"\end{table*}"]) + "\n"


def _tabular(cells: list[list[str]], labels: int) -> str:
    grid = _grid(cells, labels, "latex_raw")
    for rule in ("toprule", "midrule", "bottomrule"):
        grid = grid.replace("\\hline", f"\\{rule}", 1)
    return grid.replace("\n ", "\n")


def _signed(text: str) -> str:
    return re.sub(r"(?<!\S)-(?=\d)", "$-$", text)


def _latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in text)


FORMATS: dict[str, Callable[[Table], str]] = {
    "text": as_text,
    "markdown": as_markdown,
    "csv": as_csv,
    "latex": as_latex,
}
