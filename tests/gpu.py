"""What the pinned torch answers about a GPU. Nothing runs on it."""

import torch

BUILDS = "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120"
OLD_DRIVER = (
    "The NVIDIA driver on your system is too old (found version 12040). Please update your GPU "
    "driver by downloading and installing a new version"
)


def plug_in(monkeypatch, capability=(9, 0), builds=BUILDS, refusal=None):
    def init():
        if refusal:
            raise RuntimeError(refusal)

    monkeypatch.setattr(torch.version, "cuda", "13.0")
    for name, answer in {
        "init": init,
        "is_available": lambda: not refusal,
        "device_count": lambda: 1,
        "get_device_name": lambda: "Card",
        "get_device_capability": lambda: capability,
        "get_arch_list": builds.split,
        "is_bf16_supported": lambda **_: capability >= (8, 0),
    }.items():
        monkeypatch.setattr(torch.cuda, name, answer)
