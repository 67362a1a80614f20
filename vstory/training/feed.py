"""Which stories each step reads: a function of the seed and the step, so that a run can resume."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from torch.utils.data import DataLoader, Dataset

from vstory.core.batching import batched
from vstory.models.batches import Batch
from vstory.models.data import Example, Features


@dataclass(frozen=True)
class Share:
    """One process's part of a batch, in as many passes as its memory needs."""

    passes: list[Batch]
    counts: bool  # false for a stand-in, where a batch has fewer stories than there are processes
    stories: int  # in the whole batch

    def pin_memory(self) -> "Share":
        return replace(self, passes=[batch.pin_memory() for batch in self.passes])


@dataclass
class Feed(Dataset[Share]):
    examples: list[Example]
    features: Features
    batch_size: int
    seed: int | None  # None keeps the order, and the same shuffles of images at every validation
    process: int = 0
    processes: int = 1
    micro_batch: int | None = None
    _orders: dict[int, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        """Steps per epoch. Later steps go on into later epochs."""
        return math.ceil(len(self.examples) / self.batch_size)

    def __getitem__(self, step: int) -> Share:
        epoch, place = divmod(step, len(self))
        chosen = self._order(epoch)[place * self.batch_size : (place + 1) * self.batch_size]
        stories = [self.examples[story] for story in chosen]
        own = stories[self.process :: self.processes]
        draw = () if self.seed is None else (self.seed, step)
        passes = batched(own or stories[:1], self.micro_batch or self.batch_size)
        whole = tuple(story.passages for story in stories)
        return Share(
            [replace(self.features.batch(each), draw=draw, whole=whole) for each in passes],
            bool(own),
            len(stories),
        )

    def read(self, steps: range, workers: int, pinned: bool) -> Iterator[Share]:
        return iter(DataLoader(self, None, sampler=steps, num_workers=workers, pin_memory=pinned))

    def _order(self, epoch: int) -> np.ndarray:
        if self.seed is None:
            return np.arange(len(self.examples))
        if epoch not in self._orders:
            rng = np.random.default_rng([self.seed, epoch])
            self._orders = {epoch: rng.permutation(len(self.examples))}
        return self._orders[epoch]
