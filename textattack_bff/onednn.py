"""A linear layer's products through oneDNN, with its weights packed once.

oneDNN sums each row's products in one order, whatever other rows are there. So a text's answer
does not depend on its batch, even in its last digit. A rough product is in bfloat16, at twice the
speed. It may guide a search, or settle what lies further from a threshold than its rounding.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch.nn import Linear, Module, functional

_LEAST_ROUGH_WEIGHTS = 2**17
"""In a smaller layer, converting to bfloat16 and back costs what the faster product saves."""
_USUAL_ROWS = 512
"""The size of batch for which weights are packed. The same layout serves every other size."""

_rough = ContextVar("rough", default=False)


@contextmanager
def rough_products(wanted: bool = True) -> Iterator[None]:
    """Lets the layers that `gain_from_bfloat16` multiply in it, for this thread and this block."""
    token = _rough.set(wanted)
    try:
        yield
    finally:
        _rough.reset(token)


def has_fast_onednn(device: torch.device) -> bool:
    """Returns whether the device is a processor on which oneDNN beats torch's own products."""
    is_wide = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return device.type == "cpu" and is_wide and torch.backends.mkldnn.is_available()


def has_fast_bfloat16(device: torch.device) -> bool:
    return has_fast_onednn(device) and bool(torch.cpu._is_avx512_bf16_supported())


def gain_from_bfloat16(layer: Linear) -> bool:
    return layer.weight.numel() >= _LEAST_ROUGH_WEIGHTS and has_fast_bfloat16(layer.weight.device)


def _packed(weight: torch.Tensor) -> torch.Tensor:
    packed: torch.Tensor = torch.ops.mkldnn._reorder_linear_weight(weight, _USUAL_ROWS)
    return packed


def _product(
    rows: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None, gelu: str | None
) -> torch.Tensor:
    """`gelu` is torch's name for the approximation of a GELU that follows, if one does."""
    output: torch.Tensor = torch.ops.mkldnn._linear_pointwise(
        rows, weight, bias, "gelu" if gelu else "none", [], gelu or ""
    )
    return output


class Dense:
    """A linear layer whose weights never change, and the GELU that may follow it, on any device.

    A rough one holds a copy of the weights, and answers in bfloat16.
    """

    def __init__(
        self, weight: torch.Tensor, bias: torch.Tensor | None, rough: bool, gelu: str | None = None
    ) -> None:
        self._weight, self._bias, self._gelu = weight.detach(), bias, gelu
        self._uses_onednn = has_fast_onednn(weight.device)
        if rough:
            self._weight = _packed(self._weight.bfloat16().contiguous())

    def __call__(self, rows: torch.Tensor) -> torch.Tensor:
        if self._uses_onednn:
            return _product(rows.to(self._weight.dtype), self._weight, self._bias, self._gelu)
        product = functional.linear(rows, self._weight, self._bias)
        return functional.gelu(product, approximate=self._gelu) if self._gelu else product


class OneDnnForward:
    """Stands in for a linear layer's `forward`. Gradients reach its input, and not its weights.

    Args:
        layer: the layer, whose weights may change at any time.
        keeps_packed: whether to keep packed copies of them, or to pack them for each product.
    """

    def __init__(self, layer: Linear, keeps_packed: bool) -> None:
        # Not the layer itself: a cycle would keep the packed copies long after their last use.
        self._parameters: Mapping[str, Any] = layer._parameters
        self._keeps_packed = keeps_packed
        self._rough_type = torch.bfloat16 if gain_from_bfloat16(layer) else torch.float32
        self._packed: dict[tuple[torch.dtype, bool], torch.Tensor] = {}
        self._version: tuple[int, int] | None = None
        self._edges = torch.empty(0)

    def __call__(self, states: torch.Tensor) -> torch.Tensor:
        if not self.takes(states):
            return functional.linear(states, self._parameters["weight"], self._parameters["bias"])
        if states.requires_grad and torch.is_grad_enabled():
            output: torch.Tensor = _Product.apply(states, self)
            return output
        return self.multiply(states, self.dtype).float()

    @property
    def dtype(self) -> torch.dtype:
        """The type in which the layer multiplies just now."""
        return self._rough_type if _rough.get() else torch.float32

    def takes(self, states: torch.Tensor) -> bool:
        is_float32 = states.dtype == self._parameters["weight"].dtype == torch.float32
        is_plain = is_float32 and states.is_cpu and not torch.is_autocast_enabled("cpu")
        return is_plain and states.numel() > 0

    def multiply(
        self, states: torch.Tensor, dtype: torch.dtype, *, back: bool = False, gelu: bool = False
    ) -> torch.Tensor:
        """Returns the layer's output or its GELU, or with `back` the gradient at its input."""
        is_single = states.numel() == states.shape[-1]
        # A single row would go to another kernel, which rounds differently.
        rows = (torch.stack([states, states]) if is_single else states).detach().to(dtype)
        bias = self._parameters["bias"]
        bias = None if back or bias is None else bias.detach().to(dtype)
        output = _product(rows, self._weights(dtype, back), bias, "none" if gelu else None)
        return output[0] if is_single else output

    def _weights(self, dtype: torch.dtype, back: bool) -> torch.Tensor:
        if self._keeps_packed:
            self._forget_stale_copies()
        if (dtype, back) in self._packed:
            return self._packed[dtype, back]
        weight: torch.Tensor = self._parameters["weight"].detach().to(dtype)
        weight = weight.T if back else weight
        if self._keeps_packed:
            weight = self._packed[dtype, back] = _packed(weight)
        return weight

    def _forget_stale_copies(self) -> None:
        """Torch counts no change made by a fused optimizer or through `.data`.

        Those show in the first row and column, which cross every other. Reading all the weights
        would take as long as a small batch does.
        """
        weight = self._parameters["weight"].detach()
        version = weight.data_ptr(), 0 if weight.is_inference() else weight._version
        edges = torch.cat([weight[0], weight[:, 0]])
        if version != self._version or not edges.equal(self._edges):
            self._packed, self._version, self._edges = {}, version, edges


def through_gelu(expand: Module, contract: Module, states: torch.Tensor) -> torch.Tensor:
    """Returns `contract(gelu(expand(states)))`, where it can with no pass over the wide middle."""
    first, second = expand.forward, contract.forward
    if (
        isinstance(first, OneDnnForward)
        and isinstance(second, OneDnnForward)
        and first.takes(states)
        and not torch.is_grad_enabled()
    ):
        return second.multiply(first.multiply(states, first.dtype, gelu=True), second.dtype).float()
    output: torch.Tensor = contract(functional.gelu(expand(states)))
    return output


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, states: torch.Tensor, layer: OneDnnForward) -> torch.Tensor:
        context.layer, context.dtype = layer, layer.dtype
        # Torch would let nobody change the result in place if it were a view.
        return layer.multiply(states, layer.dtype).float().detach()

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, None]:
        return context.layer.multiply(gradients[0], context.dtype, back=True).float(), None
