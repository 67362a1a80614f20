"""The default `dvc repro` from nothing, and what a sweep adds to its own work.

It runs in a copy of HEAD. Run `make run` first, so that the models are downloaded and METEOR's
index is built.
"""

import os
import re
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from vstory.core.reading import read_json

_CHECKOUT = Path(__file__).parents[1]
_GIT = ("git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.org")


def measure(_: object) -> dict[str, Any]:
    with TemporaryDirectory() as folder:
        project = _copy_head(Path(folder, "project"))
        repro = _stages(project, "dvc", "repro")
        tests = read_json(project / "results/scores.json")["tests"]
        _commit(project)
        sweep = _stages(project, "dvc", "exp", "run", "-S", "vcl.alpha=0.5")
    needed = sweep["train@vcl-0"] + sweep["generate@vcl-0"]
    return {
        "repro": {
            "seconds": repro,
            "cider_p": {r: t[f"control_wrong_images_{r}"]["cider"]["p"] for r, t in tests.items()},
        },
        "sweep": {"seconds": sweep, "on_top": sum(sweep.values()) / needed - 1},
    }


def _copy_head(project: Path) -> Path:
    project.mkdir()
    archive = subprocess.check_output(["git", "archive", "HEAD"], cwd=_CHECKOUT)
    subprocess.run(["tar", "x", "--exclude=dvc.lock"], input=archive, cwd=project, check=True)
    subprocess.run(["git", "init", "-q"], cwd=project, check=True)
    _commit(project)
    return project


def _commit(project: Path) -> None:
    subprocess.run(["git", "add", "-A"], cwd=project, check=True)
    subprocess.run([*_GIT, "commit", "-qm", "state"], cwd=project, check=True)


def _stages(project: Path, *command: str) -> dict[str, float]:
    """Seconds by stage. `dvc` has the rest: its own start, its checks of other stages, its end."""
    seconds, stage, start = {"dvc": 0.0}, "dvc", time.perf_counter()
    environment = os.environ | {"PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(command, cwd=project, env=environment, stdout=subprocess.PIPE) as process:
        assert process.stdout
        for line in map(bytes.decode, process.stdout):
            sys.stderr.write(line)
            seconds[stage] = seconds.get(stage, 0) - start + (start := time.perf_counter())
            if running := re.match("Running stage '(.*)'", line):
                stage = running[1]
            elif line.startswith(("Updating lock file", "Stage '")):
                stage = "dvc"
    if process.returncode:
        raise RuntimeError(f"{command} failed")
    return seconds | {"dvc": seconds["dvc"] + time.perf_counter() - start}
