"""Keeping the project's folders in order: users' files stay, and outputs of the past go.

A file is the pipeline's if dvc.lock records that content for its path, now or at an earlier run.
Any other file is the user's.
"""

import filecmp
import hashlib
import json
import logging
import os
import subprocess
import sys
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from vstory.core import paths
from vstory.core.errors import SettingError
from vstory.core.files import remove, write_json
from vstory.core.params import Params, parse_yaml
from vstory.core.reading import read_json
from vstory.pipeline.entry import read_graph, seeds_by_run

log = logging.getLogger(__name__)

_LOCK, _HISTORY, _KEPT = Path("dvc.lock"), paths.SCRATCH / "outputs.json", paths.RESULTS / "kept"
_REPORTS = "report.html scores.json table.txt table.md table.csv table.tex papers.md papers.tex"
REPORT_FILES = [paths.RESULTS / name for name in _REPORTS.split()]
_ANALYSES = ("analyses.json", "analyses.md", "word_probabilities.png")
_BIG_STORE_BYTES = 100 * 10**6
_RELINK = (
    "import sys; from dvc.repo import Repo; "
    "Repo(config={'cache': {'type': 'hardlink'}}).checkout(sys.argv[1:], relink=True)"
)


class _Output(NamedTuple):
    stage: str
    path: str
    md5: str


def note_outputs(just_reported: Iterable[Path] = ()) -> set[_Output]:
    """Add dvc.lock's outputs to their history, which outlasts a `git checkout`, and give it."""
    outputs = {_Output(*row) for row in read_json(_HISTORY)} if _HISTORY.is_file() else set()
    stages = parse_yaml(_LOCK).get("stages") if _LOCK.is_file() else None
    for name, stage in (stages or {}).items():
        outputs |= {_Output(name, out["path"], out.get("md5", "")) for out in stage.get("outs", [])}
    outputs |= {_Output("report", path.as_posix(), _md5(path)) for path in just_reported}
    write_json(_HISTORY, sorted(outputs))
    return outputs


def protect_results(params: Params) -> None:
    """Get the user's files out of the way of the stages, whose outputs DVC deletes first."""
    results = _current_results(params)
    for run, file in _predictions(params).items():
        if clashes := [path for path in results if file.is_relative_to(path.resolve())]:
            fault = f"lies where the pipeline writes its own {clashes[0]}."
            raise SettingError(f"runs.{run}.predictions", fault, "Copy it to another path.")
    keep_users_files(results)


def keep_users_files(results: list[Path]) -> None:
    """Move to results/kept those of these outputs that the pipeline did not write."""
    made = {(output.path, output.md5) for output in note_outputs()}
    for path in results:
        if path.exists() and (path.as_posix(), _md5(path)) not in made:
            first = _KEPT / path.relative_to(paths.RESULTS)
            names = (first.with_stem(f"{first.stem}.{n}") if n else first for n in count())
            target = next(name for name in names if not os.path.lexists(name))
            target.parent.mkdir(parents=True, exist_ok=True)
            path.rename(target)
            log.warning("%s is not as the pipeline wrote it, so it was moved to %s.", path, target)


def _current_results(params: Params) -> list[Path]:
    """The outputs under results/ that the stages which are on will replace."""
    graph, results = read_graph(), list(REPORT_FILES)
    for run, seeds in seeds_by_run(params).items():
        for seed in seeds:
            results += [paths.stories(run, seed), paths.curves(run, seed), paths.steps(run, seed)]
    for run in graph["analyse"]:
        results += [paths.RESULTS / "analyses" / run / name for name in _ANALYSES]
    if graph["probe"]:
        results += [paths.PROBE, paths.PROBE.with_suffix(".md")]
    if graph["track"]:
        results.append(paths.SHEETS)
    return results


def clear_stale_outputs(params: Params) -> None:
    """Remove what no stage makes any more, unless it was changed, or a setting names it."""
    graph, seeds = read_graph(), seeds_by_run(params)
    trainings = [f"{run}-{n}" for run in seeds if run not in graph["untrained"] for n in seeds[run]]
    items: dict[str, Any] = graph | {"plan": seeds}
    items |= dict.fromkeys(("train", "generate", "score"), trainings)
    written_once = [f"{run}-{seeds[run][0]}" for run in graph["untrained"]]

    def is_current(output: _Output) -> bool:
        group, _, item = output.stage.partition("@")
        if group in ("generate_once", "score_once"):
            return Path(output.path).stem in written_once
        return not item or group not in items or item in items[group]

    outputs = note_outputs()
    made = {(output.path, output.md5) for output in outputs}
    stale = {path for path, _ in made} - {output.path for output in outputs if is_current(output)}
    inputs = [Path(params.read("corpus.dir", str)).resolve(), *_predictions(params).values()]
    for path in map(Path, sorted(stale)):
        is_an_input = any(file.is_relative_to(path.resolve()) for file in inputs)
        if path.exists() and not is_an_input and (path.as_posix(), _md5(path)) in made:
            remove(path)
            log.info("Removed %s, which no stage makes now.", path)


def _predictions(params: Params) -> dict[str, Path]:
    runs = params.read("runs", dict[str, dict[str, Any]])
    files = {name: run["predictions"] for name, run in runs.items() if run.get("predictions")}
    return {name: Path(file).expanduser().resolve() for name, file in files.items()}


def _md5(path: Path) -> str:
    """The hash that dvc.lock gives a file, or a folder: that of the list of its files' hashes."""
    if path.is_dir():
        names = sorted(f.relative_to(path).as_posix() for f in path.rglob("*") if f.is_file())
        listing = json.dumps([{"md5": _md5(path / name), "relpath": name} for name in names])
        return f"{hashlib.md5(listing.encode()).hexdigest()}.dir"
    with path.open("rb") as file:
        return hashlib.file_digest(file, "md5").hexdigest()


def link_big_stores(least_bytes: int = _BIG_STORE_BYTES) -> None:
    """Let the project, DVC's cache and the scratch folder share one copy of each big store.

    Nobody edits a store, so a hard link is safe here. Where none can be made, the copies stay.
    """
    for store in paths.store("").parent.glob("*.h5"):
        if store.stat().st_size < least_bytes or store.stat().st_nlink > 1:
            continue
        subprocess.run([sys.executable, "-c", _RELINK, store], capture_output=True)
        for twin in list((paths.SCRATCH / store.stem).rglob("*.h5")):
            if twin.stat().st_dev == store.stat().st_dev and filecmp.cmp(twin, store):
                link = twin.with_suffix(".link")
                link.unlink(missing_ok=True)
                link.hardlink_to(store)
                link.replace(twin)
