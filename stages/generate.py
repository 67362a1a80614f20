"""Write a story for every test sequence: python -m stages.generate RUN SEED."""

import sys
from pathlib import Path

from vstory.core import paths
from vstory.core.files import write_json
from vstory.data.records import Corpus
from vstory.pipeline.entry import stage
from vstory.pipeline.plans import Plan
from vstory.report.panels import write_insight
from vstory.scoring.runs import import_predictions

with stage() as params:
    run, seed = sys.argv[1], int(sys.argv[2])
    if file := Plan.read(paths.plan(run)).recipe.run.predictions:
        corpus = Corpus.read(paths.CORPUS)
        import_predictions(Path(file).expanduser(), paths.stories(run, seed), corpus)
        write_json(paths.xent(run, seed), {"version": 1, "xent": {}})
        write_insight(paths.insight(run, seed), None)
    else:
        from vstory.pipeline.generating import generate_run  # it imports torch

        generate_run(run, seed, params)
