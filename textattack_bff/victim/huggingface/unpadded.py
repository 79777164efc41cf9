"""Runs a BERT-like classifier's layers on a batch's tokens alone, without its padding.

The linear layers see one long list of tokens, so texts of any lengths fill a batch. Attention runs
once for each length. A text thus meets the very same arithmetic in every batch.
"""

from collections.abc import Sequence
from typing import Any

import torch
from more_itertools import run_length
from torch.nn import functional

from textattack_bff.victim.huggingface.first_token import FirstTokenLayer, LayerParts, encoder_of

_ROW_STEP = 8
"""The list of tokens is filled up to a multiple of this, since oneDNN compiles for each size."""


class UnpaddedLayers(FirstTokenLayer):
    """Stands in for all of the encoder's layers. It is fastest on a batch sorted by length."""

    def __init__(self, layers: Sequence[LayerParts], heads: int) -> None:
        super().__init__(layers[-1], heads)
        self._whole_layers = tuple(layers[:-1])

    def forward(self, states: torch.Tensor, *_: Any, **__: Any) -> Any:
        mask = torch.ones(states.shape[:2]) if self.attention_mask is None else self.attention_mask
        shapes = [(texts, length) for length, texts in run_length.encode(_lengths(mask))]
        tokens = _filled(states.flatten(0, 1).index_select(0, mask.flatten().nonzero()[:, 0]))
        for layer in self._whole_layers:
            projected = (
                _grouped(project(tokens), shapes)
                for project in (layer.query, layer.key, layer.value)
            )
            attended = torch.cat(list(map(self._attend, *projected)))
            tokens = layer.after_attention(tokens, _filled(attended))
        return self._first_states(_grouped(tokens, shapes), None)

    def _attend(self, *projected: torch.Tensor) -> torch.Tensor:
        """Takes one group's queries, keys and values, and returns a row for each token."""
        query, key, value = (
            group.unflatten(2, (self._heads, -1)).transpose(1, 2) for group in projected
        )
        attended = functional.scaled_dot_product_attention(query, key, value)
        return attended.transpose(1, 2).flatten(2).flatten(0, 1)


def _lengths(mask: torch.Tensor) -> list[int]:
    return mask.count_nonzero(1).tolist()


def _filled(tokens: torch.Tensor) -> torch.Tensor:
    spare = -len(tokens) % _ROW_STEP
    return functional.pad(tokens, (0, 0, 0, spare)) if spare else tokens


def _grouped(tokens: torch.Tensor, shapes: Sequence[tuple[int, int]]) -> list[torch.Tensor]:
    """Returns a view of the tokens for each (texts, length), and leaves out the spare ones."""
    sizes = [texts * length for texts, length in shapes]
    *groups, _ = tokens.split([*sizes, len(tokens) - sum(sizes)])
    return [group.unflatten(0, shape) for group, shape in zip(groups, shapes, strict=True)]


def unpad(model_copy: Any) -> UnpaddedLayers | None:
    """Puts the unpadded layers into a copy of a model, if it is one of the known classifiers."""
    if (encoder := encoder_of(model_copy)) is None:
        return None
    layers, parts = encoder
    del layers[1:]
    layers[0] = unpadded = UnpaddedLayers(parts, model_copy.config.num_attention_heads)
    return unpadded
