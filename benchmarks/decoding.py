"""Writing a batch of stories beside transformers' `generate` and its own matrix products, in fp32.

An untrained model would never end a passage, and equal lengths flatter a batch. So each passage is
made as long as the data set's own.
"""

from collections import Counter
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from benchmarks.baselines import PaddedGpt
from benchmarks.timing import race
from benchmarks.workload import Workload, stories_of
from vstory.core.batching import cut
from vstory.models.batches import Pictures
from vstory.models.data import Example, Features
from vstory.models.decoding import END, Writer, write_passages
from vstory.models.settings import DecodeSettings
from vstory.models.storyteller import TokenStoryteller

ROUNDS = 2
_PRODUCTS = {"mkldnn::_linear_pointwise", "aten::addmm", "aten::mm", "aten::bmm", "aten::mv"}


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
        plain = PaddedGpt(gpt).eval()
        results[f"gpt2_context_{context}"] = _case(gpt, plain, work.pooled, stories, lengths)
    for run in ("hlstm", "bert_hlstm"):
        lstm = work.lstm(run).to(device).eval()
        stories = _all_different(stories_of(work.vist))[: DecodeSettings().batch_size]
        lengths = [[len(passage.split()) for passage in story.passages] for story in stories]
        results[run] = _case(lstm, None, work.grids, stories, lengths)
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
    plain: PaddedGpt | None,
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

    def generate(count: int = len(stories)) -> None:
        assert plain
        pictures = features.pictures([story.images for story in stories[:count]]).to(device)
        plain.generate(pictures, lengths[:count])

    contenders = {"batch": batch} | ({"generate": generate} if plain else {})
    for warm_up in contenders.values():
        warm_up(1)
    seconds = race(contenders, ROUNDS)[0]
    with torch.profiler.profile() as profile:
        batch()
    clock = "self_cpu_time_total" if device.type == "cpu" else "self_device_time_total"
    products = (getattr(call, clock) for call in profile.key_averages() if call.key in _PRODUCTS)
    seconds["products"] = sum(products) / 1e6
    return {
        "sequences": len(stories),
        "tokens": sum(map(sum, lengths)),
        "seconds": seconds,
        "cost_over_products": seconds["batch"] / seconds["products"],
    } | ({"times_generate": seconds["generate"] / seconds["batch"]} if plain else {})
