"""Run the benchmarks, or those named, and keep each machine's figures in results.json."""

import json
import os
import platform
import re
import sys
from pathlib import Path

import torch

from benchmarks import decoding, extraction, scale, scoring, training
from benchmarks.workload import Workload
from vstory.core.errors import InputError, command_line, suggest
from vstory.core.files import write_json
from vstory.runtime.hardware import Hardware

RESULTS = Path("benchmarks/results.json")
CASES = {
    "extraction": extraction.measure,
    "training": training.measure,
    "decoding": decoding.measure,
    "scoring": scoring.measure,
    "scale": scale.measure,
}


def describe(hardware: Hardware) -> str:
    cpus = Path("/proc/cpuinfo")
    named = cpus.exists() and re.search(r"model name\s*: (.*)", cpus.read_text())
    parts = [f"{os.cpu_count()} cores of {named[1] if named else platform.machine()}"]
    parts += [torch.cuda.get_device_name()] if hardware.device.type == "cuda" else []
    versions = f"Python {platform.python_version()}", f"torch {torch.__version__}"
    return ", ".join([*parts, hardware.precision, *versions])


def main(names: list[str]) -> None:
    if unknown := [name for name in names if name not in CASES]:
        raise InputError(f"there is no benchmark '{unknown[0]}'.", suggest(unknown[0], CASES))
    work = Workload()
    machine = describe(work.hardware)
    for name in names or CASES:
        figures = CASES[name](work)
        kept = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
        write_json(RESULTS, kept | {machine: kept.get(machine, {}) | {name: figures}})
        print(json.dumps({machine: {name: figures}}, indent=2), flush=True)


if __name__ == "__main__":
    with command_line():
        main(sys.argv[1:])
