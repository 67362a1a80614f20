"""The same weights, however a training is spread or interrupted."""

import os
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest
import torch
from safetensors.torch import load_file

from tests.conftest import ROOT
from tests.models.toy import STORIES, build
from tests.training.spread import CPU, RUNS, SCHEDULE, train
from vstory.training.checkpoints import Checkpoints
from vstory.training.loop import Trainer

ON_LOOPBACK = os.environ | ({"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {})


def assert_alike(found, expected):
    """Against how far training moved the weights, which is far less than their size."""
    gap = (found["moves"] - expected["moves"]).norm() / expected["moves"].norm()
    print(f"weights differ by {gap:.1e} of their movement")
    assert gap < 1e-3
    torch.testing.assert_close(found["losses"], expected["losses"], rtol=1e-4, atol=1e-4)


@pytest.fixture(scope="module")
def alone(stores):
    return {run: train(run, stores) for run in RUNS}


def spread(stores, folder):
    return [sys.executable, "-m", "tests.training.spread", stores["obj"].path.parent, folder]


def test_two_processes_reach_the_weights_of_one(stores, alone, tmp_path):
    subprocess.run(spread(stores, tmp_path), cwd=ROOT, env=ON_LOOPBACK, check=True, timeout=600)
    for run in RUNS:
        assert_alike(load_file(tmp_path / run), alone[run])


@pytest.mark.parametrize("run", RUNS)
def test_accumulated_gradients_are_those_of_the_whole_batch(stores, alone, run):
    assert_alike(train(run, stores, micro_batch=1), alone[run])


def test_loader_workers_change_nothing(stores, alone):
    assert torch.equal(train("vcl", stores, loader_workers=2)["moves"], alone["vcl"]["moves"])


def fit(stores, checkpoints, stop_at=None):
    torch.manual_seed(0)
    model, features = build("vcl", stores, encoder_dropout=0.3, decoder_dropout=0.1)
    steps = []

    def count(module, _):
        steps.extend([None] * module.training)
        if len(steps) == stop_at:
            raise KeyboardInterrupt

    model.register_forward_pre_hook(count)
    history = Trainer(model, features, SCHEDULE, CPU, 0, None, checkpoints).fit(STORIES, STORIES)
    return model.state_dict(), history, len(steps)


@pytest.fixture(scope="module")
def unbroken(stores):
    return fit(stores, None)


@pytest.mark.parametrize("stop_at", [3, 4, 9])  # in the first phase, at its end, and in the second
def test_a_stopped_training_goes_on_to_the_same_weights(stores, unbroken, tmp_path, stop_at):
    with pytest.raises(KeyboardInterrupt):
        fit(stores, Checkpoints(tmp_path, "same", seconds=0), stop_at)
    weights, history, steps = fit(stores, Checkpoints(tmp_path, "same", seconds=1000))
    assert steps == unbroken[2] - (stop_at - 1)
    torch.testing.assert_close(weights, unbroken[0], rtol=0, atol=0)
    assert (history.steps, history.points) == (unbroken[1].steps, unbroken[1].points)


def test_another_trainings_checkpoint_or_a_damaged_one_is_not_taken_up(stores, unbroken, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        fit(stores, Checkpoints(tmp_path, "first", seconds=0), stop_at=2)
    assert fit(stores, Checkpoints(tmp_path, "second", seconds=1000))[2] == unbroken[2]
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:1000])
    assert fit(stores, Checkpoints(tmp_path, "first", seconds=1000))[2] == unbroken[2]


def test_no_process_outlives_a_killed_launcher(stores, tmp_path):
    with subprocess.Popen(spread(stores, tmp_path), cwd=ROOT, env=ON_LOOPBACK) as launcher:
        while len(workers := psutil.Process(launcher.pid).children()) < 2:
            assert launcher.poll() is None
            time.sleep(0.1)
        launcher.kill()
    while any(map(is_alive, workers)):
        time.sleep(0.1)
    assert not list(tmp_path.iterdir())  # as they would have, had they trained to the end


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
