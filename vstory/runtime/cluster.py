"""Running a job's shards on a Ray cluster. The results come back, and only this process writes."""

import logging
import os
import pickle
from collections import Counter, deque
from collections.abc import Iterator
from typing import Any

os.environ["RAY_USAGE_STATS_ENABLED"] = "0"

import ray
from ray.exceptions import OutOfMemoryError, RayActorError, RayTaskError

from vstory.core.errors import InputError, SettingError, counted
from vstory.runtime.jobs import Job, Result, Shard

log = logging.getLogger(__name__)

_MOST_DEATHS = 3  # of workers on one shard, or of one worker as it starts
_PATIENCE = 120  # seconds


class _Worker:
    def start(self, job: bytes) -> tuple[str, ...]:
        self._job: Job = pickle.loads(job)
        return _identity(self._job)

    def work(self, shard: Shard) -> list[Result]:
        return next(self._job.run([shard]))[1]


def run_on_cluster(
    job: Job, shards: list[Shard], on_gpus: bool
) -> Iterator[tuple[Shard, list[Result]]]:
    """In any order. A dead worker's shard goes to the next that is free."""
    try:
        ray.init(address="auto", logging_level=logging.ERROR, log_to_driver=False)
    except ConnectionError:
        raise SettingError(
            "compute.engine",
            "is ray, but no Ray cluster answers.",
            "Start one with `ray start --head`, or use the engine local. To join another, set "
            "RAY_ADDRESS, and RAY_AUTH_MODE and RAY_AUTH_TOKEN as that cluster has them.",
        ) from None
    try:
        yield from _deal_out(job, shards, _places(on_gpus)[: len(shards)])
    except RayTaskError as error:
        if isinstance(error.cause, InputError | OSError):
            raise error.cause from None
        raise
    finally:
        ray.shutdown()


def _places(on_gpus: bool) -> list[dict[str, Any]]:
    """The resources of each worker: one GPU, or else one node's CPUs."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    if on_gpus:
        places = [{"num_gpus": 1}] * int(sum(node.get("GPU", 0) for node in nodes))
    else:
        places = [{"num_cpus": node["CPU"]} for node in nodes if node.get("CPU")]
        if any(node.get("GPU") for node in nodes):
            log.warning("The cluster's GPUs stay idle. To use them, run on a node that has one.")
    if not places:
        raise SettingError(
            "compute.engine",
            f"the Ray cluster has no {'GPU' if on_gpus else 'CPU'}.",
            "Add a node with `ray start --address`, or change runtime.device.",
        )
    log.info("Extracting on %s.", counted(len(places), "Ray worker"))
    return places


def _deal_out(
    job: Job, shards: list[Shard], places: list[dict[str, Any]]
) -> Iterator[tuple[Shard, list[Result]]]:
    pickled, identity, deaths = pickle.dumps(job), _identity(job), Counter[object]()
    waiting = deque(range(len(shards)))
    idle: list[tuple[Any, int]] = []
    busy: dict[Any, tuple[Any, int, int | None]] = {}  # the worker, its place, and its shard

    def hire(place: int) -> None:
        worker: Any = ray.remote(_Worker).options(**places[place]).remote()
        busy[worker.start.remote(pickled)] = worker, place, None

    for place in range(len(places)):
        hire(place)
    left = len(shards)
    while left:
        while idle and waiting:
            (worker, place), number = idle.pop(), waiting.popleft()
            busy[worker.work.remote(shards[number])] = worker, place, number
        ready, _ = ray.wait(list(busy), timeout=_PATIENCE)
        if not ready:
            if all(shard is None for _, _, shard in busy.values()):
                log.warning("Still waiting for a Ray worker to start; see `ray status`.")
            continue
        worker, place, shard = busy.pop(ready[0])
        try:
            answer = ray.get(ready[0])
        except (RayActorError, OutOfMemoryError) as error:
            deaths[culprit := (("start", place) if shard is None else shard)] += 1
            _survive(deaths[culprit], error)
            ray.kill(worker)
            waiting.extendleft([] if shard is None else [shard])
            hire(place)
            continue
        idle.append((worker, place))
        if shard is not None:
            left -= 1
            yield shards[shard], answer
        elif answer != identity:
            raise InputError(
                "a Ray worker has other weights or other code than this machine.",
                "Give every node the same model files, and the same releases of vstory, torch, "
                "transformers, timm and Pillow.",
            )


def _identity(job: Job) -> tuple[str, ...]:
    return job.model.weights, *job.code()


def _survive(deaths: int, error: Exception) -> None:
    reason = str(error).strip().splitlines()[0]
    if deaths == _MOST_DEATHS:
        raise InputError(
            f"Ray workers died {deaths} times on the same work. {reason}",
            "If memory ran out, lower the model's batch_size. Run again: finished work is kept.",
        )
    log.warning("A Ray worker died, and another takes over its work. %s", reason)
