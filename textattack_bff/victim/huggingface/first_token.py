"""Skips the part of a BERT-like classifier's last layer that its answer never reads.

These classifiers read only the first token's final state. The last layer therefore needs one
attention query and one feed-forward row for each text, not one for each token. The arithmetic is
the same; it saves nearly a whole layer.
"""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import torch
from torch.nn import functional

from textattack_bff.onednn import through_gelu
from textattack_bff.victim.foreign import virtual_tokens, without_peft
from textattack_bff.victim.huggingface.loading.newer_checkpoints import is_transformers_4

_MIN_ROWS = 16
"""BLAS rounds differently in very small products, which would tie an answer to its batch size."""
_KNOWN_MODULES = ("torch.nn.modules.", "transformers.", "peft.")


class LayerParts(NamedTuple):
    """The modules of one layer of a BERT-like encoder, in the order in which they run."""

    query: Any
    key: Any
    value: Any
    mix: Any
    first_norm: Any
    expand: Any
    activate: Any
    contract: Any
    last_norm: Any

    def after_attention(self, states: torch.Tensor, attended: torch.Tensor) -> torch.Tensor:
        states = self.first_norm(self.mix(attended) + states)
        if getattr(self.activate, "act", None) is functional.gelu:
            change = through_gelu(self.expand, self.contract, states)
        else:
            change = self.contract(self.activate(self.expand(states)))
        output: torch.Tensor = self.last_norm(change + states)
        return output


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
    "CamembertForSequenceClassification": _Layout("roberta.encoder.layer", _BERT_PARTS),
    "DistilBertForSequenceClassification": _Layout(
        "distilbert.transformer.layer", _DISTILBERT_PARTS
    ),
}


class FirstTokenLayer(torch.nn.Module):
    def __init__(self, parts: LayerParts, heads: int) -> None:
        super().__init__()
        self._parts = parts
        self._heads = heads
        self._in_tuple = is_transformers_4()
        self.attention_mask: torch.Tensor | None = None
        """The mask of the batch in flight, if padded. Models differ in what they pass a layer."""

    def forward(self, states: torch.Tensor, *_: Any, **__: Any) -> Any:
        mask = None if self.attention_mask is None else self.attention_mask[:, None, None].bool()
        return self._first_states([states], mask)

    def _first_states(self, groups: Sequence[torch.Tensor], mask: torch.Tensor | None) -> Any:
        """Each group holds the states of some texts of one length."""
        parts = self._parts
        first = _with_spare_rows(torch.cat([group[:, 0] for group in groups]))
        queries = parts.query(first).view(len(first), self._heads, -1)
        plain = type(parts.key) is type(parts.value) is torch.nn.Linear
        attend = _attend_by_weights if plain else _attend_by_calls
        # The spare rows go on through the classifier, and the caller drops them.
        output = parts.after_attention(first, attend(queries, parts, groups, mask))[:, None]
        return (output,) if self._in_tuple else output


def _with_spare_rows(rows: torch.Tensor) -> torch.Tensor:
    return functional.pad(rows, (0, 0, 0, max(0, _MIN_ROWS - rows.shape[-2])))


def _by_group(rows: torch.Tensor, groups: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
    """Returns each group's rows, and leaves out the spare ones."""
    sizes = [len(group) for group in groups]
    return torch.split(rows[: sum(sizes)], sizes)


def _attend_by_weights(
    queries: torch.Tensor,
    parts: LayerParts,
    groups: Sequence[torch.Tensor],
    mask: torch.Tensor | None,
) -> torch.Tensor:
    """With one query, it is cheaper to project it back than to project every key forward."""
    _, heads, head_width = queries.shape
    key, value = parts.key, parts.value
    # The key's bias shifts all of a head's scores alike, so softmax cancels it.
    back = (queries.transpose(0, 1) @ key.weight.view(heads, head_width, -1)).transpose(0, 1)
    pooled = [
        functional.scaled_dot_product_attention(
            rows[:, None], states[:, None], states[:, None], mask, scale=head_width**-0.5
        )
        for rows, states in zip(_by_group(back, groups), groups, strict=True)
    ]
    by_head = _with_spare_rows(torch.cat(pooled)[:, 0].transpose(0, 1))
    values = by_head @ value.weight.view(heads, head_width, -1).transpose(1, 2)
    attended: torch.Tensor = values.transpose(0, 1).flatten(1) + value.bias
    return attended


def _attend_by_calls(
    queries: torch.Tensor,
    parts: LayerParts,
    groups: Sequence[torch.Tensor],
    mask: torch.Tensor | None,
) -> torch.Tensor:
    """Calls the projections, for ones that are more than their `weight`, as under an adapter."""
    attended = []
    for rows, states in zip(_by_group(queries, groups), groups, strict=True):
        keys, values = (
            project(states).unflatten(2, queries.shape[1:]).transpose(1, 2)
            for project in (parts.key, parts.value)
        )
        attended += [functional.scaled_dot_product_attention(rows[:, :, None], keys, values, mask)]
    return _with_spare_rows(torch.cat(attended).flatten(1))


def encoder_of(model_copy: Any) -> tuple[torch.nn.ModuleList, list[LayerParts]] | None:
    """Returns a model's list of layers and the parts of each, if it is a known classifier."""
    classifier = without_peft(model_copy)
    layout = _LAYOUTS.get(type(classifier).__name__)
    if layout is None or not _is_unmodified(model_copy):
        return None
    layers = attrgetter(layout.layers)(classifier)
    return layers, [LayerParts(*attrgetter(*layout.parts)(layer)) for layer in layers]


def shorten(model_copy: Any) -> FirstTokenLayer | None:
    """Puts the short layer into a copy of a model, if it is one of the known classifiers."""
    if (encoder := encoder_of(model_copy)) is None:
        return None
    layers, parts = encoder
    layers[-1] = short_layer = FirstTokenLayer(parts[-1], model_copy.config.num_attention_heads)
    return short_layer


def _is_unmodified(model: Any) -> bool:
    config = model.config
    unusual = ("is_decoder", "pruned_heads", "output_attentions")
    return (
        getattr(config, "position_embedding_type", "absolute") == "absolute"
        and not any(getattr(config, name, None) for name in unusual)
        and not virtual_tokens(model)
        and all(
            type(module).__module__.startswith(_KNOWN_MODULES)
            and not (module._forward_hooks or module._forward_pre_hooks)
            and "forward" not in vars(module)
            for module in model.modules()
        )
    )
