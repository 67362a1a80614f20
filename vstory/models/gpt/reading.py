"""GPT-2 over rows of any lengths, laid end to end, so that no layer computes padding."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import dropout, embedding, scaled_dot_product_attention
from transformers import GPT2Model

from vstory.models.padding import indices
from vstory.runtime.linear import FrozenLinear

_MOST_PADDING, _SHORT = 1.2, 32


def read_rows(
    decoder: GPT2Model, inputs: Tensor, lengths: Sequence[int], wanted: list[int] | None = None
) -> Tensor:
    """What `decoder` gives for each row alone, at the `wanted` places or at all of them.

    `inputs` is [places, width], row after row.
    """
    config, index = decoder.config, partial(indices, device=inputs.device)
    rates = (config.embd_pdrop, config.attn_pdrop, config.resid_pdrop)
    first, inner, later = (rate * decoder.training for rate in rates)
    attend = row_attention(lengths, config.n_head, inputs.device, inner)
    states = inputs + decoder.wpe(index([place for size in lengths for place in range(size)]))
    states = _drop(states, first)
    blocks: Any = decoder.h
    for block in blocks:
        mixed = attend(_linear(block.attn.c_attn, block.ln_1(states)))
        if wanted is not None and block is blocks[-1]:  # nothing reads the other places any more
            states, mixed = (each.index_select(0, index(wanted)) for each in (states, mixed))
        states = states + _drop(_linear(block.attn.c_proj, mixed), later)
        hidden = block.mlp.act(_linear(block.mlp.c_fc, block.ln_2(states)))
        states = states + _drop(_linear(block.mlp.c_proj, hidden), later)
    return decoder.ln_f(states)


def _linear(layer: Any, inputs: Tensor) -> Tensor:
    if torch.is_grad_enabled() or torch.is_autocast_enabled(inputs.device.type):
        return layer(inputs)
    return FrozenLinear(layer.weight.T, layer.bias)(inputs)


def row_attention(
    lengths: Sequence[int], heads: int, device: torch.device, rate: float = 0
) -> Callable[[Tensor], Tensor]:
    """From queries, keys and values [places, 3 * width] to [places, width], causal in each row.

    Rows of about one length go together, padded on the right, where causal attention never looks.
    """
    rows = [list(range(e - n, e)) for n, e in zip(lengths, accumulate(lengths), strict=True) if n]
    groups: list[list[list[int]]] = []
    for row in sorted(rows, key=len, reverse=True):
        if not groups or len(groups[-1][0]) > max(_SHORT, _MOST_PADDING * len(row)):
            groups.append([])
        groups[-1].append(row)
    slots = [
        p for group in groups for row in group for p in row + [-1] * (len(group[0]) - len(row))
    ]
    homes = {place: slot for slot, place in enumerate(slots)}
    there = indices(slots, device).clamp(min=0)
    back = indices([homes[place] for place in range(sum(lengths))], device)

    def attend(projected: Tensor) -> Tensor:
        parts = embedding(there, projected).split([len(g) * len(g[0]) for g in groups])
        mixed = []
        for part, group in zip(parts, groups, strict=True):
            by_head = part.view(len(group), len(group[0]), 3, heads, -1).permute(2, 0, 3, 1, 4)
            mixed.append(_attention(by_head, rate).transpose(1, 2).flatten(0, 1).flatten(1))
        return torch.cat(mixed).index_select(0, back)

    return attend


def _attention(by_head: Tensor, rate: float) -> Tensor:
    queries, keys, values = by_head
    # The CPU's fused kernel has no dropout, and in bf16 its backward pass is very slow.
    if not queries.is_cpu or not (rate or queries.dtype == torch.bfloat16):
        return scaled_dot_product_attention(queries, keys, values, dropout_p=rate, is_causal=True)
    size, width = queries.shape[-2:]
    future = torch.full((size, size), -torch.inf, dtype=queries.dtype).triu(1)
    return _drop((queries * width**-0.5 @ keys.mT + future).softmax(-1), rate) @ values


def _drop(values: Tensor, rate: float) -> Tensor:
    """On the CPU, torch draws a number for each value; one draw here decides four."""
    if not rate or values.device.type != "cpu":
        return dropout(values, rate) if rate else values
    bits = torch.empty(-(-values.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
    levels = bits.view(torch.int16)[: values.numel()].view(values.shape)
    return values * (levels >= int(rate * 2**16) - 2**15) / (1 - rate)
