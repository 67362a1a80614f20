"""The batch of each step. It depends only on the seed and the step, so a training can resume."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import torch

from vstory.core.batching import batched, prefetched
from vstory.models.batches import Batch
from vstory.models.data import Example, Features


@dataclass(frozen=True)
class RankBatch:
    """One process's part of a step's batch, in as many micro-batches as its memory needs."""

    micro_batches: list[Batch]
    stories: int  # in the whole batch, over all processes
    # With fewer stories than processes, the spare ones run a story that counts for nothing.
    is_filler: bool = False


@dataclass(frozen=True)
class BatchDataset:
    """`dataset[step]` is a `RankBatch`. Steps beyond its length go on into later epochs."""

    examples: list[Example]
    features: Features
    batch_size: int
    shuffle_seed: int | None  # None keeps the stories' order, for validation
    rank: int = 0
    processes: int = 1
    micro_batch: int | None = None

    def __len__(self) -> int:
        return math.ceil(len(self.examples) / self.batch_size)

    def __getitem__(self, step: int) -> RankBatch:
        epoch, index = divmod(step, len(self))
        order = _epoch_order(len(self.examples), self.shuffle_seed, epoch)
        start = index * self.batch_size
        stories = [self.examples[story] for story in order[start : start + self.batch_size]]
        rank_stories = stories[self.rank :: self.processes]
        draw = () if self.shuffle_seed is None else (self.shuffle_seed, step)
        whole = tuple(story.passages for story in stories)
        micro_batches = [
            replace(self.features.batch(part), draw=draw, whole=whole)
            for part in batched(rank_stories or stories[:1], self.micro_batch or self.batch_size)
        ]
        return RankBatch(micro_batches, len(stories), is_filler=not rank_stories)

    def load(self, steps: range, device: torch.device, workers: int | None) -> Iterator[RankBatch]:
        """Read these steps' batches ahead on threads. Worker processes would need shared memory."""
        if device.type != "cuda":
            return prefetched(self.__getitem__, steps, workers or 0)

        def read_pinned(step: int) -> RankBatch:
            batch = self[step]
            with torch.cuda.device(device):  # a new thread starts on GPU 0
                return replace(batch, micro_batches=[b.pin_memory() for b in batch.micro_batches])

        return prefetched(read_pinned, steps, 2 if workers is None else workers)


@lru_cache(maxsize=4)
def _epoch_order(count: int, seed: int | None, epoch: int) -> np.ndarray:
    if seed is None:
        return np.arange(count)
    return np.random.default_rng([seed, epoch]).permutation(count)
