"""Writing a batch of stories beside its own matrix products, in fp32.

An untrained model would never end a passage, and equal lengths flatter a batch. So each passage is
made as long as the data set's own.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.timing import race
from benchmarks.workload import Workload, stories_of
from vstory.core.batching import cut
from vstory.models.batches import Pictures
from vstory.models.data import Example, Features
from vstory.models.decoding import END, Writer, write_passages
from vstory.models.settings import DecodeSettings
from vstory.models.storyteller import TokenStoryteller

ROUNDS = 2
_PRODUCTS = {"addmm", "mm", "bmm", "mv"}


class _Products(TorchDispatchMode):
    """Records the matrix products of a block, to run them again with nothing between them."""

    def __init__(self) -> None:
        super().__init__()
        self._calls: list[Callable[[], Any]] = []

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        call = partial(op, *args, **kwargs or {})
        if op.overloadpacket.__name__ in _PRODUCTS:
            self._calls.append(call)
        return call()

    @torch.no_grad()
    def repeat(self) -> None:
        for call in self._calls:
            call()


class _ToLength:
    def __init__(self, writer: Writer, lengths: list[list[int]]) -> None:
        self._writer, self._lengths = writer, lengths

    def open(self, turn: int, before: list[list[int]]) -> Tensor:
        return self._endless(self._writer.open(turn, before))

    def room(self, turn: int) -> list[int]:
        return [own[turn] if turn < len(own) else 0 for own in self._lengths]

    def step(self, tokens: Tensor, writing: Tensor) -> Tensor:
        return self._endless(self._writer.step(tokens, writing))

    def select(self, rows: Tensor) -> None:
        self._writer.select(rows)

    def _endless(self, logits: Tensor) -> Tensor:
        logits[:, END] = -torch.inf
        return logits


@torch.no_grad()
def write_to_length(
    writer: Writer, pictures: Pictures, lengths: list[list[int]]
) -> list[list[list[int]]]:
    passages = write_passages(_ToLength(writer, lengths), pictures, DecodeSettings())
    return cut([passage.tokens for passage in passages], pictures.lengths)


def measure(work: Workload) -> dict[str, Any]:
    device, results = work.hardware.device, {}
    for context in ("story", "image"):
        gpt = work.gpt("seq2seq_obj", context).to(device).eval()
        stories = stories_of(work.vwp)[: DecodeSettings().batch_size]
        lengths = [list(map(len, gpt.vocabulary.encode(list(s.passages)))) for s in stories]
        results[f"gpt2_context_{context}"] = _case(gpt, work.pooled, stories, lengths)
    for run in ("hlstm", "bert_hlstm"):
        lstm = work.lstm(run).to(device).eval()
        stories = _all_different(stories_of(work.vist))[: DecodeSettings().batch_size]
        lengths = [[len(passage.split()) for passage in story.passages] for story in stories]
        results[run] = _case(lstm, work.grids, stories, lengths)
    return results


def _all_different(stories: list[Example]) -> list[Example]:
    """There are too few sequences for a batch, so each further story has its photos rotated."""
    seen, rotated = Counter[object](), []
    for story in stories:
        turn = seen[story.images]
        seen[story.images] += 1
        rotated.append(replace(story, images=story.images[turn:] + story.images[:turn]))
    return rotated


def _case(
    model: TokenStoryteller,
    features: Features,
    stories: list[Example],
    lengths: list[list[int]],
) -> dict[str, Any]:
    device = next(model.parameters()).device
    lengths = [[min(n, DecodeSettings().max_tokens) for n in own] for own in lengths]

    @torch.no_grad()
    def batch(count: int = len(stories)) -> list[Any]:
        pictures = features.pictures([story.images for story in stories[:count]]).to(device)
        return write_to_length(model.writer(pictures), pictures, lengths[:count])

    batch(1)  # to warm up
    with _Products() as products:
        batch()
    seconds = race({"batch": batch, "products": products.repeat}, ROUNDS)[0]
    return {
        "sequences": len(stories),
        "tokens": sum(map(sum, lengths)),
        "seconds": seconds,
        "cost_over_products": seconds["batch"] / seconds["products"],
    }
