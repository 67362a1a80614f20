"""Fake CUDA tensors hold no data, but raise wherever they meet a CPU tensor."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode

from tests.models.toy import RUNS, STORIES, build
from vstory.corpus.cast import Cast
from vstory.models.settings import DecodeSettings
from vstory.text.bert import Bert

CUDA = torch.device("cuda", 0)
METHODS = (
    {},
    {"beam": 2, "no_repeat_ngram": 2, "cast_bias": 1},
    {"sample": True, "top_k": 3, "top_p": 0.9},
)


@pytest.fixture
def fake(monkeypatch):
    mode, load = FakeTensorMode(allow_non_fake_inputs=True), Bert.__init__

    def load_for_real(bert, name, device):
        with torch._subclasses.fake_tensor.unset_fake_temporarily():
            load(bert, name, torch.device("cpu"))
        bert._device = device
        move(bert._model, mode, device)

    monkeypatch.setattr(Bert, "__init__", load_for_real)
    return mode


@contextmanager
def cuda_autocast():
    """A GPU's rules differ from the CPU's, and `torch.autocast` turns them off without one."""
    torch.set_autocast_enabled("cuda", True)
    try:
        yield
    finally:
        torch.set_autocast_enabled("cuda", False)


def move(model, mode, device=CUDA):
    for module in model.modules():
        for group in (module._parameters, module._buffers):
            for name, value in group.items():
                if value is not None:
                    with mode:
                        group[name] = torch.empty(value.shape, dtype=value.dtype, device=device)


@pytest.mark.parametrize("run", RUNS)
def test_losses_and_decoding_stay_on_the_device(stores, fake, monkeypatch, run):
    model, features = build(run, stores)
    casts = {s.images: Cast((None,), ({0: None},) * len(s.images)) for s in STORIES}
    batch = replace(features, casts=casts).batch([STORIES[0], STORIES[2]])
    move(model, fake)
    # With no data to read, every row goes on writing token 2, and a beam follows row 1.
    monkeypatch.setattr(FakeTensor, "__bool__", lambda _: True)
    monkeypatch.setattr(FakeTensor, "tolist", lambda t: np.full(t.shape, t.ndim).tolist())
    with fake:
        moved = batch.to(CUDA)
        for phase in model.phases():
            assert {loss.device for loss in model(moved, phase).values()} == {CUDA}
            with cuda_autocast():
                assert model(moved, phase)["loss"].dtype == torch.float32
        for method in METHODS:
            written = model.eval().write(moved.pictures, DecodeSettings(max_tokens=2, **method))
            assert len(written) == len(batch.passages)
        with pytest.raises(RuntimeError, match="same device"):
            model(batch)
