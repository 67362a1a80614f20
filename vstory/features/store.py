"""Writing and reading a feature store: an HDF5 file with rows for each image or text.

`keys` names each item and `offsets` gives its rows. Every column is one flat, contiguous array
with those rows: `values` holds fp16 features, and others hold boxes, scores or labels. A store
may have `inputs`: for each item, a hash of what it was made from, by which a later run reuses it.
"""

import errno
import hashlib
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from pydantic import ValidationError

from vstory.core.batching import batched
from vstory.core.errors import InputError
from vstory.core.files import atomic, hash_file, hash_text, require_space, require_version
from vstory.features.provenance import Provenance

VERSION = 1
VALUES, INPUTS = "values", "inputs"
Columns = dict[str, np.ndarray]  # by name; each has the same rows

_SPARE_BYTES = 1 << 17  # for HDF5's own records
_PARTS_PER_WRITE = 64
_CURE = "Run `dvc repro` to make it, or `dvc pull` to fetch it."


class Stream(NamedTuple):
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
    arrays: dict[str, Any] = {"keys": np.array(list(rows_by_key), "S64"), "offsets": offsets}
    if inputs:
        arrays[INPUTS] = np.array(inputs, "S64")
    arrays.update(columns or {})
    if width is not None:
        halves = (to_fp16(batch, path, provenance) for batch in batches)
        arrays[VALUES] = Stream(np.empty((0, width), np.float16), halves)
    size = _SPARE_BYTES
    for column in arrays.values():
        size += rows * row_bytes(column.empty) if isinstance(column, Stream) else column.nbytes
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
            for block in map(np.concatenate, batched(column.parts, _PARTS_PER_WRITE)):
                dataset[written : written + len(block)] = block
                digest.update(block.tobytes())
                written += len(block)
            if written != rows:
                raise RuntimeError(f"{path}: got {written} rows for a store of {rows}")
        file.attrs.update(provenance.model_dump())
        file.attrs.update(version=VERSION, labels=json.dumps(labels), digest=digest.hexdigest())


def row_bytes(column: np.ndarray) -> int:
    return column.itemsize * int(np.prod(column.shape[1:]))


def space_to_extract(store_bytes: int) -> int:
    """The free bytes that extracting a store needs: it is also in data/scratch and DVC's cache."""
    return 3 * store_bytes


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


class Store:
    """A store, open for reading. An item's key is the hash of its image file or of its text."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.is_file():
            raise InputError(f"{path}: no such feature store.", _CURE)
        try:
            with h5py.File(path) as file:
                require_version(path, file.attrs["version"], VERSION)
                self.provenance = Provenance(**file.attrs)
                self.digest: str = file.attrs["digest"]
                self.labels: list[str] = json.loads(file.attrs["labels"])
                self.columns = set(file) - {"keys", "offsets", INPUTS}
                self.width: int = file[VALUES].shape[1] if VALUES in file else 0
                self._offsets = file["offsets"][:].tolist()
                self._indices = {key.decode(): index for index, key in enumerate(file["keys"][:])}
        except (OSError, KeyError, ValidationError):
            problem = f"{path}: is damaged, or is no feature store."
            raise InputError(problem, f"Delete it. {_CURE}") from None
        self._opened_by: int | None = None  # a process id, since an open file can't cross a fork
        self._datasets: dict[str, h5py.Dataset] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"path": self.path.absolute(), "_opened_by": None, "_datasets": {}}

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, image: str | Path) -> np.ndarray:
        return self.rows(image).astype(np.float32)

    def rows(self, image: str | Path, column: str = VALUES) -> np.ndarray:
        """The rows of the image in this file. It is known by its content, wherever it lies."""
        if column not in self.columns:
            cure = f"Use `rows(image, column)` with one of: {', '.join(sorted(self.columns))}."
            raise InputError(f"{self.path}: has no column '{column}'.", cure)
        key = hash_file(Path(image).expanduser())
        if key not in self._indices:
            cure = "Give an unchanged picture of its data set, and a store that is made per image."
            raise InputError(f"{self.path}: has no rows for {image}.", cure)
        return self.read(key, column)

    def read(self, key: str, column: str = VALUES) -> np.ndarray:
        """The rows of one item; none for an image in which nothing was found."""
        start, end = self._span(key)
        return self._open()[column][start:end]

    def count(self, key: str) -> int:
        start, end = self._span(key)
        return end - start

    @cached_property
    def character_labels(self) -> list[int]:
        """In a store of boxes, the labels that `detect.characters` counted as characters."""
        detect = json.loads(self.provenance.settings).get("detect", {})
        classes = detect.get("characters", ["person"])
        return [label for label, name in enumerate(self.labels) if name in classes]

    def persons(self, keys: Sequence[str]) -> tuple[dict[str, int], Columns]:
        """In a store of boxes, each image's number of persons, and the columns of them all.

        Those are `box`, `score` and `detection`: the person's row among its image's boxes.
        """
        rows = {
            key: np.flatnonzero(np.isin(self.read(key, "label"), self.character_labels))
            for key in keys
        }
        columns = {
            column: np.concatenate([self.read(key, column)[rows[key]] for key in rows])
            for column in ("box", "score")
        }
        columns["detection"] = np.concatenate(list(rows.values())).astype(np.int32)
        return {key: len(rows[key]) for key in rows}, columns

    def keys_by_input(self) -> dict[str, str]:
        inputs = self._open().get(INPUTS, [])[:]
        return {digest.decode(): key for digest, key in zip(inputs, self._indices, strict=False)}

    def require(self, expected: Provenance, user: str) -> None:
        """Refuse to give `user` other features than it was trained on."""
        if differences := self.provenance.differences(expected):
            raise InputError(
                f"{self.path}: does not fit {user}: it has {', and '.join(differences)}.",
                "Restore the settings, pretrained weights or face pack that it was trained with, "
                "or train anew.",
            )

    def _span(self, key: str) -> tuple[int, int]:
        if key not in self._indices:
            raise InputError(f"{self.path}: was made from another corpus (no key {key}).", _CURE)
        index = self._indices[key]
        return self._offsets[index], self._offsets[index + 1]

    def _open(self) -> dict[str, h5py.Dataset]:
        if self._opened_by != os.getpid():
            self._datasets = dict(h5py.File(self.path).items())
            self._opened_by = os.getpid()
        return self._datasets


def open_store(path: str | Path) -> Store:
    """Open a feature store. `store[image_path]` gives that image's features, as [rows, width]."""
    return Store(Path(path).expanduser())


def sequence_keys(images: Sequence[str]) -> list[str]:
    """A key for each position in the sequence of these image hashes."""
    return [hash_text(f"{position} {' '.join(images)}") for position in range(len(images))]
