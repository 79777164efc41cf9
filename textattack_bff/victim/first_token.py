"""Skips the part of a BERT-like classifier's last layer that its answer never reads.

These classifiers read only the first token's final state. The last layer therefore needs one
attention query and one feed-forward row for each text, not one for each token. The arithmetic is
the same; it saves nearly a whole layer.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import Any, NamedTuple

import torch
from torch.nn import functional

_MIN_ROWS = 16
"""BLAS rounds differently in very small products, which would tie an answer to its batch size."""


class _Layout(NamedTuple):
    layers: str
    parts: tuple[str, ...]


_BERT_PARTS = (
    *("attention.self.query", "attention.self.key", "attention.self.value"),
    *("attention.output.dense", "attention.output.LayerNorm"),
    *("intermediate.dense", "intermediate.intermediate_act_fn", "output.dense", "output.LayerNorm"),
)
_DISTILBERT_PARTS = (
    *("attention.q_lin", "attention.k_lin", "attention.v_lin"),
    *("attention.out_lin", "sa_layer_norm"),
    *("ffn.lin1", "ffn.activation", "ffn.lin2", "output_layer_norm"),
)
_LAYOUTS = {
    "BertForSequenceClassification": _Layout("bert.encoder.layer", _BERT_PARTS),
    "RobertaForSequenceClassification": _Layout("roberta.encoder.layer", _BERT_PARTS),
    "XLMRobertaForSequenceClassification": _Layout("roberta.encoder.layer", _BERT_PARTS),
    "DistilBertForSequenceClassification": _Layout(
        "distilbert.transformer.layer", _DISTILBERT_PARTS
    ),
}


class FirstTokenLayer(torch.nn.Module):
    def __init__(self, parts: tuple[Any, ...], heads: int) -> None:
        super().__init__()
        self._parts = parts
        self._heads = heads
        self.attention_mask: torch.Tensor | None = None
        """Of the batch in flight, if it is padded. Models differ in what they pass to a layer."""

    def forward(self, states: torch.Tensor, *_: Any, **__: Any) -> tuple[torch.Tensor]:
        query, key, value, mix, first_norm, expand, activate, contract, last_norm = self._parts
        texts, _length, width = states.shape
        spare = (0, 0, 0, max(0, _MIN_ROWS - texts))
        first = functional.pad(states[:, 0], spare)
        queries = query(first).view(len(first), self._heads, -1).transpose(0, 1)
        head_width = queries.shape[-1]
        # With one query, it is cheaper to project it back than to project every key forward.
        # The key's bias shifts all of a head's scores alike, so softmax cancels it.
        back = (queries @ key.weight.view(self._heads, head_width, width)).transpose(0, 1)
        mask = None if self.attention_mask is None else self.attention_mask[:, None, None].bool()
        pooled = functional.scaled_dot_product_attention(
            back[:texts, None], states[:, None], states[:, None], mask, scale=head_width**-0.5
        )
        by_head = functional.pad(pooled[:, 0].transpose(0, 1), spare)
        values = by_head @ value.weight.view(self._heads, head_width, width).transpose(1, 2)
        first = first_norm(mix(values.transpose(0, 1).flatten(1) + value.bias) + first)
        # The spare rows go on through the classifier, and the caller drops them.
        return (last_norm(contract(activate(expand(first))) + first)[:, None],)


@contextmanager
def first_token_only(model: Any) -> Iterator[FirstTokenLayer | None]:
    """Swap the short layer in, if the model is an unmodified one of the known classifiers."""
    layout = _LAYOUTS.get(type(model).__name__)
    if layout is None or not _is_stock(model):
        yield None
        return
    layers = attrgetter(layout.layers)(model)
    last = layers[-1]
    layers[-1] = FirstTokenLayer(attrgetter(*layout.parts)(last), model.config.num_attention_heads)
    try:
        yield layers[-1]
    finally:
        layers[-1] = last


def _is_stock(model: Any) -> bool:
    config = model.config
    return (
        getattr(config, "position_embedding_type", "absolute") == "absolute"
        and not (config.is_decoder or config.pruned_heads or config.output_attentions)
        and all(
            type(module).__module__.startswith(("torch.nn.modules.", "transformers."))
            and not (module._forward_hooks or module._forward_pre_hooks)
            and "forward" not in vars(module)
            for module in model.modules()
        )
    )
