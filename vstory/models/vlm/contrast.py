"""Contrastive decoding: favour the words that are likelier with the picture than without it."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from vstory.models.vlm.writer import Prompt, VlmWriter

_PLAUSIBLE = -2.3  # a token needs a tenth of the likeliest one's probability


class ContrastiveWriter(VlmWriter):
    """Writes one passage from two views of a prompt: with its picture, and with a blank one.

    `restrict(scores, written)` sets to -inf, in place, the tokens that a row may not take.
    """

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        prompt: Prompt,
        rows: int,
        weight: float,
        restrict: Callable[[Tensor, list[int]], None],
    ) -> None:
        super().__init__(model, tokenizer, prompt, rows)
        self._weight, self._restrict = weight, restrict
        self._written: list[list[int]] = [[]]
        self._last = torch.zeros(1, 1, device=model.device)  # each next token's gain
        self.gains = torch.zeros(1, device=model.device)  # per row: nats that the picture saved

    def step(self, tokens: Tensor, writing: Tensor) -> Tensor:
        self.gains = self.gains + self._last.gather(1, tokens[:, None])[:, 0] * writing
        self._written = [[*own, t] for own, t in zip(self._written, tokens.tolist(), strict=True)]
        return super().step(tokens, writing)

    def select(self, rows: Tensor) -> None:
        super().select(rows)
        self._written = [self._written[row] for row in rows.tolist()]
        self._last, self.gains = self._last[rows], self.gains[rows]

    def combine(self, scores: Tensor) -> Tensor:
        seeing = scores[:, 0].clone()
        self._last = (seeing - scores[:, -1]).nan_to_num(0)
        for row, written in zip(seeing, self._written, strict=True):
            self._restrict(row, written)
        # Without this floor, a token that neither view expects could win on their difference.
        is_plausible = seeing >= seeing.amax(1, keepdim=True) + _PLAUSIBLE
        return seeing + self._weight * self._last.where(is_plausible, self._last.clamp(max=0))
