"""A training step beside a padded one, VCL's beside its baseline's, and the reading of batches."""

from typing import Any

import torch

from benchmarks.baselines import PaddedGpt
from benchmarks.timing import relay
from benchmarks.workload import Workload, stories_of
from vstory.models.settings import Schedule
from vstory.models.storyteller import STORY
from vstory.training.feed import Feed
from vstory.training.step import Stepper

STEPS = 6  # and one to warm up


def measure(work: Workload) -> dict[str, Any]:
    gpt = {f"gpt2_context_{context}": _gpt(work, context) for context in ("story", "image")}
    return gpt | {"hlstm": _lstm(work)}


def _gpt(work: Workload, context: str) -> dict[str, Any]:
    schedule, hardware = Schedule(), work.hardware
    feed = Feed(stories_of(work.vwp), work.pooled, schedule.batch_size, seed=0)
    shares = [feed[step] for step in range(STEPS + 1)]
    models = {run: work.gpt(run, context) for run in ("seq2seq_obj", "vcl")}
    padded = PaddedGpt(models["seq2seq_obj"]).to(hardware.device).train()
    optimiser = torch.optim.AdamW(padded.parameters(), schedule.learning_rate, fused=True)
    plain, vcl = (Stepper(model, schedule, hardware) for model in models.values())

    def padded_step(step: int) -> None:
        with hardware.autocast():
            loss = padded(shares[step].passes[0].to(hardware.device))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(padded.parameters(), schedule.clip_norm or torch.inf)
        optimiser.step()
        optimiser.zero_grad()

    contenders = {
        "seq2seq_obj": lambda step: plain.train(shares[step], STORY, schedule.learning_rate),
        "padded": padded_step,
        "vcl": lambda step: vcl.train(shares[step], STORY, schedule.learning_rate),
        "reading": feed.__getitem__,
    }
    seconds = relay(contenders, range(STEPS + 1))
    return {
        "seconds": seconds,
        "times_the_padded": seconds["padded"] / seconds["seq2seq_obj"],
        "cost_of_vcl": seconds["vcl"] / seconds["seq2seq_obj"],
        "share_of_reading": seconds["reading"] / seconds["seq2seq_obj"],
    }


def _lstm(work: Workload) -> dict[str, Any]:
    model = work.lstm("hlstm")
    schedule = model.settings.train
    feed = Feed(stories_of(work.vist), work.grids, schedule.batch_size, seed=0)
    stepper, shares = Stepper(model, schedule, work.hardware), [feed[n] for n in range(STEPS + 1)]
    contenders = {
        "step": lambda step: stepper.train(shares[step], STORY, schedule.learning_rate),
        "reading": feed.__getitem__,
    }
    seconds = relay(contenders, range(STEPS + 1))
    return {"seconds": seconds, "share_of_reading": seconds["reading"] / seconds["step"]}
