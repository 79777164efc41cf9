"""Reads a text word by word, to reuse the words' token ids and to find edits that read alike."""

import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import regex

from textattack_bff.search.graph import rewrites_whole_text
from textattack_bff.space.space import Position, Space

Split = Callable[[str], Sequence[str]]
ReadIds = Callable[[str], list[int]]

_CACHED_CHUNKS = 1 << 16
_LONGEST_CACHED = 64
"""In characters. A longer chunk is hardly a word, and may be a whole text with no spaces."""

_BEFORE_A_LONE_SPACE = re.compile(r"(?<=\S)(?= \S)")
_LONE_SPACE = re.compile("(?<! ) (?! )")
_ASCII_WITHOUT_BRACKET = re.compile(r"[ -Z\\-~]*")
_ASCII_WORD_OR_MARK = re.compile("[A-Za-z0-9]+|[^ ]")
_CHUNK_START = regex.compile(r"(?r)(?<=[^ ]) |^")
"""It is searched backward, for the first of the spaces before a word."""


def splitter_for(tokenizer: Any) -> Split | None:
    """Returns a function that cuts a text into chunks which this tokenizer can read alone."""
    if not tokenizer.is_fast or not type(tokenizer).__module__.startswith("transformers."):
        return None
    recipe = json.loads(tokenizer.backend_tokenizer.to_str())
    steps = [(recipe[step] or {}).get("type") for step in ("normalizer", "pre_tokenizer", "model")]
    added = recipe["added_tokens"]
    if steps == ["BertNormalizer", "BertPreTokenizer", "WordPiece"]:
        return None if any(" " in token["content"] for token in added) else _at_spaces
    if steps[0] not in (None, "NFC") or steps[1:] != ["ByteLevel", "BPE"]:
        return None
    spans_words = any(token["rstrip"] or _LONE_SPACE.search(token["content"]) for token in added)
    is_plain = recipe["pre_tokenizer"].get("use_regex", True) and not recipe["model"].get("dropout")
    return _BEFORE_A_LONE_SPACE.split if is_plain and not spans_words else None


def _at_spaces(text: str) -> list[str]:
    return text.split(" ")


def reader_for(tokenizer: Any, split: Split | None) -> ReadIds:
    """Returns the quickest function that gives a text's ids, uncut and with no special tokens.

    `split` is what `splitter_for` gave. Without one, the tokenizer may have steps of its own.
    """
    if split is None:
        return partial(_ids_by_transformers, tokenizer)
    backend = tokenizer.backend_tokenizer
    added = backend.get_added_tokens_decoder().values()
    if split is _at_spaces and all("[" in token.content for token in added):
        return _word_piece_reader(backend)
    return partial(_ids_by_backend, backend)


def _ids_by_transformers(tokenizer: Any, text: str) -> list[int]:
    return list(tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])


def _ids_by_backend(backend: Any, text: str) -> list[int]:
    # Each call through transformers leaves its own settings behind.
    backend.no_truncation()
    backend.no_padding()
    return list(backend.encode(text, add_special_tokens=False).ids)


def _word_piece_reader(backend: Any) -> ReadIds:
    """Skips BERT's normalizer and pre-tokenizer, which take most of the time, for plain ASCII.

    There they only lower the case and part the marks. With no "[", it holds no added token.
    """
    tokenize, lowers = backend.model.tokenize, backend.normalizer.lowercase

    def read_part(part: str) -> list[int]:
        return [token.id for token in tokenize(part)]

    # The marks that are put into a word cut it into the same few parts.
    parts = ChunkIds(read_part)

    def read(text: str) -> list[int]:
        if not _ASCII_WITHOUT_BRACKET.fullmatch(text):
            return _ids_by_backend(backend, text)
        text = text.lower() if lowers else text
        if text.isalnum():
            return read_part(text)
        return [token for part in _ASCII_WORD_OR_MARK.findall(text) for token in parts[part]]

    return read


class ChunkIds(dict[str, list[int]]):
    """The ids of the chunks that were read lately. A missing chunk is read when it is looked up."""

    def __init__(self, read: ReadIds) -> None:
        self._read = read

    def __missing__(self, chunk: str) -> list[int]:
        ids = self._read(chunk)
        if len(chunk) <= _LONGEST_CACHED:
            # To start again now and then costs less than to keep an order of use.
            if len(self) >= _CACHED_CHUNKS:
                self.clear()
            self[chunk] = ids
        return ids


class Template(NamedTuple):
    """Where a tokenizer puts its special tokens around one segment, or around two."""

    slots: list[tuple[int | None, int, int]]
    """Each is a segment's number or None, then a special token's id, and the type id."""
    typed: bool
    special_tokens: int

    @staticmethod
    def of(tokenizer: Any, segments: int) -> "Template":
        encoded = tokenizer(*["a"] * segments, return_attention_mask=False)
        types = encoded.get("token_type_ids") or [0] * len(encoded["input_ids"])
        slots = zip(encoded.sequence_ids(), encoded["input_ids"], types, strict=True)
        special_tokens = encoded.sequence_ids().count(None)
        return Template(list(slots), "token_type_ids" in encoded, special_tokens)

    def filled(self, segments: Sequence[list[int]]) -> tuple[list[int], list[int] | None]:
        """Returns the ids, and the type ids if the model takes any."""
        ids: list[int] = []
        types: list[int] = []
        for segment, token, type_id in self.slots:
            part = [token] if segment is None else segments[segment]
            ids += part
            types += [type_id] * len(part)
        return ids, types if self.typed else None


def with_distinct_tokens(space: Space, ids_of: ReadIds) -> Space:
    """Returns a space whose members give the model every input that this one's give it.

    `ids_of` must read what lies between two spaces as it does inside a text.
    """
    # A subclass has rules about whole texts, which can part two edits that the model cannot.
    if type(space) is not Space or not space.positions:
        return space
    # These would take too long to read here. Edits that read alike are still asked about once.
    if space.is_wide or rewrites_whole_text(space):
        return space
    distinct = tuple(
        position for position in _distinct_positions(space, ids_of) if position.replacements
    )
    first = space.positions[0]
    # Where the model sees no edit at all, one stays, so that the text is tested and proven.
    return replace(
        space, positions=distinct or (first._replace(replacements=first.replacements[:1]),)
    )


def _distinct_positions(space: Space, ids_of: ReadIds) -> Iterator[Position]:
    text, positions = space.columns[space.column], space.positions
    for index, position in enumerate(positions):
        start = _CHUNK_START.search(text, endpos=position.start).start()
        end = space_at if (space_at := text.find(" ", position.end)) >= 0 else len(text)
        near = positions[max(0, index - 1) : index + 2]
        # A chunk begins with its space, so only the first can begin with an addition.
        touching = (p for p in near if p.start <= end and (p.end > start or start == 0))
        if sum(1 for _ in touching) > 1:
            yield position
            continue
        before, after = text[start : position.start], text[position.end : end]
        by_tokens: dict[object, str] = {}
        for word in (position.word, *position.replacements):
            joins_others = not word or word != word.strip()
            tokens = word if joins_others else (*ids_of(before + word + after),)
            # Under a length limit, a shorter edit leaves room for others.
            by_tokens.setdefault((tokens, space.max_length < math.inf and len(word)), word)
        yield position._replace(replacements=tuple(by_tokens.values())[1:])
