"""Score the controls that all runs share: a constant story, a held-out one, and CM's floors."""

from typing import Any

from vstory.core import paths
from vstory.corpus.stored import Corpus
from vstory.experiment.entry import stage
from vstory.experiment.scoring import score_controls
from vstory.metrics.scores import write_scores
from vstory.metrics.settings import ScoreSettings

with stage() as params:
    tracks = paths.TRACKS if params.read("stages.track", dict[str, Any]) else None
    scores = score_controls(Corpus.read(paths.CORPUS), params.read("score", ScoreSettings), tracks)
    write_scores(paths.CONTROLS, scores)
