"""Loss curves, as the CSV that `dvc plots` draws."""

import csv
import io
import math
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from vstory.core.batching import batched
from vstory.core.files import write_text

Losses = dict[str, float]

_POINTS_PER_PHASE = 60


@dataclass(frozen=True)
class Point:
    step: int
    phase: str
    train: Losses  # means since the point before
    val: Losses


def means(steps: list[Losses]) -> Losses:
    return {name: fmean(step[name] for step in steps if name in step) for name in steps[0]}


def training_points(steps: list[Losses], validated: list[Point]) -> list[Point]:
    """The training losses, more closely spaced than validation is."""
    points, done = [], 0
    for phase, end in {point.phase: point.step for point in validated}.items():
        for group in batched(steps[done:end], math.ceil((end - done) / _POINTS_PER_PHASE)):
            done += len(group)
            points.append(Point(done, phase, means(group), {}))
    return points


def write_curves(path: Path, points: list[Point]) -> None:
    rows = [
        {"step": point.step, "phase": point.phase}
        | {f"train_{name}": f"{value:.5f}" for name, value in point.train.items()}
        | {f"val_{name}": f"{value:.5f}" for name, value in point.val.items()}
        for point in points
    ]
    text = io.StringIO()
    columns = ["step", "phase", "train_loss", *(c for row in rows for c in row), "val_loss"]
    table = csv.DictWriter(text, list(dict.fromkeys(columns)))
    table.writeheader()
    table.writerows(rows)
    write_text(path, text.getvalue())
