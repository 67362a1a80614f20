"""Score one run's stories, with the right images and the wrong: python -m stages.score RUN SEED."""

import sys
from pathlib import Path

from vstory.core import paths
from vstory.core.reading import read_json
from vstory.core.settings import ScoreSettings
from vstory.data.records import Corpus
from vstory.models.settings import DecodeSettings, Run
from vstory.pipeline.entry import stage, tracks_if_made
from vstory.scoring.runs import score_run, without_tracked_cm
from vstory.scoring.scores import write_scores

with stage() as params:
    run, seed = sys.argv[1], int(sys.argv[2])
    settings = params.read("score", ScoreSettings)
    tracks, root = tracks_if_made(), Path(params.read("corpus.dir", str))
    corpus, xent_file = Corpus.read(paths.CORPUS), paths.xent(run, seed)
    xent = read_json(xent_file)["xent"] if xent_file.exists() else {}
    scores = score_run(
        run, paths.stories(run, seed), corpus, settings, tracks, xent=xent, root=root
    )
    if params.read(f"runs.{run}", Run).reads_tracks(params.read("decode", DecodeSettings)):
        scores = without_tracked_cm(run, scores)
    write_scores(paths.scores(run, seed), scores)
