"""Score one run's stories, with the right images and the wrong: python -m stages.score RUN SEED."""

import sys
from pathlib import Path

from vstory.core import paths
from vstory.core.reading import read_json
from vstory.corpus.stored import Corpus
from vstory.experiment.entry import stage, tracks_if_made
from vstory.experiment.scoring import score_run, without_tracked_cm
from vstory.metrics.scores import write_scores
from vstory.metrics.settings import ScoreSettings
from vstory.models.settings import DecodeSettings, Run

with stage() as params:
    run, seed = sys.argv[1], int(sys.argv[2])
    settings = params.read("score", ScoreSettings)
    tracks, root = tracks_if_made(), Path(params.read("corpus.dir", str))
    corpus, xent = Corpus.read(paths.CORPUS), read_json(paths.xent(run, seed))["xent"]
    scores = score_run(
        run, paths.stories(run, seed), corpus, settings, tracks, xent=xent, root=root
    )
    if params.read(f"runs.{run}", Run).reads_tracks(params.read("decode", DecodeSettings)):
        scores = without_tracked_cm(run, scores)
    write_scores(paths.scores(run, seed), scores)
