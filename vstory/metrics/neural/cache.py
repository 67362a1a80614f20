"""A model's outputs on disk, so that no picture or text goes through it twice."""

import sqlite3
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import TypeVar

import numpy as np
from tqdm import tqdm

from vstory.core.batching import batched
from vstory.core.cache import cache_folder
from vstory.core.errors import InputError
from vstory.core.files import hash_text

T = TypeVar("T")

_FILE = "scoring-v1.sqlite"


def cached(
    task: str, model: str, inputs: Mapping[str, T], run: Callable[[list[T]], np.ndarray], batch: int
) -> dict[str, np.ndarray]:
    """A vector for each input. A key of `inputs` identifies its content, and `model` the model."""
    path = cache_folder() / _FILE
    path.parent.mkdir(parents=True, exist_ok=True)
    keys = {name: hash_text(f"{task} {model} {name}") for name in inputs}
    try:
        with closing(sqlite3.connect(path, timeout=60)) as store:
            store.execute("CREATE TABLE IF NOT EXISTS vectors (key TEXT PRIMARY KEY, vector BLOB)")
            query = "SELECT vector FROM vectors WHERE key = ?"
            rows = {name: store.execute(query, [key]).fetchone() for name, key in keys.items()}
            found = {name: np.frombuffer(row[0], np.float32) for name, row in rows.items() if row}
            batches = list(batched([name for name in inputs if name not in found], batch))
            for names in tqdm(batches, task, unit="batch", disable=None if batches else True):
                vectors = run([inputs[name] for name in names]).astype(np.float32)
                found |= dict(zip(names, vectors, strict=True))
                with store:
                    new = [(keys[name], found[name].tobytes()) for name in names]
                    store.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", new)
    except sqlite3.Error as error:
        cure = "It is only a cache: delete it, or set VSTORY_CACHE to another folder."
        raise InputError(f"{path}: {error}.", cure) from None
    return found
