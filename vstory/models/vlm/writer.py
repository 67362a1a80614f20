"""A vision-language model's state while it writes, for vstory's own beam search and sampling."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from vstory.models.padding import indices

Prompt = Callable[[int, list[list[int]]], dict[str, Any]]  # as `Writer.open`; the model's inputs


def end_tokens(model: Any, tokenizer: Any) -> list[int]:
    """The tokens that end an answer, the tokenizer's own first."""
    given = model.generation_config.eos_token_id
    ends = [tokenizer.eos_token_id, *(given if isinstance(given, list) else [given])]
    return [token for token in dict.fromkeys(ends) if token is not None]


def decode(tokenizer: Any, tokens: list[int]) -> str:
    """The text of a writer's tokens."""
    return tokenizer.decode([token - 1 for token in tokens], skip_special_tokens=True)


class VlmWriter:
    """The `Writer` of one sequence. Its tokens are the model's plus 1, since 0 ends a passage.

    A prompt may have several views, rows of one length that all read the same answer.
    """

    def __init__(self, model: Any, tokenizer: Any, prompt: Prompt, rows: int = 1) -> None:
        self._model, self._prompt, self._rows = model, prompt, rows
        self._ends = indices(end_tokens(model, tokenizer), model.device)
        marks = [token for token, added in tokenizer.added_tokens_decoder.items() if added.special]
        self._marks = torch.cat([self._ends, indices(marks, model.device)])
        self._cache: Any = None
        self._views = 1

    def open(self, turn: int, before: list[list[int]]) -> Tensor:
        scores = self._read(**self._prompt(turn, before))
        self._views = len(scores)
        self.select(indices([0] * self._rows, scores.device))  # the prompt is read once for all
        return self.combine(scores.expand(self._rows, -1, -1))

    def room(self, turn: int) -> None:
        return None

    def step(self, tokens: Tensor, writing: Tensor) -> Tensor:
        own = (tokens - 1).clamp(min=0).repeat_interleave(self._views)
        scores = self._read(input_ids=own[:, None], cache=self._cache)
        return self.combine(scores.unflatten(0, (len(tokens), self._views)))

    def select(self, rows: Tensor) -> None:
        views = torch.arange(self._views, device=rows.device)
        self._cache.reorder_cache((rows[:, None] * self._views + views).flatten())

    def combine(self, scores: Tensor) -> Tensor:
        """Logits [rows, vocabulary] from the log-probabilities [rows, views, vocabulary]."""
        return scores[:, 0]

    def _read(self, **inputs: Any) -> Tensor:
        output = self._model(**inputs, use_cache=True, logits_to_keep=1)
        self._cache, scores = output.cache, output.logits[:, -1].float().log_softmax(-1)
        end = scores[:, self._ends].logsumexp(1, keepdim=True)
        return torch.cat([end, scores.index_fill(1, self._marks, -torch.inf)], dim=1)
