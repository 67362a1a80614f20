"""Running a model over many items, into a store: in shards, and only what no earlier run made."""

import hashlib
import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import version
from itertools import chain, islice, repeat
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np
from tqdm import tqdm

from vstory.core.batching import prefetched
from vstory.core.errors import InputError
from vstory.core.files import atomic, hash_text, locked, remove, require_space
from vstory.core.fingerprints import code_fingerprint
from vstory.features import store
from vstory.features.provenance import Provenance
from vstory.features.store import VALUES, Columns, Store, Stream

log = logging.getLogger(__name__)

_BATCHES_PER_SHARD, _MOST_ITEMS_PER_SHARD = 16, 4096
_LIBRARIES = ("torch", "transformers", "timm", "pillow")  # a new release may give other features
_LAST_STORE = "last.h5"
_DAMAGE = (BadZipFile, ValueError, KeyError, EOFError)


class Item(NamedTuple):
    key: str  # in the store
    inputs: str  # a hash of all that its rows are made from
    size: int  # how much of a batch it takes
    content: Any  # what the job needs of it


class Result(NamedTuple):
    columns: Columns
    dropped: int = 0  # boxes or faces that were found, but were of no use


Shard = Sequence[Item]


def hash_inputs(name: str, *arrays: np.ndarray) -> str:
    content = b"".join(array.tobytes() for array in arrays)
    return hashlib.sha256(name.encode() + content).hexdigest()


class Job(ABC):
    """A model's work on items. It is pickled for a cluster, where its model loads anew."""

    model: Any  # it has `weights`, a hash of their values
    batch_size: int
    empty: Columns  # no rows, but each column's type and shape

    def load(self, item: Item) -> Any:
        """What the model reads, such as pixels. This runs on threads, ahead of the model."""
        return item.content

    @abstractmethod
    def compute(self, items: Shard, loaded: Iterator[Any]) -> Iterable[Result]:
        """A result per item."""

    def code(self) -> tuple[str, ...]:
        """The versions of all the code that shapes a result."""
        return code_fingerprint(type(self).__module__), *map(version, _LIBRARIES)

    def shards(self, items: Iterable[Item]) -> Iterator[Shard]:
        """Cut the items into shards. A cut depends only on the items since the cut before.

        So a resumed run cuts where the first did: a result's last bits depend on its batch.
        """
        shard, size = [], 0
        for item in items:
            shard.append(item)
            size += item.size
            if size >= _BATCHES_PER_SHARD * self.batch_size or len(shard) == _MOST_ITEMS_PER_SHARD:
                yield shard
                shard, size = [], 0
        if shard:
            yield shard

    def run(self, shards: Sequence[Shard]) -> Iterator[tuple[Shard, list[Result]]]:
        """Yield each shard's results. Loading goes on across shards, so that a GPU never waits."""
        loaded = prefetched(self.load, chain.from_iterable(shards), self.batch_size)
        for shard in shards:
            yield shard, list(self.compute(shard, islice(loaded, len(shard))))


