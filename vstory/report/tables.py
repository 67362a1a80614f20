"""One table, as text for a terminal, Markdown, CSV or LaTeX. A name is never read as markup."""

import csv
import io
import re
import textwrap
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tabulate import tabulate

from vstory.metrics.catalogue import Metric
from vstory.metrics.significance import Difference, Estimate

STARS = (0.05, 0.01, 0.001)  # a star for each that p is below
MARK = "†"  # on a score that does not beat a control, with a letter for which
FLAG = "‡"  # on the heading of a metric that fails its own controls
LATEX_NEEDS = r"% Needs \usepackage{booktabs}."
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
    marked: Mapping[tuple[str, str], str] = field(
        default_factory=dict
    )  # letters, by row and metric
    differences: Mapping[str, Mapping[str, Difference]] = field(default_factory=dict)  # by row
    metrics: Mapping[str, Metric] = field(default_factory=dict)
    flagged: Collection[str] = ()  # metrics
    ranked: Collection[str] = ()  # the rows of which the best is in bold
    labels: Mapping[str, str] = field(default_factory=dict)  # by row
    pairs: Sequence[list[str]] = ()  # a second table, of differences
    caption: str | None = None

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
        gap = self.differences.get(row, {}).get(metric)
        return None if gap is None else gap.p_holm or gap.p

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
        notes = ["In brackets: 95% bootstrap intervals."] * (brackets and self.intervals)
        notes += [*self.notes, f"Signature: {self.signature}"]
        return [" ".join(line.split()) for line in notes]


def with_flags(headings: Mapping[str, str], flagged: Collection[str]) -> dict[str, str]:
    return {metric: text + FLAG * (metric in flagged) for metric, text in headings.items()}


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def as_text(table: Table) -> str:
    """A row's interval and its p-value go on lines of their own, to keep the table narrow."""
    cells = {row: [table.cell(row, metric) for metric in table.headings] for row in table.rows}
    room = [max(len(cell.marks) for cell in column) for column in zip(*cells.values(), strict=True)]

    def line(name: str, texts: list[str], marks: list[str] | None = None) -> list[str]:
        parts = zip(texts, marks or [""] * len(texts), room, strict=True)
        return [name, *(text + mark.ljust(width) for text, mark, width in parts)]

    lines = [line("system", list(table.headings.values()))]
    for row, each in cells.items():
        lines.append(line(table.label(row), [c.value for c in each], [c.marks for c in each]))
        if table.intervals:
            lines.append(line("  95% interval", ["..".join(cell.interval) for cell in each]))
        if row in table.differences:
            ps = (table.p(row, metric) for metric in table.headings)
            lines.append(line("  p", ["" if p is None else p_value(p) for p in ps]))
    *notes, signature = map(_printable, table.footer())
    grids = [text_grid(lines), *([text_grid(table.pairs, 2)] if table.pairs else [])]
    return "\n".join(["\n\n".join(grids), "", *map(text_note, notes), signature]) + "\n"


def _grid(cells: Sequence[list[str]], labels: int, style: str) -> str:
    """A header and its rows. The first `labels` columns hold names, and the others numbers."""
    sides = ["left" if n < labels else "right" for n in range(len(cells[0]))] if cells[1:] else None
    options: dict[str, Any] = {"disable_numparse": True, "preserve_whitespace": True}
    return tabulate(cells[1:], cells[0], style, colalign=sides, **options)


def text_grid(cells: Sequence[list[str]], labels: int = 1) -> str:
    return _grid([list(map(_printable, line)) for line in cells], labels, "simple")


def text_note(note: str) -> str:
    return textwrap.fill(_printable(note), _NOTE_WIDTH)


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)


def as_markdown(table: Table) -> str:
    def draw(cell: Cell) -> str:
        value = f"**{cell.value}**" if cell.is_best else cell.value
        interval = f" [{', '.join(cell.interval)}]" if cell.interval else ""
        return value + escape_markdown(cell.marks) + interval

    parts = [escape_markdown(" ".join(table.caption.split()))] if table.caption else []
    parts.append(re.sub(" +", " ", _grid(table.lines(escape_markdown, draw), 1, "pipe")))
    parts += [markdown_grid(table.pairs, 2)] if table.pairs else []
    return "\n\n".join([*parts, *map(escape_markdown, table.footer(brackets=True))]) + "\n"


def markdown_grid(cells: Sequence[list[str]], labels: int = 1) -> str:
    escaped = [[escape_markdown(" ".join(cell.split())) for cell in line] for line in cells]
    return re.sub(" +", " ", _grid(escaped, labels, "pipe"))


def escape_markdown(text: str) -> str:
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"[\\`*|\[\]~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def as_csv(table: Table) -> str:
    """One line per system, with plain numbers, for programs and spreadsheets."""
    parts = ["low", "high"] if table.intervals else []
    if any(e.spread is not None for row in table.rows.values() for e in row.values()):
        parts.append("spread")
    is_holm = any(gap.p_holm for gaps in table.differences.values() for gap in gaps.values())
    lines: list[dict[str, object]] = []
    for row, estimates in table.rows.items():
        line: dict[str, object] = {"system": no_formula(table.label(row))}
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
        lines.append(line | {"signature": table.signature})
    text = io.StringIO()
    writer = csv.DictWriter(text, list(lines[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(lines)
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
        interval = rf" {{\scriptsize [{_signed(', '.join(cell.interval))}]}}" * bool(cell.interval)
        return value + (marks and f"$^{{{marks}}}$") + interval

    lines, is_ranked = table.lines(_latex, draw), [row in table.ranked for row in table.rows]
    if any(is_ranked) and not all(is_ranked) and is_ranked == sorted(is_ranked, reverse=True):
        first_control = lines[1 + sum(is_ranked)]
        first_control[0] = rf"\midrule {first_control[0]}"
    grids = [_tabular(lines, 1)]
    if table.pairs:
        grids.append(_tabular([[_signed(_latex(c)) for c in line] for line in table.pairs], 2))
    *notes, signature = table.footer(brackets=True)
    if table.caption is None:
        comments = (f"% {line}" for line in (*notes, signature))
        return "\n".join([LATEX_NEEDS, *comments, "\n\n".join(grids)]) + "\n"
    fit = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    caption = _latex(" ".join([*table.caption.split(), *notes]))
    parts = [r"% Needs \usepackage{booktabs,graphicx}.", f"% {signature}"]
    parts += [r"\begin{table*}[t]", r"\centering\small"]
    parts.append("\n\\par\\medskip\n".join(f"{fit}\n{grid}}}" for grid in grids))
    return "\n".join([*parts, rf"\caption{{{caption}}}", r"\end{table*}"]) + "\n"


def latex_grid(cells: Sequence[list[str]], labels: int = 1) -> str:
    return _tabular([[_latex(cell.strip()) for cell in line] for line in cells], labels)


def _tabular(cells: list[list[str]], labels: int) -> str:
    grid = _grid(cells, labels, "latex_raw")
    for rule in ("toprule", "midrule", "bottomrule"):
        grid = grid.replace("\\hline", f"\\{rule}", 1)
    return "\n".join(" ".join(line.split()) for line in grid.splitlines())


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
