"""Reads a text word by word, to reuse the words' token ids and to find edits that read alike."""

import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import regex

from textattack_bff.search.graph import rewrites_whole_text
from textattack_bff.space.space import Position, Space

Split = Callable[[str], Sequence[str]]

_BEFORE_A_LONE_SPACE = re.compile(r"(?<=\S)(?= \S)")
_LONE_SPACE = re.compile("(?<! ) (?! )")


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


class Template(NamedTuple):
    """Where a tokenizer puts its special tokens around one segment, or around two."""

    slots: list[tuple[int | None, int, int]]
    """Each is a segment's number or None, then a special token's id, and the type id."""
    typed: bool

    @staticmethod
    def of(tokenizer: Any, segments: int) -> "Template":
        encoded = tokenizer(*["a"] * segments, return_attention_mask=False)
        types = encoded.get("token_type_ids") or [0] * len(encoded["input_ids"])
        slots = zip(encoded.sequence_ids(), encoded["input_ids"], types, strict=True)
        return Template(list(slots), "token_type_ids" in encoded)

    @property
    def special_tokens(self) -> int:
        return sum(segment is None for segment, _, _ in self.slots)

    def filled(self, segments: Sequence[list[int]]) -> tuple[list[int], list[int] | None]:
        """Returns the ids, and the type ids if the model takes any."""
        parts = [[token] if at is None else segments[at] for at, token, _ in self.slots]
        types = ([slot[2]] * len(part) for slot, part in zip(self.slots, parts, strict=True))
        return list(chain(*parts)), list(chain(*types)) if self.typed else None


def with_distinct_tokens(space: Space, ids_of: Callable[[str], list[int]]) -> Space:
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


def _distinct_positions(space: Space, ids_of: Callable[[str], list[int]]) -> Iterator[Position]:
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