class FinishedRows:
    """The rows in a scratch folder, by their `Item.inputs`: finished shards, and the last store."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._in_shards: dict[str, tuple[Path, slice]] = {}
        self._read_column = lru_cache(maxsize=2)(_read_column)
        for file in sorted(folder.glob("*.npz")):
            try:
                with np.load(file) as arrays:
                    self._index(file, arrays["inputs"].tolist(), arrays["offsets"].tolist())
            except _DAMAGE:
                log.warning("%s is damaged, so its part is extracted again.", file)
                remove(file)
        self._last_keys: dict[str, str] = {}
        with suppress(InputError):  # there is none, or it is of no use
            self._last = Store(folder / _LAST_STORE)
            self._last_keys = self._last.keys_by_input()

    def __contains__(self, inputs: str) -> bool:
        return inputs in self._in_shards or inputs in self._last_keys

    def add(self, shard: Shard, results: list[Result]) -> None:
        inputs = [item.inputs for item in shard]
        parts = {name: [result.columns[name] for result in results] for name in results[0].columns}
        offsets = np.cumsum([0, *map(len, next(iter(parts.values())))])
        columns = {name: np.concatenate(arrays) for name, arrays in parts.items()}
        file = self._folder / f"{hash_text(' '.join(inputs))[:16]}.npz"
        with atomic(file) as scratch, scratch.open("wb") as stream:
            np.savez(stream, allow_pickle=False, inputs=inputs, offsets=offsets, **columns)
        self._index(file, inputs, offsets.tolist())

    def count(self, inputs: str) -> int:
        if inputs in self._in_shards:
            _, rows = self._in_shards[inputs]
            return rows.stop - rows.start
        return self._last.count(self._last_keys[inputs])

    def read(self, inputs: str, column: str) -> np.ndarray:
        if inputs in self._in_shards:
            file, rows = self._in_shards[inputs]
            return self._read_column(file, column)[rows]
        return self._last.read(self._last_keys[inputs], column)

    def replace_by(self, path: Path) -> None:
        """Keep only a hard link to the finished store, which DVC deletes before the next run."""
        self._folder.mkdir(parents=True, exist_ok=True)
        link, last = self._folder / f".{_LAST_STORE}", self._folder / _LAST_STORE
        remove(link)
        try:
            os.link(path, link)
            link.replace(last)
        except OSError:
            log.warning("%s allows no hard link to %s, so it can't be reused.", self._folder, path)
        for old in {*self._folder.iterdir(), *self._folder.parent.iterdir()} - {self._folder, last}:
            remove(old)

    def _index(self, file: Path, inputs: list[str], offsets: list[int]) -> None:
        for digest, start, end in zip(inputs, offsets, offsets[1:], strict=False):
            self._in_shards[digest] = file, slice(start, end)


def _read_column(file: Path, column: str) -> np.ndarray:
    try:
        with np.load(file) as arrays:
            return arrays[column]
    except _DAMAGE:
        remove(file)
        raise InputError(f"{file}: was damaged, and is now deleted.", "Run again.") from None


@dataclass(frozen=True)
class Extractor:
    """Where jobs run, and where their finished work is kept."""

    scratch: Path | None = None  # without one, nothing is kept for a later run
    engine: str = "local"
    device: str = "cpu"
    precision: str = "fp32"
    files: str = ""  # hashes of the files that the job's settings name

    def fill(
        self,
        target: Path,
        provenance: Provenance,
        job: Job,
        items: Sequence[Item],
        columns: Columns | None = None,
        labels: Sequence[str] = (),
        rows: int = 0,
    ) -> int:
        """Store the job's columns and these `columns`. Returns how much the new items dropped.

        `rows` is their number, if known: then a disk that is too small is refused at the start.
        """
        with self._finished_rows(target, provenance, job) as finished:
            new = [item for item in items if item.inputs not in finished]
            if len(new) < len(items):
                log.info("%s: reusing %d of %d.", target.stem, len(items) - len(new), len(items))
            size = rows * sum(map(store.row_bytes, job.empty.values()))
            require_space(target, store.space_to_extract(size))

            dropped = 0
            with tqdm(desc=f"extract {target.stem}", total=len(new), disable=not new) as progress:
                for shard, results in self._run(job, list(job.shards(new))):
                    for computed, dropped_here in results:
                        if VALUES in computed:
                            computed[VALUES] = store.to_fp16(computed[VALUES], target, provenance)
                        dropped += dropped_here
                    finished.add(shard, results)
                    progress.update(len(shard))

            inputs = [item.inputs for item in items]
            counts = {item.key: finished.count(item.inputs) for item in items}
            everything: dict[str, np.ndarray | Stream] = dict(columns or {})
            for name, empty in job.empty.items():
                everything[name] = Stream(empty, map(finished.read, inputs, repeat(name)))
            store.write_store(target, provenance, counts, None, (), everything, labels, inputs)
            if self.scratch:
                finished.replace_by(target)
        return dropped

    @contextmanager
    def _finished_rows(
        self, target: Path, provenance: Provenance, job: Job
    ) -> Iterator[FinishedRows]:
        """The work of earlier runs that had the same model, device, precision, files and code."""
        if self.scratch is None:
            target.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=target.parent) as folder:
                yield FinishedRows(Path(folder))
            return
        made_by = provenance.model_dump_json(exclude={"settings"})
        fingerprint = hash_text(
            repr((made_by, self.device, self.precision, self.files, job.code()))
        )
        with locked(self.scratch / target.stem):
            yield FinishedRows(self.scratch / target.stem / fingerprint[:16])

    def _run(self, job: Job, shards: list[Shard]) -> Iterator[tuple[Shard, list[Result]]]:
        if shards and self.engine == "ray":
            from vstory.features.cluster import run_on_cluster  # needs an extra

            return run_on_cluster(job, shards, on_gpus=self.device == "cuda")
        return job.run(shards)


DIRECT = Extractor()
