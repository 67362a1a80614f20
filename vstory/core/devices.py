"""Choosing the device and the precision, out loud."""

import ctypes
import logging
import platform
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from vstory.core.errors import InputError, SettingError
from vstory.core.settings import RuntimeSettings

log = logging.getLogger(__name__)

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: str

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Tune a cluster's worker as the machine that chose this hardware was."""
        self.__dict__.update(state)
        _tune(self.device.type, self.precision)

    def autocast(self) -> torch.autocast:
        mixed = self.precision != "fp32"
        return torch.autocast(self.device.type, _DTYPES[self.precision] if mixed else None, mixed)

    def send(self, values: np.ndarray) -> torch.Tensor:
        """Copy to the device. The host doesn't wait, so it can prepare the next batch."""
        tensor = torch.from_numpy(values)
        if self.device.type == "cuda":
            tensor = tensor.pin_memory()
        return tensor.to(self.device, non_blocking=True)


@contextmanager
def without_tf32() -> Iterator[None]:
    before, torch.backends.cuda.matmul.allow_tf32 = torch.backends.cuda.matmul.allow_tf32, False
    try:
        yield
    finally:
        torch.backends.cuda.matmul.allow_tf32 = before


def choose_hardware(settings: RuntimeSettings) -> Hardware:
    device, reason = _choose_device(settings.device)
    precision = fastest_precision(device) if settings.precision == "auto" else settings.precision
    if (device, precision) == ("cpu", "fp16"):
        raise SettingError("runtime.precision", "fp16 needs a GPU.", "Set runtime.precision: auto.")
    _tune(device, precision)
    log.info("Running on %s%s in %s.", device, reason, precision)
    return Hardware(torch.device(device), precision)


def _choose_device(wanted: str) -> tuple[str, str]:
    """The device, and a remark on why `auto` took the CPU."""
    if wanted == "cpu":
        return "cpu", ""
    if fault := gpu_fault():
        cure = f"{fault.cure} To do without the GPU, set runtime.device: cpu."
        if wanted == "cuda":
            raise SettingError("runtime.device", f"is cuda, but {fault.problem}", cure, fault.cure)
        log.warning("warning: %s\n%s", fault.problem, cure)
        return "cpu", " (torch can't use the GPU)"
    if torch.cuda.is_available():
        return "cuda", ""
    is_built = torch.backends.cuda.is_built()
    if wanted == "auto":
        return "cpu", " (no GPU found)" if is_built else " (this torch is built without CUDA)"
    if is_built:
        fact, cure = "torch finds no GPU", "Check the driver and CUDA_VISIBLE_DEVICES"
    else:
        fact, cure = "this torch is built without CUDA", "Install a CUDA build (docs/install.md)"
    raise SettingError(
        "runtime.device",
        f"is cuda, but {fact}.",
        f"{cure}, or set runtime.device: cpu.",
        f"{cure}, or pass --device cpu.",
    )


def gpu_fault() -> InputError | None:
    """Why torch can't use this machine's GPU. None if it can, or if there is no GPU."""
    if torch.version.cuda is None:
        return None
    with warnings.catch_warnings(action="ignore"):  # torch's own say the same, at length
        # The count comes from NVML, which sees a card behind any driver.
        if not torch.cuda.is_available() and not torch.cuda.device_count():
            return None
        try:
            torch.cuda.init()
        except RuntimeError as error:
            reason = str(error).partition("\n")[0].partition(" Please ")[0]
            return InputError(
                f"torch, built for CUDA {torch.version.cuda}, can't start the GPU. {reason}",
                "Update the driver (CUDA 13 needs 580 or later), or install torch's build for an "
                "older CUDA (docs/install.md).",
            )
    capability, builds = torch.cuda.get_device_capability(), torch.cuda.get_arch_list()
    if not builds or any(_runs_on(build, capability) for build in builds):
        return None
    return InputError(
        f"this torch has no kernels for the {torch.cuda.get_device_name()} "
        f"(sm_{capability[0]}{capability[1]}), only for {', '.join(builds)}.",
        "Install a build of torch that has: for a card below sm_75, the one for CUDA 12.6 "
        "(docs/install.md).",
    )


def _runs_on(build: str, card: tuple[int, int]) -> bool:
    """`sm_86` runs on later cards of its generation, and `compute_86` on all later ones."""
    built = divmod(int(re.sub(r"\D", "", build)), 10)
    return built <= card and (built[0] == card[0] or build.startswith("compute"))


def fastest_precision(device: str) -> str:
    # Emulated bf16 is slower than fp32, so ask for the instructions themselves.
    if device == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    return "bf16" if _cpu_is_faster_in_bf16() else "fp32"


def _cpu_is_faster_in_bf16() -> bool:
    """AMD's bf16 is. Without AMX, Intel's is slower than its fp32: 44 against 78 GFLOPS."""
    cpu = torch.cpu.get_capabilities()
    if "AMD" in cpu.get("cpu_name", ""):
        return bool(cpu.get("avx512_bf16"))
    # A hypervisor or an old kernel may list AMX and still withhold it. No public call tells.
    return bool(cpu.get("amx_bf16")) and torch.cpu._init_amx()


def _tune(device: str, precision: str) -> None:
    """Set torch's and the allocator's global options for this device."""
    if device == "cpu":
        _keep_freed_memory()
        return
    # TF32 is finer than the mixed precision around it. Who asks for fp32 gets fp32.
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = precision != "fp32"
    # H100s prefer cuDNN's attention, which plans anew for each shape. A run has hundreds.
    torch.backends.cuda.enable_cudnn_sdp(False)
    # torch 2.14 sends outer products, as in the LSTMs' backward pass, to Triton, which needs a C
    # compiler and Python.h.
    if native := getattr(torch.backends, "python_native", None):
        native.triton.disable()


def _keep_freed_memory() -> None:
    """Stop glibc from returning large tensors to the kernel: page faults slow every layer."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)
