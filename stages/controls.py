"""Score the controls that all runs share: a constant story, a held-out one, and CM's floors."""

from pathlib import Path

from vstory.core import paths
from vstory.core.settings import ScoreSettings
from vstory.data.records import Corpus
from vstory.pipeline.entry import stage, tracks_if_made
from vstory.scoring.runs import score_controls
from vstory.scoring.scores import write_scores

with stage() as params:
    settings, root = params.read("score", ScoreSettings), Path(params.read("corpus.dir", str))
    scores = score_controls(Corpus.read(paths.CORPUS), settings, tracks_if_made(), root=root)
    write_scores(paths.CONTROLS, scores)
