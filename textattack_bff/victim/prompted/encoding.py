"""The token ids of a prompt with a user's texts in it. Only the texts are ever cut."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import dropwhile
from typing import Any, NamedTuple

import numpy as np

from textattack_bff.errors import InputError, option
from textattack_bff.space.space import ModelInput, Space, model_input
from textattack_bff.victim.huggingface.tokens import before_cut
from textattack_bff.victim.probes import PROBE_TEXTS
from textattack_bff.victim.prompted.labels import Ids, LabelTokens
from textattack_bff.victim.prompted.marked import MarkedTokenizer
from textattack_bff.victim.prompted.rendering import render
from textattack_bff.victim.prompted.template import PromptTemplate

_LEAST_ROOM = 8
"""Tokens for each field. With fewer, results would be about the cut and not about the model."""
_EDGE_TOKENS = 4
"""At most this many of a text's tokens differ between the text alone and the text in its prompt."""


class Encoded(NamedTuple):
    ids: list[int]
    offsets: list[tuple[int, int]]
    values: dict[str, str]
    """Each field's text, as far as the model reads it."""
    places: list[tuple[str, int, int, int]]
    """Each slot's field, start and end, and how much white space was stripped before it."""

    def spans(self, field: str) -> np.ndarray:
        """Returns (token, start, end) for the tokens at a field's first slot, in its own text."""
        _, start, end, stripped = next(place for place in self.places if place[0] == field)
        shift = stripped - start
        inside = [
            (token, max(left, start) + shift, min(right, end) + shift)
            for token, (left, right) in enumerate(self.offsets)
            if max(left, start) < min(right, end)
        ]
        return np.array(inside, dtype=np.int64).reshape(-1, 3)


