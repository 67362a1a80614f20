import logging

import pytest
import torch

from vstory.core.errors import InputError
from vstory.core.settings import RuntimeSettings
from vstory.runtime.hardware import choose_hardware


@pytest.fixture(autouse=True)
def no_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)


def test_cuda_without_a_gpu_is_an_error():
    with pytest.raises(InputError, match=r"runtime\.device: is cuda, but torch finds no GPU"):
        choose_hardware(RuntimeSettings(device="cuda"))


def test_auto_says_that_it_took_the_cpu(caplog):
    with caplog.at_level(logging.INFO):
        assert choose_hardware(RuntimeSettings()).device.type == "cpu"
    assert "cpu (no GPU found)" in caplog.text


@pytest.mark.parametrize(("has_bf16", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_mixed_precision_only_where_the_hardware_has_it(monkeypatch, has_bf16, dtype):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has_bf16)
    with choose_hardware(RuntimeSettings()).autocast():
        assert (torch.ones(2, 2) @ torch.ones(2, 2)).dtype == dtype
