"""Timing contenders in turns, so that a machine that drifts favours none."""

import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from statistics import median
from typing import Any

import torch


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - start, result


def race(
    contenders: Mapping[str, Callable[[], Any]], rounds: int
) -> tuple[dict[str, float], dict[str, Any]]:
    """Each one's median seconds, and its last result."""
    runs = [{name: timed(work) for name, work in contenders.items()} for _ in range(rounds)]
    seconds = {name: median(run[name][0] for run in runs) for name in contenders}
    return seconds, {name: result for name, (_, result) in runs[-1].items()}


def relay(contenders: Mapping[str, Callable[[Any], Any]], tasks: Iterable[Any]) -> dict[str, float]:
    """Each one's mean seconds over the same tasks. The first task only warms up."""
    runs = [
        {name: timed(partial(work, task))[0] for name, work in contenders.items()} for task in tasks
    ][1:]
    return {name: sum(run[name] for run in runs) / len(runs) for name in contenders}
