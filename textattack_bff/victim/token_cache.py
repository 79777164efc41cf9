"""Token ids put together from those of a text's words, which its variants nearly all share."""

import json
import re
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple

Split = Callable[[str], Sequence[str]]

_BEFORE_A_LONE_SPACE = re.compile(r"(?<=\S)(?= \S)")
_LONE_SPACE = re.compile("(?<! ) (?! )")


def splitter_for(tokenizer: Any) -> Split | None:
    """What cuts a text into chunks that this tokenizer reads alone as it does in the text."""
    if not tokenizer.is_fast or not type(tokenizer).__module__.startswith("transformers."):
        return None
    recipe = json.loads(tokenizer.backend_tokenizer.to_str())
    steps = [(recipe[step] or {}).get("type") for step in ("normalizer", "pre_tokenizer", "model")]
    added = recipe["added_tokens"]
    if steps == ["BertNormalizer", "BertPreTokenizer", "WordPiece"]:
        return None if any(" " in each["content"] for each in added) else _at_spaces
    if steps[0] not in (None, "NFC") or steps[1:] != ["ByteLevel", "BPE"]:
        return None
    spans_words = any(each["rstrip"] or _LONE_SPACE.search(each["content"]) for each in added)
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
        """The ids, and the type ids if the model takes any."""
        parts = [[token] if at is None else segments[at] for at, token, _ in self.slots]
        types = ([slot[2]] * len(part) for slot, part in zip(self.slots, parts, strict=True))
        return list(chain(*parts)), list(chain(*types)) if self.typed else None
