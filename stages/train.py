"""Train one run with one seed: python -m stages.train RUN SEED."""

import sys

from vstory.core.devices import choose_hardware
from vstory.core.settings import ComputeSettings, RuntimeSettings, Settings
from vstory.data.settings import CorpusSettings
from vstory.models.settings import DecodeSettings
from vstory.pipeline.entry import stage
from vstory.pipeline.training import relaunch, train_run
from vstory.vision.settings import DetectSettings, FaceSettings, TrackSettings

# The bundle notes these for `vstory tell`. They are no dependencies: a change must not retrain.
NOTED: dict[str, type[Settings]] = {
    "decode": DecodeSettings,
    "detect": DetectSettings,
    "faces": FaceSettings,
    "track": TrackSettings,
}

with stage() as params:
    hardware = choose_hardware(params.read("runtime", RuntimeSettings))
    compute = params.read("compute", ComputeSettings)
    relaunch("stages.train", compute.processes, hardware)
    noted = {key: params.read(key, kind).model_dump(mode="json") for key, kind in NOTED.items()}
    noted["corpus"] = {"format": params.read("corpus", CorpusSettings).format}
    train_run(sys.argv[1], int(sys.argv[2]), hardware, compute, noted)
