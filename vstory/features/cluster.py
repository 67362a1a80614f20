"""Running a job's shards on a Ray cluster. The results come back, and only this process writes."""

import logging
import os
import pickle
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from operator import itemgetter
from typing import Any

os.environ["RAY_USAGE_STATS_ENABLED"] = "0"

import ray
from ray.exceptions import OutOfMemoryError, RayActorError, RayTaskError
from ray.util import ActorPool

from vstory.core.errors import InputError, SettingError, counted
from vstory.core.hub import first_line
from vstory.features.extraction import Job, Result, Shard

log = logging.getLogger(__name__)

_MOST_DEATHS = 3  # while one shard is the first that is left
_PATIENCE = 120  # seconds


class _Worker:
    def start(self, job: bytes, identity: tuple[str, ...]) -> None:
        self._job: Job = pickle.loads(job)
        if _identity(self._job) != identity:
            raise InputError(
                "a Ray worker has other weights or other code than this machine.",
                "Give every node the same model files, and the same releases of vstory, torch, "
                "transformers, timm and Pillow.",
            )

    def work(self, number: int, shard: Shard) -> tuple[int, list[Result]]:
        return number, next(self._job.run([shard]))[1]


def run_on_cluster(
    job: Job, shards: list[Shard], on_gpus: bool
) -> Iterator[tuple[Shard, list[Result]]]:
    """Yield each shard's results, in any order. If a worker dies, a new pool does what is left."""
    _connect()
    pending, deaths = dict(enumerate(shards)), Counter[int]()
    try:
        while pending:
            resources = _worker_resources(on_gpus)[: len(pending)]
            workers: list[Any] = [ray.remote(_Worker).options(**r).remote() for r in resources]
            try:
                yield from _run_pool(job, pending, workers)
            except (RayActorError, OutOfMemoryError) as error:
                deaths[min(pending)] += 1
                _report_death(deaths[min(pending)], first_line(error))
                for worker in workers:
                    ray.kill(worker)
    except RayTaskError as error:
        if isinstance(error.cause, InputError | OSError):
            raise error.cause from None
        raise
    finally:
        ray.shutdown()


def map_on_cluster(
    function: Callable[[Any], Any], items: list[Any], gpus: int, most: int | None
) -> Iterator[Any]:
    """Yield the results in any order. Each call gets that many GPUs, or else a node's CPUs."""
    _connect()
    try:
        resources = _worker_resources(on_gpus=gpus > 0)
        needs = {"num_gpus": gpus} if gpus else min(resources, key=itemgetter("num_cpus"))
        task, waiting = ray.remote(function).options(**needs), iter(items)
        running = [task.remote(item) for item in islice(waiting, most)]
        while running:
            done, running = ray.wait(running)
            running += [task.remote(item) for item in islice(waiting, 1)]
            yield ray.get(done[0])
    finally:
        ray.shutdown()


def _connect() -> None:
    try:
        ray.init(address="auto", logging_level=logging.ERROR, log_to_driver=False)
    except ConnectionError:
        raise SettingError(
            "compute.engine",
            "is ray, but no Ray cluster answers.",
            "Start one with `ray start --head`, or use the engine local. To join another, set "
            "RAY_ADDRESS, and RAY_AUTH_MODE and RAY_AUTH_TOKEN as that cluster has them.",
        ) from None


def _worker_resources(on_gpus: bool) -> list[dict[str, Any]]:
    """The resources of each worker: one GPU, or else one node's CPUs."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    if on_gpus:
        resources = [{"num_gpus": 1}] * int(sum(node.get("GPU", 0) for node in nodes))
    else:
        resources = [{"num_cpus": node["CPU"]} for node in nodes if node.get("CPU")]
        if any(node.get("GPU") for node in nodes):
            log.warning("The cluster's GPUs stay idle. To use them, run on a node that has one.")
    if not resources:
        raise SettingError(
            "compute.engine",
            f"the Ray cluster has no {'GPU' if on_gpus else 'CPU'}.",
            "Add a node with `ray start --address`, or change runtime.device.",
        )
    log.info("Working on %s.", counted(len(resources), "Ray worker"))
    return resources


def _run_pool(
    job: Job, pending: dict[int, Shard], workers: list[Any]
) -> Iterator[tuple[Shard, list[Result]]]:
    """Run the shards of `pending`, and take each out of it when it is done."""
    pool, started = ActorPool(workers), False
    start = pickle.dumps(job), _identity(job)
    for _ in workers:  # each gets one start, so a worker that finds no node never gets a shard
        pool.submit(lambda worker, arguments: worker.start.remote(*arguments), start)
    for numbered in pending.items():
        pool.submit(lambda worker, arguments: worker.work.remote(*arguments), numbered)
    while pending:
        try:
            result, started = pool.get_next_unordered(timeout=_PATIENCE), True
        except TimeoutError as error:
            if isinstance(error, RayTaskError):  # the job's own, not the pool's
                raise
            if not started:
                log.warning("Still waiting for a Ray worker to start; see `ray status`.")
            continue
        if result is not None:  # `start` gives none
            number, results = result
            yield pending.pop(number), results


def _identity(job: Job) -> tuple[str, ...]:
    return job.model.weights, *job.code()


def _report_death(deaths: int, reason: str) -> None:
    if deaths == _MOST_DEATHS:
        raise InputError(
            f"Ray workers died {deaths} times on the same work. {reason}",
            "If memory ran out, lower the model's batch_size. Run again: finished work is kept.",
        )
    log.warning("A Ray worker died, so the workers start again. %s", reason)
