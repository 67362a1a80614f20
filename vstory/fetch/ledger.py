"""Which images have proved whole, so that resuming need not open 200,000 of them again."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout

from vstory.core.errors import InputError

FILE = ".fetched.jsonl"
_VERSION = 1


class Ledger:
    def __init__(self, root: Path, file: BinaryIO) -> None:
        self._root = root
        self._file = file
        self._sizes: dict[str, int] = {}
        file.seek(0)
        line = b"\n"
        for line in file:
            # A torn line, or one of another version, only means that its image is opened again.
            try:
                entry = json.loads(line)
                if entry["version"] == _VERSION:
                    self._sizes[entry["path"]] = entry["size"]
            except (ValueError, KeyError, TypeError):
                continue
        if not line.endswith(b"\n"):
            file.write(b"\n")

    def vouches_for(self, path: str) -> bool:
        file = self._root / path
        return path in self._sizes and file.exists() and file.stat().st_size == self._sizes[path]

    def add(self, path: str) -> None:
        entry = {"version": _VERSION, "path": path, "size": (self._root / path).stat().st_size}
        self._file.write(json.dumps(entry).encode() + b"\n")
        self._file.flush()


@contextmanager
def open_ledger(root: Path) -> Iterator[Ledger]:
    """Open the folder's ledger, and keep a second download out of the folder."""
    try:
        lock = FileLock(root / ".fetch.lock").acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"{root}: another `vstory fetch` is downloading into this folder.",
            "Wait for it, or stop it.",
        ) from None
    with lock, (root / FILE).open("ab+") as file:
        yield Ledger(root, file)
