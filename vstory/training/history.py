"""What a training has done so far: its curves, and the checkpoint from which it goes on."""

import json
import logging
import math
import os
import time
from collections import defaultdict
from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean

import pandas as pd
from accelerate.tracking import GeneralTracker, TensorBoardTracker, WandBTracker
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn
from torch.amp import GradScaler
from torch.optim import Optimizer

from vstory.core import paths
from vstory.core.batching import batched
from vstory.core.files import atomic, remove, write_text
from vstory.models.bundle import save_tensors
from vstory.models.settings import Recipe

log = logging.getLogger(__name__)


Metrics = dict[str, float]

_POINTS_PER_PHASE = 60
# `dvc plots` fails on a missing column, so these are written even where they are empty.
_PLOTTED = ("step", "phase", "train_loss", "val_loss", "val_xent", "val_ranking")


@dataclass(frozen=True)
class Point:
    step: int
    phase: str
    train: Metrics  # means since the point before
    val: Metrics

    def columns(self) -> Metrics:
        train = {f"train_{name}": value for name, value in self.train.items()}
        return train | {f"val_{name}": value for name, value in self.val.items()}


@dataclass
class History:
    steps: list[Metrics] = field(default_factory=list)  # the training losses of each step
    points: list[Point] = field(default_factory=list)  # one per validation
    best_step: int = 0
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    def training_points(self) -> list[Point]:
        """The training losses, more closely spaced than the validations are."""
        points, step = [], 0
        phase_ends = {point.phase: point.step for point in self.points}
        for phase, end in phase_ends.items():
            for group in batched(self.steps[step:end], math.ceil((end - step) / _POINTS_PER_PHASE)):
                step += len(group)
                points.append(Point(step, phase, means(group), {}))
        return points


def means(steps: list[Metrics]) -> Metrics:
    return {name: fmean(step[name] for step in steps if name in step) for name in steps[0]}


def write_curves(path: Path, points: list[Point]) -> None:
    table = pd.DataFrame({"step": p.step, "phase": p.phase} | p.columns() for p in points)
    table = table.reindex(columns=list(dict.fromkeys([*_PLOTTED, *table.columns])))
    write_text(path, table.to_csv(index=False, float_format="%.5f"))


def make_trackers(names: Collection[str], label: str, recipe: Recipe) -> list[GeneralTracker]:
    """The trackers that `compute.trackers` names. They show the training as `label`."""
    trackers = []
    if "tensorboard" in names:
        trackers.append(TensorBoardTracker(label, paths.SCRATCH / "tensorboard"))
    if "wandb" in names:
        project, settings = os.environ.get("WANDB_PROJECT", "vstory"), recipe.model_dump()
        trackers.append(WandBTracker(project, name=label, dir=paths.SCRATCH, config=settings))
    return trackers


class Checkpoints:
    """One file, named by all that shapes the weights, so that no other training takes it up."""

    def __init__(self, folder: Path, fingerprint: str, seconds: float) -> None:
        self._path = folder / f"{fingerprint}.safetensors"
        self._seconds = seconds
        self._saved_at = time.monotonic()

    def is_due(self) -> bool:
        return time.monotonic() - self._saved_at >= self._seconds

    def save(
        self, model: nn.Module, optimizer: Optimizer, scaler: GradScaler | None, history: History
    ) -> None:
        moments = optimizer.state_dict()["state"]  # by the parameter's number
        groups = {"model": model.state_dict(), "best": history.best_weights, **moments}
        tensors = {f"{group}/{k}": v for group in groups for k, v in groups[group].items()}
        state = {
            "steps": history.steps,
            "points": [asdict(point) for point in history.points],
            "best_step": history.best_step,
            "scaler": scaler.state_dict() if scaler else None,
        }
        for outdated in set(self._path.parent.glob("*")) - {self._path}:
            remove(outdated)
        with atomic(self._path) as scratch:
            save_tensors(scratch, tensors, {"state": json.dumps(state)})
        self._saved_at = time.monotonic()

    def restore(self, model: nn.Module, optimizer: Optimizer, scaler: GradScaler | None) -> History:
        """Load the checkpoint into these, and give its history, which is empty if there is none."""
        if not self._path.exists():
            return History()
        groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
        try:
            with safe_open(self._path, "pt") as file:
                state = json.loads(file.metadata()["state"])
                for key in file.keys():  # noqa: SIM118
                    group, _, name = key.partition("/")
                    groups[group][name] = file.get_tensor(key).clone()
        except SafetensorError:
            log.warning("%s is damaged, so this training starts from its beginning.", self._path)
            return History()
        model.load_state_dict(groups["model"])
        moments = {int(group): groups[group] for group in groups if group.isdigit()}
        optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
        if scaler:
            scaler.load_state_dict(state["scaler"])
        log.info("Resuming after step %d.", len(state["steps"]))
        points = [Point(**point) for point in state["points"]]
        return History(state["steps"], points, state["best_step"], groups["best"])
