"""Fit the tracker, and write its weights into the package: python -m benchmarks.tracker_fitting."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax

from benchmarks.tracker_data import Seen, see, see_drawn_films
from benchmarks.workload import DATA
from vstory.core.errors import command_line
from vstory.core.files import write_text
from vstory.telling.preprocessing import preprocessing
from vstory.vision.looks import (
    PARTS,
    Cues,
    FaceEvidence,
    Look,
    all_cues,
    face_evidence,
    figures_of,
    likeness,
)
from vstory.vision.tracker import FITTED, Fitted, Linker, Logistic, Term, context, link

_ROUNDS, _THRESHOLDS = 2, (0.25, 0.3, 0.35, 0.4, 0.45, 0.5)
_PARTS_OF_EACH, _WEIGHT_OF_A_PART = 3, 0.15  # see `lessons`


@dataclass(frozen=True)
class Lesson:
    cues: Cues
    images: np.ndarray
    faces: FaceEvidence | None
    same: np.ndarray
    counts: np.ndarray  # the pairs to learn from
    weight: float


def fit_parts(seen: list[Seen]) -> np.ndarray:
    """What a patch shows, learnt from where it lies around a detected face. No label is used."""
    rows = [
        (look.meaning[parts >= 0], parts[parts >= 0])
        for each in seen
        for frame in each.frames
        for look in frame
        if look.face and look.face.score >= 0.6 and (parts := _parts_around(look, frame)).size
    ]
    patches, parts = (np.concatenate(column) for column in zip(*rows, strict=True))
    inputs = np.column_stack([patches * 10, np.ones(len(patches))]).astype(np.float32)
    weights = np.bincount(parts)[parts] ** -0.5
    wanted = (np.eye(len(PARTS))[parts] * (weights / weights.sum())[:, None]).astype(np.float32)

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        matrix = flat.reshape(-1, len(PARTS)).astype(np.float32)
        scores = log_softmax(inputs @ matrix, axis=1)
        slope = inputs.T @ (np.exp(scores) * wanted.sum(1, keepdims=True) - wanted) + 6e-3 * matrix
        return float(3e-3 * flat @ flat - (wanted * scores).sum()), slope.ravel().astype(float)

    start = np.zeros(inputs.shape[1] * len(PARTS))
    found = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 60}).x
    matrix = found.reshape(-1, len(PARTS))
    return np.vstack([matrix[:-1] * 10, matrix[-1]]).round(3)


def _parts_around(look: Look, frame: list[Look]) -> np.ndarray:
    """Each patch's place in PARTS, or -1 where that is in doubt."""
    assert look.face
    (x, y), face, box = look.centres.T, look.face.box, look.box
    aside, down = (
        np.abs(x - (face.left + face.right) / 2) / face.height,
        (y - face.top) / face.height,
    )
    central = np.abs(x - (box.left + box.right) / 2) < 0.28 * box.width
    alone = np.ones(len(x), bool)
    for other in (each.box for each in frame if each is not look):
        alone &= (x < other.left) | (x > other.right) | (y < other.top) | (y > other.bottom)
    zones = [
        (aside > 0.9) & (down < 0.8) & alone,
        (aside < 0.3) & (down > 0.2) & (down < 0.95),
        (aside < 0.3) & (down > -0.3) & (down < 0.02),
        (down > 1.4) & central & alone,
    ]
    return np.select(zones, list(range(len(PARTS))), -1)


