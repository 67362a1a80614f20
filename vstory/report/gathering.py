"""Making results/report.html from what the stages made."""

import base64
import gzip
import json
import logging
import subprocess
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass
from itertools import chain, product
from pathlib import Path
from typing import Any

from vstory.core import paths
from vstory.core.files import atomic
from vstory.core.images import CHARACTER_COLOURS
from vstory.core.reading import read_json
from vstory.data.appearances import read_tracks
from vstory.data.records import Corpus, Sequence
from vstory.report.curves import draw_charts, read_curves, run_colours
from vstory.report.embedding import json_in_script, read_thumbnails, template
from vstory.report.panels import Panel, read_insight, read_panels
from vstory.report.stories import ScoredStory, browser_data
from vstory.scoring.controls import DESCRIPTIONS, WRONG_IMAGES, wrong_images_row
from vstory.scoring.predictions import read_entries
from vstory.scoring.results import Results, paper_tables
from vstory.scoring.scores import Scores
from vstory.scoring.significance import LEVEL, Difference
from vstory.scoring.tables import MARK, Table

log = logging.getLogger(__name__)

DEPENDS_ON = ["page/*"]
_MOST_UNZIPPED = 1_000_000  # characters of JSON
_FIRST_CHOICES = ("cm", "cm_tracked", "meteor")  # for sorting and comparing stories


@dataclass(frozen=True)
class Gap:
    """A run's score minus a baseline's."""

    text: str
    verdict: str  # better or worse, if the difference is significant; else empty


def write_report_page(
    results: Results,
    runs: dict[str, list[Scores]],
    seeds: list[int],
    panels: list[Path],
    tracks: Path | None,
    *,
    settings: Mapping[str, Mapping[str, Any]] | None = None,
    data_set: str | None = None,
    commit: str | None = None,
) -> None:
    """Write the page. Stories and insights are the first seed's; the table and curves have all.

    `settings` holds each run's, nested as in params.yaml. A run that is not trained needs no files
    of curves or insights.
    """
    corpus, table = Corpus.read(paths.CORPUS), results.table
    sequences = corpus.sequences_in("test")
    tracked = read_tracks(tracks, sequences) if tracks else {}
    labelled = [s if s.appearances else tracked.get(s.id, s) for s in sequences]
    stories = {
        run: _scored_stories(run, seeds[0], scores[0], sequences, table.headings)
        for run, scores in runs.items()
    }
    pictures = dict(read_thumbnails(paths.THUMBNAILS))
    insights = {run: read_insight(paths.insight(run, seeds[0])) for run in runs}
    browser = browser_data(corpus, labelled, stories, {key: n for n, key in enumerate(pictures)})
    browser["metrics"] = _story_metrics(table, stories)
    browser["insights"] = {run: asdict(insight) for run, insight in insights.items() if insight}
    browser["colours"] = CHARACTER_COLOURS
    curves = [
        curve
        for run, seed in product(runs, seeds)
        for curve in read_curves(run, seed, paths.steps(run, seed), paths.curves(run, seed))
    ]
    flat = [_flattened(nested) for nested in (settings or {}).values()]
    controls = [row for row in table.rows if row not in runs]
    page = template("report/page", "report.html").generate(
        data_set=data_set,
        commit=commit,
        seeds=seeds[: max(map(len, runs.values()))],
        table=table,
        runs=list(results.tests),
        gaps=_gaps_by_baseline(results),
        controls={k: v for k, v in DESCRIPTIONS.items() if any(c.startswith(k) for c in controls)},
        wrong_images=WRONG_IMAGES,
        level=LEVEL,
        mark=MARK,
        browser=browser,
        curves=curves,
        charts=draw_charts(curves),
        colours=run_colours(curves),
        panels=[*(panel for path in panels for panel in read_panels(path)), *_paper_panels(table)],
        settings=settings,
        setting_rows={key: [run.get(key, "") for run in flat] for key in chain(*flat)},
        data=_zipped_if_long(json_in_script(browser)),
        pictures=json_in_script(list(pictures.values())),
    )
    with atomic(paths.PAGE) as path, path.open("w", encoding="utf-8", errors="replace") as file:
        file.writelines(page)
    log.info("Open %s to read the stories beside their pictures.", paths.PAGE)


