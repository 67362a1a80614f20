"""Several trainings at once: on this machine, on a Ray cluster, or as Slurm jobs."""

import json
import logging
import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import torch

from vstory.core import paths
from vstory.core.devices import choose_hardware
from vstory.core.errors import InputError, counted, listed
from vstory.core.files import remove
from vstory.core.params import Params
from vstory.core.settings import ComputeSettings, RuntimeSettings

log = logging.getLogger(__name__)

_DVC = (sys.executable, "-m", "dvc")
_LOGS = paths.SCRATCH / "logs"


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
        return _LOGS / f"{self.stage}.txt"

    @property
    def command(self) -> list[str]:
        return [sys.executable, "-m", "stages.train", self.run, str(self.seed)]

    def start(self, **environment: str) -> subprocess.Popen[bytes]:
        with (self.project / self.log).open("wb") as file:
            env = os.environ | environment
            return subprocess.Popen(
                self.command, cwd=self.project, env=env, stdout=file, stderr=file
            )

    def finish(self) -> tuple["_Training", int]:
        return self, self.start().wait()


def _stale_trainings() -> list[_Training]:
    """Bring the plans up to date, and make way for the trainings that DVC would run."""
    _dvc("repro", "plan")
    _LOGS.mkdir(parents=True, exist_ok=True)
    trainings = []
    for stage in json.loads(_dvc("status", "--json", "train", stdout=subprocess.PIPE)):
        run, _, seed = stage.removeprefix("train@").rpartition("-")
        trainings.append(_Training(Path.cwd(), run, int(seed)))
        # As DVC does. Beside an old bundle, another training would clear this one's checkpoint.
        remove(paths.bundle(run, int(seed)))
    log.info("%s to do. Logs are in %s.", counted(len(trainings), "training"), _LOGS)
    return trainings


def submit_to_slurm(options: list[str]) -> None:
    """Submit a job per training. A pre-empted one is requeued, and resumes from its checkpoint."""
    if not shutil.which("sbatch"):
        raise InputError("--slurm: there is no sbatch here.", "Run it on the cluster's login node.")
    for training in _stale_trainings():
        # DVC refuses to wait for its own lock, so the jobs take turns at recording their results.
        commit = ["flock", str(_LOGS / "dvc.lock"), *_DVC, "commit", "--force", training.stage]
        script = f"{shlex.join(training.command)} && {shlex.join(commit)}"
        job = [f"--job-name={training.stage}", f"--output={training.log}", "--open-mode=append"]
        sbatch = ["sbatch", "--requeue", *job, *options, f"--wrap={script}"]
        if subprocess.run(sbatch).returncode:
            raise InputError(
                f"sbatch refused {training.stage}.",
                "Mend --slurm by what it says above. Cancel any jobs it took before you run again.",
            )
    log.info("When the jobs have ended, run `dvc repro`.")


def train_side_by_side(jobs: int | None) -> None:
    """Run each stage's own command, and let DVC record what it made."""
    params, trainings = Params.load(paths.PARAMS), _stale_trainings()
    compute = params.read("compute", ComputeSettings)
    on_gpus = choose_hardware(params.read("runtime", RuntimeSettings)).device.type == "cuda"
    gpus = compute.processes if on_gpus else 0
    failed = []
    with closing(_results(trainings, compute.engine, gpus, jobs)) as results:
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
    trainings: list[_Training], engine: str, gpus: int, jobs: int | None
) -> Generator[tuple[_Training, int]]:
    """Run the trainings, and yield each with its exit status as it ends."""
    if engine == "ray":
        from vstory.features.cluster import map_on_cluster  # needs an extra

        yield from map_on_cluster(_Training.finish, trainings, gpus, jobs)
    else:
        yield from _on_this_machine(trainings, share_gpus(gpus, jobs))


def share_gpus(per_job: int, jobs: int | None) -> list[str]:
    """Give each job's CUDA_VISIBLE_DEVICES. With more jobs than groups of GPUs, some share."""
    if not per_job:
        return [""] * (jobs or 1)
    count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",")[:count] if visible else list(map(str, range(count)))
    starts = range(0, max(1, count - per_job + 1), per_job)
    groups = [",".join(names[start : start + per_job]) for start in starts]
    return [groups[job % len(groups)] for job in range(jobs or len(groups))]


def _on_this_machine(waiting: list[_Training], free: list[str]) -> Generator[tuple[_Training, int]]:
    """Start a training whenever one of the `free` groups of GPUs is idle."""
    running: dict[subprocess.Popen[bytes], tuple[_Training, str]] = {}
    try:
        while waiting or running:
            while waiting and free:
                training, gpus = waiting.pop(0), free.pop(0)
                running[training.start(CUDA_VISIBLE_DEVICES=gpus)] = training, gpus
            time.sleep(0.2)
            for process in [process for process in running if process.poll() is not None]:
                training, gpus = running.pop(process)
                free.append(gpus)
                yield training, process.returncode
    finally:
        for process in running:
            process.terminate()
            process.wait()


def _dvc(*arguments: str, stdout: int | None = None) -> bytes:
    done = subprocess.run([*_DVC, *arguments], stdout=stdout)
    if done.returncode:
        raise InputError(
            f"`dvc {' '.join(arguments)}` failed.", "Mend what it says above, and run again."
        )
    return done.stdout
