"""A BERT-like classifier's pass on a CPU, with no padding and with gradients for its weights."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import Linear, functional

from textattack_bff.onednn import OneDnnForward
from textattack_bff.victim.huggingface.model_copy import ModelCopy
from textattack_bff.victim.huggingface.unpadded import unpad


def quick_logits(model: Any, batch: Mapping[str, Tensor]) -> Tensor:
    """Runs a copy that shares the weights, since a victim's own copy passes them no gradient.

    It multiplies in bfloat16 wherever that one would, under `rough_products`.
    """
    copy, order = ModelCopy(model), batch["attention_mask"].sum(dim=1).argsort(stable=True)
    layers = unpad(copy.model)
    assert layers is not None
    layers.attention_mask = batch["attention_mask"][order]
    for layer in copy.own_modules:
        if type(layer) is Linear and OneDnnForward(layer, False).dtype == torch.bfloat16:
            vars(layer)["forward"] = partial(_rough_product, layer.weight, layer.bias)
    ordered = {name: values[order] for name, values in batch.items()}
    logits: Tensor = copy.model(**ordered, return_dict=True).logits
    return logits[order.argsort()]


def _rough_product(weight: Tensor, bias: Tensor | None, states: Tensor) -> Tensor:
    """Autocast would also take attention to bfloat16, in which a CPU is far slower at it."""
    product = functional.linear(states.bfloat16(), weight.bfloat16()).to(states.dtype)
    return product if bias is None else product + bias
