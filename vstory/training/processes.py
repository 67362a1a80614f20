"""Spreading one training over several processes."""

import logging
import os
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from vstory.core.errors import SettingError, counted
from vstory.runtime.hardware import Hardware

_LOOPBACK = "127.0.0.1"
_LAUNCHER = "VSTORY_LAUNCHER"


def relaunch(module: str, processes: int, hardware: Hardware) -> None:
    """Replace this process by that many, unless a launcher such as accelerate's started it."""
    if "LOCAL_RANK" in os.environ:
        launcher_id = int(os.environ.get(_LAUNCHER, os.getppid()))
        threading.Thread(target=_end_with, args=[launcher_id], daemon=True).start()
        return
    if processes == 1:
        return
    if hardware.device.type == "cuda" and processes > (gpus := torch.cuda.device_count()):
        raise SettingError(
            "compute.processes",
            f"is {processes}, but torch finds {counted(gpus, 'GPU')}.",
            "Lower it, or check CUDA_VISIBLE_DEVICES.",
        )
    with socket.create_server((_LOOPBACK, 0)) as free:
        meeting = f"--master-addr={_LOOPBACK}", f"--master-port={free.getsockname()[1]}"
    os.environ["OMP_NUM_THREADS"] = str(max(1, torch.get_num_threads() // processes))
    os.environ[_LAUNCHER] = str(os.getpid())
    launcher = sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={processes}"
    os.execv(sys.executable, [*launcher, *meeting, "-m", module, *sys.argv[1:]])


def _end_with(launcher_id: int) -> None:
    """A launcher's workers would outlive its `kill -9`, and keep the GPUs and the lock."""
    while os.getppid() == launcher_id:
        time.sleep(0.2)
    os._exit(1)


@contextmanager
def as_one_of_many() -> Iterator[bool]:
    """Whether this is the first process, which alone logs and writes files."""
    is_main = os.environ.get("RANK", "0") == "0"
    if not is_main:
        logging.getLogger("vstory").setLevel(logging.ERROR)
    yield is_main
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()
