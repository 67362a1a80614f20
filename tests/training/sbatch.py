"""A stand-in for Slurm's sbatch. It runs the job at once, and pre-empts it once."""

import argparse
import os
import signal
import subprocess
import time
from pathlib import Path

parser = argparse.ArgumentParser()
for option in ("--job-name", "--output", "--open-mode", "--wrap", "--gpus", "--time"):
    parser.add_argument(option)
parser.add_argument("--requeue", action="store_true")
job = parser.parse_args()


def start(**environment):
    with Path(job.output).open("a" if job.open_mode == "append" else "w") as log:
        options = {"stdout": log, "stderr": log, "env": os.environ | environment}
        return subprocess.Popen(["sh", "-c", job.wrap], start_new_session=True, **options)


first = start()
while first.poll() is None and not Path("midway").exists():
    time.sleep(0.1)
if first.poll() is None:
    os.killpg(first.pid, signal.SIGTERM)
    first.wait()
    if job.requeue:
        start(SLURM_RESTART_COUNT="1").wait()