def settings_of(run: str, decode: dict[str, Any]) -> dict[str, Any]:
    """A run's settings as it was trained, nested as in params.yaml."""
    recipe = read_json(paths.plan(run))["recipe"]
    entry = recipe["run"]
    if "predictions" in entry:
        return {"predictions": entry["predictions"]}
    sections = {entry["family"]: recipe["family"], entry["objective"]: recipe["objective"]}
    return entry | sections | {"decode": decode}


def current_commit() -> str | None:
    git = subprocess.run(["git", "rev-parse", "--short", "HEAD"], capture_output=True, text=True)
    return None if git.returncode else git.stdout.strip()


def _scored_stories(
    run: str, seed: int, scores: Scores, sequences: list[Sequence], metrics: Collection[str]
) -> dict[str, ScoredStory]:
    per_story = scores.per_story(run)
    if "|group:source|" in scores.signature:  # only a scene's first story was scored
        firsts = {sequence.scene: sequence.id for sequence in reversed(sequences)}
        per_story = {firsts[scene]: values for scene, values in per_story.items()}
    return {
        story.id: ScoredStory(
            story.passages or (story.text,),
            {name: value for name, value in per_story.get(story.id, {}).items() if name in metrics},
            story.names,
        )
        for story in read_entries(paths.stories(run, seed))
    }


def _story_metrics(table: Table, runs: dict[str, dict[str, ScoredStory]]) -> list[dict[str, Any]]:
    """The table's metrics that single stories have, the one to start with first."""
    scored = {name for run in runs.values() for story in run.values() for name in story.scores}
    return [
        {
            "name": name,
            "heading": table.headings[name],
            "lowerIsBetter": table.metrics[name].lower_is_better,
            "decimals": table.decimals(name),
        }
        for name in dict.fromkeys([*_FIRST_CHOICES, *table.headings])
        if name in scored
    ]


def _gaps_by_baseline(results: Results) -> dict[str, dict[str, dict[str, Gap]]]:
    """The gaps by baseline, run and metric. Runs come first, as the page opens on the first."""
    gaps: dict[str, dict[str, dict[str, Gap]]] = {run: {} for run in results.tests}
    for run, tests in results.tests.items():
        for row, differences in tests.items():
            baseline = WRONG_IMAGES if row == wrong_images_row(run) else row
            gaps.setdefault(baseline, {})[run] = _gaps(results.table, differences, 1)
            if row in results.tests:
                gaps[run][row] = _gaps(results.table, differences, -1)
    return {baseline: runs for baseline, runs in gaps.items() if runs}


def _gaps(table: Table, differences: dict[str, Difference], sign: int) -> dict[str, Gap]:
    gaps = {}
    for metric in table.headings.keys() & differences.keys():
        value, p = sign * differences[metric].value + 0.0, differences[metric].p  # no "-0.0"
        text, verdict = f"{value:+.{table.decimals(metric)}f}", ""
        if p is not None:
            text += "\np < .001" if p < 0.001 else f"\np = {p:.3f}".replace(" 0.", " .")
        if p is not None and p < LEVEL:
            verdict = "better" if (value < 0) == table.metrics[metric].lower_is_better else "worse"
        gaps[metric] = Gap(text, verdict)
    return gaps


def _paper_panels(scores: Table) -> list[Panel]:
    panels = []
    for title, table in paper_tables(scores).items():
        header, *rows = table.cells()
        notes = [note for note in (table.notes[0], table.leak) if note]
        panels.append(Panel(title, header, rows, notes, holds_figures=True))
    return panels


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """Each setting as text, by its dotted key."""
    flat: dict[str, str] = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            flat |= _flattened(value, f"{prefix}{key}.")
        elif isinstance(value, str):
            flat[f"{prefix}{key}"] = value
        else:
            flat[f"{prefix}{key}"] = json.dumps(value, ensure_ascii=False, default=str)
    return flat


def _zipped_if_long(text: str) -> str:
    """Turn long JSON into a JSON string of zipped base64. It costs a moment's wait on opening."""
    if len(text) <= _MOST_UNZIPPED:
        return text
    return json.dumps(base64.b64encode(gzip.compress(text.encode(), mtime=0)).decode())
