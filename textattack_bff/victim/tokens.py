"""Token ids for many texts that differ in a few words."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from textattack_bff.space.space import ModelInput, Space, model_input

_NO_LIMIT = 10**9
_DEFAULT_LENGTH = 512
_CACHED_CHUNKS = 1 << 16


class Tokens(NamedTuple):
    ids: Sequence[int]
    type_ids: Sequence[int] | None = None
    label: int | None = None
    """The class whose margin a backward pass starts from."""


def as_segments(text: ModelInput) -> ModelInput:
    """Transformers read one or two segments, so any further columns join the second."""
    if isinstance(text, str) or len(text) == 2:
        return text
    return text[0] if len(text) == 1 else (text[0], " ".join(text[1:]))


class Tokenizer:
    """Gives what a Hugging Face tokenizer gives with `truncation=True`."""

    def __init__(self, tokenizer: Any, max_positions: int | None) -> None:
        self.source = tokenizer
        stated = tokenizer.model_max_length
        self.max_length: int = min(
            stated if stated < _NO_LIMIT else _DEFAULT_LENGTH, max_positions or _NO_LIMIT
        )
        self._by_chunks = _splits_at_spaces(tokenizer)
        self.chunk_ids = lru_cache(_CACHED_CHUNKS)(self._plain_ids)

    def __reduce__(self) -> tuple[type, tuple[Any, int]]:
        return Tokenizer, (self.source, self.max_length)

    def __call__(self, inputs: Sequence[ModelInput]) -> list[Tokens]:
        if self._by_chunks and all(isinstance(text, str) for text in inputs):
            first, last, room = self.source.cls_token_id, self.source.sep_token_id, self.max_length
            return [
                Tokens([first, *islice(self._chunked(str(text)), room - 2), last])
                for text in inputs
            ]
        segments: list[Any] = [as_segments(text) for text in inputs]
        encoded = self.source(
            segments, truncation=True, max_length=self.max_length, return_attention_mask=False
        )
        type_ids = encoded.get("token_type_ids", [None] * len(inputs))
        return [Tokens(*row) for row in zip(encoded["input_ids"], type_ids, strict=True)]

    def with_spans(self, columns: Mapping[str, str]) -> tuple[Tokens, np.ndarray]:
        """Also (token, start, end) for each ordinary token, in the columns joined by spaces."""
        segments = as_segments(model_input(columns))
        encoded = self.source(
            [segments], truncation=True, max_length=self.max_length, return_attention_mask=False
        )
        origins = 0, len(segments[0]) + 1
        places = zip(encoded.sequence_ids(), encoded.encodings[0].offsets, strict=True)
        spans = [
            (token, origins[segment] + start, origins[segment] + end)
            for token, (segment, (start, end)) in enumerate(places)
            if segment is not None
        ]
        tokens = Tokens(encoded["input_ids"][0], encoded.get("token_type_ids", [None])[0])
        return tokens, np.array(spans, dtype=np.int64).reshape(-1, 3)

    def _plain_ids(self, text: str) -> list[int]:
        ids: list[int] = self.source(text, add_special_tokens=False, verbose=False)["input_ids"]
        return ids

    def _ids(self, text: str) -> list[int]:
        return list(self._chunked(text)) if self._by_chunks else self._plain_ids(text)

    def _chunked(self, text: str) -> Iterator[int]:
        return chain.from_iterable(map(self.chunk_ids, text.split(" ")))

    def visible(self, space: Space) -> Space:
        """Drop the positions that lie past the cut in every member of the space."""
        text = space.columns[space.column]
        others = sum(len(self._ids(each)) for each in space.columns.values()) - len(self._ids(text))
        # With two long segments, where one is cut depends on the whole length of both.
        both_long = others and 2 * others + 8 > self.max_length
        if both_long or self.source.truncation_side != "right":
            return space
        room = self.max_length - self.source.num_special_tokens_to_add() - others
        if len(self._ids(text)) <= room:
            return space
        savings: list[int] = []
        for index, (start, end, _, synonyms) in enumerate(space.positions):
            # Tokens are counted up to the last space, since a swap can merge with its neighbours.
            left = max(0, text.rfind(" ", 0, start))
            most_saved = sum(sorted(savings, reverse=True)[: space.max_swaps])
            if len(self._ids(text[:left].rstrip())) - most_saved >= room:
                return replace(space, positions=space.positions[:index])
            before, after = text[left:start], text[end:].partition(" ")[0]
            shortest = min(len(self._ids(before + word + after)) for word in synonyms)
            savings.append(max(0, len(self._ids(before + text[start:end] + after)) - shortest))
        return space


def _splits_at_spaces(tokenizer: Any) -> bool:
    """Whether a text's tokens are `[CLS]`, those of each space-separated chunk, and `[SEP]`."""
    if type(tokenizer).__name__ not in ("BertTokenizerFast", "DistilBertTokenizerFast"):
        return False
    recipe = json.loads(tokenizer.backend_tokenizer.to_str())
    steps = [(recipe[step] or {}).get("type") for step in ("normalizer", "pre_tokenizer", "model")]
    return (
        steps == ["BertNormalizer", "BertPreTokenizer", "WordPiece"]
        and tokenizer.truncation_side == "right"
        and not any(" " in token["content"] for token in recipe["added_tokens"])
        and tokenizer("")["input_ids"] == [tokenizer.cls_token_id, tokenizer.sep_token_id]
    )
