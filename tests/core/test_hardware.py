import logging
import pickle

import pytest
import torch

from tests.gpu import OLD_DRIVER, plug_in
from vstory.core.devices import Hardware, choose_hardware
from vstory.core.errors import InputError, command_line
from vstory.core.settings import RuntimeSettings
from vstory.pipeline.side_by_side import share_gpus


@pytest.fixture(autouse=True)
def no_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)


@pytest.fixture
def gpu(monkeypatch):
    """Puts a card into the machine, as far as torch's answers about it go."""
    yield lambda *card, **options: plug_in(monkeypatch, *card, **options)
    torch.backends.cuda.enable_cudnn_sdp(True)
    torch.backends.python_native.triton.enable()


def test_cuda_without_a_gpu_is_an_error():
    with pytest.raises(InputError, match=r"runtime\.device: is cuda, but torch finds no GPU"):
        choose_hardware(RuntimeSettings(device="cuda"))


def test_auto_says_that_it_took_the_cpu(caplog):
    with caplog.at_level(logging.INFO):
        assert choose_hardware(RuntimeSettings()).device.type == "cpu"
    assert "cpu (no GPU found)" in caplog.text


@pytest.mark.parametrize(
    ("vendor", "flags", "dtype"),
    [
        ("Intel Xeon", "", torch.float32),
        ("Intel Xeon", "bf16", torch.float32),
        ("Intel Xeon", "bf16 amx", torch.float32),
        ("Intel Xeon", "bf16 amx allowed", torch.bfloat16),
        ("AMD EPYC 9B14", "", torch.float32),
        ("AMD EPYC 9B14", "bf16", torch.bfloat16),
    ],
)
def test_a_cpu_takes_bf16_only_where_it_is_faster(monkeypatch, vendor, flags, dtype):
    cpu = {"cpu_name": vendor, "avx512_bf16": "bf16" in flags, "amx_bf16": "amx" in flags}
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: cpu)
    monkeypatch.setattr(torch.cpu, "_init_amx", lambda: "allowed" in flags)
    with choose_hardware(RuntimeSettings()).autocast():
        assert (torch.ones(2, 2) @ torch.ones(2, 2)).dtype == dtype


def test_a_torch_without_cuda_is_not_called_a_missing_gpu(monkeypatch, caplog):
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    with caplog.at_level(logging.INFO):
        choose_hardware(RuntimeSettings())
    assert "cpu (this torch is built without CUDA)" in caplog.text
    with pytest.raises(InputError, match="Install a CUDA build"):
        choose_hardware(RuntimeSettings(device="cuda"))


@pytest.mark.parametrize(
    ("card", "problem", "cure"),
    [
        ({"refusal": OLD_DRIVER}, "too old (found version 12040).\n", "580 or later"),
        ({"capability": (7, 0)}, "no kernels for the Card (sm_70)", "CUDA 12.6"),
        ({"capability": (13, 0)}, "no kernels for the Card (sm_130)", "Install a build"),
    ],
)
def test_a_gpu_that_torch_cannot_use_is_named_with_its_cure(gpu, caplog, card, problem, cure):
    gpu(**card)
    with pytest.raises(InputError) as refused:
        choose_hardware(RuntimeSettings(device="cuda"))
    with caplog.at_level(logging.INFO):
        assert choose_hardware(RuntimeSettings()).device.type == "cpu"
    for text in (str(refused.value), caplog.text):
        assert (problem in text, cure in text, "no GPU" in text) == (True, True, False)


@pytest.mark.parametrize(
    ("card", "precision"),
    [
        ({"capability": (7, 5)}, "fp16"),
        ({"capability": (8, 9)}, "bf16"),
        ({"capability": (6, 1), "builds": "sm_50 sm_60 sm_90a"}, "fp16"),
        ({"capability": (13, 0), "builds": "sm_120 compute_120"}, "bf16"),
    ],
)
def test_a_card_with_kernels_is_taken(gpu, card, precision):
    gpu(**card)
    assert choose_hardware(RuntimeSettings()) == Hardware(torch.device("cuda"), precision)


@pytest.mark.parametrize("is_worker", [False, True])
def test_a_gpu_needs_no_compiler_and_no_plan_per_shape(gpu, is_worker):
    def is_bmm_tritons():
        kernels = torch._C._dispatch_dump("aten::bmm").splitlines()
        return any(line.startswith("CUDA:") and "_native" in line for line in kernels)

    gpu()
    assert is_bmm_tritons() == torch.backends.python_native.triton.available
    if is_worker:
        pickle.loads(pickle.dumps(Hardware(torch.device("cuda"), "bf16")))
    else:
        choose_hardware(RuntimeSettings())
    assert not is_bmm_tritons()
    assert not torch.backends.cuda.cudnn_sdp_enabled()


def test_trainings_side_by_side_get_gpus_of_their_own(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert share_gpus(1, None) == ["0", "1", "2", "3"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6,7")
    assert share_gpus(2, 3) == ["4,5", "6,7", "4,5"]
    assert share_gpus(3, None) == ["4,5,6"]


def test_a_full_gpu_gets_its_cure():
    with (
        pytest.raises(SystemExit, match=r"(?s)out of memory.*2\.00 GiB\.\n.*compute\.micro_batch"),
        command_line(),
    ):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has")
