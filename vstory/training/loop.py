"""The one training loop: phases, validation, and the best checkpoint kept."""

import logging
import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
from accelerate.utils import set_seed
from torch import Tensor
from tqdm import tqdm

from vstory.core.errors import InputError
from vstory.core.settings import ComputeSettings
from vstory.models.data import Example, Features
from vstory.models.losses import Phase
from vstory.models.settings import Schedule
from vstory.models.storyteller import Storyteller
from vstory.runtime.hardware import Hardware
from vstory.training.checkpoints import Checkpoints, History
from vstory.training.curves import Losses, Point, means
from vstory.training.feed import Feed, Share
from vstory.training.step import Stepper

log = logging.getLogger(__name__)

_GPU_WORKERS = 2

Measure = Callable[[Phase], Losses]  # more figures for a validation, such as its METEOR


class Trainer:
    def __init__(
        self,
        model: Storyteller,
        features: Features,
        schedule: Schedule,
        hardware: Hardware,
        seed: int,
        compute: ComputeSettings | None = None,
        checkpoints: Checkpoints | None = None,
        measure: Measure | None = None,
    ) -> None:
        self._model, self._features, self._schedule, self._seed = model, features, schedule, seed
        self._compute, self._checkpoints = compute or ComputeSettings(), checkpoints
        self._measure, self._stepper = measure, Stepper(model, schedule, hardware)
        self._accelerator = self._stepper.accelerator
        self._by_meteor = schedule.keep_best == "meteor"  # which `measure` must then give

    def fit(self, training: list[Example], validation: list[Example]) -> History:
        """Train, and leave the model with the last phase's best weights."""
        feeds = self._feed(training, self._seed), self._feed(validation, None)
        history = History()
        if self._checkpoints:
            history = self._checkpoints.restore(self._model, self._stepper)
            self._require_one_start(len(history.steps))
        phases, start = self._model.phases(), 0
        for phase in phases:
            steps = max(1, round(self._schedule.epochs * phase.share * len(feeds[0])))
            self._train(phase, range(start, start + steps), *feeds, history, phase is phases[-1])
            start += steps
        self._model.load_state_dict(history.best_weights)
        self._model.eval()
        best = self._best_loss(history)
        kept = f"METEOR of {-best:.2f}" if self._by_meteor else f"loss of {best:.3f}"
        log.info("Kept step %d, with a validation %s.", history.best_step, kept)
        return history

    def _require_one_start(self, step: int) -> None:
        steps = self._accelerator.gather(torch.tensor([step], device=self._accelerator.device))
        if (steps != step).any():
            raise InputError(
                f"the processes would go on from different steps: {steps.tolist()}.",
                "Run them in one shared folder, or copy data/scratch/train from the first machine.",
            )

    def _train(
        self,
        phase: Phase,
        steps: range,
        training: Feed,
        validation: Feed,
        history: History,
        keeps_best: bool,
    ) -> None:
        """What is left of one phase."""
        left = range(len(history.steps), steps.stop)
        if not left or self._has_stalled(history):
            return
        self._model.requires_grad_(True)
        for name in phase.frozen:
            self._model.get_submodule(name).requires_grad_(False)
        if left == steps:
            self._stepper.optimiser.state.clear()
        interval = math.ceil(self._schedule.validate_every * len(training))
        is_main, pending = self._accelerator.is_main_process, []
        shares = tqdm(
            self._read(training, left),
            f"train {phase.name}",
            len(steps),
            initial=len(steps) - len(left),
            mininterval=1,
            disable=not is_main,
        )
        for done, share in enumerate(shares, len(steps) - len(left) + 1):
            self._seed_dropout(steps.start + done)
            rate = self._schedule.learning_rate * rate_factor(self._schedule, len(steps), done - 1)
            pending.append(self._stepper.train(share, phase, rate))
            validates = done % interval == 0 or done == len(steps)
            saves = is_main and self._checkpoints is not None and self._checkpoints.is_due()
            if validates or saves:
                history.steps += map(_numbers, pending)
                pending.clear()
            if validates:
                self._validate(phase, validation, history, keeps_best)
            if saves and self._checkpoints:
                self._checkpoints.save(self._model, self._stepper, history)
            if validates and self._has_stalled(history):
                log.info("Stopping early: validation no longer improves.")
                return

    def _has_stalled(self, history: History) -> bool:
        """Whether `patience` validations have passed since the best one."""
        since = sum(point.step > history.best_step for point in history.points)
        return bool(history.best_step) and since >= (self._schedule.patience or math.inf)

    def _feed(self, examples: list[Example], seed: int | None) -> Feed:
        place = self._accelerator.process_index, self._accelerator.num_processes
        size, micro_batch = self._schedule.batch_size, self._compute.micro_batch
        return Feed(examples, self._features, size, seed, *place, micro_batch)

    def _read(self, feed: Feed, steps: range) -> Iterator[Share]:
        on_gpu, workers = self._accelerator.device.type == "cuda", self._compute.loader_workers
        return feed.read(steps, _GPU_WORKERS * on_gpu if workers is None else workers, on_gpu)

    def _seed_dropout(self, step: int) -> None:
        """Anew at each step, so that a checkpoint needs no generator's state."""
        entropy = np.random.SeedSequence([self._seed, step, self._accelerator.process_index])
        set_seed(int(entropy.generate_state(1)[0]))

    def _validate(self, phase: Phase, feed: Feed, history: History, keeps_best: bool) -> None:
        set_seed(0)  # so that points on the curve compare, whatever a model draws
        found = [
            (self._stepper.evaluate(share, phase), share.stories / len(feed.examples))
            for share in self._read(feed, range(len(feed)))
        ]
        names = dict.fromkeys(name for each, _ in found for name in each)
        losses = {n: float(sum(each.get(n, 0) * part for each, part in found)) for n in names}
        for name, value in self._measure(phase).items() if self._measure else ():
            # Each process measures alone, and all must agree on the best step.
            own = torch.tensor(value, device=self._accelerator.device)
            losses[name] = float(self._accelerator.reduce(own, "mean"))
        since = history.points[-1].step if history.points else 0
        point = Point(len(history.steps), phase.name, means(history.steps[since:]), losses)
        self._report(point)
        history.points.append(point)
        if keeps_best and self._deciding_loss(point) < self._best_loss(history):
            history.best_step = point.step
            weights = self._model.state_dict()
            history.best_weights = {k: v.to("cpu", copy=True) for k, v in weights.items()}

    def _deciding_loss(self, point: Point) -> float:
        if self._by_meteor:
            return -point.val["meteor"]
        return point.val.get("xent", point.val["loss"])

    def _best_loss(self, history: History) -> float:
        kept = (point for point in history.points if point.step == history.best_step)
        return next(map(self._deciding_loss, kept), math.inf)

    def _report(self, point: Point) -> None:
        if not all(map(math.isfinite, [*point.train.values(), *point.val.values()])):
            family = self._model.recipe.run.family
            raise InputError(
                f"training diverged: the loss is not finite by step {point.step}.",
                f"Lower {family}.train.learning_rate, or set runtime.precision: fp32.",
            )
        parts = ", ".join(f"{name} {value:.3f}" for name, value in point.val.items())
        with tqdm.external_write_mode():
            log.info(
                "step %d: training loss %.3f; validation %s", point.step, point.train["loss"], parts
            )


def rate_factor(schedule: Schedule, steps: int, step: int) -> float:
    if step < schedule.warmup_steps:
        return (step + 1) / schedule.warmup_steps
    if schedule.decay == "none":
        return 1
    return (steps - step) / max(1, steps - schedule.warmup_steps)


def _numbers(losses: dict[str, Tensor]) -> Losses:
    return {name: float(loss) for name, loss in losses.items()}
