"""Writing the DVC project into a user's folder, and upgrading it, without losing their work."""

import logging
import os
from pathlib import Path

from vstory.core import paths
from vstory.core.errors import InputError, listed
from vstory.core.files import atomic, remove, write_text
from vstory.core.params import Params
from vstory.experiment.graph import write_graph
from vstory.experiment.validation import validate
from vstory.project import pin
from vstory.project.pin import Pin, hash_content
from vstory.project.repository import ensure_repository, warn_of_ignored
from vstory.project.template import render_project

log = logging.getLogger(__name__)

_OFFERS = f"{pin.FOLDER}/new"  # vstory's versions of the files that were kept
_NEVER_REPLACED = ("params.yaml", "storytellers/")
_MUST_START_AS_OURS = ("dvc.yaml", "params.yaml", "stages/")
_OUTPUTS = (  # DVC deletes a stage's outputs before it runs
    *(f"data/{name}" for name in ("sample", "corpus", "features", "plans", "models", "scores")),
    *("data/given.jsonl", "data/detect.h5", "data/faces.h5", "data/controls.json", "results/*"),
    *("data/insights", "data/thumbnails.jsonl", "data/tracks", "data/xent", "data/fingerprints"),
)


def create_project(project: Path) -> None:
    if (project / pin.RECORD).exists():
        pin.require_pinned_library(project)
        log.info("%s is a vstory project already. --upgrade refreshes its files.", project)
        return
    files = render_project()
    outputs = [
        path.relative_to(project).as_posix() for name in _OUTPUTS for path in project.glob(name)
    ]
    if clashes := sorted(outputs) + [
        name
        for name, content in files.items()
        if name.startswith(_MUST_START_AS_OURS)
        and _state(project / name) not in (None, hash_content(content))
    ]:
        raise InputError(
            f"{project}: has its own {listed(clashes)}, which the project would replace.",
            "Choose another folder (one inside this repository will do), or move those files.",
        )
    _write_project(project, files, {})
    log.info("Wrote the project. Next, in %s: dvc repro", project)


def upgrade_project(project: Path) -> None:
    if not (project / pin.FOLDER).is_dir():
        raise InputError(
            f"{project}: is no project that `vstory init` wrote, as it has no {pin.FOLDER}/.",
            "Check the path, or leave out --upgrade to start one.",
        )
    written = Pin.read(project).files if (project / pin.RECORD).exists() else {}
    _write_project(project, render_project(), written)
    log.info("Pinned the installed vstory. Next, in %s: dvc repro", project)


def _write_project(project: Path, files: dict[str, bytes], written: dict[str, str]) -> None:
    """The pin's record comes last, so that running again completes an interrupted write."""
    new_pin = Pin.of_installed(files)
    _require_folders(project, [*files, pin.RECORD])
    ensure_repository(project)
    write_text(project / pin.FOLDER / ".gitignore", "/new\n")
    for name, content in files.items():
        _refresh(project, name, content, written.get(name))
    _retire(project, {name: old for name, old in written.items() if name not in files})
    for stamp in (project / pin.FOLDER).glob("*.sha256"):  # the first release's fingerprints
        remove(stamp)
    _write_graph(project)
    new_pin.write(project)
    warn_of_ignored(project, [*files, "dvc.lock", paths.GRAPH.name, pin.RECORD])


def _require_folders(project: Path, names: list[str]) -> None:
    for folder in sorted({folder for name in names for folder in (project / name).parents}):
        if os.path.lexists(folder) and not folder.is_dir():
            raise InputError(
                f"{folder}: is no folder, and the project needs one there.",
                "Move it, or choose another folder.",
            )


def _state(path: Path) -> str | None:
    """A file's hash; None for nothing; and "" for a link or folder, which vstory never writes."""
    if path.is_symlink() or path.is_dir():
        return ""
    return hash_content(path.read_bytes()) if path.exists() else None


def _write(path: Path, content: bytes) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(content)


def _refresh(project: Path, name: str, content: bytes, old: str | None) -> None:
    path, offer = project / name, project / _OFFERS / f"{name}.new"
    found, new = _state(path), hash_content(content)
    if found == new:
        remove(offer)
    elif found is None or (found == old and not name.startswith(_NEVER_REPLACED)):
        _write(path, content)
        remove(offer)
    elif new != old or offer.exists():
        _write(offer, content)
        log.warning(
            "Kept your %s. Take what you need from vstory's, %s, and delete it.", path, offer
        )
    else:
        log.info("Kept your %s: vstory's has not changed.", path)


def _retire(project: Path, dropped: dict[str, str]) -> None:
    # The record is a file that anyone may have edited, so its names must stay in the project.
    for name, old in dropped.items():
        path = project / name
        if path.resolve().is_relative_to(project.resolve()) and _state(path) is not None:
            if _state(path) == old and not name.startswith(_NEVER_REPLACED):
                remove(path)
            else:
                log.warning("Kept your %s, which vstory no longer has.", path)


def _write_graph(project: Path) -> None:
    try:
        params = Params.load(project / paths.PARAMS)
        validate(params)
        write_graph(project, params)
    except InputError as error:
        log.warning("%s\nThen run `vstory use` in %s.", error, project)
