"""Finished parts of a store, which outlive a killed process, and the last whole store."""

import logging
import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

from vstory.core.errors import InputError
from vstory.core.files import atomic, hash_text, remove
from vstory.store.reader import Store

log = logging.getLogger(__name__)

Rows = dict[str, np.ndarray]  # one item's, by column

_LAST = "last.h5"
_DAMAGE = (BadZipFile, ValueError, KeyError, EOFError)


class _Place(NamedTuple):
    shard: Path
    start: int
    end: int


class Shards:
    """Items are known by a hash of their inputs, and the folder by one of all else that counts."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._places: dict[str, _Place] = {}
        self._column = lru_cache(maxsize=2)(_read_column)
        for shard in sorted(folder.glob("*.npz")):
            try:
                with np.load(shard) as arrays:
                    self._note(shard, arrays["inputs"].tolist(), arrays["offsets"].tolist())
            except _DAMAGE:
                log.warning("%s is damaged, so its part is extracted again.", shard)
                remove(shard)
        self._in_last: dict[str, str] = {}
        with suppress(InputError):  # there is none, or it is no use
            self._last = Store(folder / _LAST)
            self._in_last = self._last.keys_by_input()

    def __contains__(self, inputs: str) -> bool:
        return inputs in self._places or inputs in self._in_last

    def add(self, items: dict[str, Rows]) -> None:
        names, found = list(items), list(items.values())
        offsets = np.cumsum([0, *(len(next(iter(rows.values()))) for rows in found)])
        columns = {column: np.concatenate([rows[column] for rows in found]) for column in found[0]}
        shard = self._folder / f"{hash_text(' '.join(names))[:16]}.npz"
        with atomic(shard) as scratch, scratch.open("wb") as file:
            np.savez(file, allow_pickle=False, inputs=names, offsets=offsets, **columns)
        self._note(shard, names, offsets.tolist())

    def count(self, inputs: str) -> int:
        if place := self._places.get(inputs):
            return place.end - place.start
        return self._last.count(self._in_last[inputs])

    def read(self, inputs: str, column: str) -> np.ndarray:
        if place := self._places.get(inputs):
            return self._column(place.shard, column)[place.start : place.end]
        return self._last.read(self._in_last[inputs], column)

    def replace_by(self, store: Path) -> None:
        """DVC deletes a store before it runs the stage. A hard link keeps it, in no more space."""
        self._folder.mkdir(parents=True, exist_ok=True)
        link = self._folder / f".{_LAST}"
        remove(link)
        try:
            os.link(store, link)
            link.replace(self._folder / _LAST)
        except OSError:
            log.warning("%s allows no hard link to %s, so it can't be reused.", self._folder, store)
        for old in {*self._folder.iterdir(), *self._folder.parent.iterdir()}:
            if old not in (self._folder, self._folder / _LAST):
                remove(old)

    def _note(self, shard: Path, names: list[str], offsets: list[int]) -> None:
        for name, start, end in zip(names, offsets, offsets[1:], strict=False):
            self._places[name] = _Place(shard, start, end)


def _read_column(shard: Path, column: str) -> np.ndarray:
    try:
        with np.load(shard) as arrays:
            return arrays[column]
    except _DAMAGE:
        remove(shard)
        raise InputError(f"{shard}: was damaged, and is now deleted.", "Run again.") from None
