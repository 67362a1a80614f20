"""Writing a store: beside its target, and renamed only once every row is there."""

import errno
import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from vstory.core.errors import InputError
from vstory.core.files import atomic, require_space
from vstory.store.layout import INPUTS, VALUES, VERSION, Provenance

_SPARE_BYTES = 1 << 17
_BYTES_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class Stream:
    """A column that is too large for memory."""

    empty: np.ndarray  # no rows, but their type and shape
    parts: Iterable[np.ndarray]


def write_store(
    path: Path,
    provenance: Provenance,
    rows_by_key: Mapping[str, int],
    width: int | None,
    batches: Iterable[np.ndarray] = (),
    columns: Mapping[str, np.ndarray | Stream] | None = None,
    labels: Sequence[str] = (),
    inputs: Sequence[str] = (),
) -> None:
    """Store `batches` of [rows, width] features in the order of the keys, and any other columns."""
    offsets = np.cumsum([0, *rows_by_key.values()], dtype=np.int64)
    rows = int(offsets[-1])
    everything = {"keys": np.array(list(rows_by_key), dtype="S64"), "offsets": offsets}
    everything |= {INPUTS: np.array(inputs, dtype="S64")} if inputs else {}
    arrays = {**everything, **(columns or {})}
    if width is not None:
        halves = (to_fp16(batch, path, provenance) for batch in batches)
        arrays[VALUES] = Stream(np.empty((0, width), np.float16), halves)
    size = _SPARE_BYTES + sum(
        rows * row_bytes(each.empty) if isinstance(each, Stream) else each.nbytes
        for each in arrays.values()
    )
    require_space(path, size)
    digest = hashlib.sha256(provenance.model_dump_json(exclude={"settings"}).encode())
    with atomic(path) as scratch, h5py.File(scratch, "w") as file:
        _reserve(scratch, size)
        for name, column in arrays.items():
            if not isinstance(column, Stream):
                file.create_dataset(name, data=column)
                digest.update(column.tobytes())
                continue
            dataset = file.create_dataset(name, (rows, *column.empty.shape[1:]), column.empty.dtype)
            written = 0
            for block in _blocks(column.parts):
                dataset[written : written + len(block)] = block
                digest.update(block.tobytes())
                written += len(block)
            if written != rows:
                raise RuntimeError(f"{path}: got {written} rows for a store of {rows}")
        file.attrs.update(
            provenance.model_dump(),
            version=VERSION,
            labels=json.dumps(list(labels)),
            digest=digest.hexdigest(),
        )


def row_bytes(column: np.ndarray) -> int:
    return column.itemsize * int(np.prod(column.shape[1:]))


def to_fp16(batch: np.ndarray, path: Path, provenance: Provenance) -> np.ndarray:
    with np.errstate(over="ignore"):
        halves = batch.astype(np.float16, copy=False)
    if not np.isfinite(halves).all():
        raise InputError(
            f"{path}: '{provenance.model}' gave a feature that is NaN or too large for fp16.",
            "Set runtime.precision: fp32, or use another model.",
        )
    return halves


def _reserve(path: Path, size: int) -> None:
    """Take the space now: HDF5 can crash if another program fills the disk while it writes."""
    if hasattr(os, "posix_fallocate"):
        with path.open("rb+") as file:
            try:
                os.posix_fallocate(file.fileno(), 0, size)
            except OSError as error:
                if error.errno not in (errno.EOPNOTSUPP, errno.EINVAL):
                    raise


def _blocks(parts: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Few large writes instead of one per image."""
    waiting, size = [], 0
    for part in parts:
        waiting.append(part)
        size += part.nbytes
        if size >= _BYTES_AT_ONCE:
            yield np.concatenate(waiting)
            waiting, size = [], 0
    if size:
        yield np.concatenate(waiting)
