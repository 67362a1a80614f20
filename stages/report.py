"""Gather the scores into results/. Runs and seeds come from params: a glob would find old ones."""

from pathlib import Path
from typing import Any

from vstory.core import paths
from vstory.experiment.entry import read_graph, stage, tracks_if_made
from vstory.experiment.reporting import current_commit, settings_of, write_report_page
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
    panels = [paths.PROBE_PANEL] if read_graph()["probe"] else []
    panels += map(paths.analysis_panels, read_graph()["analyse"])
    decode = params.read("decode", dict[str, Any])
    write_report_page(
        results,
        runs,
        seeds,
        panels,
        tracks_if_made(),
        settings={run: settings_of(run, decode) for run in runs},
        data_set=Path(params.read("corpus.dir", str)).name,
        commit=current_commit(),
    )
    print(as_text(results.table))
