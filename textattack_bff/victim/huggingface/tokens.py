"""How a Hugging Face classifier reads text: its token ids, and where it cuts a long text."""

import hashlib
import heapq
import math
from array import array
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple

import numpy as np
import torch

from textattack_bff.space.space import ModelInput, Space, model_input
from textattack_bff.victim.foreign import virtual_tokens, without_peft
from textattack_bff.victim.huggingface.token_cache import (
    ChunkIds,
    Split,
    Template,
    reader_for,
    splitter_for,
    with_distinct_tokens,
)
from textattack_bff.victim.parts import Reading
from textattack_bff.victim.probes import PROBE_TEXTS

_MOST_CACHED_OPTIONS = 150
"""More options of one word would crowd the cache."""
_PROBE_LENGTH = 7
"""In tokens. Longer probes would delay the first answer."""


_UNSTATED = 10**9
"""A tokenizer with no limit states a huge one."""


class Tokens(NamedTuple):
    ids: Sequence[int]
    type_ids: Sequence[int] | None = None

    def key(self) -> bytes:
        # Unsigned, since Python fills such an array several times faster.
        numbers = array("I", [len(self.ids), *self.ids, *(self.type_ids or ())])
        return hashlib.blake2b(numbers, digest_size=16).digest()


def as_segments(text: ModelInput) -> ModelInput:
    """Transformers read one or two segments, so any further columns join the second."""
    if isinstance(text, str) or len(text) == 2:
        return text
    return text[0] if len(text) == 1 else (text[0], " ".join(text[1:]))


class Tokenizer(Reading):
    """A classifier's reading: the ids that `source` gives when it cuts texts at `max_length`."""

    def __init__(
        self, tokenizer: Any, max_length: int | None, truncation: str = "longest_first"
    ) -> None:
        super().__init__(max_length, tokenizer.unk_token)
        self.source = tokenizer
        self.truncation = truncation
        cuts_plainly = tokenizer.truncation_side == "right" and truncation == "longest_first"
        self._split = splitter_for(tokenizer) if cuts_plainly else None
        self._read_with(self._split)
        self.by_chunks = self._split is not None and self._chunks_agree()
        if not self.by_chunks:
            self._read_with(None)

    def _read_with(self, split: Split | None) -> None:
        self._plain_ids = reader_for(self.source, split)
        self._cached_ids = ChunkIds(self._plain_ids)

    def __reduce__(self) -> tuple[type, tuple[Any, int | None, str]]:
        return Tokenizer, (self.source, self.max_length, self.truncation)

    def __call__(self, inputs: Sequence[ModelInput]) -> list[Tokens]:
        rows = [self._from_chunks(text) if self.by_chunks else None for text in inputs]
        rest = [text for text, row in zip(inputs, rows, strict=True) if row is None]
        encoded = iter(_rows(self._encode(rest)) if rest else ())
        return [row or next(encoded) for row in rows]

    def _encode(self, inputs: Sequence[ModelInput]) -> Any:
        return self.source(
            [as_segments(text) for text in inputs],
            truncation=self.truncation if self.max_length else False,
            max_length=self.max_length,
            return_attention_mask=False,
            verbose=False,
        )

    def _from_chunks(self, text: ModelInput) -> Tokens | None:
        """Returns None for a pair that is too long, whose cut is the tokenizer's to make."""
        joined = as_segments(text)
        segments = [joined] if isinstance(joined, str) else joined
        template = self._templates[len(segments) - 1]
        room = self.max_length and self.max_length - template.special_tokens
        if len(segments) == 1:
            return Tokens(*template.filled([list(islice(self._chunked(segments[0]), room))]))
        ids = [list(self._chunked(segment)) for segment in segments]
        fits = room is None or sum(map(len, ids)) <= room
        return Tokens(*template.filled(ids)) if fits and all(ids) else None

    @cached_property
    def _templates(self) -> list[Template]:
        return [Template.of(self.source, segments) for segments in (1, 2)]

    def _chunks_agree(self) -> bool:
        texts: list[ModelInput] = ["", *PROBE_TEXTS, *pairwise(PROBE_TEXTS)]
        return all(self._from_chunks(t) in (None, *_rows(self._encode([t]))) for t in texts)

    def probes(self) -> list[Tokens]:
        """Returns a few short rows of one length."""
        length = min(_PROBE_LENGTH, self.max_length or _PROBE_LENGTH)
        texts = [f"{text} " * length for text in PROBE_TEXTS[:3]]
        return _rows(self.source(texts, truncation=True, max_length=length))

    def with_spans(self, columns: Mapping[str, str]) -> tuple[Tokens, np.ndarray]:
        """Returns the tokens, and (token, start, end) in the columns joined by spaces.

        Special tokens have no such row.
        """
        encoded = self._encode([model_input(columns)])
        origins = 0, len(next(iter(columns.values()))) + 1
        places = zip(encoded.sequence_ids(), encoded.encodings[0].offsets, strict=True)
        spans = [
            (token, origins[segment] + start, origins[segment] + end)
            for token, (segment, (start, end)) in enumerate(places)
            if segment is not None
        ]
        return _rows(encoded)[0], np.array(spans, dtype=np.int64).reshape(-1, 3)

    def chunk_ids(self, chunk: str) -> list[int]:
        return self._cached_ids[chunk]

    def ids_of_options(self, words: Sequence[str]) -> list[list[int]]:
        """Returns the ids of each word by itself, as far as the model could read it."""
        read = self.chunk_ids if len(words) <= _MOST_CACHED_OPTIONS else self._plain_ids
        return [read(word)[: self.max_length] for word in words]

    def _chunked(self, text: str) -> Iterator[int]:
        assert self._split is not None
        return chain.from_iterable(map(self._cached_ids.__getitem__, self._split(text)))

    def _count(self, text: str) -> int:
        return len(list(self._chunked(text)) if self.by_chunks else self._plain_ids(text))

    def keys(self, inputs: Sequence[ModelInput]) -> list[Hashable]:
        return [row.key() for row in self(inputs)]

    def distinct(self, space: Space) -> Space:
        return with_distinct_tokens(space, self.chunk_ids) if self.by_chunks else space

    def is_cut(self, text: ModelInput) -> bool:
        if self.max_length is None:
            return False
        return len(self.source([as_segments(text)], verbose=False).input_ids[0]) > self.max_length

    def visible(self, space: Space) -> Space:
        """Drops the positions that lie past the cut in every member of the space."""
        if self.max_length is None or self.source.truncation_side != "right":
            return space
        text, origin, other_segment = _segments_around(space)
        other = self._count(other_segment)
        room = self.max_length - self.source.num_special_tokens_to_add(pair=other > 0) - other
        # With two long segments, where one is cut depends on the whole length of both.
        if other > room or self._count(text) <= room:
            return space
        return before_cut(space, text, origin, room, self._count)


