"""Collecting what the stages made for the report page."""

import logging
from pathlib import Path

from vstory.core.reading import read_json_lines
from vstory.corpus.records import Sequence
from vstory.corpus.stored import Corpus
from vstory.corpus.tracks import read_tracks
from vstory.metrics.scores import Scores
from vstory.pipeline import paths
from vstory.report.insights import read_insight
from vstory.report.page.curves import Training, read_curve
from vstory.report.page.stories import Told, browser_data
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
) -> None:
    """Stories and insights are the first seed's; the table and the curves have all."""
    corpus = Corpus.read(paths.CORPUS)
    sequences = corpus.sequences_in("test")
    tracked = read_tracks(tracks, sequences) if tracks else {}
    shown = [each if each.appearances else tracked.get(each.id, each) for each in sequences]
    told = {run: _told(run, seeds[0], scores[0], sequences) for run, scores in runs.items()}
    insights = {run: read_insight(paths.insight(run, seeds[0])) for run in runs}
    report = Report(
        results,
        seeds,
        browser_data(corpus, shown, told),
        {run: [_training(run, seed) for seed in seeds] for run in runs},
        [panel for path in panels for panel in read_panels(path)],
        {run: insight for run, insight in insights.items() if insight},
    )
    write_page(paths.PAGE, report, read_thumbnails(paths.THUMBNAILS))
    log.info("Open %s to read the stories beside their pictures.", paths.PAGE)


def _told(run: str, seed: int, scores: Scores, sequences: list[Sequence]) -> dict[str, Told]:
    per_story = scores.per_story(run)
    if "|group:source|" in scores.signature:  # only a scene's first story was scored
        firsts = {each.scene: each.id for each in reversed(sequences)}
        per_story = {firsts[scene]: found for scene, found in per_story.items()}
    return {
        line["id"]: Told(line["passages"], per_story.get(line["id"], {}))
        for _, line in read_json_lines(paths.stories(run, seed))
    }


def _training(run: str, seed: int) -> Training:
    return Training(read_curve(paths.steps(run, seed)), read_curve(paths.curves(run, seed)))
