"""Writing files so that a killed process leaves nothing that passes as finished."""

import errno
import hashlib
import json
import logging
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from vstory.core.errors import InputError

log = logging.getLogger(__name__)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _partial(target: Path) -> Path:
    return target.with_name(f".{target.name}.partial")


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yield a scratch path for a file or folder; it takes the target's name only on success."""
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = _partial(target)
    remove(scratch)
    try:
        yield scratch
        if scratch.is_dir():
            remove(target)
        else:
            with scratch.open("rb+") as file:
                os.fsync(file.fileno())
        scratch.replace(target)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            error.filename = str(target)  # a failed write names no file
        raise
    finally:
        remove(scratch)


@contextmanager
def locked(folder: Path | None) -> Iterator[None]:
    """One process at a time. The system frees the lock of one that is killed."""
    if folder is None:
        yield
        return
    folder.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder.with_name(f"{folder.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.warning("Waiting for another process that works in %s.", folder)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, allow_nan=False) + "\n")


def write_json_lines(path: Path, values: Iterable[Any]) -> None:
    write_text(path, "".join(json.dumps(value, allow_nan=False) + "\n" for value in values))


def require_space(target: Path, size: int) -> None:
    """Refuse before writing, since a full disk can crash HDF5 without a word."""
    target.parent.mkdir(parents=True, exist_ok=True)
    remove(_partial(target))  # a killed writer may have left one of full size
    free = shutil.disk_usage(target.parent).free
    if free < size:
        raise InputError(
            f"{target}: needs {-(-size // 10**6):,} MB, "
            f"but the disk has {free // 10**6:,} MB free.",
            "Free some space, then run again. `dvc gc --all-commits` drops the old outputs that "
            "no commit names, and data/scratch holds unfinished work.",
        )


def require_version(path: Path | str, version: object, supported: int) -> None:
    if version != supported:
        raise InputError(
            f"{path}: has format version {version}, but this vstory reads version {supported}.",
            "Upgrade vstory, or make the file again with `dvc repro --force`.",
        )


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_text(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()


def cache_folder() -> Path:
    return Path(os.environ.get("VSTORY_CACHE") or user_cache_path("vstory"))
