"""A study's findings as text, Markdown, CSV, LaTeX or JSON. A name is never read as markup."""

import csv
import io
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from vstory.report import tables
from vstory.study.findings import Findings, Row


@dataclass(frozen=True)
class _Layout:
    caption: str
    labels: tuple[str, ...]
    numbers: tuple[str, ...]


_PAIR, _TEST = ("system", "against", "measure"), "p: a paired wild bootstrap over films or albums."
_LAYOUTS = {
    "wins": _Layout(
        f"Win rates. Every sequence weighs the same. {_TEST}",
        _PAIR,
        ("sequences", "votes", "win", "tie", "loss", "p"),
    ),
    "errors": _Layout(
        "Errors: the passages marked, averaged over raters and summed over stories.",
        ("system",),
        ("sequences", "too_few", "too_many", "wrong", "total", "per_story"),
    ),
    "differences": _Layout(
        f"Differences in errors per story. {_TEST}", _PAIR, ("sequences", "difference", "p")
    ),
    "agreement": _Layout(
        "Agreement. Fleiss' kappa covers the items that all rated; the others average pairs.",
        ("measure",),
        ("raters", "items", "fleiss_kappa", "cohen_kappa", "pearson_r"),
    ),
    "rater_pairs": _Layout(
        "Agreement of each two raters.",
        ("measure", "rater", "with"),
        ("items", "cohen_kappa", "pearson_r"),
    ),
    "raters": _Layout("Raters.", ("rater",), ("finished", "items")),
}
_HEADINGS = {
    **{share: f"{share} %" for share in ("win", "tie", "loss")},
    **{"fleiss_kappa": "Fleiss' kappa", "cohen_kappa": "Cohen's kappa", "pearson_r": "Pearson's r"},
}
_ONE_DECIMAL = {"win", "tie", "loss", "too_few", "too_many", "wrong", "total"}


def _grids(findings: Findings) -> Iterator[tuple[str, list[list[str]], int]]:
    """Each table's caption, its cells, and how many of its columns are labels."""
    for name, rows in findings.tables.items():
        # With two raters, their pair only repeats the agreement of all.
        if not rows or (name == "rater_pairs" and len(findings.tables["raters"]) == 2):
            continue
        layout = _LAYOUTS[name]
        columns = [*layout.labels, *layout.numbers]
        header = [_HEADINGS.get(column, column.replace("_", " ")) for column in columns]
        body = [[_cell(row, column) for column in columns] for row in rows]
        yield layout.caption, [header, *body], len(layout.labels)


def _cell(row: Row, column: str) -> str:
    value = row.get(column, "-")
    if not isinstance(value, float):
        text = " ".join(str(value).split())
        return text.replace("_", " ") if column == "measure" else text
    if column == "p":
        return tables.p_value(value)
    return f"{value:z.{1 if column in _ONE_DECIMAL else 2}f}"


def as_text(findings: Findings) -> str:
    return "\n".join(
        f"{tables.text_note(caption)}\n\n{tables.text_grid(cells, labels)}\n"
        for caption, cells, labels in _grids(findings)
    )


def as_markdown(findings: Findings) -> str:
    return "\n".join(
        f"{caption}\n\n{tables.markdown_grid(cells, labels)}\n"
        for caption, cells, labels in _grids(findings)
    )


def as_latex(findings: Findings) -> str:
    return f"{tables.LATEX_NEEDS}\n" + "\n".join(
        f"% {caption}\n{tables.latex_grid(cells, labels)}\n"
        for caption, cells, labels in _grids(findings)
    )


def as_csv(findings: Findings) -> str:
    """All tables under one header, with plain numbers. The column `table` tells them apart."""
    layouts = [_LAYOUTS[name] for name in findings.tables]
    labels = [column for layout in layouts for column in layout.labels]
    numbers = [column for layout in layouts for column in layout.numbers]
    text = io.StringIO()
    columns = list(dict.fromkeys(["table", *labels, *numbers]))
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writeheader()
    for name, rows in findings.tables.items():
        for row in rows:
            safe = {c: tables.no_formula(v) if isinstance(v, str) else v for c, v in row.items()}
            writer.writerow({"table": name, **safe})
    return text.getvalue()


def as_json_text(findings: Findings) -> str:
    document = {"study": findings.study, "kind": findings.kind, **findings.tables}
    return json.dumps(document | {"notes": findings.notes}, indent=2, allow_nan=False) + "\n"


FORMATS: dict[str, Callable[[Findings], str]] = {
    "text": as_text,
    "markdown": as_markdown,
    "csv": as_csv,
    "latex": as_latex,
}
