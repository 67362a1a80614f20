"""Clearing the outputs that no stage makes any more, so that nobody mistakes them for current."""

import hashlib
import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from vstory.core.files import remove
from vstory.core.params import Params, parse_yaml
from vstory.experiment.entry import read_graph

log = logging.getLogger(__name__)

_LOCK, _CACHE = Path("dvc.lock"), Path(".dvc/cache/files/md5")
_PER_SEED = ("train", "generate", "score")


def clear_stale_outputs(params: Params) -> None:
    """Only what is safe in DVC's cache goes; anything else is named and kept."""
    if not _LOCK.is_file():
        return
    stages = parse_yaml(_LOCK, YAML(typ="safe", pure=True)).get("stages") or {}
    groups, data_set = _active_items(params), Path(params.read("corpus.dir", str)).resolve()
    for name, stage in stages.items():
        group, _, item = name.partition("@")
        if group not in groups or item in groups[group]:
            continue
        for output in stage.get("outs", []):
            path = Path(output["path"])
            if data_set.is_relative_to(path.resolve()):
                continue
            if path.exists() and _is_cached(path, output.get("md5", "")):
                remove(path)
                log.info("Removed %s, which no stage makes now. DVC's cache has it.", path)
            elif path.exists():
                log.warning("Kept %s: no stage makes it now, but it is not in DVC's cache.", path)


def _active_items(params: Params) -> dict[str, Any]:
    runs = list(params.read("runs", dict[str, Any]))
    trainings = [f"{run}-{seed}" for run in runs for seed in params.read("seeds", list[int])]
    return {
        **read_graph(),
        "plan": runs,
        **dict.fromkeys(_PER_SEED, trainings),
    }


def _in_cache(md5: str) -> Path:
    return _CACHE / md5[:2] / md5[2:]


def _is_cached(path: Path, md5: str) -> bool:
    if not _in_cache(md5).is_file():
        return False
    if path.is_dir():
        if not md5.endswith(".dir"):
            return False
        cached = {
            entry["relpath"]: entry["md5"] for entry in json.loads(_in_cache(md5).read_bytes())
        }
        return all(
            _is_cached(f, cached.get(f.relative_to(path).as_posix(), "")) for f in _files(path)
        )
    if path.samefile(_in_cache(md5)):
        return True
    with path.open("rb") as file:
        return hashlib.file_digest(file, "md5").hexdigest() == md5


def _files(folder: Path) -> Iterator[Path]:
    return (path for path in folder.rglob("*") if path.is_file())
