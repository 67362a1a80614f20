"""The Visual Coherence Loss of one sequence."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from vstory.models.gpt.settings import VclSettings


def recurrence(persons: list[Tensor], settings: VclSettings) -> Tensor:
    """S [images, instances]: how much each image shows of each person instance.

    `persons` holds E for each image, [persons in it, width]. An image with nobody gives zeros.
    """
    instances = torch.cat(persons).float()
    if settings.similarity == "cosine":
        instances = normalize(instances, dim=1)
    with torch.autocast(instances.device.type, enabled=False):  # bf16 can't tell 0.99 from 0.995
        similarities = instances @ instances.T
    pool = torch.mean if settings.pool == "mean" else torch.amax
    return torch.stack(
        [
            pool(rows, dim=0) if len(rows) else rows.new_zeros(len(instances))
            for rows in similarities.split([len(image) for image in persons])
        ]
    )


def roughness(shown: Tensor) -> Tensor:
    """C: the Frobenius norm of the differences between adjacent rows of S. Lower is smoother."""
    return (shown.diff(dim=0).square().sum() + 1e-12).sqrt()  # the root has no gradient at zero


def coherence_loss(shown: Tensor, order: list[int], margin: float) -> Tensor:
    """max(0, margin + C(ordered) - C(shuffled)). The paper prints the opposite sign."""
    return (margin + roughness(shown) - roughness(shown[order])).clamp(min=0)


def shuffled_order(images: int, rng: np.random.Generator) -> list[int]:
    """Neither the identity nor the reversal, whose C is that of the true order."""
    if images < 3:
        raise ValueError("fewer than three images have no other order")
    identity = list(range(images))
    while (order := rng.permutation(images).tolist()) in (identity, identity[::-1]):
        pass
    return order
