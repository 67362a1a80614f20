"""Trying torch: its packages, the device, and one training step."""

from collections.abc import Iterator
from importlib.util import find_spec

import torch
from torch import nn

from vstory.core.errors import InputError, SettingError, counted, listed
from vstory.doctor.findings import Finding, size
from vstory.doctor.needs import Needs
from vstory.runtime.hardware import Hardware, choose_hardware, gpu_fault

_PACKAGES = ("accelerate", "dvc", "h5py", "timm", "torchvision", "transformers")
_REINSTALL = (
    "Install torch and torchvision again, together and for the same CUDA (docs/install.md)."
)


def check(needs: Needs) -> Iterator[Finding]:
    if needs.runtime.device != "cpu" and (fault := gpu_fault()):
        cure = f"{fault.cure} To do without the GPU, set runtime.device: cpu."
        yield Finding("failed", "device", fault.problem, cure)
        return
    hardware = choose_hardware(needs.runtime)
    yield Finding.of("device", lambda: _describe(hardware, needs), _REINSTALL)
    cure = f"If runtime.precision: fp32 fails too, check the driver. {_REINSTALL}"
    yield Finding.of("step", lambda: _step(hardware), cure)
    yield Finding.of("packages", lambda: _packages(hardware, needs), _REINSTALL)


def _describe(hardware: Hardware, needs: Needs) -> str:
    if hardware.device.type == "cpu":
        return f"cpu in {hardware.precision}, {counted(torch.get_num_threads(), 'thread')}"
    if (processes := needs.compute.processes) > (gpus := torch.cuda.device_count()):
        raise SettingError(
            "compute.processes",
            f"is {processes}, but torch finds {counted(gpus, 'GPU')}.",
            "Lower it, or check CUDA_VISIBLE_DEVICES.",
        )
    free, total = map(size, torch.cuda.mem_get_info())
    return (
        f"{gpus} x {torch.cuda.get_device_name()} in {hardware.precision}, {free} of {total} free"
    )


def _step(hardware: Hardware) -> str:
    """Each kind of kernel that the storytellers and encoders use, in a model of no size."""
    layers = nn.ModuleList([nn.Conv2d(3, 64, 4, stride=4), nn.LSTMCell(64, 64)]).to(hardware.device)
    convolution, lstm = layers
    optimiser = torch.optim.AdamW(layers.parameters(), fused=True)
    with hardware.autocast():
        cells = convolution(torch.rand(2, 3, 16, 16, device=hardware.device)).flatten(2).mT
        heads = cells.contiguous()[:, None]
        cells = nn.functional.scaled_dot_product_attention(heads, heads, heads, is_causal=True)[
            :, 0
        ]
        # As in the LSTMs' attention, the gradient of this product is an outer product.
        seen = cells.sum(2).softmax(1)[:, None] @ cells
        loss = lstm(seen[:, 0])[0].float().square().sum()
    loss.backward()
    optimiser.step()
    if not all(weight.isfinite().all() for weight in layers.parameters()):
        raise FloatingPointError("a weight is not finite after one step")
    return "one forward and backward pass, and an optimiser step"


def _packages(hardware: Hardware, needs: Needs) -> str:
    extras = {"pipeline": _PACKAGES, "ray": ("ray",) if needs.compute.engine == "ray" else ()}
    for extra, packages in extras.items():
        if missing := [name for name in packages if not find_spec(name)]:
            raise InputError(
                f"not installed: {listed(missing)}.",
                f"In vstory's source, run `pip install '.[{extra}]'`.",
            )
    import torchvision

    # Its operators are compiled for one build of torch, and fail with any other.
    boxes = torch.tensor([[0.0, 0, 1, 1]], device=hardware.device)
    torchvision.ops.nms(boxes, boxes[:, 2], 0.5)
    return f"torch {torch.__version__}, torchvision {torchvision.__version__}"
