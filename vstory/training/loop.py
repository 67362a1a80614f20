"""The training loop of every storyteller.

`fit` runs the model's phases in turn, each with its own warm-up and fresh Adam moments. A phase
alternates `train_step` and `validate`, and the last phase's best weights are kept.

Apart from dropout's draws, a step gives the same result however its batch is split over
micro-batches and processes. A training that resumes from a checkpoint ends as an unbroken one.
"""

import logging
import math
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from datetime import timedelta

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs
from accelerate.tracking import GeneralTracker
from accelerate.utils import broadcast_object_list, gather_object, set_seed
from torch import Tensor
from torch.optim.lr_scheduler import LRScheduler
from tqdm import tqdm
from transformers import get_scheduler

from vstory.core.devices import Hardware
from vstory.core.errors import InputError, SettingError, counted
from vstory.core.settings import ComputeSettings
from vstory.models.data import Example, Features
from vstory.models.losses import Phase
from vstory.models.settings import Schedule
from vstory.models.storyteller import Storyteller, Term, TokenStoryteller
from vstory.training.batches import BatchDataset, RankBatch
from vstory.training.history import Checkpoints, History, Metrics, Point, means

log = logging.getLogger(__name__)

Measure = Callable[[Phase], Metrics]  # gives a validation further metrics, such as its METEOR


