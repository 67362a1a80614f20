"""Gather the scores into results/. Runs and seeds come from params: a glob would find old ones."""

from typing import Any

from vstory.core import paths
from vstory.experiment.entry import stage
from vstory.experiment.reporting import write_report_page
from vstory.metrics.scores import read_scores
from vstory.metrics.settings import ScoreSettings
from vstory.report.results import write_results
from vstory.report.tables import as_text

with stage() as params:
    seeds = params.read("seeds", list[int])
    runs = {
        run: [read_scores(paths.scores(run, seed)) for seed in seeds]
        for run in params.read("runs", dict[str, Any])
    }
    resamples = params.read("score", ScoreSettings).resamples
    results = write_results(paths.RESULTS, runs, read_scores(paths.CONTROLS), resamples)
    panels = [paths.PROBE_PANEL] if params.read("stages.probe", dict[str, Any]) else []
    panels += map(paths.analysis_panels, params.read("stages.analyse", list[str]))
    tracks = paths.TRACKS if params.read("stages.track", dict[str, Any]) else None
    write_report_page(results, runs, seeds, panels, tracks)
    print(as_text(results.table))
