"""A stop by any signal leaves no traceback, no child process and no temporary file."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.conftest import ROOT

CHILD = """
import subprocess, sys, tempfile
from vstory.core.errors import command_line
with command_line(), tempfile.TemporaryDirectory():
    wait = "import os, time; print(os.getpid(), flush=True); time.sleep(60)"
    subprocess.run([sys.executable, "-c", wait])
"""
LOADER = """
import os, tempfile, time, torch
from vstory.core.errors import command_line
class Slow(torch.utils.data.Dataset):
    def __getitem__(self, step):
        return os.getpid()
with command_line(), tempfile.TemporaryDirectory(prefix="frames"):
    for step, worker in enumerate(torch.utils.data.DataLoader(Slow(), None, sampler=range(600), num_workers=2)):
        print(worker, flush=True) if step == 2 else time.sleep(0.1)
"""  # noqa: E501
STOPS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]


def started(program, folder, hangup=signal.SIG_DFL):
    def set_handlers():  # a shell's background job would hand down its deafness
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.signal(signal.SIGHUP, hangup)

    process = subprocess.Popen(
        [sys.executable, "-c", program],
        cwd=ROOT,
        env=os.environ | {"TMPDIR": str(folder)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=set_handlers,
    )
    return process, psutil.Process(int(process.stdout.readline()))


def has_ended(child):
    return not child.is_running() or child.status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("stop", STOPS)
def test_a_signal_to_the_command_ends_its_child_too(stop, tmp_path):
    process, child = started(CHILD, tmp_path)
    process.send_signal(stop)
    assert process.communicate(timeout=30)[1] == "Stopped.\n"
    assert process.returncode == 128 + stop
    assert has_ended(child)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("stop", STOPS)
def test_a_signal_to_the_loader_workers_too_gives_no_traceback(stop, tmp_path):
    process, worker = started(LOADER, tmp_path)
    os.killpg(process.pid, stop)
    assert process.communicate(timeout=30)[1] == "Stopped.\n"
    assert has_ended(worker)
    assert not list(tmp_path.glob("frames*"))


def test_nohup_is_respected(tmp_path):
    process, _ = started(CHILD, tmp_path, hangup=signal.SIG_IGN)
    process.send_signal(signal.SIGHUP)
    process.terminate()
    process.communicate(timeout=30)
    assert process.returncode == 128 + signal.SIGTERM
