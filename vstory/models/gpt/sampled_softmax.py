"""A softmax over part of the vocabulary, which halves a small GPT-2's training time on a CPU."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn.functional import embedding

_COMMONEST = 1000  # GPT-2 numbers its bytes and then its merges, the most frequent first


class SampledSoftmax:
    """The training stories' tokens count exactly, and a random draw stands for all the others."""

    def __init__(self, used: Iterable[int], size: int, samples: int) -> None:
        exact = {*used, *range(min(_COMMONEST, size))}
        self._exact = torch.tensor(sorted(exact))
        self._others = torch.tensor(sorted(set(range(size)) - exact), dtype=torch.long)
        self._samples = samples

    def __call__(self, states: Tensor, table: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Logits [tokens, exact + drawn], and the targets' places among them."""
        drawn = self._others[torch.randperm(len(self._others))[: self._samples]]
        tokens = torch.cat([self._exact, drawn]).to(table.device, non_blocking=True)
        logits = (states @ embedding(tokens, table).T).float()
        if len(drawn):
            logits[:, len(self._exact) :] += math.log(len(self._others) / len(drawn))
        return logits, torch.searchsorted(tokens[: len(self._exact)], targets)
