"""Choosing the device and the precision, out loud."""

import ctypes
import logging
import platform
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from vstory.core.errors import SettingError
from vstory.core.settings import RuntimeSettings

log = logging.getLogger(__name__)

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_CPU_INFO = Path("/proc/cpuinfo")


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: str

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A cluster's worker gets the same care as the machine that chose this."""
        self.__dict__.update(state)
        if self.device.type == "cpu":
            _keep_freed_memory()

    def autocast(self) -> torch.autocast:
        mixed = self.precision != "fp32"
        return torch.autocast(self.device.type, _DTYPES[self.precision] if mixed else None, mixed)


def choose_hardware(settings: RuntimeSettings) -> Hardware:
    has_gpu = torch.cuda.is_available()
    if settings.device == "cuda" and not has_gpu:
        raise SettingError(
            "runtime.device",
            "is cuda, but torch finds no GPU.",
            "Check the driver and CUDA_VISIBLE_DEVICES, or set runtime.device: cpu.",
            "Check the driver and CUDA_VISIBLE_DEVICES, or pass --device cpu.",
        )
    device = "cuda" if has_gpu and settings.device != "cpu" else "cpu"
    precision = _fastest_precision(device) if settings.precision == "auto" else settings.precision
    if (device, precision) == ("cpu", "fp16"):
        raise SettingError("runtime.precision", "fp16 needs a GPU.", "Set runtime.precision: auto.")
    if device == "cpu":
        _keep_freed_memory()
    reason = " (no GPU found)" if settings.device == "auto" and not has_gpu else ""
    log.info("Running on %s%s in %s.", device, reason, precision)
    return Hardware(torch.device(device), precision)


def _fastest_precision(device: str) -> str:
    # Emulated bf16 is slower than fp32, so ask for the instructions themselves.
    if device == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    return "bf16" if _cpu_is_faster_in_bf16() else "fp32"


def _cpu_is_faster_in_bf16() -> bool:
    """Without AMX, Intel's bf16 is slower than its fp32: 44 against 78 GFLOPS."""
    if not torch.cpu._is_avx512_bf16_supported():
        return False
    # A hypervisor or an old kernel may list AMX and still withhold it.
    return (torch.cpu._is_amx_tile_supported() and torch.cpu._init_amx()) or _is_amd()


def _is_amd() -> bool:
    return "AuthenticAMD" in (_CPU_INFO.read_text() if _CPU_INFO.exists() else platform.processor())


def _keep_freed_memory() -> None:
    """glibc returns each large tensor to the kernel, and page faults then slow every layer."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)
