"""One optimiser step, which is the same however its batch is spread over passes and processes."""

from collections import defaultdict
from contextlib import nullcontext
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.utils import DistributedDataParallelKwargs
from torch import Tensor

from vstory.models.batches import Batch
from vstory.models.losses import Phase
from vstory.models.settings import Schedule
from vstory.models.storyteller import Storyteller, Term, TokenStoryteller
from vstory.runtime.hardware import Hardware
from vstory.training.feed import Share


def _parameter_groups(model: Storyteller, schedule: Schedule) -> list[dict[str, Any]]:
    by_decay = defaultdict(list)
    for name, parameter in model.named_parameters():
        decays = schedule.decay_biases or not name.rpartition(".")[2].startswith("bias")
        by_decay[schedule.weight_decay * decays].append(parameter)
    return [{"params": own, "weight_decay": decay} for decay, own in by_decay.items()]


class Stepper:
    def __init__(self, model: Storyteller, schedule: Schedule, hardware: Hardware) -> None:
        self.accelerator = Accelerator(
            cpu=hardware.device.type == "cpu",
            mixed_precision="no" if hardware.precision == "fp32" else hardware.precision,
            # A phase leaves layers out, and so does a batch with no person in it.
            kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],
        )
        self._model, self._clip_norm = model, schedule.clip_norm
        self._prepared = self.accelerator.prepare(model)
        # One for all phases: in fp16, accelerate unscales the gradients once per optimiser.
        self.optimiser = self.accelerator.prepare(
            torch.optim.AdamW(_parameter_groups(model, schedule), fused=True)
        )

    def train(self, share: Share, phase: Phase, rate: float) -> dict[str, Tensor]:
        """The losses stay on their device, so that the next step need not wait for them."""
        self._model.train()
        losses = self._losses(share, phase, learn=True)
        for group in self.optimiser.param_groups:
            group["lr"] = rate
        if self._clip_norm:
            self.accelerator.clip_grad_norm_(self._model.parameters(), self._clip_norm)
        self.optimiser.step()
        self.optimiser.zero_grad()
        return losses

    @torch.no_grad()
    def evaluate(self, share: Share, phase: Phase) -> dict[str, Tensor]:
        self._model.eval()
        return self._losses(share, phase, learn=False)

    def _losses(self, share: Share, phase: Phase, learn: bool) -> dict[str, Tensor]:
        accelerator, model = self.accelerator, self._prepared if learn else self._model
        totals: dict[str, Tensor] = defaultdict(lambda: torch.zeros((), device=accelerator.device))
        for batch, parts in zip(share.passes, self._parts(share, phase), strict=True):
            is_last = batch is share.passes[-1]
            with nullcontext() if is_last else accelerator.no_sync(model):
                losses = model(batch.to(accelerator.device, non_blocking=True), phase)
                part = len(batch.pictures.lengths) * share.counts / share.stories
                weighed = self._weigh(losses, batch, phase, part, parts)
                if learn:  # the processes' gradients are averaged, and these are to add up
                    accelerator.backward(weighed["loss"] * accelerator.num_processes)
            for name, loss in weighed.items():
                totals[name] += loss.detach()
        return dict(zip(totals, self._sum(torch.stack([*totals.values()])), strict=True))

    def _parts(self, share: Share, phase: Phase) -> list[dict[str, Tensor]]:
        """Each pass's part of what each term is a mean over, such as the batch's tokens."""
        if len(share.passes) == self.accelerator.num_processes == 1:
            return [{}]
        terms = [self._terms(batch, phase) for batch in share.passes]
        rows = [[term.count * share.counts for term in each.values()] for each in terms]
        counts = torch.tensor(rows, dtype=torch.float32, device=self.accelerator.device)
        parts = counts / self._sum(counts.sum(0)).clamp(min=1)
        return [dict(zip(terms[0], row, strict=True)) for row in parts]

    def _weigh(
        self,
        losses: dict[str, Tensor],
        batch: Batch,
        phase: Phase,
        part: float,
        parts: dict[str, Tensor],
    ) -> dict[str, Tensor]:
        """By the pass's part of the stories, except for the terms that name another count."""
        weighed = {name: loss * parts.get(name, part) for name, loss in losses.items()}
        for name, term in self._terms(batch, phase).items() if parts else ():
            weighed["loss"] = weighed["loss"] + term.weight * (parts[name] - part) * losses[name]
        return weighed

    def _terms(self, batch: Batch, phase: Phase) -> dict[str, Term]:
        return self._model.terms(batch, phase) if isinstance(self._model, TokenStoryteller) else {}

    def _sum(self, values: Tensor) -> Tensor:
        """Over the processes."""
        return self.accelerator.reduce(values, "sum")
