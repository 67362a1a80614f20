"""Gather the scores into results/. Runs and seeds come from params: a glob would find old ones."""

from pathlib import Path

from vstory.core import paths
from vstory.core.settings import ScoreSettings
from vstory.models.settings import DecodeSettings
from vstory.pipeline.entry import read_graph, seeds_by_run, stage, tracks_if_made
from vstory.pipeline.outputs import REPORT_FILES, keep_users_files, link_big_stores, note_outputs
from vstory.report.gathering import current_commit, settings_of, write_report_page
from vstory.scoring.results import write_results
from vstory.scoring.scores import read_scores

with stage() as params:
    keep_users_files(REPORT_FILES)  # which may have been edited during the run
    runs = {
        run: [read_scores(paths.scores(run, seed)) for seed in seeds]
        for run, seeds in seeds_by_run(params).items()
    }
    resamples = params.read("score", ScoreSettings).resamples
    results = write_results(paths.RESULTS, runs, read_scores(paths.CONTROLS), resamples)
    panels = [paths.PROBE_PANEL] if read_graph()["probe"] else []
    panels += map(paths.analysis_panels, read_graph()["analyse"])
    decode = params.read("decode", DecodeSettings).model_dump()
    write_report_page(
        results,
        runs,
        params.read("seeds", list[int]),
        panels,
        tracks_if_made(),
        settings={run: settings_of(run, decode) for run in runs},
        data_set=Path(params.read("corpus.dir", str)).name,
        commit=current_commit(),
    )
    note_outputs(REPORT_FILES)
    link_big_stores()
    print(results.brief)
