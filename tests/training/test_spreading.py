"""The same weights, however a training is spread or interrupted."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from unittest import mock

import psutil
import pytest
import torch
from safetensors.torch import load_file

from tests.conftest import ROOT
from tests.models.toy import STORIES, build
from tests.training.spread import CPU, RUNS, SCHEDULE, train
from vstory.core.errors import InputError
from vstory.training.batches import BatchDataset
from vstory.training.history import Checkpoints
from vstory.training.loop import Trainer

ON_LOOPBACK = os.environ | ({"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {})


def assert_alike(result, expected):
    """Against how far training moved the weights, which is far less than their size."""
    gap = (result["moves"] - expected["moves"]).norm() / expected["moves"].norm()
    print(f"weights differ by {gap:.1e} of their movement")
    assert gap < 1e-3
    torch.testing.assert_close(result["losses"], expected["losses"], rtol=1e-4, atol=1e-4)


@pytest.fixture(scope="module")
def alone(stores):
    return {run: train(run, stores) for run in RUNS}


def spread(stores, folder):
    return [sys.executable, "-m", "tests.training.spread", stores["obj"].path.parent, folder]


@pytest.mark.slow
def test_two_processes_reach_the_weights_of_one(stores, alone, tmp_path):
    subprocess.run(spread(stores, tmp_path), cwd=ROOT, env=ON_LOOPBACK, check=True, timeout=600)
    for run in RUNS:
        assert_alike(load_file(tmp_path / run), alone[run])


@pytest.mark.parametrize("run", RUNS)
def test_accumulated_gradients_are_those_of_the_whole_batch(stores, alone, run):
    assert_alike(train(run, stores, micro_batch=1), alone[run])


def test_loader_workers_change_nothing_and_use_no_shared_memory(stores, alone):
    assert torch.equal(train("vcl", stores, loader_workers=2)["moves"], alone["vcl"]["moves"])
    data = BatchDataset(STORIES, build("hlstm", stores)[1], batch_size=2, shuffle_seed=0)
    batches = [batch.micro_batches[0] for batch in data.load(range(3), CPU.device, workers=2)]
    assert [batch.pictures.features["grid"].values.is_shared() for batch in batches] == [False] * 3


def fit(stores, checkpoints, stop_at=None, measure=None):
    torch.manual_seed(0)
    model, features = build("vcl", stores, encoder_dropout=0.3, decoder_dropout=0.1)
    steps = []

    def count(module, _):
        steps.extend([None] * module.training)
        if len(steps) == stop_at:
            raise KeyboardInterrupt

    model.register_forward_pre_hook(count)
    trainer = Trainer(model, features, SCHEDULE, CPU, 0, None, checkpoints, measure)
    history = trainer.fit(STORIES, STORIES)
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


def test_a_measure_that_fails_costs_no_step(stores, unbroken, tmp_path):
    measure = mock.Mock(side_effect=[{}, {}, {}, InputError("METEOR: died.", "")])
    with pytest.raises(InputError, match="METEOR"):
        fit(stores, Checkpoints(tmp_path, "same", seconds=1000), measure=measure)
    weights, history, steps = fit(stores, Checkpoints(tmp_path, "same", seconds=1000))
    assert steps == unbroken[2] - unbroken[1].points[3].step
    assert history.points == unbroken[1].points
    torch.testing.assert_close(weights, unbroken[0], rtol=0, atol=0)


def test_a_checkpoint_restores_tied_weights(stores, tmp_path, caplog):
    caplog.set_level("INFO", "vstory")

    def fit_tied(checkpoints):
        torch.manual_seed(0)
        model, features = build("hlstm", stores)
        model.output.weight = model.word_table.weight
        Trainer(model, features, SCHEDULE, CPU, 0, None, checkpoints).fit(STORIES, STORIES)
        return model

    first = fit_tied(Checkpoints(tmp_path, "same", seconds=0))
    restored = fit_tied(Checkpoints(tmp_path, "same", seconds=1000))
    assert "Resuming after step 10." in caplog.text
    assert restored.output.weight is restored.word_table.weight
    torch.testing.assert_close(restored.state_dict(), first.state_dict(), rtol=0, atol=0)


def test_another_trainings_checkpoint_or_a_damaged_one_is_not_taken_up(stores, unbroken, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        fit(stores, Checkpoints(tmp_path, "first", seconds=0), stop_at=2)
    assert fit(stores, Checkpoints(tmp_path, "second", seconds=1000))[2] == unbroken[2]
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:1000])
    assert fit(stores, Checkpoints(tmp_path, "first", seconds=1000))[2] == unbroken[2]


@pytest.mark.slow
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
