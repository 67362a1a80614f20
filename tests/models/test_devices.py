"""Fake CUDA tensors hold no data, but raise wherever they meet a CPU tensor."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.overrides import TorchFunctionMode

from tests.models.toy import STORIES, build
from vstory.data.appearances import Cast
from vstory.features.bert import Bert
from vstory.models.settings import DecodeSettings

CUDA = torch.device("cuda", 0)
# Of one length, since with no data to read, no story is seen to end.
PAIR = [STORIES[0], STORIES[3]]
# The other runs are these with a store fewer.
RUNS = ("tapm_obj", "vcl_insightface", "oracle", "cast", "enc_dec", "hlstm", "bert_hlstm")
METHODS = (
    {},
    {"beam": 2, "no_repeat_ngram": 2, "cast_bias": 1},
    {"sample": True, "top_k": 3, "top_p": 0.9},
)


class Waits(TorchFunctionMode):
    """Counts the calls that would make the host wait for a GPU."""

    count = 0

    @classmethod
    def note(cls, tensor):
        cls.count += tensor.is_cuda

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.__name__
        result = function(*args, **kwargs)
        if name in ("tensor", "as_tensor", "new_tensor", "nonzero", "masked_select"):
            self.note(result)
        elif name in ("to", "cpu", "cuda") and not kwargs.get("non_blocking"):
            Waits.count += args[0].device != result.device
        elif name in ("__getitem__", "__setitem__") and args[0].is_cuda:
            for part in args[1] if isinstance(args[1], tuple) else [args[1]]:
                is_tensor = isinstance(part, torch.Tensor)
                Waits.count += part.is_cpu if is_tensor else isinstance(part, list)
        return result

    @classmethod
    def during(cls, work):
        cls.count = 0
        with cls():
            work()
        return cls.count


@pytest.fixture
def fake(monkeypatch):
    mode, load = FakeTensorMode(allow_non_fake_inputs=True), Bert.__init__

    def load_for_real(bert, name, device):
        with torch._subclasses.fake_tensor.unset_fake_temporarily():
            load(bert, name, torch.device("cpu"))
        bert._device = device
        move(bert._model, mode, device)

    monkeypatch.setattr(Bert, "__init__", load_for_real)
    # With no data to read, every row goes on writing token 1, and a beam follows row 1.
    monkeypatch.setattr(FakeTensor, "__bool__", lambda t: Waits.note(t) or True)
    monkeypatch.setattr(
        FakeTensor, "tolist", lambda t: Waits.note(t) or np.ones(t.shape, int).tolist()
    )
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
def test_losses_and_decoding_stay_on_the_device(stores, fake, run):
    model, features = build(run, stores)
    casts = {s.images: Cast((None,), ({0: None},) * len(s.images)) for s in STORIES}
    batch = replace(features, casts=casts).batch(PAIR)
    move(model, fake)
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


@pytest.mark.parametrize(
    ("run", "objective"),
    [
        *((run, {}) for run in RUNS),
        ("vcl", {"states": "prefixed", "centre": True}),
        ("vcl", {"states": "story", "boxes": "all"}),
        ("tapm_obj", {"context_tokens": True}),
    ],
)
def test_the_host_seldom_waits_for_the_device(stores, fake, run, objective):
    model, features = build(run, stores, objective)
    batch = features.batch(PAIR)
    move(model, fake)
    with fake:
        assert Waits.during(lambda: torch.tensor([1], device=CUDA).tolist()) == 2
        moved = batch.to(CUDA)
        in_a_step = Waits.during(lambda: model(moved, model.phases()[-1]))
        assert in_a_step == (1 if model.added_loss else 0)  # VCL asks which image has whom

        def waits(tokens, **method):
            settings = DecodeSettings(max_tokens=tokens, **method)
            return Waits.during(lambda: model.eval().write(moved.pictures, settings))

        turns = max(batch.pictures.lengths)
        for method, most in (({"no_repeat_ngram": 1}, 2), ({"sample": True}, 2), ({"beam": 2}, 3)):
            assert 0 < waits(2, **method) - waits(1, **method) <= most * turns
