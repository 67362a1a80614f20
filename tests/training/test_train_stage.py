"""The stage `train`, in a project that has one plan over the toy stores."""

import csv
import os
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import pytest

from tests.builders import vstory
from tests.conftest import ROOT
from tests.models.toy import STORIES, build
from vstory.core import paths
from vstory.core.errors import InputError
from vstory.core.files import write_json
from vstory.core.settings import ComputeSettings
from vstory.data.records import Corpus, Image, Sequence, Story, StoryFilter
from vstory.metrics.ngram import meteor
from vstory.models.lstm.model import Hlstm
from vstory.pipeline.plans import Plan
from vstory.pipeline.side_by_side import submit_to_slurm
from vstory.pipeline.training import train_run

DVC_YAML = """
stages:
  plan: {cmd: "true", outs: [{data/plans: {persist: true}}]}
  train:
    matrix: {run: [toy], seed: [0]}
    cmd: python -m stages.train ${item.run} ${item.seed}
    deps: [data/plans/toy.json]
    outs: ["data/models/${key}"]
"""


class WaitsToBePreempted(Hlstm):
    def forward(self, batch, phase):
        is_first_try = "PREEMPTIBLE" in os.environ and "SLURM_RESTART_COUNT" not in os.environ
        if is_first_try and batch.draw == (0, 2):
            Path("midway").touch()
            time.sleep(600)
        return super().forward(batch, phase)


@pytest.fixture
def write_plan(stores, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    keys = sorted({key for story in STORIES for key in story.images})
    pairs = [(f"{s}{n}", s, story) for s in ("train", "val") for n, story in enumerate(STORIES)]
    Corpus(
        [Image(id=key, path=key, hash=key, width=1, height=1) for key in keys],
        [
            Sequence(id=i, images=s.images, split=split, source="", scene="")
            for i, split, s in pairs
        ],
        [Story(id=i, sequence=i, passages=s.passages, filter=StoryFilter()) for i, _, s in pairs],
    ).write(paths.CORPUS)
    paths.store("grid").parent.mkdir()
    shutil.copy(stores["grid"].path, paths.store("grid"))

    def write(**train):
        recipe = build("hlstm", stores, train={"epochs": 4} | train)[0].recipe
        plan = Plan(recipe=recipe, fingerprint="", stores={"grid": ""}).model_dump(mode="json")
        plan["recipe"]["run"]["storyteller"] = f"{__name__}:WaitsToBePreempted"
        write_json(paths.plan("toy"), plan)

    return write


def curve(column):
    return [row[column] for row in csv.DictReader(paths.curves("toy", 0).read_text().splitlines())]


def test_tensorboard_gets_the_curves(write_plan, cpu):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    write_plan()
    train_run("toy", 0, cpu, ComputeSettings(trackers=["tensorboard"]), {})
    (folder,) = (paths.SCRATCH / "tensorboard").glob("toy-0-*")
    events = EventAccumulator(str(folder)).Reload()
    for tag, column in (("val_xent", "val_xent"), ("step_loss", "train_loss")):
        sent = {event.step: event.value for event in events.Scalars(tag)}
        assert sent == pytest.approx(dict(enumerate(map(float, curve(column)), 1)), abs=1e-5)
    assert curve("val_ranking") == [""] * 4  # `dvc plots` needs the column


def test_weights_and_biases_gets_the_curves(write_plan, cpu, monkeypatch):
    wandb = mock.MagicMock()
    monkeypatch.setitem(sys.modules, "wandb", wandb)
    write_plan()
    train_run("toy", 0, cpu, ComputeSettings.model_construct(trackers=["wandb"]), {})
    assert wandb.init.call_args.kwargs["name"].startswith("toy-0-")
    run = wandb.init.return_value
    sent = [call.args[0] for call in run.log.call_args_list if "val_xent" in call.args[0]]
    assert [f"{point['val_xent']:.5f}" for point in sent] == curve("val_xent")
    run.finish.assert_called_once()


def test_a_java_that_fails_once_does_not_stop_the_training(write_plan, cpu, monkeypatch):
    write_plan(epochs=1, keep_best="meteor")
    failure = [InputError("METEOR: died.", ""), mock.DEFAULT]
    monkeypatch.setattr(
        meteor, "statistics", mock.Mock(wraps=meteor.statistics, side_effect=failure)
    )
    train_run("toy", 0, cpu, ComputeSettings(), {})
    assert float(curve("val_meteor")[0]) >= 0
    assert [call.kwargs for call in meteor.statistics.call_args_list] == [{"small": True}] * 2


@pytest.mark.slow
def test_a_preempted_slurm_job_resumes_and_records_its_bundle(write_plan, cpu, tmp_path):
    write_plan()
    train_run("toy", 0, cpu, ComputeSettings(), {})
    unbroken = curve("val_xent")
    Path("dvc.yaml").write_text(DVC_YAML)
    paths.PARAMS.write_text(
        "runtime: {device: cpu, precision: fp32}\ncompute: {checkpoint_seconds: 0}"
    )
    sbatch = tmp_path / "bin/sbatch"
    sbatch.parent.mkdir()
    sbatch.write_text(f'#!/bin/sh\n{shlex.quote(sys.executable)} -m tests.training.sbatch "$@"\n')
    sbatch.chmod(0o755)
    path = f"{sbatch.parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "PYTHONPATH": str(ROOT), "PREEMPTIBLE": "1"}
    subprocess.run([sys.executable, "-m", "dvc", "init", "-q", "--no-scm"], check=True)

    done = vstory("train", "--slurm", "--gpus=1 --time=4:00:00", env=env)
    assert done.returncode == 0, done.stderr
    log = (paths.SCRATCH / "logs/train@toy-0.txt").read_text()
    assert "Stopped." in log
    assert "Resuming after step 2." in log
    assert curve("val_xent") == unbroken
    assert "data/models/toy-0" in Path("dvc.lock").read_text()


def test_slurm_without_sbatch_is_refused_before_any_work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="there is no sbatch"):
        submit_to_slurm([])