class Trainer:
    """Trains one model with AdamW, in this process or as one of a launcher's."""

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
        trackers: Sequence[GeneralTracker] = (),
    ) -> None:
        self.model, self.features, self.schedule, self.seed = model, features, schedule, seed
        self.checkpoints, self.measure = checkpoints, measure
        self.compute = compute or ComputeSettings()
        self.history = History()
        self.accelerator = Accelerator(
            cpu=hardware.device.type == "cpu",
            mixed_precision="no" if hardware.precision == "fp32" else hardware.precision,
            log_with=list(trackers) or None,
            kwargs_handlers=[
                # A phase leaves layers out, and so does a batch with no person in it.
                DistributedDataParallelKwargs(find_unused_parameters=True),
                # The other processes wait while the first runs `measure`.
                InitProcessGroupKwargs(timeout=timedelta(hours=2)),
            ],
        )
        self.parallel_model = self.accelerator.prepare(model)
        # What the model has frozen stays frozen.
        self.parameters = {name: p for name, p in model.named_parameters() if p.requires_grad}
        # One for all phases: in fp16, accelerate unscales the gradients once per optimizer.
        self.optimizer = self.accelerator.prepare(self._adamw())
        # Each step's losses wait here, on their device, so that the host need not wait for them.
        self.pending_losses: list[dict[str, Tensor]] = []

    def fit(self, training: list[Example], validation: list[Example]) -> History:
        """Train, and leave the model with the last phase's best weights."""
        train_data = self._dataset(training, shuffle_seed=self.seed)
        val_data = self._dataset(validation, shuffle_seed=None)
        plan = self._plan_phases(len(train_data))
        if self.checkpoints:
            self._resume(self.checkpoints)
        self.accelerator.init_trackers("vstory")
        for phase, steps in plan:
            self._train_phase(phase, steps, train_data, val_data)
        self.model.load_state_dict(self.history.best_weights)
        self.model.eval()
        name = self._deciding_metric(self.history.points[-1])
        log.info("Kept step %d, which has the best val_%s.", self.history.best_step, name)
        return self.history

    def _train_phase(
        self, phase: Phase, steps: range, train_data: BatchDataset, val_data: BatchDataset
    ) -> None:
        """Run what is left of a phase.

        `steps` are its batches' indices in the whole training, from 0. `done` and `step` are
        counts, so step 1 reads batch 0.
        """
        done = len(self.history.steps)
        interval = math.ceil(self.schedule.validate_every * len(train_data))
        validation_steps = {*steps[interval::interval], steps.stop}
        if done in validation_steps and done not in (point.step for point in self.history.points):
            self.validate(phase, val_data)  # the checkpoint was saved just before it
        if done >= steps.stop:
            return
        if done == steps.start:
            self.optimizer.state.clear()
        self._freeze(phase)
        scheduler = self._scheduler(len(steps), done - steps.start)
        is_main = self.accelerator.is_main_process
        batches = tqdm(
            self._load(train_data, range(done, steps.stop)),
            desc=f"train {phase.name}",
            total=len(steps),
            initial=done - steps.start,
            mininterval=1,
            disable=not is_main,
        )
        for step, batch in enumerate(batches, start=done + 1):
            if self._has_stalled():
                log.info("Stopping early: validation no longer improves.")
                break
            self._seed_dropout(step)
            self.pending_losses.append(self.train_step(batch, phase))
            scheduler.step()
            if is_main and self.checkpoints and self.checkpoints.is_due():
                self._save_checkpoint()
            if step in validation_steps:
                self.validate(phase, val_data)

    def train_step(self, batch: RankBatch, phase: Phase) -> dict[str, Tensor]:
        """Take one optimizer step, and give the whole batch's losses."""
        self.model.train()
        losses = self._batch_losses(batch, phase, backward=True)
        if self.schedule.clip_norm:
            self.accelerator.clip_grad_norm_(self.model.parameters(), self.schedule.clip_norm)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return losses

    @torch.no_grad()
    def validate(self, phase: Phase, data: BatchDataset) -> None:
        """Add a point to the curves, and copy the weights if they are the best so far."""
        history = self.history
        self._record_pending_losses()
        self.model.eval()
        set_seed(0)  # so that the points compare, whatever a model draws
        metrics: Metrics = defaultdict(float)
        for batch in self._load(data, range(len(data))):
            for name, loss in self._batch_losses(batch, phase, backward=False).items():
                metrics[name] += float(loss) * batch.stories / len(data.examples)
        since = history.points[-1].step if history.points else 0
        train = means(history.steps[since:])
        if not all(map(math.isfinite, [*train.values(), *metrics.values()])):
            raise InputError(
                f"training diverged: the loss is not finite by step {len(history.steps)}.",
                f"Lower {self._setting_path('learning_rate')}, or set runtime.precision: fp32.",
            )
        point = Point(len(history.steps), phase.name, train, {**metrics, **self._measure(phase)})
        history.points.append(point)
        if phase == self.model.phases()[-1] and self._is_best(point):
            history.best_step = point.step
            weights = self.model.state_dict()
            history.best_weights = {k: v.to("cpu", copy=True) for k, v in weights.items()}
        self.accelerator.log(point.columns(), point.step)
        columns = ", ".join(f"{name} {value:.3f}" for name, value in point.columns().items())
        with tqdm.external_write_mode():
            log.info("step %d: %s", point.step, columns)

    def _batch_losses(self, batch: RankBatch, phase: Phase, backward: bool) -> dict[str, Tensor]:
        """Run the micro-batches, and add up their losses as if the whole batch had run at once."""
        accelerator = self.accelerator
        model = self.parallel_model if backward else self.model
        totals: dict[str, Tensor] = defaultdict(lambda: torch.zeros((), device=accelerator.device))
        terms = self._terms(batch, phase)
        all_terms = gather_object([] if batch.is_filler else terms)  # of every process
        for micro_batch, micro_terms in zip(batch.micro_batches, terms, strict=True):
            is_last = micro_batch is batch.micro_batches[-1]
            with nullcontext() if is_last else accelerator.no_sync(model):
                losses = model(micro_batch.to(accelerator.device, non_blocking=True), phase)
                story_share = len(micro_batch.pictures.lengths) / batch.stories
                weighted = _weight_losses(losses, story_share, micro_terms, all_terms)
                if batch.is_filler:  # this process got no story, but must join in the backward pass
                    weighted = {name: loss * 0 for name, loss in weighted.items()}
                if backward:  # the processes' gradients are averaged, but these must add up
                    accelerator.backward(weighted["loss"] * accelerator.num_processes)
            for name, loss in weighted.items():
                totals[name] += loss.detach()
        sums = accelerator.reduce(torch.stack(list(totals.values())), "sum")
        return dict(zip(totals, sums, strict=True))

    def _terms(self, batch: RankBatch, phase: Phase) -> list[dict[str, Term]]:
        """Each micro-batch's terms. A batch that is not split needs none."""
        is_split = len(batch.micro_batches) > 1 or self.accelerator.num_processes > 1
        if is_split and isinstance(self.model, TokenStoryteller):
            return [self.model.terms(micro_batch, phase) for micro_batch in batch.micro_batches]
        return [{} for _ in batch.micro_batches]

    def _dataset(self, examples: list[Example], shuffle_seed: int | None) -> BatchDataset:
        return BatchDataset(
            examples,
            self.features,
            self.schedule.batch_size,
            shuffle_seed,
            rank=self.accelerator.process_index,
            processes=self.accelerator.num_processes,
            micro_batch=self.compute.micro_batch,
        )

    def _load(self, data: BatchDataset, steps: range) -> Iterator[RankBatch]:
        return data.load(steps, self.accelerator.device, self.compute.loader_workers)

    def _freeze(self, phase: Phase) -> None:
        for parameter in self.parameters.values():
            parameter.requires_grad_(True)
        for name in phase.frozen:
            self.model.get_submodule(name).requires_grad_(False)

    def _plan_phases(self, steps_per_epoch: int) -> list[tuple[Phase, range]]:
        """Give each phase its steps, and refuse a warm-up that would fill one."""
        plan, start = [], 0
        for phase in self.model.phases():
            count = max(1, round(self.schedule.epochs * phase.share * steps_per_epoch))
            if self._warmup_steps(count) >= count:
                raise SettingError(
                    self._setting_path("warmup_steps"),
                    f"is {self.schedule.warmup_steps}, but the phase '{phase.name}' has only "
                    f"{counted(count, 'step')}, so it would never reach its learning rate.",
                    "Set it to a share of the steps, such as 0.1, or train for more epochs.",
                )
            plan.append((phase, range(start, start + count)))
            start += count
        return plan

    def _warmup_steps(self, phase_steps: int) -> int:
        warmup = self.schedule.warmup_steps
        return int(warmup * phase_steps if warmup < 1 else warmup)

    def _adamw(self) -> torch.optim.AdamW:
        by_decay = defaultdict(list)
        for name, parameter in self.parameters.items():
            is_bias = name.rpartition(".")[2].startswith("bias")
            decays = self.schedule.decay_biases or not is_bias
            by_decay[self.schedule.weight_decay if decays else 0].append(parameter)
        groups = [{"params": group, "weight_decay": decay} for decay, group in by_decay.items()]
        return torch.optim.AdamW(groups, self.schedule.learning_rate, fused=True)

    def _scheduler(self, phase_steps: int, done: int) -> LRScheduler:
        """A phase's warm-up and decay, wound forward by the steps that are `done`."""
        name = "linear" if self.schedule.decay == "linear" else "constant_with_warmup"
        warmup = self._warmup_steps(phase_steps)
        scheduler = get_scheduler(name, self.optimizer, warmup, phase_steps)
        with warnings.catch_warnings(action="ignore"):  # that the optimizer has not stepped yet
            for _ in range(done):
                scheduler.step()
        return scheduler

    def _seed_dropout(self, step: int) -> None:
        """Seed anew at each step, so that a checkpoint needs no generator's state."""
        entropy = np.random.SeedSequence([self.seed, step, self.accelerator.process_index])
        set_seed(int(entropy.generate_state(1)[0]))

    def _measure(self, phase: Phase) -> Metrics:
        """Run `measure` in the first process, and tell the others."""
        metrics: Metrics = {}
        if self.measure and self.accelerator.is_main_process:
            try:
                metrics = self.measure(phase)
            except InputError:
                # METEOR's Java process may fail. The next run then starts at this validation.
                self._save_checkpoint()
                raise
        return broadcast_object_list([metrics])[0]

    def _deciding_metric(self, point: Point) -> str:
        if self.schedule.keep_best == "meteor":
            return "meteor"
        return "xent" if "xent" in point.val else "loss"

    def _is_best(self, point: Point) -> bool:
        best = next((p for p in self.history.points if p.step == self.history.best_step), None)
        if best is None:
            return True
        name = self._deciding_metric(point)
        if name == "meteor":
            return point.val[name] > best.val[name]
        return point.val[name] < best.val[name]

    def _has_stalled(self) -> bool:
        """Whether `patience` validations have passed since the best one."""
        history, patience = self.history, self.schedule.patience
        if patience is None or not history.best_step:
            return False
        return sum(point.step > history.best_step for point in history.points) >= patience

    def _record_pending_losses(self) -> None:
        for losses in self.pending_losses:
            self.history.steps.append({name: float(loss) for name, loss in losses.items()})
            self.accelerator.log({"step_loss": float(losses["loss"])}, len(self.history.steps))
        self.pending_losses.clear()

    def _save_checkpoint(self) -> None:
        self._record_pending_losses()
        if self.checkpoints:
            self.checkpoints.save(self.model, self.optimizer, self.accelerator.scaler, self.history)

    def _resume(self, checkpoints: Checkpoints) -> None:
        self.history = checkpoints.restore(self.model, self.optimizer, self.accelerator.scaler)
        starts = gather_object([len(self.history.steps)])
        if len(set(starts)) > 1:
            raise InputError(
                f"the processes would go on from different steps: {starts}.",
                "Run them in one shared folder, or copy data/scratch/train from the first machine.",
            )

    def _setting_path(self, key: str) -> str:
        """Say where params.yaml sets this key of the schedule."""
        run = self.model.recipe.run
        section = "runs.NAME.settings" if key in run.settings.get("train", {}) else run.family
        return f"{section}.train.{key}"


def _weight_losses(
    losses: dict[str, Tensor],
    story_share: float,
    terms: dict[str, Term],
    all_terms: list[dict[str, Term]],
) -> dict[str, Tensor]:
    """Scale a micro-batch's losses, so that those of all micro-batches add up to the batch's.

    Each loss is a mean, by default over stories, and is then scaled by `story_share`. A `Term` is
    a part of the total that is a mean over `count` other things, as the cross-entropy is over
    tokens. It is scaled by its share of that count in `all_terms`, and so the total becomes

        story_share * total + sum of term.weight * term's loss * (term's share - story_share)
    """
    weighted = {name: loss * story_share for name, loss in losses.items()}
    for name, term in terms.items():
        if name not in losses:  # a storyteller's own phase need not have the usual terms
            continue
        share = term.count / max(1, sum(other[name].count for other in all_terms))
        weighted[name] = losses[name] * share
        weighted["loss"] += term.weight * losses[name] * (share - story_share)
    return weighted
