"""Lists as tensors, sent to a GPU without making the host wait for it."""

from typing import Any

import torch
from torch import Tensor


def indices(values: Any, device: torch.device | None = None) -> Tensor:
    """`torch.tensor(values, device=device)` would wait until the GPU has done all its work."""
    return torch.tensor(values, dtype=torch.long).to(device, non_blocking=True)


def padded(rows: list[list[int]], fill: int, device: torch.device | None = None) -> Tensor:
    """[rows, longest], padded on the right."""
    longest = max(map(len, rows))
    return indices([row + [fill] * (longest - len(row)) for row in rows], device)
