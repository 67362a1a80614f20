"""The default `dvc repro` from nothing, a pipeline that loads no model, and a sweep's overhead.

The first two run in a new project of release 0.1.0, and then of HEAD. Run `make run` first, so
that the models are downloaded and METEOR's index is built.
"""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

_CHECKOUT = Path(__file__).parents[1]
_GIT = ("git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.org")
_RELEASE = "59368b5"


def measure(_: object) -> dict[str, Any]:
    with TemporaryDirectory() as folder:
        return measure_in(Path(folder))


def measure_in(folder: Path) -> dict[str, Any]:
    released = _new_project(_RELEASE, folder / "released")
    head = _new_project("HEAD", folder / "head")
    before, after = _stages(released, "dvc", "repro"), _stages(head, "dvc", "repro")
    _commit(head)
    sweep = _stages(head, "dvc", "exp", "run", "-S", "vcl.alpha=0.5")
    needed = sweep["train@vcl-0"] + sweep["generate@vcl-0"]
    return {
        "repro": {
            "seconds": after,
            "released_seconds": before,
            "times_the_released": sum(after.values()) / sum(before.values()),
        },
        "sweep": {"seconds": sweep, "on_top": sum(sweep.values()) / needed - 1},
        "three_prediction_files": {
            "released_cpu_seconds": _score_files(_new_project(_RELEASE, folder / "old"), released),
            "cpu_seconds": _score_files(_new_project("HEAD", folder / "new"), released),
        },
    }


def _score_files(project: Path, finished: Path) -> float:
    """Give the CPU seconds of a pipeline that only scores the stories of a `finished` project."""
    stories = sorted((finished / "results/stories").glob("*-0.jsonl"))
    params = {
        "seeds": [0],
        "runs": {f"system{n}": {"predictions": str(file)} for n, file in enumerate(stories)},
        "corpus": {"format": "vwp", "dir": str(finished / "data/sample")},
    }
    (project / "params.yaml").write_text(json.dumps(params))
    subprocess.run(["vstory", "use"], cwd=project, env=_using(project), check=True)
    start = os.times()
    _stages(project, "dvc", "repro")
    end = os.times()
    return end.children_user + end.children_system - start.children_user - start.children_system


def _new_project(revision: str, project: Path) -> Path:
    """Run `vstory init` with that revision's library, which is kept beside the project."""
    library = project.with_suffix(".library")
    library.mkdir()
    archive = subprocess.check_output(["git", "archive", revision], cwd=_CHECKOUT)
    subprocess.run(["tar", "x"], input=archive, cwd=library, check=True)
    subprocess.run(["vstory", "init", project], env=_using(project), check=True)
    return project


def _using(project: Path) -> dict[str, str]:
    """Give an environment in which the project's own vstory comes before the installed one."""
    return os.environ | {"PYTHONPATH": str(project.with_suffix(".library"))}


def _commit(project: Path) -> None:
    subprocess.run(["git", "add", "-A"], cwd=project, check=True)
    subprocess.run([*_GIT, "commit", "-qm", "state"], cwd=project, check=True)


def _stages(project: Path, *command: str) -> dict[str, float]:
    """Seconds by stage. `dvc` has the rest: its own start, its checks of other stages, its end."""
    seconds, stage, start = {"dvc": 0.0}, "dvc", time.perf_counter()
    environment = _using(project) | {"PYTHONUNBUFFERED": "1"}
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
