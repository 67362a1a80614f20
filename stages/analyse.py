"""Analyse an LSTM run's first seed: python -m stages.analyse RUN."""

import sys

from vstory.core import paths
from vstory.core.devices import choose_hardware
from vstory.core.settings import RuntimeSettings
from vstory.data.records import Corpus
from vstory.models.bundle import load_bundle
from vstory.models.data import Features
from vstory.models.settings import DecodeSettings
from vstory.pipeline.analyses import analyse
from vstory.pipeline.entry import stage
from vstory.pipeline.plans import Plan
from vstory.report.analyses import write_analyses
from vstory.report.panels import write_panels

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
