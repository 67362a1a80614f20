"""Filling a store from a job: only what no earlier run has made, on this machine or a cluster."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from tqdm import tqdm

from vstory.core.files import hash_text, locked, require_space
from vstory.runtime.jobs import Item, Job, Result, Shard
from vstory.store.layout import VALUES, Provenance
from vstory.store.shards import Shards
from vstory.store.writer import Stream, row_bytes, to_fp16, write_store

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Extractor:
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
        columns: Mapping[str, np.ndarray] | None = None,
        labels: Sequence[str] = (),
        rows: int = 0,
    ) -> int:
        """Store the job's columns and these `columns`. Gives how much the new items dropped.

        `rows` is their number, if known: then a disk that is too small is refused at the start.
        """
        with self._shards(target, provenance, job) as shards:
            new = [item for item in items if item.inputs not in shards]
            if len(new) < len(items):
                log.info("%s: reusing %d of %d.", target.stem, len(items) - len(new), len(items))
            size = rows * sum(map(row_bytes, job.empty.values()))
            require_space(target, size + size * len(new) // max(1, len(items)))
            dropped = 0
            with tqdm(desc=f"extract {target.stem}", total=len(new), disable=not new) as progress:
                for shard, results in self._run(job, list(job.shards(new))) if new else ():
                    for found, _ in results if VALUES in job.empty else ():
                        found[VALUES] = to_fp16(found[VALUES], target, provenance)
                    shards.add({i.inputs: r.rows for i, r in zip(shard, results, strict=True)})
                    dropped += sum(result.dropped for result in results)
                    progress.update(len(shard))
            inputs = [item.inputs for item in items]
            made = {c: Stream(empty, _parts(shards, inputs, c)) for c, empty in job.empty.items()}
            counts = {item.key: shards.count(item.inputs) for item in items}
            write_store(
                target, provenance, counts, None, (), {**(columns or {}), **made}, labels, inputs
            )
            if self.scratch:
                shards.replace_by(target)
        return dropped

    @contextmanager
    def _shards(self, target: Path, provenance: Provenance, job: Job) -> Iterator[Shards]:
        if self.scratch is None:
            target.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=target.parent) as folder:
                yield Shards(Path(folder))
            return
        made_by = provenance.model_dump_json(exclude={"settings"})
        made_with = f"{self.device} {self.precision} {self.files} {job.code()}"
        fingerprint = hash_text(f"{made_by} {made_with}")[:16]
        with locked(self.scratch / target.stem):
            yield Shards(self.scratch / target.stem / fingerprint)

    def _run(self, job: Job, shards: list[Shard]) -> Iterator[tuple[Shard, list[Result]]]:
        if self.engine == "ray":
            from vstory.runtime.cluster import run_on_cluster  # needs an extra

            return run_on_cluster(job, shards, on_gpus=self.device == "cuda")
        return job.run(shards)


DIRECT = Extractor()


def _parts(shards: Shards, inputs: list[str], column: str) -> Iterator[np.ndarray]:
    return (shards.read(each, column) for each in inputs)
