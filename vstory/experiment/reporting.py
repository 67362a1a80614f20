"""Collecting what the stages made for the report page."""

import logging
import subprocess
from collections.abc import Collection, Mapping
from itertools import product
from pathlib import Path
from typing import Any

from vstory.core import paths
from vstory.core.reading import read_json
from vstory.corpus.records import Sequence
from vstory.corpus.stored import Corpus
from vstory.corpus.tracks import read_tracks
from vstory.metrics.predictions import read_entries
from vstory.metrics.scores import Scores
from vstory.report.insights import read_insight
from vstory.report.page.curves import read_curves
from vstory.report.page.stories import ScoredStory, browser_data
from vstory.report.page.writing import Report, write_page
from vstory.report.panels import read_panels
from vstory.report.results import Results
from vstory.report.thumbnails import read_thumbnails

log = logging.getLogger(__name__)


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

    `settings` holds each run's, nested as in params.yaml. A run that is someone's predictions needs
    no files of curves or insights.
    """
    corpus = Corpus.read(paths.CORPUS)
    sequences = corpus.sequences_in("test")
    tracked = read_tracks(tracks, sequences) if tracks else {}
    shown = [each if each.appearances else tracked.get(each.id, each) for each in sequences]
    stories = {
        run: _scored_stories(run, seeds[0], scores[0], sequences, results.table.headings)
        for run, scores in runs.items()
    }
    pictures = dict(read_thumbnails(paths.THUMBNAILS))
    insights = {
        run: insight
        for run in runs
        if (path := paths.insight(run, seeds[0])).exists() and (insight := read_insight(path))
    }
    curves = [
        curve
        for run, seed in product(runs, seeds)
        for curve in read_curves(run, seed, paths.steps(run, seed), paths.curves(run, seed))
    ]
    report = Report(
        results=results,
        seeds=seeds,
        browser=browser_data(corpus, shown, stories, {key: n for n, key in enumerate(pictures)}),
        pictures=list(pictures.values()),
        curves=curves,
        panels=[panel for path in panels for panel in read_panels(path)],
        insights=insights,
        settings=settings or {},
        data_set=data_set,
        commit=commit,
    )
    write_page(paths.PAGE, report)
    log.info("Open %s to read the stories beside their pictures.", paths.PAGE)


def settings_of(run: str, decode: dict[str, Any]) -> dict[str, Any]:
    """A run's settings as it was trained, nested as in params.yaml."""
    recipe = read_json(paths.plan(run))["recipe"]
    own = recipe["run"]
    if "predictions" in own:
        return {"predictions": own["predictions"]}
    sections = {own["family"]: recipe["family"], own["objective"]: recipe["objective"]}
    return own | sections | {"decode": decode}


def current_commit() -> str | None:
    done = subprocess.run(["git", "rev-parse", "--short", "HEAD"], capture_output=True, text=True)
    return None if done.returncode else done.stdout.strip()


def _scored_stories(
    run: str, seed: int, scores: Scores, sequences: list[Sequence], metrics: Collection[str]
) -> dict[str, ScoredStory]:
    per_story = scores.per_story(run)
    if "|group:source|" in scores.signature:  # only a scene's first story was scored
        firsts = {each.scene: each.id for each in reversed(sequences)}
        per_story = {firsts[scene]: found for scene, found in per_story.items()}
    return {
        story.id: ScoredStory(
            story.passages or (story.text,),
            {name: value for name, value in per_story.get(story.id, {}).items() if name in metrics},
        )
        for story in read_entries(paths.stories(run, seed))
    }
