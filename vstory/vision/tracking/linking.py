"""From cues to tracks: each pair's odds, revised by what the other pairs say, then linked."""

from pathlib import Path

import numpy as np
from pydantic import BaseModel
from scipy.special import expit

from vstory.vision.tracking.cues import Cues

DEPENDS_ON = ["fitted.json"]
FITTED = Path(__file__).with_name(DEPENDS_ON[0])


class Term(BaseModel):
    weight: float
    low: float  # a cue counts only as far as the fitting saw it go
    high: float


class Logistic(BaseModel):
    bias: float
    terms: dict[str, Term]

    def log_odds(self, cues: Cues) -> np.ndarray:
        terms = [t.weight * cues[name].clip(t.low, t.high) for name, t in self.terms.items()]
        return self.bias + np.sum(terms, axis=0)


class Linker(BaseModel):
    pairs: Logistic
    rounds: list[Logistic]
    threshold: float

    def chances(
        self, cues: Cues, images: np.ndarray, faces: tuple[np.ndarray, np.ndarray] | None
    ) -> np.ndarray:
        log_odds = self.pairs.log_odds(cues)
        for revision in self.rounds:
            log_odds = revision.log_odds(context(log_odds, images, faces))
        return expit(log_odds)


class Fitted(BaseModel):
    """What `python -m benchmarks.tracker_fitting` wrote."""

    encoder: str  # the fingerprint of its weights
    parts: list[list[float]]
    with_faces: Linker
    without_faces: Linker


def context(
    log_odds: np.ndarray, images: np.ndarray, faces: tuple[np.ndarray, np.ndarray] | None
) -> Cues:
    """Nobody is in one image twice, and a friend's friend is a friend."""
    together = np.equal.outer(images, images) * 1.0
    itself = np.eye(len(images))
    odds = np.exp(log_odds.clip(-30, 30)) * (1 - together)
    rivals = (odds @ together - odds).clip(0)  # the row's other candidates in the column's image
    chances = odds / (1 + odds + rivals + rivals.T)
    beside = together - itself
    excluded = chances @ chances @ beside
    taken = np.log1p((chances.sum(1, keepdims=True) - chances).clip(0))
    cues = {
        "log_odds": log_odds,
        "most_rivalry": np.log1p(np.maximum(rivals, rivals.T)),
        "least_rivalry": np.log1p(np.minimum(rivals, rivals.T)),
        "best_go_between": np.stack([(row[:, None] * chances).max(0) for row in chances]),
        "go_betweens": np.log1p(chances @ chances),
        "seen_together": np.log1p(excluded + excluded.T),
        "most_taken": np.maximum(taken, taken.T),
        "least_taken": np.minimum(taken, taken.T),
        "same_companion": (beside @ chances @ beside).clip(0, 1),
    }
    if faces is not None:  # someone seen from behind borrows the face of their likely track
        near = chances + itself
        evidence, known = (near @ (each * (1 - itself)) @ near.T for each in faces)
        cues["borrowed_face"] = evidence / (known + 0.3)
    return cues


def link(chances: np.ndarray, images: np.ndarray, threshold: float) -> list[list[int]]:
    """Average linkage that never joins two boxes of one image. Tracks come in order."""
    sums = np.where(np.equal.outer(images, images), -np.inf, chances)
    tracks, sizes = {place: [place] for place in range(len(images))}, np.ones(len(images))
    while (means := sums / np.outer(sizes, sizes)).max() > threshold:
        first, second = sorted(divmod(int(means.argmax()), len(images)))
        sums[first] += sums[second]
        sums[:, first] += sums[:, second]
        sums[second] = sums[:, second] = -np.inf
        sizes[first] += sizes[second]
        tracks[first] += tracks.pop(second)
    return [sorted(track) for track in tracks.values()]
