"""What the page adds to the table of scores: tests against any baseline, and explanations."""

from dataclasses import dataclass
from typing import Any

from vstory.metrics import controls
from vstory.metrics.significance import LEVEL, Difference
from vstory.report.results import Results, wrong_images_row
from vstory.report.tables import Table

_FIRST_CHOICES = ("cm", "cm_tracked", "meteor")  # for sorting and comparing stories


@dataclass(frozen=True)
class Gap:
    """A run's score minus a baseline's."""

    text: str
    verdict: str  # better or worse, if the difference is significant; else empty


def gaps(results: Results) -> dict[str, dict[str, dict[str, Gap]]]:
    """By baseline, run and metric. Runs come first, so that the page opens on the first run."""
    found: dict[str, dict[str, dict[str, Gap]]] = {run: {} for run in results.tests}
    for run, tests in results.tests.items():
        for row, differences in tests.items():
            baseline = controls.WRONG_IMAGES if row == wrong_images_row(run) else row
            found.setdefault(baseline, {})[run] = _gaps(results.table, differences, 1)
            if row in results.tests:
                found[run][row] = _gaps(results.table, differences, -1)
    return {baseline: runs for baseline, runs in found.items() if runs}


def _gaps(table: Table, differences: dict[str, Difference], sign: int) -> dict[str, Gap]:
    found = {}
    for metric in table.headings.keys() & differences.keys():
        value, p = sign * differences[metric].value + 0.0, differences[metric].p  # no "-0.0"
        text, verdict = f"{value:+.{table.decimals(metric)}f}", ""
        if p is not None:
            text += "\np < .001" if p < 0.001 else f"\np = {p:.3f}".replace(" 0.", " .")
        if p is not None and p < LEVEL:
            verdict = "better" if (value < 0) == table.metrics[metric].lower_is_better else "worse"
        found[metric] = Gap(text, verdict)
    return found


def explained_controls(results: Results) -> dict[str, str]:
    """A sentence on each kind of control that the table has."""
    rows = [row for row in results.table.rows if row not in results.tests]
    return {
        name: text
        for name, text in controls.DESCRIPTIONS.items()
        if any(r.startswith(name) for r in rows)
    }


def story_metrics(table: Table, scored: set[str]) -> list[dict[str, Any]]:
    """The table's metrics that single stories have, the one to start with first."""
    names = [name for name in (*_FIRST_CHOICES, *table.headings) if name in scored]
    return [
        {
            "name": name,
            "heading": table.headings[name],
            "lowerIsBetter": table.metrics[name].lower_is_better,
            "decimals": table.decimals(name),
        }
        for name in dict.fromkeys(names)
    ]
