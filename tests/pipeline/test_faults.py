"""`dvc repro` after kills and a full disk. `--kills 20` runs the long form, with more stages."""

import os
import random
import re
import signal
import subprocess
import time
from collections import Counter

import pytest

from tests.pipeline.project import Project
from vstory.pipeline.validation import built_in_runs

pytestmark = pytest.mark.pipeline

QUICK = 4
SMALL = {
    **{f"sample.{split}_films": n for split, n in (("train", 5), ("val", 1), ("test", 1))},
    **{"sample.sequences_per_film": 8, "analyses.probe": False, "compute.checkpoint_seconds": 1},
    **{"detect.batch_size": 1, "detect.shortest_edge": 160, "encoder.batch_size": 1},
    **{"cnn.batch_size": 1, "bert.batch_size": 2, "lstm.train.epochs": 4},
    **{"gpt.layers": 1, "gpt.decoder_dropout": 0.1, "gpt.train.epochs": 2},
    **{"features": {}, "gpt.train.batch_size": 4},
}


class Repro:
    """A run, with clocks that only go while their stage works: starting one is no test of it."""

    def __init__(self, project, targets, log):
        self._log, self.worked = log, Counter()
        with log.open("w") as file:
            self.process = subprocess.Popen(
                ["dvc", "repro", *targets],
                cwd=project.root,
                env=project.environment | {"PYTHONUNBUFFERED": "1"},
                stdout=file,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                # A shell's background job would hand down its deafness to Ctrl-C.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )

    def output(self):
        return self._log.read_text(errors="replace")

    def stage(self):
        return re.findall("Running stage '(.*)'", self.output())[-1]

    def work(self, stages=(), seconds=float("inf")):
        """Whether it still runs once `stages[0]` has worked that long, or a later one has begun."""
        while self.process.poll() is None:
            if stages and (self.worked[stages[0]] > seconds or self.worked.keys() & stages[1:]):
                return True
            start = time.monotonic()
            time.sleep(0.02)
            last = self.output().rpartition("Running stage '")[2]
            if re.search(r"(extract|train) \w+: ", last):
                self.worked[last.partition("'")[0]] += time.monotonic() - start
            # The seconds come from a run that may have been slower, and this one is about to end.
            if stages and last.startswith(stages[-1]) and re.search(r"story: +[4-9]\d%", last):
                return True
        return False

    def finish(self):
        self.work()
        assert self.process.returncode == 0, self.output()[-4000:]


@pytest.fixture(scope="module")
def kills(request):
    return request.config.getoption("kills") or QUICK


@pytest.fixture(scope="module")
def start(kills):
    runs = ["vcl"] if kills == QUICK else ["vcl", "bert_hlstm", "cast"]

    def new_project(root):
        project = Project.create(root)
        del project.environment["PYTHONPATH"]  # the tracer, which a full disk would stop too
        project.set(SMALL | {"runs": {run: built_in_runs()[run] for run in runs}})
        project.run("vstory", "use")
        return project, [f"train@{run}-0" for run in runs]

    return new_project


@pytest.fixture(scope="module")
def unbroken(start, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    project, targets = start(folder / "project")
    run = Repro(project, targets, folder / "log")
    run.finish()
    return project.artifacts(), run.worked


def moments(seed, count, worked):
    """Each fault's stage, with those after it, and the work before it. Spread over the stages."""
    rng, stages = random.Random(seed), list(worked)
    places = Counter(round(n * (len(stages) - 1) / (count - 1)) for n in range(count))
    return [
        (stages[place:], rng.uniform(0.3, 0.7) * worked[stages[place]] / faults)
        for place, faults in places.items()
        for _ in range(faults)
    ]


def test_killed_runs_end_with_the_same_features_and_weights(start, unbroken, kills, tmp_path):
    (made, worked), (project, targets) = unbroken, start(tmp_path / "project")
    run = Repro(project, targets, tmp_path / "log")
    assert run.work(list(worked), 0.1)
    os.killpg(run.process.pid, signal.SIGINT)
    assert run.process.wait(60)
    assert "Stopped." in run.output()
    assert "Traceback" not in run.output()
    struck, messages = [], ""
    for moment in moments(0, kills, worked):
        run = Repro(project, targets, tmp_path / "log")
        assert run.work(*moment), run.output()[-4000:]
        os.killpg(run.process.pid, signal.SIGKILL)
        run.process.wait()
        struck.append(run.stage())
        messages += run.output()
    (run := Repro(project, targets, tmp_path / "log")).finish()
    print("Killed in", struck, re.findall(r"\w+: reusing .*|Resuming .*", messages + run.output()))
    assert project.artifacts() == made
    assert {stage.startswith("train") for stage in struck} == {True, False}
    assert re.search("reusing|Resuming", messages + run.output())
    assert not list(project.root.glob("data/scratch/**/*.npz"))


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=1500m", "tmpfs", disk]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("only root can mount a small disk")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def keep_full(disk, process):
    """Until the process ends: a checkpoint that replaces another frees some space."""
    os.killpg(process.pid, signal.SIGSTOP)  # or a short stage ends before the disk is full
    with (disk / "filler").open("wb", buffering=0) as file:
        while process.poll() is None:
            try:
                file.write(bytes(1 << 22))
            except OSError:
                os.killpg(process.pid, signal.SIGCONT)
                time.sleep(0.01)
    (disk / "filler").unlink()


def test_a_full_disk_stops_a_run_and_loses_nothing(start, unbroken, kills, small_disk, tmp_path):
    (made, worked), (project, targets) = unbroken, start(small_disk / "project")
    for moment in moments(1, max(2, kills // 4), worked):
        run = Repro(project, targets, tmp_path / "log")
        assert run.work(*moment), run.output()[-4000:]
        keep_full(small_disk, run.process)
        print("Full in", run.stage(), re.findall(r"(?:error|ERROR): .*", run.output()))
        assert run.process.returncode > 0
        # The last three are DVC's own, and docs/performance.md explains them.
        said = "No space left|MB free|disk is full|disk I/O error|Unable to read RWLock-file"
        assert re.search(said, run.output()), run.output()[-4000:]
        assert "Traceback" not in run.output()
        # DVC may fail to write its own lock as it exits. This is the cure that the docs give.
        (project.root / ".dvc/tmp/rwlock").unlink(missing_ok=True)
    Repro(project, targets, tmp_path / "log").finish()
    assert project.artifacts() == made