def lessons(seen: Seen, parts: np.ndarray, faces: bool) -> list[Lesson]:
    """The sequence, and some parts of it: users' albums may be shorter, or show one person."""
    looks = [look for frame in seen.frames for look in frame]
    images = np.repeat(np.arange(len(seen.frames)), [len(frame) for frame in seen.frames])
    who = np.array([label or "" for frame in seen.characters() for label in frame])
    if not (who != "").any():
        return []
    alike = likeness([figure for frame in seen.frames for figure in figures_of(frame, parts)])
    rng, found = np.random.default_rng(len(looks)), []
    picks = [np.ones(len(looks), bool)]
    for _ in range(_PARTS_OF_EACH):
        picks.append(np.isin(images, rng.permutation(np.unique(images))[: rng.integers(2, 5)]))
    picks.append(np.isin(who, rng.choice(who[who != ""], rng.integers(1, 3))))
    for number, pick in enumerate(picks):
        own, numbers, labels = [looks[n] for n in np.flatnonzero(pick)], images[pick], who[pick]
        counts = np.triu(np.outer(labels != "", labels != "") & (numbers[:, None] != numbers))
        if counts.any():
            cues = all_cues(
                {k: v[np.ix_(pick, pick)] for k, v in alike.items()}, own, numbers, faces
            )
            evidence, same = face_evidence(own) if faces else None, labels[:, None] == labels
            found.append(
                Lesson(cues, numbers, evidence, same, counts, _WEIGHT_OF_A_PART if number else 1)
            )
    return found


def fit_linker(taught: list[Lesson]) -> Linker:
    cues = [lesson.cues for lesson in taught]
    models = [_logistic(cues, taught, penalty=10)]
    for _ in range(_ROUNDS):
        cues = [
            context(models[-1].log_odds(each), lesson.images, lesson.faces)
            for each, lesson in zip(cues, taught, strict=True)
        ]
        models.append(_logistic(cues, taught, penalty=3))
    probs = [expit(models[-1].log_odds(each)) for each in cues]
    threshold = max(_THRESHOLDS, key=lambda threshold: _f1(probs, taught, threshold))
    return Linker(pairs=models[0], rounds=models[1:], threshold=threshold)


def _f1(probs: list[np.ndarray], taught: list[Lesson], threshold: float) -> float:
    right = both = 0.0
    for each, lesson in zip(probs, taught, strict=True):
        joined = np.zeros_like(lesson.same)
        for track in link(each, lesson.images, threshold):
            joined[np.ix_(track, track)] = True
        right += lesson.weight * (joined & lesson.same)[lesson.counts].sum()
        both += lesson.weight * (joined[lesson.counts].sum() + lesson.same[lesson.counts].sum())
    return 2 * right / both


def _logistic(cues: list[Cues], taught: list[Lesson], penalty: float) -> Logistic:
    """Ridge logistic regression on standardised cues, by Newton's method."""
    pairs = zip(cues, taught, strict=True)
    values = np.concatenate([np.stack([*c.values()], -1)[lesson.counts] for c, lesson in pairs])
    same = np.concatenate([lesson.same[lesson.counts] for lesson in taught])
    counts = np.concatenate([np.full(lesson.counts.sum(), lesson.weight) for lesson in taught])
    mean, spread = values.mean(0), values.std(0) + 1e-9
    inputs = np.column_stack([(values - mean) / spread, np.ones(len(values))])
    ridge, fit = np.diag([penalty] * len(mean) + [0]), np.zeros(len(mean) + 1)
    for _ in range(12):
        chance = expit(inputs @ fit)
        curvature = (inputs.T * counts * chance * (1 - chance)) @ inputs + ridge
        fit -= np.linalg.solve(curvature, inputs.T @ (counts * (chance - same)) + ridge @ fit)
    rows = np.column_stack([fit[:-1] / spread, values.min(0), values.max(0)]).round(4).tolist()
    return Logistic(
        bias=round(fit[-1] - fit[:-1] @ (mean / spread), 4),
        terms={
            n: Term(weight=w, low=a, high=b) for n, (w, a, b) in zip(cues[0], rows, strict=True)
        },
    )


def fit(real: list[Seen], drawn: list[Seen], encoder: str) -> Fitted:
    parts = fit_parts(real)
    return Fitted(
        encoder=encoder,
        parts=parts.tolist(),
        with_faces=fit_linker([x for each in real for x in lessons(each, parts, faces=True)]),
        without_faces=fit_linker(
            [x for each in real + drawn for x in lessons(each, parts, faces=False)]
        ),
    )


if __name__ == "__main__":
    with command_line():
        real, encoder = see(DATA / "vwp", preprocessing())
        write_text(FITTED, fit(real, see_drawn_films(), encoder).model_dump_json() + "\n")
