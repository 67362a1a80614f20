"""Linear layers whose weights no longer change, laid out once for the CPU's fastest kernels.

torch gives fp32 products to MKL, which takes two to three times as long as oneDNN on AMD's
processors. Under autocast it casts and reorders each weight again at every call.
"""

import torch
from torch import Tensor, nn

_USUAL_ROWS = 32  # only a hint for the layout


class FrozenLinear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None = None, gelu: bool = False) -> None:
        """`weight` is [outputs, inputs]. `gelu` adds GPT-2's activation, in the same kernel."""
        super().__init__()
        self.weight, self.bias, self._gelu = weight, bias, gelu
        self._packed: dict[torch.dtype, tuple[Tensor, Tensor | None]] = {}

    def forward(self, inputs: Tensor) -> Tensor:
        if inputs.device.type != "cpu" or not torch.backends.mkldnn.is_available():
            return self._plain(inputs)
        mixed = torch.is_autocast_enabled("cpu")
        dtype = torch.get_autocast_dtype("cpu") if mixed else self.weight.dtype
        if mixed and not torch.ops.mkldnn._is_mkldnn_bf16_supported():
            return self._plain(inputs)
        if dtype not in self._packed:
            weight = self.weight.detach().to(dtype).contiguous()
            bias = None if self.bias is None else self.bias.detach().to(dtype)
            self._packed[dtype] = torch.ops.mkldnn._reorder_linear_weight(weight, _USUAL_ROWS), bias
        weight, bias = self._packed[dtype]
        then, variant = ("gelu", "tanh") if self._gelu else ("none", "")
        return torch.ops.mkldnn._linear_pointwise(inputs.to(dtype), weight, bias, then, [], variant)

    def _plain(self, inputs: Tensor) -> Tensor:
        outputs = nn.functional.linear(inputs, self.weight, self.bias)
        return nn.functional.gelu(outputs, approximate="tanh") if self._gelu else outputs


def freeze_linears(model: nn.Module) -> None:
    """For a model that only ever infers."""
    for module in list(model.modules()):
        for name, child in module.named_children():
            if type(child) is nn.Linear:
                setattr(module, name, FrozenLinear(child.weight, child.bias))
