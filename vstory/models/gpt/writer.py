"""GPT-2 writing a batch of stories, piece by piece."""

from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import GPT2Model

from vstory.models.decoding import chosen_rows
from vstory.models.gpt.layout import Prefix
from vstory.models.gpt.reading import row_attention
from vstory.models.padding import indices
from vstory.runtime.linear import FrozenLinear

_SPARE_PLACES = 128


class GptWriter:
    """Each row has its own length, and only those that still write are computed.

    `stories` gives each sequence's prefixes: one for all of its images, or one for each.
    `marks` [images, width] is added to the tokens of each image's passage.
    """

    def __init__(
        self, decoder: GPT2Model, marks: Tensor, pool: Tensor, stories: list[list[Prefix]]
    ) -> None:
        self._decoder, self._marks, self._pool = decoder, marks, pool
        self._turns = [[(p, n) for p in story for n in range(len(p.images))] for story in stories]
        self._index = partial(indices, device=pool.device)
        self._layers = [_Layer(block, decoder.config.activation_function) for block in decoder.h]
        self._output = FrozenLinear(decoder.wte.weight)
        self._lengths = [0] * len(stories)
        # A CPU waits for memory, so it reads only each row's own past. A GPU waits for calls.
        self.attends_by_row = pool.device.type == "cpu"

    def open(self, turn: int, before: list[list[int]]) -> Tensor:
        here = self._start_turn(turn)
        rows = list(here)
        if any(place for _, place in here.values()):
            openers = [prefix.images[place] for prefix, place in here.values()]
            logits = self._read_next(self._pool[self._index(openers)], rows)
        else:
            prefixes = [[*prefix.positions, prefix.images[0]] for prefix, _ in here.values()]
            inputs = self._pool[self._index([position for each in prefixes for position in each])]
            self._lengths = [0] * len(self._lengths)
            logits = self._read_first(inputs, list(map(len, prefixes)), rows)
        return logits.new_zeros(len(self._turns), logits.shape[1]).index_copy(
            0, self._index(rows), logits
        )

    def room(self, turn: int) -> list[int]:
        return [t[turn][0].room[t[turn][1]] if turn < len(t) else 0 for t in self._turns]

    def step(self, tokens: Tensor, writing: Tensor) -> Tensor:
        rows = chosen_rows(writing)
        inputs = (self._decoder.wte(tokens) + self._row_marks)[self._index(rows)]
        return self._read_next(inputs, rows)

    def select(self, rows: Tensor) -> None:
        self._lengths = [self._lengths[row] for row in rows.tolist()]
        self._row_marks: Tensor = self._row_marks[rows]
        for layer in self._layers:
            layer.past = layer.past[rows]

    def _start_turn(self, turn: int) -> dict[int, tuple[Prefix, int]]:
        """For each row that has such a passage, its prefix and the image's place in that."""
        here = [turns[min(turn, len(turns) - 1)] for turns in self._turns]
        self._row_marks = self._marks[self._index([prefix.images[n] for prefix, n in here])]
        return {row: each for row, each in enumerate(here) if turn < len(self._turns[row])}

    def _read_first(self, inputs: Tensor, lengths: list[int], rows: list[int]) -> Tensor:
        """Start these rows afresh, each with that many of the `inputs`."""
        heads = self._decoder.config.n_head
        for row, length in zip(rows, lengths, strict=True):
            self._lengths[row] = length
        owners = [row for row, length in zip(rows, lengths, strict=True) for _ in range(length)]
        places = [place for length in lengths for place in range(length)]
        attend = row_attention(lengths, heads, self._pool.device)
        lasts = self._index(list(accumulate(lengths))) - 1
        return self._read(inputs, owners, places, lambda projected, _: attend(projected), lasts)

    def _read_next(self, inputs: Tensor, rows: list[int]) -> Tensor:
        """One more place in each of these rows."""
        places = [self._lengths[row] for row in rows]
        for row in rows:
            self._lengths[row] += 1
        attend = self._attend_by_row if self.attends_by_row else self._attend_at_once
        return self._read(inputs, rows, places, partial(attend, rows), slice(None))

    def _read(
        self,
        inputs: Tensor,
        rows: list[int],
        places: list[int],
        attend: Callable[[Tensor, Tensor], Tensor],
        lasts: Tensor | slice,
    ) -> Tensor:
        """The logits at `lasts` of the `inputs`, which stand at these rows and places."""
        at_rows, at_places = self._index(rows), self._index(places)
        states = inputs + self._decoder.wpe(at_places)
        # By row, no unwritten place is read. At once, a mask would not stop a NaN there.
        make = inputs.new_empty if self.attends_by_row else inputs.new_zeros
        for layer in self._layers:
            projected = layer.project(states)
            past = layer.past_with_room(len(self._lengths), max(places) + 1, make)
            past[at_rows, :, :, at_places] = projected.unflatten(1, (3, layer.heads, -1))[:, 1:]
            mixed = attend(projected, past)
            if layer is self._layers[-1]:
                states, mixed = states[lasts], mixed[lasts]
            states = layer.finish(states, mixed)
        return self._output(self._decoder.ln_f(states))

    def _attend_by_row(self, rows: list[int], projected: Tensor, past: Tensor) -> Tensor:
        queries = projected.unflatten(1, (3, past.shape[2], 1, -1))[:, :1]
        mixed = [
            scaled_dot_product_attention(query, *past[row, :, None, :, : self._lengths[row]])
            for query, row in zip(queries, rows, strict=True)
        ]
        return torch.cat(mixed).flatten(1)

    def _attend_at_once(self, rows: list[int], projected: Tensor, past: Tensor) -> Tensor:
        own, at = projected.unflatten(1, (3, past.shape[2], 1, -1))[:, 0], self._index(rows)
        queries = own.new_zeros(len(past), *own.shape[1:]).index_copy(0, at, own)
        places = torch.arange(max(self._lengths), device=past.device)
        seen = places < self._index(self._lengths).clamp(min=1)[:, None, None, None]
        keys, values = past[:, :, :, : len(places)].unbind(1)
        return scaled_dot_product_attention(queries, keys, values, seen)[at].flatten(1)


class _Layer:
    """One of GPT-2's blocks, and the keys and values that it has made."""

    def __init__(self, block: Any, activation: str) -> None:
        self._inward, self._outward, self._narrow = (
            FrozenLinear(part.weight.T, part.bias)
            for part in (block.attn.c_attn, block.attn.c_proj, block.mlp.c_proj)
        )
        is_gelu = activation == "gelu_pytorch_tanh"
        widen = FrozenLinear(block.mlp.c_fc.weight.T, block.mlp.c_fc.bias, is_gelu)
        self._widen = widen if is_gelu else torch.nn.Sequential(widen, block.mlp.act)
        self._block, self.heads = block, block.attn.num_heads
        self.past = torch.empty(0, 2, self.heads, 0, 0)  # [rows, 2, heads, places, width of a head]

    def project(self, states: Tensor) -> Tensor:
        return self._inward(self._block.ln_1(states))

    def finish(self, states: Tensor, mixed: Tensor) -> Tensor:
        states = states + self._outward(mixed)
        return states + self._narrow(self._widen(self._block.ln_2(states)))

    def past_with_room(self, rows: int, places: int, make: Callable[..., Tensor]) -> Tensor:
        """It grows in large steps, since growing copies it."""
        old = self.past
        if places > old.shape[3]:
            self.past = make(rows, 2, self.heads, places + _SPARE_PLACES, self._block.attn.head_dim)
            if old.numel():
                self.past[:, :, :, : old.shape[3]] = old
        return self.past
