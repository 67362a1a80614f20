"""Ranking accuracy: how often the coherence loss's C puts the true order before a shuffle."""

from functools import cache
from itertools import permutations

import numpy as np
import torch
from torch import Tensor

_LONGEST_IN_FULL, _DRAWS = 5, 200
_TIE = 1e-6  # of the true order's squared C


def ranking_accuracy(shown: Tensor) -> float:
    """The share of shuffles of S's rows whose C is above the true order's. A tie counts half."""
    rows = shown.double().cpu()
    apart, orders = (rows[:, None] - rows).square().sum(-1), _shuffles(len(rows))
    true = apart.diagonal(1).sum()
    gaps = apart[orders[:, :-1], orders[:, 1:]].sum(1) - true
    return float((gaps.sign() * (gaps.abs() > _TIE * true) + 1).mean() / 2)


def perfect_identities(shown: list[set[str]]) -> list[Tensor]:
    """E for each image, with a one-hot vector for each of the characters in it."""
    people = sorted(set().union(*shown))
    identities = torch.eye(len(people))
    return [identities[[people.index(who) for who in sorted(each)]] for each in shown]


def shuffled_order(images: int, rng: np.random.Generator) -> list[int]:
    """Neither the identity nor the reversal, whose C is that of the true order."""
    if images < 3:
        raise ValueError("fewer than three images have no other order")
    identity = list(range(images))
    while (order := rng.permutation(images).tolist()) in (identity, identity[::-1]):
        pass
    return order


@cache
def _shuffles(images: int) -> Tensor:
    """[shuffles, images]: all of a short sequence's, and a fixed draw of a long one's."""
    if images <= _LONGEST_IN_FULL:
        return torch.tensor(list(permutations(range(images)))[1:-1])
    rng = np.random.default_rng(0)
    return torch.tensor([shuffled_order(images, rng) for _ in range(_DRAWS)])
