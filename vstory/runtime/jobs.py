"""A model's work over many items, in shards: what the local engine and Ray both run."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from vstory.core.batching import prefetched
from vstory.core.fingerprints import code_fingerprint
from vstory.store.shards import Rows

_BATCHES_PER_SHARD = 16
_MOST_ITEMS = 4096
_LIBRARIES = ("torch", "transformers", "timm", "pillow")  # a new release may give other features


@dataclass(frozen=True, slots=True)
class Item:
    key: str  # in the store
    inputs: str  # a hash of all that its rows are made from
    size: int  # how many places it takes in a batch
    content: Any  # what the job needs of it


class Result(NamedTuple):
    rows: Rows
    dropped: int = 0  # boxes or faces that were found, but were of no use


Shard = Sequence[Item]


def hash_inputs(name: str, *arrays: np.ndarray) -> str:
    return hashlib.sha256(name.encode() + b"".join(each.tobytes() for each in arrays)).hexdigest()


class Job(ABC):
    """It is pickled for a cluster, where its model loads anew."""

    model: Any  # it has `weights`, a hash of their values
    batch_size: int
    empty: Rows  # no rows, but each column's type and shape

    @abstractmethod
    def load(self, item: Item) -> Any:
        """What the model reads, such as pixels. This runs on threads, ahead of the model."""

    @abstractmethod
    def compute(self, items: Shard, loaded: Iterator[Any]) -> Iterable[Result]:
        """A result per item."""

    def code(self) -> tuple[str, ...]:
        """The versions of all the code that shapes a result."""
        return code_fingerprint(type(self).__module__), *map(version, _LIBRARIES)

    def shards(self, items: Iterable[Item]) -> Iterator[Shard]:
        """A result's last bits depend on its batch, so a resumed run must cut where the first did.

        It does, since a cut depends only on the items since the cut before.
        """
        shard, size = [], 0
        for item in items:
            shard.append(item)
            size += item.size
            if size >= _BATCHES_PER_SHARD * self.batch_size or len(shard) == _MOST_ITEMS:
                yield shard
                shard, size = [], 0
        if shard:
            yield shard

    def run(self, shards: Sequence[Shard]) -> Iterator[tuple[Shard, list[Result]]]:
        """Loading goes on across shards, so that a GPU doesn't wait at the start of each."""
        loaded = prefetched(self.load, chain.from_iterable(shards), self.batch_size)
        for shard in shards:
            yield shard, list(self.compute(shard, islice(loaded, len(shard))))
