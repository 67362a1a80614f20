"""Score the controls that all runs share: a constant story, a held-out one, and CM's floors."""

from pathlib import Path

from vstory.core import paths
from vstory.corpus.stored import Corpus
from vstory.experiment.entry import stage, tracks_if_made
from vstory.experiment.scoring import score_controls
from vstory.metrics.scores import write_scores
from vstory.metrics.settings import ScoreSettings

with stage() as params:
    settings, root = params.read("score", ScoreSettings), Path(params.read("corpus.dir", str))
    scores = score_controls(Corpus.read(paths.CORPUS), settings, tracks_if_made(), root=root)
    write_scores(paths.CONTROLS, scores)
