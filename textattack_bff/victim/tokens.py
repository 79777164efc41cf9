"""Token ids for many texts that differ in a few words."""

import hashlib
import json
from array import array
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from textattack_bff.space.space import ModelInput, Space, model_input
from textattack_bff.victim.base import PROBE_TEXTS

_CACHED_CHUNKS = 1 << 16
_PROBE_LENGTH = 7
"""In tokens. Longer probes would delay the first answer."""


class Tokens(NamedTuple):
    ids: Sequence[int]
    type_ids: Sequence[int] | None = None

    def key(self) -> bytes:
        numbers = array("i", [len(self.ids), *self.ids, *(self.type_ids or ())])
        return hashlib.blake2b(numbers, digest_size=16).digest()


def as_segments(text: ModelInput) -> ModelInput:
    """Transformers read one or two segments, so any further columns join the second."""
    if isinstance(text, str) or len(text) == 2:
        return text
    return text[0] if len(text) == 1 else (text[0], " ".join(text[1:]))


class Tokenizer:
    """Gives what a Hugging Face tokenizer gives when it cuts texts at `max_length`."""

    def __init__(
        self, tokenizer: Any, max_length: int | None, truncation: str = "longest_first"
    ) -> None:
        self.source = tokenizer
        self.max_length = max_length
        self.truncation = truncation
        self.chunk_ids = lru_cache(_CACHED_CHUNKS)(self._plain_ids)
        self.by_chunks = _splits_at_spaces(tokenizer) and self._chunks_agree()

    def __reduce__(self) -> tuple[type, tuple[Any, int | None, str]]:
        return Tokenizer, (self.source, self.max_length, self.truncation)

    def __call__(self, inputs: Sequence[ModelInput]) -> list[Tokens]:
        if self.by_chunks and all(isinstance(text, str) for text in inputs):
            return self._from_chunks(inputs)
        return _rows(self._encode(inputs)) if inputs else []

    def _encode(self, inputs: Sequence[ModelInput]) -> Any:
        return self.source(
            [as_segments(text) for text in inputs],
            truncation=self.truncation if self.max_length else False,
            max_length=self.max_length,
            return_attention_mask=False,
            verbose=False,
        )

    def _from_chunks(self, texts: Sequence[ModelInput]) -> list[Tokens]:
        first, last = self.source.cls_token_id, self.source.sep_token_id
        room = self.max_length and self.max_length - 2
        rows = ([first, *islice(self._chunked(str(text)), room), last] for text in texts)
        typed = "token_type_ids" in self.source.model_input_names
        return [Tokens(ids, [0] * len(ids) if typed else None) for ids in rows]

    def _chunks_agree(self) -> bool:
        texts = ["", *PROBE_TEXTS]
        return self._from_chunks(texts) == _rows(self._encode(texts))

    def probes(self) -> list[Tokens]:
        """A few short rows of one length."""
        length = min(_PROBE_LENGTH, self.max_length or _PROBE_LENGTH)
        texts = [f"{text} " * length for text in PROBE_TEXTS[:3]]
        return _rows(self.source(texts, truncation=True, max_length=length))

    def with_spans(self, columns: Mapping[str, str]) -> tuple[Tokens, np.ndarray]:
        """Also (token, start, end) for each ordinary token, in the columns joined by spaces."""
        encoded = self._encode([model_input(columns)])
        origins = 0, len(next(iter(columns.values()))) + 1
        places = zip(encoded.sequence_ids(), encoded.encodings[0].offsets, strict=True)
        spans = [
            (token, origins[segment] + start, origins[segment] + end)
            for token, (segment, (start, end)) in enumerate(places)
            if segment is not None
        ]
        return _rows(encoded)[0], np.array(spans, dtype=np.int64).reshape(-1, 3)

    def _plain_ids(self, text: str) -> list[int]:
        ids: list[int] = self.source(text, add_special_tokens=False, verbose=False)["input_ids"]
        return ids

    def _chunked(self, text: str) -> Iterator[int]:
        return chain.from_iterable(map(self.chunk_ids, text.split(" ")))

    def _count(self, text: str) -> int:
        return len(list(self._chunked(text)) if self.by_chunks else self._plain_ids(text))

    def is_cut(self, text: ModelInput) -> bool:
        if self.max_length is None:
            return False
        return len(self.source([as_segments(text)], verbose=False).input_ids[0]) > self.max_length

    def visible(self, space: Space) -> Space:
        """Drop the positions that lie past the cut in every member of the space."""
        if self.max_length is None or self.source.truncation_side != "right":
            return space
        text, origin, other_segment = _segments_around(space)
        other = self._count(other_segment)
        room = self.max_length - self.source.num_special_tokens_to_add(pair=other > 0) - other
        # With two long segments, where one is cut depends on the whole length of both.
        if other > room or self._count(text) <= room:
            return space
        savings: list[int] = []
        previous_left = None
        for index, position in enumerate(space.positions):
            start, end = origin + position.start, origin + position.end
            # Tokens are counted up to the last space, since a swap can merge with its neighbours.
            left = max(0, text.rfind(" ", 0, start))
            most_saved = sum(sorted(savings, reverse=True)[: space.max_swaps])
            if self._count(text[:left].rstrip()) - most_saved >= room:
                return replace(space, positions=space.positions[:index])
            before, after = text[left:start], text[end:].partition(" ")[0]
            shortest = min(self._count(before + word + after) for word in position.synonyms)
            # Two swaps with no space between them can save more together than apart.
            shortest = 0 if left == previous_left else shortest
            savings.append(max(0, self._count(before + text[start:end] + after) - shortest))
            previous_left = left
        return space


def _rows(encoded: Any) -> list[Tokens]:
    type_ids = encoded.get("token_type_ids", [None] * len(encoded["input_ids"]))
    return [Tokens(*row) for row in zip(encoded["input_ids"], type_ids, strict=True)]


def _segments_around(space: Space) -> tuple[str, int, str]:
    """The segment that changes, where the attacked column starts in it, and the other segment."""
    first, *rest = space.columns.values()
    index = list(space.columns).index(space.column)
    if index == 0:
        return first, 0, " ".join(rest)
    return " ".join(rest), sum(len(text) + 1 for text in rest[: index - 1]), first


def _splits_at_spaces(tokenizer: Any) -> bool:
    """Whether a text's tokens are those of each of its space-separated chunks."""
    name = type(tokenizer).__name__.removesuffix("Fast")
    if name not in ("BertTokenizer", "DistilBertTokenizer") or not tokenizer.is_fast:
        return False
    recipe = json.loads(tokenizer.backend_tokenizer.to_str())
    steps = [(recipe[step] or {}).get("type") for step in ("normalizer", "pre_tokenizer", "model")]
    return (
        steps == ["BertNormalizer", "BertPreTokenizer", "WordPiece"]
        and tokenizer.truncation_side == "right"
        and not any(" " in token["content"] for token in recipe["added_tokens"])
    )
