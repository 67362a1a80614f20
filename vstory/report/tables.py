"""One table, as text for a terminal, Markdown, CSV or LaTeX. A name is never read as markup."""

import csv
import io
import re
import textwrap
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from tabulate import tabulate

from vstory.metrics.catalogue import Metric
from vstory.metrics.significance import Difference, Estimate

MARK = "*"
FLAG = "‡"  # on the heading of a metric that fails its own controls
LATEX_NEEDS = r"% Needs \usepackage{booktabs}."
_LATEX = {
    **{character: rf"\{character}" for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"},
    **{"[": "{[}", "]": "{]}", "*": "{*}"},  # after \\ these would be read as its arguments
    FLAG: r"$\ddagger$",
}
_NOTE_WIDTH = 100


@dataclass(frozen=True)
class Table:
    headings: Mapping[str, str]  # by metric
    rows: Mapping[str, Mapping[str, Estimate]]
    signature: str
    notes: list[str] = field(default_factory=list)
    intervals: bool = False
    marked: Collection[tuple[str, str]] = ()  # row and metric
    differences: Mapping[str, Mapping[str, Difference]] = field(default_factory=dict)  # by row
    metrics: Mapping[str, Metric] = field(default_factory=dict)
    flagged: Collection[str] = ()  # metrics

    def decimals(self, metric: str) -> int:
        return self.metrics[metric].decimals if metric in self.metrics else Metric.decimals

    def cells(self) -> list[list[str]]:
        """A row's interval and its p-value go on lines of their own, to keep the table narrow."""
        lines = [["system", *self.headings.values()]]
        for row, estimates in self.rows.items():
            found = [(estimates.get(metric), self.decimals(metric)) for metric in self.headings]
            marks = [MARK if (row, metric) in self.marked else "" for metric in self.headings]
            name = " ".join(row.split())
            lines.append([name, *(_value(*e) + mark for e, mark in zip(found, marks, strict=True))])
            if self.intervals:
                lines.append(["  95% interval", *(_interval(*e) for e in found)])
            if row in self.differences:
                lines.append(["  p", *(_p(self.differences[row].get(m)) for m in self.headings)])
        return lines

    def footer(self) -> list[str]:
        return [" ".join(line.split()) for line in (*self.notes, f"Signature: {self.signature}")]


def with_flags(headings: Mapping[str, str], flagged: Collection[str]) -> dict[str, str]:
    return {metric: text + FLAG * (metric in flagged) for metric, text in headings.items()}


def _value(estimate: Estimate | None, decimals: int) -> str:
    if estimate is None:
        return "-"
    spread = "" if estimate.spread is None else f" ± {estimate.spread:.{decimals}f}"
    return f"{estimate.value:.{decimals}f}{spread}"


def _interval(estimate: Estimate | None, decimals: int) -> str:
    if estimate is None or estimate.low is None:
        return ""
    return f"{estimate.low:.{decimals - 1}f}..{estimate.high:.{decimals - 1}f}"


def _p(difference: Difference | None) -> str:
    return "" if difference is None or difference.p is None else p_value(difference.p)


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def as_text(table: Table) -> str:
    *notes, signature = map(_printable, table.footer())
    return "\n".join([text_grid(table.cells()), "", *map(text_note, notes), signature]) + "\n"


def _grid(cells: list[list[str]], labels: int, style: str) -> str:
    """A header and its rows. The first `labels` columns hold names, and the others numbers."""
    sides = ["left" if n < labels else "right" for n in range(len(cells[0]))] if cells[1:] else None
    options: dict[str, Any] = {"disable_numparse": True, "preserve_whitespace": True}
    return tabulate(cells[1:], cells[0], style, colalign=sides, **options)


def text_grid(cells: list[list[str]], labels: int = 1) -> str:
    # A space in place of the mark keeps the digits in line.
    padded = [[_printable(c) + " " * (not c.endswith(MARK)) for c in line] for line in cells]
    return _grid(padded, labels, "simple")


def text_note(note: str) -> str:
    return textwrap.fill(_printable(note), _NOTE_WIDTH)


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)


def as_markdown(table: Table) -> str:
    return "\n\n".join([markdown_grid(table.cells()), *map(escape_markdown, table.footer())]) + "\n"


def markdown_grid(cells: list[list[str]], labels: int = 1) -> str:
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
    lines: list[dict[str, object]] = []
    for row, estimates in table.rows.items():
        line: dict[str, object] = {"system": no_formula(row)}
        for metric in table.headings:
            estimate, difference = estimates.get(metric), table.differences.get(row, {}).get(metric)
            line[metric] = estimate and estimate.value
            line |= {f"{metric}_{part}": estimate and getattr(estimate, part) for part in parts}
            if table.differences:
                line[f"{metric}_p"] = difference and difference.p
        if table.marked:
            marked = (metric for metric in table.headings if (row, metric) in table.marked)
            line["not_above_controls"] = " ".join(marked)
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
    comments = (f"% {line}" for line in table.footer())
    return "\n".join([LATEX_NEEDS, *comments, latex_grid(table.cells())]) + "\n"


def latex_grid(cells: list[list[str]], labels: int = 1) -> str:
    grid = _grid([[_latex(cell.strip()) for cell in line] for line in cells], labels, "latex_raw")
    for rule in ("toprule", "midrule", "bottomrule"):
        grid = grid.replace("\\hline", f"\\{rule}", 1)
    return "\n".join(" ".join(line.split()) for line in grid.splitlines())


def _latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in text)


FORMATS: dict[str, Callable[[Table], str]] = {
    "text": as_text,
    "markdown": as_markdown,
    "csv": as_csv,
    "latex": as_latex,
}
