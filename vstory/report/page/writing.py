"""Filling in the page's template."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from vstory.core.files import atomic
from vstory.metrics.significance import LEVEL, Difference
from vstory.report.colours import CHARACTERS
from vstory.report.embedding import json_in_script
from vstory.report.insights import Insight
from vstory.report.page.curves import Training, draw_training
from vstory.report.page.stories import picture_id
from vstory.report.panels import Panel
from vstory.report.papers import paper_tables
from vstory.report.results import Results, wrong_images_row

_WRONG_IMAGES = "itself on the wrong images"


@dataclass(frozen=True)
class Report:
    results: Results
    seeds: list[int]
    browser: dict[str, Any]
    trainings: dict[str, list[Training]]  # by run, for each seed
    panels: list[Panel]
    insights: dict[str, Insight]


def write_page(path: Path, report: Report, thumbnails: Iterable[tuple[str, str]]) -> None:
    """Pictures go in as inert text, which the browser decodes only for the stories in view."""
    loader = FileSystemLoader(Path(__file__).parent)
    templates = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    runs = list(report.results.tests)
    insights = {run: asdict(insight) for run, insight in report.insights.items()}
    page = templates.get_template("report.html").generate(
        table=report.results.table,
        runs=runs,
        seeds=report.seeds,
        tests=_tests(report.results),
        baselines=list(dict.fromkeys(b for each in _tests(report.results).values() for b in each)),
        level=LEVEL,
        browser=report.browser,
        curves={run: svg for run in runs if (svg := draw_training(report.trainings[run]))},
        panels=[*report.panels, *_paper_panels(report.results)],
        has_insights=bool(insights),
        data=json_in_script(report.browser | {"insights": insights, "colours": CHARACTERS}),
        pictures=((picture_id(key), url) for key, url in thumbnails),
    )
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8", errors="replace") as file:
        file.writelines(page)


def _tests(results: Results) -> dict[str, dict[str, dict[str, Difference]]]:
    """Each run against every other, its own wrong images, and the shared controls."""
    tests = {}
    for run, own in results.tests.items():
        met = {_WRONG_IMAGES if row == wrong_images_row(run) else row: d for row, d in own.items()}
        for other, theirs in results.tests.items():
            if run in theirs:
                met[other] = {m: replace(d, value=-d.value) for m, d in theirs[run].items()}
        tests[run] = met
    return tests


def _paper_panels(results: Results) -> list[Panel]:
    panels = []
    for title, table in paper_tables(results.table).items():
        header, *rows = table.cells()
        panels.append(Panel(title, header, rows, table.notes[:1], holds_figures=True))
    return panels
