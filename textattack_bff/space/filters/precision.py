"""The filter models' linear layers, exact or rough.

A rough layer multiplies in bfloat16, at twice the speed. It may settle only a swap that lies
further from a threshold than its rounding can reach, so that no verdict depends on the processor.
"""

import torch
from torch.nn import functional

_USUAL_ROWS = 256
"""oneDNN lays out packed weights for about so many tokens at once."""


def has_fast_bfloat16(device: torch.device) -> bool:
    """Returns whether the device is a processor with instructions for bfloat16 products."""
    return _gains_from_onednn(device) and bool(torch.cpu._is_avx512_bf16_supported())


def _gains_from_onednn(device: torch.device) -> bool:
    is_wide = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return device.type == "cpu" and is_wide and torch.backends.mkldnn.is_available()


class Dense:
    """A linear layer for inference, and the GELU that may follow it.

    `gelu` is torch's name for its approximation. A rough layer holds a copy of the weights, and
    answers in bfloat16.
    """

    def __init__(
        self, weight: torch.Tensor, bias: torch.Tensor | None, rough: bool, gelu: str | None = None
    ) -> None:
        self._weight, self._bias, self._gelu = weight.detach(), bias, gelu
        self._uses_onednn = _gains_from_onednn(weight.device)
        if rough:
            rounded = self._weight.bfloat16().contiguous()
            self._weight = torch.ops.mkldnn._reorder_linear_weight(rounded, _USUAL_ROWS)

    def __call__(self, rows: torch.Tensor) -> torch.Tensor:
        if not self._uses_onednn:
            product = functional.linear(rows, self._weight, self._bias)
            return functional.gelu(product, approximate=self._gelu) if self._gelu else product
        activation = "gelu" if self._gelu else "none"
        fused: torch.Tensor = torch.ops.mkldnn._linear_pointwise(
            rows.to(self._weight.dtype), self._weight, self._bias, activation, [], self._gelu or ""
        )
        return fused
