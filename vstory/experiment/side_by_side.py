"""Several training stages at once, which `dvc repro` would run one after another."""

import json
import logging
import os
import subprocess
import sys
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import torch

from vstory.core import paths
from vstory.core.errors import InputError, counted, listed
from vstory.core.files import remove
from vstory.core.params import Params
from vstory.core.settings import ComputeSettings, RuntimeSettings
from vstory.runtime.hardware import choose_hardware

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Training:
    project: Path
    run: str
    seed: int

    @property
    def stage(self) -> str:
        return f"train@{self.run}-{self.seed}"

    @property
    def log(self) -> Path:
        return paths.SCRATCH / "logs" / f"{self.stage}.txt"

    def start(self, **environment: str) -> subprocess.Popen[bytes]:
        # As DVC does. Beside an old bundle, another training would clear this one's checkpoint.
        remove(self.project / paths.bundle(self.run, self.seed))
        (self.project / self.log).parent.mkdir(parents=True, exist_ok=True)
        with (self.project / self.log).open("wb") as file:
            command = sys.executable, "-m", "stages.train", self.run, str(self.seed)
            return subprocess.Popen(
                command, cwd=self.project, env=os.environ | environment, stdout=file, stderr=file
            )

    def finish(self) -> tuple["_Training", int]:
        return self, self.start().wait()


def train_side_by_side(jobs: int | None) -> None:
    """Run each stage's own command, and let DVC record what it made."""
    params = Params.load(paths.PARAMS)
    _dvc("repro", "plan")
    stale = json.loads(_dvc("status", "--json", "train", stdout=subprocess.PIPE))
    keys = (name.removeprefix("train@").rpartition("-") for name in stale)
    due = [_Training(Path.cwd(), run, int(seed)) for run, _, seed in keys]
    on_gpus = choose_hardware(params.read("runtime", RuntimeSettings)).device.type == "cuda"
    compute, failed = params.read("compute", ComputeSettings), []
    gpus = compute.processes if on_gpus else 0
    log.info("%s to do. Logs are in %s.", counted(len(due), "training"), paths.SCRATCH / "logs")
    with closing(_results(due, compute.engine, gpus, jobs)) as results:
        for training, status in results:
            if status:
                failed.append(str(training.log))
            else:
                _dvc("commit", "--force", training.stage)
            log.info("%s %s.", training.stage, "failed" if status else "is done")
    if failed:
        raise InputError(
            f"{counted(len(failed), 'training')} failed. The cause is in {listed(failed)}.",
            "Mend it, and run again. The finished trainings are kept.",
        )
    log.info("Now run `dvc repro`.")


def _results(
    due: list[_Training], engine: str, gpus: int, jobs: int | None
) -> Generator[tuple[_Training, int]]:
    if engine == "ray":
        from vstory.runtime.cluster import map_on_cluster  # needs an extra

        yield from map_on_cluster(_Training.finish, due, gpus, jobs)
    else:
        yield from _on_this_machine(due, share_gpus(gpus, jobs))


def share_gpus(each: int, jobs: int | None) -> list[str]:
    """Each job's CUDA_VISIBLE_DEVICES. With more jobs than groups of `each` GPUs, some share."""
    if not each:
        return [""] * (jobs or 1)
    count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",")[:count] if visible else list(map(str, range(count)))
    groups = [",".join(names[n : n + each]) for n in range(0, max(1, count - each + 1), each)]
    return [groups[job % len(groups)] for job in range(jobs or len(groups))]


def _on_this_machine(due: list[_Training], free: list[str]) -> Iterator[tuple[_Training, int]]:
    waiting = list(due)
    running: dict[subprocess.Popen[bytes], tuple[_Training, str]] = {}
    try:
        while waiting or running:
            while waiting and free:
                training, gpus = waiting.pop(0), free.pop(0)
                running[training.start(CUDA_VISIBLE_DEVICES=gpus)] = training, gpus
            time.sleep(0.2)
            for process in [each for each in running if each.poll() is not None]:
                training, gpus = running.pop(process)
                free.append(gpus)
                yield training, process.returncode
    finally:
        for process in running:
            process.terminate()
            process.wait()


def _dvc(*arguments: str, stdout: int | None = None) -> bytes:
    done = subprocess.run([sys.executable, "-m", "dvc", *arguments], stdout=stdout)
    if done.returncode:
        raise InputError(
            f"`dvc {' '.join(arguments)}` failed.", "Mend what it says above, and run again."
        )
    return done.stdout