class PromptEncoder:
    """Turns texts into their prompt's tokens. `limit` is how many tokens the model reads."""

    def __init__(
        self,
        template: PromptTemplate,
        words: Sequence[str],
        tokenizer: Any,
        has_encoder: bool,
        limit: int | None,
    ) -> None:
        self.template = template
        self.rendering = render(template, tokenizer, has_encoder)
        self._tokenizer = MarkedTokenizer(
            tokenizer, " ".join(PROBE_TEXTS).join(self.rendering.pieces)
        )
        self._pieces = list(map(self._tokenizer.mark, self.rendering.pieces))
        self._has_encoder = has_encoder
        # A chat template writes its own.
        self._adds_special_tokens = not tokenizer.chat_template
        self._words, self._unknown, self._limit = words, tokenizer.unk_token_id, limit
        self.prefix = self._encode(self._pieces[0], keeps_end=False)[0]
        """What every prompt starts with, though a text may merge with its last token."""
        self.use_labels(LabelTokens(words, list(map(self._label_ids, words)), self._unknown))

    def use_labels(self, labels: LabelTokens) -> None:
        """Cuts texts from now on so that the model has room to write these labels."""
        self.labels, limit = labels, self._limit
        self._room = limit and limit - (0 if self._has_encoder else labels.longest_branch)
        fixed = len(self._whole(dict.fromkeys(self.template.fields, "")).ids)
        if self._room is not None and fixed + _LEAST_ROOM * len(self.rendering.slots) > self._room:
            raise InputError(
                f"the {option('prompt')} takes {fixed} tokens, and the model reads only {limit}, "
                "which leaves too few for the text and the label; shorten it"
            )

    def __call__(self, text: ModelInput) -> Encoded:
        return self._fitted(self.template.values(text))

    def probes(self) -> list[list[int]]:
        """Returns the prompt with each of a few short texts of our own."""
        return [self._fitted(dict.fromkeys(self.template.fields, text)).ids for text in PROBE_TEXTS]

    def labels_after(self, lead_in: Ids) -> Iterator[LabelTokens]:
        """Yields the labels as they can follow these tokens: directly, and after a space."""
        words = list(map(self._tokenizer.mark, self._words))
        for context, space in (("a\n", ""), ("a", " ")):
            tokens = [self._ids_after(context, space + word) for word in words]
            # A tokenizer may be unable to write one of the two spellings.
            with suppress(InputError):
                yield LabelTokens(self._words, tokens, self._unknown, lead_in)

    def has_room(self, row: Sequence[int], written: int) -> bool:
        """Returns whether the model can read this prompt and so many tokens of its answer."""
        return not self._limit or written + (1 if self._has_encoder else len(row)) <= self._limit

    def is_cut(self, text: ModelInput) -> bool:
        return self(text).values != self.template.values(text)

    def with_spans(self, columns: Mapping[str, str]) -> tuple[list[int], np.ndarray]:
        """Returns the ids, and the texts' (token, start, end) in the columns joined by spaces."""
        # The check for gradients names its texts by their fields, and comes before any data.
        is_by_field = list(columns) == self.template.fields
        encoded = self._fitted(dict(columns)) if is_by_field else self(model_input(columns))
        spans, origin = [], 0
        for field, text in zip(encoded.values, columns.values(), strict=True):
            spans.append(encoded.spans(field) + np.array([0, origin, origin]))
            origin += len(text) + 1
        return encoded.ids, np.concatenate(spans)

    def visible(self, space: Space) -> Space:
        read = dict(
            zip(space.columns, self(model_input(space.columns)).values.values(), strict=True)
        )
        text = space.columns[space.column]
        if read[space.column] == text:
            return space
        room = self._tokenizer.count(read[space.column]) + _EDGE_TOKENS
        return before_cut(space, text, 0, room, self._tokenizer.count)

    def _fitted(self, values: dict[str, str]) -> Encoded:
        """Cuts the ends off the longest texts, and tokenizes again, until the prompt fits."""
        encoded = self._whole(values)
        while self._room and (excess := len(encoded.ids) - self._room) > 0:
            starts = {field: encoded.spans(field)[:, 1] for field in values}
            most = _even_cut([len(starts[slot.field]) for slot in self.rendering.slots], excess)
            values = {
                field: text[: starts[field][most]] if len(starts[field]) > most else text
                for field, text in values.items()
            }
            if values == encoded.values:
                raise InputError("a text cannot be cut so that the model reads the whole prompt")
            encoded = self._whole(values)
        return encoded

    def _whole(self, values: dict[str, str]) -> Encoded:
        whole, places = self._pieces[0], []
        for slot, piece in zip(self.rendering.slots, self._pieces[1:], strict=True):
            given, text = values[slot.field], slot.filled(values)
            stripped = len(given) - len(given.lstrip()) if slot.strips_left else 0
            places.append((slot.field, len(whole), len(whole) + len(text), stripped))
            whole += text + piece
        return Encoded(*self._encode(whole, keeps_end=self._has_encoder), values, places)

    def _encode(self, marked: str, keeps_end: bool) -> tuple[list[int], list[tuple[int, int]]]:
        """An end token that the tokenizer adds would stand between a prompt and its answer."""
        encoded = self._tokenizer.encode(marked, self._adds_special_tokens)
        added = encoded.special_tokens_mask
        length = len(added) if keeps_end or all(added) else len(list(dropwhile(bool, added[::-1])))
        return encoded.ids[:length], encoded.offsets[:length]

    def _label_ids(self, word: str) -> Ids:
        """Reads a label after the prompt, since many tokenizers read a string's start otherwise."""
        label = self.rendering.before_label + self._tokenizer.mark(word)
        if self._has_encoder:
            return tuple(self._encode(label, keeps_end=False)[0])
        return self._ids_after(f"a{self._pieces[-1]}", label)

    def _ids_after(self, context: str, label: str) -> Ids:
        before, after = (self._tokenizer.encode(text).ids for text in (context, context + label))
        if after[: len(before)] == before:
            return tuple(after[len(before) :])
        return tuple(self._tokenizer.encode(label).ids)


def _even_cut(lengths: Sequence[int], excess: int) -> int:
    """Returns the greatest length to which cutting them all saves `excess` tokens."""
    longest_first = np.sort(lengths)[::-1]
    # Cutting only the k longest to one length, for each k. The best k is the one that keeps most.
    lengths_kept = (longest_first.cumsum() - excess) // np.arange(1, len(lengths) + 1)
    return max(0, int(lengths_kept.max()))
