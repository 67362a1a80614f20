"""A study's findings and answers in each output format. A name is never read as markup."""

import csv
import io
import json
import re
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product

from tabulate import tabulate

from vstory.scoring.tables import escape_markdown, no_formula, p_value
from vstory.study.findings import Findings, Row
from vstory.study.formats import QUESTIONS, Key, Rater


@dataclass(frozen=True)
class _Layout:
    caption: str
    labels: tuple[str, ...]
    numbers: tuple[str, ...]


_PAIR = ("system", "against", "measure")
_TEST = "p: a paired randomisation test over films or albums."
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
        "Agreement, over the items with two raters or more. Cohen's kappa and Pearson's r are "
        "means over pairs of raters, weighted by their items.",
        ("measure",),
        ("raters", "items", "krippendorff_alpha", "fleiss_kappa", "cohen_kappa", "pearson_r"),
    ),
    "rater_pairs": _Layout(
        "Agreement of each two raters.",
        ("measure", "rater", "with"),
        ("items", "cohen_kappa", "pearson_r"),
    ),
    "raters": _Layout(
        "Raters.",
        ("rater",),
        ("finished", "items", "median_seconds", "checks_passed", "checks_failed"),
    ),
    "batches": _Layout(
        "Batches, and the raters who finished each.", ("batch",), ("items", "raters", "missing")
    ),
}
_HEADINGS = {
    **{share: f"{share} %" for share in ("win", "tie", "loss")},
    **{"fleiss_kappa": "Fleiss' kappa", "cohen_kappa": "Cohen's kappa", "pearson_r": "Pearson's r"},
    "krippendorff_alpha": "Krippendorff's alpha",
}
_ONE_DECIMAL = {"win", "tie", "loss", "too_few", "too_many", "wrong", "total", "median_seconds"}
_WITH_INTERVAL = ("win", "per_story", "difference", "krippendorff_alpha", "fleiss_kappa")


def _tables(
    findings: Findings, style: str, escape: Callable[[str], str] = str
) -> Iterator[tuple[str, str]]:
    """Each table's caption, and the table in one of tabulate's formats."""
    for name, rows in findings.tables.items():
        # With two raters, their pair only repeats the agreement of all.
        if not rows or (name == "rater_pairs" and len(findings.tables["raters"]) == 2):
            continue
        layout = _LAYOUTS[name]
        numbers = [column for column in layout.numbers if any(column in row for row in rows)]
        columns = [*layout.labels, *numbers]
        table = tabulate(
            [[escape(_cell(row, column)) for column in columns] for row in rows],
            [_HEADINGS.get(column, column.replace("_", " ")) for column in columns],
            style,
            disable_numparse=True,
            colalign=["left"] * len(layout.labels) + ["right"] * len(numbers),
        )
        has_intervals = any(f"{column}_low" in row for column in numbers for row in rows)
        yield layout.caption + (" In brackets: the 95% interval." if has_intervals else ""), table


def _cell(row: Row, column: str) -> str:
    value = row.get(column, "-")
    if not isinstance(value, float):
        text = "".join(c if c.isprintable() else "?" for c in " ".join(str(value).split()))
        return text.replace("_", " ") if column == "measure" else text
    if column == "p":
        return p_value(value)
    form = "z.1f" if column in _ONE_DECIMAL else "z.2f"
    if f"{column}_low" not in row:
        return f"{value:{form}}"
    return f"{value:{form}} ({row[f'{column}_low']:{form}}, {row[f'{column}_high']:{form}})"


def as_text(findings: Findings) -> str:
    tables = _tables(findings, "simple")
    return "\n".join(f"{textwrap.fill(caption, 100)}\n\n{table}\n" for caption, table in tables)


def as_markdown(findings: Findings) -> str:
    tables = _tables(findings, "pipe", escape_markdown)
    return "\n".join(f"{caption}\n\n{table}\n" for caption, table in tables)


def as_latex(findings: Findings) -> str:
    tables = _tables(findings, "latex_booktabs")
    text = "\n".join(f"% {caption}\n{table}\n" for caption, table in tables)
    # tabulate leaves these alone, but at the start of a row LaTeX reads [ and * as arguments.
    text = re.sub(r"[\[*]", r"{\g<0>}", text).replace("|", r"\textbar{}")
    return "% Needs \\usepackage{booktabs}.\n" + text


def as_csv(findings: Findings) -> str:
    """All tables under one header, with plain numbers. The column `table` tells them apart."""
    layouts = [_LAYOUTS[name] for name in findings.tables]
    labels = [column for layout in layouts for column in layout.labels]
    numbers = [column for layout in layouts for column in layout.numbers]
    bounds = [f"{n}_{end}" for n in numbers if n in _WITH_INTERVAL for end in ("low", "high")]
    return _csv_text(
        list(dict.fromkeys(["table", *labels, *numbers, *bounds])),
        [{"table": name, **row} for name, rows in findings.tables.items() for row in rows],
    )


def _csv_text(columns: list[str], rows: list[Row]) -> str:
    """CSV in which no text can act as a spreadsheet's formula."""
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writeheader()
    for row in rows:
        writer.writerow({c: no_formula(v) if isinstance(v, str) else v for c, v in row.items()})
    return text.getvalue()


def answers_csv(key: Key, raters: list[Rater]) -> str:
    """The export: a row per rater, item and question, with the systems named."""
    columns = ["rater", "batch", "item", "sequence", "source"]
    if key.kind == "pairwise":
        columns += ["system_a", "system_b", "question", "answer", "winner"]
    else:
        columns += ["system", "question", "answer", "marked", "passages", "finished"]
    rows = [row for rater in raters for row in _answer_rows(key, rater)]
    return _csv_text([*columns, "aligned", "seconds", "checks_failed", "consent"], rows)


def _answer_rows(key: Key, rater: Rater) -> Iterator[Row]:
    for (number, item), question in product(key.items.items(), QUESTIONS[key.kind]):
        saved = rater.batches.get(item.batch)
        if saved is None or question not in saved.ratings.get(number, {}):
            continue
        answer = saved.ratings[number][question]
        row: Row = {
            "rater": rater.name,
            "batch": item.batch,
            "item": int(number),
            "sequence": item.sequence,
            "source": item.source,
            "question": question,
            "aligned": "" if item.aligned is None else int(item.aligned),
            "seconds": saved.seconds.get(number, ""),
            "checks_failed": rater.checks.count(False),
            "consent": saved.consent or "",
        }
        if key.kind == "pairwise":
            a, b = item.systems
            row |= {"system_a": a, "system_b": b, "answer": answer}
            row["winner"] = {"A": a, "B": b}.get(answer, "")
        else:
            row |= {"system": item.systems[0], "answer": len(answer), "passages": item.passages}
            row |= {"marked": " ".join(map(str, answer)), "finished": int(number in rater.finished)}
        yield row


def as_json_text(findings: Findings) -> str:
    document = {"study": findings.study, "kind": findings.kind, **findings.tables}
    return json.dumps(document | {"notes": findings.notes}, indent=2, allow_nan=False) + "\n"


FORMATS: dict[str, Callable[[Findings], str]] = {
    "text": as_text,
    "markdown": as_markdown,
    "csv": as_csv,
    "latex": as_latex,
}
