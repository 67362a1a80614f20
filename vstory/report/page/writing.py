"""Filling in the page's template."""

import base64
import gzip
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from vstory.core.files import atomic
from vstory.metrics.controls import WRONG_IMAGES
from vstory.metrics.significance import LEVEL
from vstory.report.colours import CHARACTERS
from vstory.report.embedding import json_in_script
from vstory.report.insights import Insight
from vstory.report.page.curves import Curve, draw_charts, run_colours
from vstory.report.page.scores import explained_controls, gaps, story_metrics
from vstory.report.panels import Panel
from vstory.report.papers import paper_tables
from vstory.report.results import Results
from vstory.report.tables import MARK

DEPENDS_ON = ["*.html", "*.css", "*.js"]
_MOST_UNZIPPED = 1_000_000  # characters of JSON


@dataclass(frozen=True)
class Report:
    results: Results
    seeds: list[int]
    browser: dict[str, Any]
    pictures: list[str]  # data: URLs, which the browser decodes only for the stories in view
    curves: list[Curve]
    panels: list[Panel]
    insights: dict[str, Insight]
    settings: Mapping[str, Mapping[str, Any]]  # by run
    data_set: str | None
    commit: str | None


def write_page(path: Path, report: Report) -> None:
    loader = FileSystemLoader(Path(__file__).parent)
    templates = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    stories = (story for each in report.browser["sequences"] for story in each["stories"] if story)
    data = report.browser | {
        "metrics": story_metrics(report.results.table, {m for s in stories for m in s["scores"]}),
        "insights": {run: asdict(insight) for run, insight in report.insights.items()},
        "colours": CHARACTERS,
    }
    page = templates.get_template("report.html").generate(
        report=report,
        table=report.results.table,
        runs=list(report.results.tests),
        gaps=gaps(report.results),
        controls=explained_controls(report.results),
        wrong_images=WRONG_IMAGES,
        level=LEVEL,
        mark=MARK,
        browser=data,
        charts=draw_charts(report.curves),
        colours=run_colours(report.curves),
        panels=[*report.panels, *_paper_panels(report.results)],
        settings=_settings_rows(report.settings),
        data=_zipped_if_long(json_in_script(data)),
        pictures=json_in_script(report.pictures),
    )
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8", errors="replace") as file:
        file.writelines(page)


def _zipped_if_long(text: str) -> str:
    """Zipped JSON becomes a JSON string of base64. It costs a moment's wait on opening."""
    if len(text) <= _MOST_UNZIPPED:
        return text
    return json.dumps(base64.b64encode(gzip.compress(text.encode(), mtime=0)).decode())


def _settings_rows(settings: Mapping[str, Mapping[str, Any]]) -> dict[str, list[str]]:
    """Each dotted key's value in each run, or an empty text where the run has no such key."""
    runs = [_flattened(own) for own in settings.values()]
    keys = dict.fromkeys(key for own in runs for key in own)
    return {key: [own.get(key, "") for own in runs] for key in keys}


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            flat |= _flattened(value, f"{prefix}{key}.")
        else:
            shown = (
                value
                if isinstance(value, str)
                else json.dumps(value, ensure_ascii=False, default=str)
            )
            flat[f"{prefix}{key}"] = shown
    return flat


def _paper_panels(results: Results) -> list[Panel]:
    panels = []
    for title, table in paper_tables(results.table).items():
        header, *rows = table.cells()
        panels.append(Panel(title, header, rows, table.notes[:1], holds_figures=True))
    return panels