def before_cut(
    space: Space, text: str, origin: int, room: int, count: Callable[[str], int]
) -> Space:
    """Keeps the positions that some member has within the first `room` tokens of `text`.

    The attacked column starts at `origin` in `text`, and `count` gives a text's number of tokens.
    """
    if _length_may_bind(space):
        return space
    savings: list[int] = []
    previous_left = None
    for index, position in enumerate(space.positions):
        start, end = origin + position.start, origin + position.end
        # Tokens are counted up to the last space, since a swap can merge with its neighbours.
        left = max(0, text.rfind(" ", 0, start))
        most_saved = sum(sorted(savings, reverse=True)[: space.max_swaps])
        if count(text[:left].rstrip()) - most_saved >= room:
            return replace(space, positions=space.positions[:index])
        if index == len(space.positions) - 1:
            break
        before, after = text[left:start], text[end:].partition(" ")[0]
        # Two swaps with no space between them can save more together than apart.
        adjoins = left == previous_left or position.word.isspace()
        options = () if adjoins or space.is_wide else position.replacements
        shortest = min((count(before + word + after) for word in options), default=0)
        savings.append(max(0, count(before + text[start:end] + after) - shortest))
        previous_left = left
    return space


def _length_may_bind(space: Space) -> bool:
    """Returns whether an edit that is never read might make room for one that is."""
    if space.max_length == math.inf or space.max_swaps < 2:
        return False
    if space.is_wide:
        return True
    growths = (max(map(len, p.replacements)) - len(p.word) for p in space.positions)
    most = sum(max(0, growth) for growth in heapq.nlargest(space.max_swaps, growths))
    return len(space.columns[space.column]) + most > space.max_length


def _rows(encoded: Any) -> list[Tokens]:
    type_ids = encoded.get("token_type_ids", [None] * len(encoded["input_ids"]))
    return [Tokens(*row) for row in zip(encoded["input_ids"], type_ids, strict=True)]


def _segments_around(space: Space) -> tuple[str, int, str]:
    """Returns the segment that changes, the attacked column's start in it, and the other one."""
    first, *rest = space.columns.values()
    index = list(space.columns).index(space.column)
    if index == 0:
        return first, 0, " ".join(rest)
    return " ".join(rest), sum(len(text) + 1 for text in rest[: index - 1]), first


def length_limit(model: Any, tokenizer: Any, asked: int | None = None) -> int | None:
    """Returns the limit asked for or the tokenizer's, as far as the model can read, or None."""
    stated = asked or tokenizer.model_max_length
    limits = [int(stated)] if stated < _UNSTATED else []
    positions = _positions(without_peft(model), has_stated_limit=bool(limits))
    if positions is not None:
        limits.append(positions - virtual_tokens(model))
    return min(limits, default=None)


def end_tokens(config: Any, ids: Sequence[int]) -> int:
    """Counts the `</s>` in a text, since BART and T5 refuse a batch whose texts differ in that."""
    return ids.count(config.eos_token_id) if config.is_encoder_decoder else 0


def _positions(model: Any, has_stated_limit: bool) -> int | None:
    config = model.config.get_text_config()
    declared = getattr(config, "max_position_embeddings", None) or getattr(config, "max_seq_len", 0)
    table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    if isinstance(table, torch.nn.Embedding):
        # RoBERTa counts positions from after its padding index.
        rows = table.num_embeddings - (0 if table.padding_idx is None else table.padding_idx + 1)
        return min(rows, declared or rows)
    # DeBERTa-v3 declares 512 positions, but has only relative ones. XLNet declares -1.
    if declared <= 0 or not getattr(config, "position_biased_input", True):
        return None
    # Rotary positions are computed, so such a model reads as far as its tokenizer lets it.
    rotary = any(hasattr(config, name) for name in ("rope_theta", "rope_parameters"))
    return None if rotary and has_stated_limit else int(declared)
