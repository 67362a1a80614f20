"""A training step, VCL's beside its baseline's, and the reading of batches."""

from collections.abc import Callable
from typing import Any

from benchmarks.timing import relay
from benchmarks.workload import Workload, stories_of
from vstory.models.data import Example, Features
from vstory.models.storyteller import STORY, Storyteller
from vstory.training.batches import BatchDataset
from vstory.training.loop import Trainer

STEPS = range(7)  # the first only warms up


def measure(work: Workload) -> dict[str, Any]:
    results = {}
    for context in ("story", "image"):
        models: dict[str, Any] = {run: work.gpt(run, context) for run in ("seq2seq_obj", "vcl")}
        seconds = _time_steps(work, models, stories_of(work.vwp), work.pooled)
        results[f"gpt2_context_{context}"] = {
            "seconds": seconds,
            "cost_of_vcl": seconds["vcl"] / seconds["seq2seq_obj"],
            "share_of_reading": seconds["reading"] / seconds["seq2seq_obj"],
        }
    seconds = _time_steps(work, {"step": work.lstm("hlstm")}, stories_of(work.vist), work.grids)
    share = seconds["reading"] / seconds["step"]
    return results | {"hlstm": {"seconds": seconds, "share_of_reading": share}}


def _time_steps(
    work: Workload, models: dict[str, Storyteller], stories: list[Example], features: Features
) -> dict[str, float]:
    schedule = next(iter(models.values())).recipe.schedule()
    dataset = BatchDataset(stories, features, schedule.batch_size, shuffle_seed=0)
    batches = [dataset[step] for step in STEPS]

    def stepping(model: Storyteller) -> Callable[[int], Any]:
        trainer = Trainer(model, features, schedule, work.hardware, seed=0)
        return lambda step: trainer.train_step(batches[step], STORY)

    contenders = {name: stepping(model) for name, model in models.items()}
    return relay(contenders | {"reading": dataset.__getitem__}, STEPS)
