"""Where an unfinished training stands, so that a killed one goes on from there."""

import json
import logging
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path

from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from vstory.core.files import atomic, remove
from vstory.models.bundle import save_tensors
from vstory.training.curves import Losses, Point
from vstory.training.step import Stepper

log = logging.getLogger(__name__)

VERSION = 1


@dataclass
class History:
    steps: list[Losses] = field(default_factory=list)
    points: list[Point] = field(default_factory=list)  # where it was validated
    best_step: int = 0
    best_weights: dict[str, Tensor] = field(default_factory=dict)


class Checkpoints:
    """One file, named by all that shapes the weights: no other training can take it up."""

    def __init__(self, folder: Path, fingerprint: str, seconds: float) -> None:
        self._path = folder / f"{fingerprint}-v{VERSION}.safetensors"
        self._seconds, self._saved = seconds, time.monotonic()

    def is_due(self) -> bool:
        return time.monotonic() - self._saved >= self._seconds

    def save(self, model: nn.Module, stepper: Stepper, history: History) -> None:
        moments = stepper.optimiser.state_dict()["state"]
        groups = {"model": model.state_dict(), "best": history.best_weights, **moments}
        tensors = {f"{group}/{k}": v for group, each in groups.items() for k, v in each.items()}
        scaler = stepper.accelerator.scaler
        state = {
            "steps": history.steps,
            "points": list(map(asdict, history.points)),
            "best_step": history.best_step,
            "scaler": scaler and scaler.state_dict(),
        }
        for other in set(self._path.parent.glob("*")) - {self._path}:
            remove(other)
        with atomic(self._path) as scratch:
            save_tensors(scratch, tensors, {"state": json.dumps(state)})
        self._saved = time.monotonic()

    def restore(self, model: nn.Module, stepper: Stepper) -> History:
        """An empty history, if there is nothing to go on from."""
        if not self._path.exists():
            return History()
        groups: dict[str, dict[str, Tensor]] = {"best": {}}
        try:
            with safe_open(self._path, "pt") as file:
                state = json.loads(file.metadata()["state"])
                for key in file.keys():  # noqa: SIM118
                    group, _, name = key.partition("/")
                    groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
        except SafetensorError:
            log.warning("%s is damaged, so this training starts from its beginning.", self._path)
            return History()
        model.load_state_dict(groups.pop("model"))
        points = [Point(**point) for point in state["points"]]
        history = History(state["steps"], points, state["best_step"], groups.pop("best"))
        moments = {int(parameter): each for parameter, each in groups.items()}
        stepper.optimiser.load_state_dict(stepper.optimiser.state_dict() | {"state": moments})
        if state["scaler"]:
            stepper.accelerator.scaler.load_state_dict(state["scaler"])
        log.info("Resuming after step %d.", len(history.steps))
        return history
