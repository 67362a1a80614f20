"""Train one run with one seed: python -m stages.train RUN SEED."""

import sys
from typing import Any

from vstory.core.settings import ComputeSettings, RuntimeSettings
from vstory.corpus.settings import CorpusSettings
from vstory.experiment.entry import stage
from vstory.experiment.training import train_run
from vstory.runtime.hardware import choose_hardware
from vstory.training.processes import relaunch

if __name__ == "__main__":  # a loader's worker may import this file again
    with stage() as params:
        hardware = choose_hardware(params.read("runtime", RuntimeSettings))
        compute = params.read("compute", ComputeSettings)
        relaunch("stages.train", compute.processes, hardware)
        # Only noted, for `vstory tell`, and no dependencies: a change to these must not retrain.
        noted = {
            key: params.read(key, dict[str, Any]) for key in ("decode", "detect", "faces", "track")
        }
        noted["corpus"] = {"format": params.read("corpus", CorpusSettings).format}
        train_run(sys.argv[1], int(sys.argv[2]), hardware, compute, noted)
