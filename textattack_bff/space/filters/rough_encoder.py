"""The default sentence encoder in bfloat16, with no padding in its linear layers."""

from functools import cache
from itertools import chain
from typing import Any

import numpy as np
import torch
from more_itertools import constrained_batches
from torch.nn import functional

from textattack_bff.onednn import Dense
from textattack_bff.space.filters import DEFAULT_ENCODER
from textattack_bff.space.filters.models import load_sentence_transformer

_TOKENS_AT_ONCE = 512
"""The states of more would not stay in the processor's cache."""


@cache
def load_rough_encoder() -> "RoughEncoder":
    return RoughEncoder(load_sentence_transformer(DEFAULT_ENCODER))


class RoughEncoder:
    """Gives the sum of a BERT model's last states, which points the same way as their mean."""

    def __init__(self, model: Any) -> None:
        self._tokenizer, self._max_tokens = model.tokenizer, model.max_seq_length
        bert = model[0].auto_model
        self._embeddings = bert.embeddings
        self._layers = [_Layer(layer) for layer in bert.encoder.layer]

    def __call__(self, texts: list[str]) -> np.ndarray:
        encoded = self._tokenizer(texts, truncation=True, max_length=self._max_tokens)["input_ids"]
        batches = constrained_batches(encoded, _TOKENS_AT_ONCE, strict=False)
        return np.concatenate([self._encode(list(batch)) for batch in batches])

    @torch.inference_mode()
    def _encode(self, texts: list[list[int]]) -> np.ndarray:
        lengths = torch.tensor([len(tokens) for tokens in texts])
        is_token = torch.arange(int(lengths.max())) < lengths[:, None]
        owners, positions = is_token.nonzero().T
        tokens = torch.tensor([list(chain.from_iterable(texts))])
        states = self._embeddings(
            input_ids=tokens, token_type_ids=torch.zeros_like(tokens), position_ids=positions[None]
        )[0]
        # For attention, each text has a row of the tokens' indices. Its padding is masked.
        grid = is_token.flatten().cumsum(0) - 1
        places = is_token.flatten().nonzero()[:, 0]
        for layer in self._layers:
            states = layer(states, is_token, grid, places)
        return torch.zeros(len(texts), states.shape[1]).index_add_(0, owners, states).numpy()


class _Layer:
    def __init__(self, layer: Any) -> None:
        attention, mixing = layer.attention.self, layer.attention.output
        parts = attention.query, attention.key, attention.value
        self._heads = attention.num_attention_heads
        self._project = Dense(
            torch.cat([part.weight for part in parts]),
            torch.cat([part.bias for part in parts]),
            rough=True,
        )
        self._mix = Dense(mixing.dense.weight, mixing.dense.bias, rough=True)
        widening, narrowing = layer.intermediate.dense, layer.output.dense
        self._widen = Dense(widening.weight, widening.bias, rough=True, gelu="none")
        self._narrow = Dense(narrowing.weight, narrowing.bias, rough=True)
        self._norms = mixing.LayerNorm, layer.output.LayerNorm

    def __call__(
        self, states: torch.Tensor, is_token: torch.Tensor, grid: torch.Tensor, places: torch.Tensor
    ) -> torch.Tensor:
        padded = self._project(states).index_select(0, grid)
        query, key, value = padded.view(*is_token.shape, 3, self._heads, -1).permute(2, 0, 3, 1, 4)
        heads = functional.scaled_dot_product_attention(query, key, value, is_token[:, None, None])
        attended = heads.transpose(1, 2).reshape(len(grid), -1).index_select(0, places)
        states = self._norms[0](states + self._mix(attended))
        final: torch.Tensor = self._norms[1](states + self._narrow(self._widen(states)))
        return final
