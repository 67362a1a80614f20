"""Run the benchmarks, or those named, and keep each machine's figures in results.json."""

import json
import os
import platform
import re
import sys
from importlib import import_module
from pathlib import Path

import torch

from benchmarks.synthetic import SyntheticWorkload
from benchmarks.workload import Workload
from vstory.core.devices import Hardware
from vstory.core.errors import InputError, command_line, suggest
from vstory.core.files import write_json

RESULTS = Path("benchmarks/results.json")
SYNTHETIC, NEED_NO_DATA = "--synthetic", ("agreement", "extraction", "training", "decoding")
CASES = (*NEED_NO_DATA, "pipeline", "scoring_speed", "scoring", "scale")


def describe(hardware: Hardware) -> str:
    cpus = Path("/proc/cpuinfo")
    named = cpus.exists() and re.search(r"model name\s*: (.*)", cpus.read_text())
    parts = [f"{os.cpu_count()} cores of {named[1] if named else platform.machine()}"]
    parts += [torch.cuda.get_device_name()] if hardware.device.type == "cuda" else []
    versions = f"Python {platform.python_version()}", f"torch {torch.__version__}"
    return ", ".join([*parts, hardware.precision, *versions])


def main(arguments: list[str]) -> None:
    is_synthetic, names = SYNTHETIC in arguments, [a for a in arguments if a != SYNTHETIC]
    known = NEED_NO_DATA if is_synthetic else CASES
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"there is no such benchmark: '{unknown[0]}'.", suggest(unknown[0], known))
    work = SyntheticWorkload() if is_synthetic else Workload()
    machine = describe(work.hardware) + ", synthetic" * is_synthetic
    for name in names or known:
        figures = import_module(f"benchmarks.{name}").measure(work)
        kept = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
        write_json(RESULTS, kept | {machine: kept.get(machine, {}) | {name: figures}})
        print(json.dumps({machine: {name: figures}}, indent=2), flush=True)


if __name__ == "__main__":
    with command_line():
        main(sys.argv[1:])
