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


@pytest.mark.parametrize(
    ("vendor", "flags", "dtype"),
    [
        ("GenuineIntel", "", torch.float32),
        ("GenuineIntel", "bf16", torch.float32),
        ("GenuineIntel", "bf16 amx", torch.float32),
        ("GenuineIntel", "bf16 amx allowed", torch.bfloat16),
        ("AuthenticAMD", "", torch.float32),
        ("AuthenticAMD", "bf16", torch.bfloat16),
    ],
)
def test_a_cpu_takes_bf16_only_where_it_is_faster(monkeypatch, tmp_path, vendor, flags, dtype):
    (tmp_path / "cpuinfo").write_text(f"processor\t: 0\nvendor_id\t: {vendor}\n")
    monkeypatch.setattr("vstory.core.hardware._CPU_INFO", tmp_path / "cpuinfo")
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: "bf16" in flags)
    monkeypatch.setattr(torch.cpu, "_is_amx_tile_supported", lambda: "amx" in flags)
    monkeypatch.setattr(torch.cpu, "_init_amx", lambda: "allowed" in flags)
    with choose_hardware(RuntimeSettings()).autocast():
        assert (torch.ones(2, 2) @ torch.ones(2, 2)).dtype == dtype
