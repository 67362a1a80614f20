"""Train in however many processes a launcher started: python -m tests.training.spread FOLDER."""

import sys
from pathlib import Path

import torch
from safetensors.torch import save_file

from tests.models.toy import STORIES, build
from vstory.core.devices import Hardware
from vstory.core.settings import ComputeSettings
from vstory.features.store import Store
from vstory.models.settings import Schedule
from vstory.pipeline.training import relaunch
from vstory.training.loop import Trainer

CPU = Hardware(torch.device("cpu"), "fp32")
RUNS = ("vcl", "tapm", "bert_hlstm")
# Four stories in threes: an uneven batch, then one with fewer stories than there are processes.
SCHEDULE = Schedule(epochs=5, batch_size=3, warmup_steps=0.4, learning_rate=1e-3)


def train(run, stores, **compute):
    torch.manual_seed(0)
    model, features = build(run, stores)
    first = {name: value.clone() for name, value in model.state_dict().items()}
    history = Trainer(model, features, SCHEDULE, CPU, 0, ComputeSettings(**compute)).fit(
        STORIES, STORIES
    )
    moves = torch.cat([(v - first[name]).flatten() for name, v in model.state_dict().items()])
    losses = [loss for point in history.points for loss in (point.train["loss"], point.val["loss"])]
    return {"moves": moves, "losses": torch.tensor(losses)}


if __name__ == "__main__":
    relaunch("tests.training.spread", 2, CPU)
    stores = {path.stem: Store(path) for path in Path(sys.argv[1]).glob("*.h5")}
    for run in RUNS:
        result = train(run, stores)
        assert torch.distributed.get_world_size() == 2
        if torch.distributed.get_rank() == 0:
            save_file(result, Path(sys.argv[2], run))
    torch.distributed.destroy_process_group()
