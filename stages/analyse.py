"""Analyse an LSTM run's first seed: python -m stages.analyse RUN."""

import sys

from vstory.analysis.lstm import analyse
from vstory.core import paths
from vstory.core.settings import RuntimeSettings
from vstory.corpus.stored import Corpus
from vstory.experiment.entry import stage
from vstory.experiment.plans import Plan
from vstory.models.bundle import load_bundle
from vstory.models.data import Features
from vstory.models.settings import DecodeSettings
from vstory.report.analyses import write_analyses
from vstory.report.panels import write_panels
from vstory.runtime.hardware import choose_hardware

with stage() as params:
    run, seed = sys.argv[1], params.read("seeds", list[int])[0]
    runtime = params.read("runtime", RuntimeSettings).model_copy(update={"precision": "fp32"})
    features = Features(Plan.read(paths.plan(run)).open_stores())
    analyses = analyse(
        run,
        load_bundle(paths.bundle(run, seed), features),
        features,
        Corpus.read(paths.CORPUS),
        params.read("decode", DecodeSettings),
        choose_hardware(runtime).device,
    )
    panels = write_analyses(paths.RESULTS / "analyses" / run, analyses)
    write_panels(paths.analysis_panels(run), panels)
