"""Giving a project the git repository that DVC needs."""

import logging
import os
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from vstory.core.errors import InputError, listed

log = logging.getLogger(__name__)


def ensure_repository(project: Path) -> None:
    """Make the folder, and a repository unless one around it will track the project."""
    if not shutil.which("git"):
        raise InputError("git is not on the PATH, and DVC needs it.", "Install git.")
    project.mkdir(parents=True, exist_ok=True)
    found = _git(project, "rev-parse", "--show-prefix", unless="not a git repository")
    is_below_root = bool(found.stdout.strip())
    if found.returncode or (is_below_root and _ignored(project, ["dvc.yaml"])):
        _git(project, "init", "--quiet")
        log.info("Made a git repository in %s.", project)


def warn_of_ignored(project: Path, names: Iterable[str]) -> None:
    if ignored := _ignored(project, names):
        log.warning(
            "git ignores %s, which a clone needs. `git check-ignore -v FILE` names the rule.",
            listed(ignored),
        )


def _ignored(project: Path, names: Iterable[str]) -> list[str]:
    return _git(project, "check-ignore", "--", *names).stdout.splitlines()


def _git(project: Path, *words: str, unless: str | None = None) -> subprocess.CompletedProcess[str]:
    """Status 1 is git's "no". Above that it failed, `unless` it says these words."""
    done = subprocess.run(
        ["git", *words],
        cwd=project,
        env=os.environ | {"LC_ALL": "C"},
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode not in (0, 1) and not (unless and unless in done.stderr):
        raise InputError(
            f"{project}: `git {words[0]}` failed: {done.stderr.strip()}",
            "Mend that, or choose another folder.",
        )
    return done
