"""Whether this machine's device and precision give the CPU's results in fp32."""

import copy
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.nn.utils import parameters_to_vector

from benchmarks.workload import Workload, stories_of
from vstory.core.boxes import Box
from vstory.core.devices import Hardware
from vstory.data.image_files import load_image
from vstory.models.batches import Batch
from vstory.models.settings import DecodeSettings
from vstory.models.storyteller import TokenStoryteller
from vstory.vision.looks import LookEncoder

_CPU, _STORIES = Hardware(torch.device("cpu"), "fp32"), 4


def measure(work: Workload) -> dict[str, Any]:
    frames = work.pooled.batch(stories_of(work.vwp)[:_STORIES])
    photos = work.grids.batch(stories_of(work.vist)[:_STORIES])
    return {
        "vcl": _case(work.gpt("vcl"), frames, work.hardware),
        "sliding": _case(work.gpt("seq2seq_obj", "sliding"), frames, work.hardware),
        "hlstm": _case(work.lstm("hlstm"), photos, work.hardware),
        "tracker": _looks(work),
    }


def _looks(work: Workload) -> dict[str, float]:
    """The tracker's patches of some overlapping boxes, in batches and in this precision."""
    pictures = [load_image(work.frames, image) for image in work.vwp.images[:_STORIES]]
    people: list[Any] = [(Box(0, 0, 60 + 40 * n, 160), None) for n in range(3)]
    patches = []
    for hardware in (work.hardware, _CPU):
        encoder = LookEncoder(work.dinov2, hardware)
        looks = encoder.look([encoder.crop(picture, people) for picture in pictures])
        patches.append(np.concatenate([look.meaning for own in looks for look in own]))
    return {"least_cosine": float((patches[0] * patches[1]).sum(1).min())}


def _case(model: TokenStoryteller, batch: Batch, hardware: Hardware) -> dict[str, Any]:
    here, moved = copy.deepcopy(model).to(hardware.device), batch.to(hardware.device)
    losses = _backward(here, moved, hardware), _backward(model, batch, _CPU)
    ours, exact = [
        parameters_to_vector(p.grad for p in each.parameters() if p.grad is not None)
        for each in (here, model)
    ]
    settings = DecodeSettings(max_tokens=8, no_repeat_ngram=3)
    with torch.no_grad():
        told = here.write(moved.pictures, settings), model.write(batch.pictures, settings)
    found = {
        "relative_loss_error": abs(float(losses[0]) / float(losses[1]) - 1),
        "gradient_cosine": float(torch.cosine_similarity(ours.cpu().double(), exact.double(), 0)),
        "passages": len(batch.passages),
        "same_passages": sum(a == b for a, b in zip(*told, strict=True)),
    }
    if hardware.device.type == "cuda":
        found["waits_per_step"] = _waits(lambda: _backward(here, moved, hardware))
        tokens = settings.max_tokens * max(batch.pictures.lengths)
        found["waits_per_token"] = _waits(lambda: here.write(moved.pictures, settings)) / tokens
    return found


def _backward(model: TokenStoryteller, batch: Batch, hardware: Hardware) -> torch.Tensor:
    model.eval()  # no dropout
    with hardware.autocast():
        loss = model(batch)["loss"]
    loss.backward()
    return loss.detach()


def _waits(work: Callable[[], Any]) -> int:
    """How often the host waits for the GPU, as torch itself counts."""
    torch.cuda.set_sync_debug_mode("warn")
    with warnings.catch_warnings(record=True, action="always") as raised:
        work()
    torch.cuda.set_sync_debug_mode("default")
    return sum("synchronizing" in str(warning.message) for warning in raised)
