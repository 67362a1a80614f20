"""Trying the project's folder, and comparing its free space with what a run will write."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from vstory.corpus.folder_index import FolderIndex
from vstory.doctor.findings import Finding, size
from vstory.doctor.needs import Needs

# Bytes with the papers' models, from docs/reproducing.md. Smaller models need less.
_PER_IMAGE = {"global": 2e3, "obj": 41e3, "body": 4e3, "regions": 34e3, "grid": 201e3}
_PER_GPT_BUNDLE, _FOR_THE_REST = 0.5e9, 2e9


def check(needs: Needs) -> Iterator[Finding]:
    images = 0
    if needs.data and not needs.data.is_dir():
        cure = "Correct corpus.dir, or run `vstory use PRESET --data DIR`."
        yield Finding("failed", "corpus.dir", f"{needs.data} is no folder.", cure)
    elif needs.data:
        images = len(FolderIndex(needs.data).images())
    # data/ may be a link to another disk.
    folder = Path("data" if Path("data").is_dir() else ".").resolve()
    try:
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            file.write(bytes(1 << 20))
            os.fsync(file.fileno())
    except OSError as error:
        cure = "Check its permissions, your quota and the free space."
        yield Finding("failed", "disk", f"can't write in {folder}: {error.strerror}.", cure)
        return
    features = images * sum(_PER_IMAGE.get(store, 0) for store in needs.stores)
    wanted = features + needs.gpt_bundles * _PER_GPT_BUNDLE + _FOR_THE_REST
    free = shutil.disk_usage(folder).free
    text = f"{size(free)} free in {folder}; a whole run may write {size(wanted)}"
    if free >= wanted:
        yield Finding("ok", "disk", text)
    else:
        yield Finding("warning", "disk", f"{text}.", "Free some space, or move the project.")
