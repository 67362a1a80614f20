"""Attention for decoding on a CPU, where torch is five times slower with shared key heads."""

from typing import Any

from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

_NAME = "sdpa_by_key_head"


def speed_up_decoding(model: Any) -> None:
    AttentionInterface.register(_NAME, _attend)
    AttentionMaskInterface.register(_NAME, sdpa_mask)
    if (text := model.get_decoder()).config._attn_implementation == "sdpa":
        text.set_attn_implementation(_NAME)


def _attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **options: Any
) -> tuple[Tensor, None]:
    """With one new token, the heads that share a key head can pass for its tokens."""
    rows, heads, tokens, width = query.shape
    if tokens > 1 or attention_mask is not None:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    grouped = query.reshape(rows, key.shape[1], -1, width)
    mixed = scaled_dot_product_attention(grouped, key, value, scale=options.get("scaling"))
    return mixed.reshape(rows, 1, heads, -1), None
