"""Texts to spaces: from the store where it has them, through the filters where it does not."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from textattack_bff.cache import cache_folder
from textattack_bff.digests import digest
from textattack_bff.errors import InputError
from textattack_bff.space.dictionaries import load_dictionary
from textattack_bff.space.drafts import CANDIDATES_IN_FLIGHT, TEXTS_IN_FLIGHT, Draft, apply_filters
from textattack_bff.space.filters.question_words import CONTENT_TAGS, content_words
from textattack_bff.space.models import tagger_identity
from textattack_bff.space.natural.narrowing import Narrower
from textattack_bff.space.options import SpaceOptions
from textattack_bff.space.space import Position, Space, swap_limit
from textattack_bff.space.store import SpaceStore
from textattack_bff.space.words import (
    SPLITTER,
    SplitText,
    Swap,
    check_length,
    folded,
    in_case_of,
)

Columns = Mapping[str, str]

RULES_VERSION = 1
"""Raise this with any change of code that can change a space, so that stored ones are not used."""


def choose_column(texts: Sequence[Columns], wanted: str | None) -> str:
    """The column to attack: the one wanted, or else the longest on average."""
    names = list(texts[0])
    if wanted is None:
        return max(names, key=lambda name: sum(len(columns[name]) for columns in texts))
    matches = [name for name in names if name.casefold() == wanted.casefold()]
    if wanted not in names and len(matches) != 1:
        raise InputError(f"--attack-column {wanted!r} is not among the text columns {names}")
    return wanted if wanted in names else matches[0]


class SpaceBuilder:
    def __init__(self, options: SpaceOptions) -> None:
        self.options = options
        self.filters = options.filters()
        store = options.space_store or cache_folder() / "spaces.sqlite"
        self.store = SpaceStore(Path(store).expanduser().absolute())
        self.dictionary = load_dictionary(os.fspath(options.synonyms))
        self.narrower = Narrower(self.store)
        self.fingerprint = self._strict_fingerprint = digest(
            {
                "rules": RULES_VERSION,
                "splitter": SPLITTER.pattern,
                "dictionary": self.dictionary,
                "filters": {name: each.identity() for name, each in self.filters.items()},
            }
        )
        if options.space == "natural":
            self.fingerprint = digest([self._strict_fingerprint, self.narrower.fingerprint])

    def space(self, columns: Columns, column: str | None = None) -> Space:
        return next(self.spaces([columns], column))

    def spaces(self, texts: Iterable[Columns], column: str | None = None) -> Iterator[Space]:
        """The space of each text, in order. Missing ones are built several at a time and stored.

        With no column here or in the options, each text's longest column is the attacked one.
        """
        strict = self._strict_spaces(texts, column)
        if self.options.space == "strict":
            return strict
        return (
            self._load(
                each.columns, each.column, entry | {"removed": {**each.removed, **entry["removed"]}}
            )
            for each, entry in self.narrower.narrow(strict)
        )

    def _strict_spaces(self, texts: Iterable[Columns], column: str | None) -> Iterator[Space]:
        waiting: list[tuple[Columns, str, str]] = []
        drafts: dict[str, Draft] = {}
        for columns in texts:
            attacked = choose_column([columns], column or self.options.attack_column)
            key = self._key(columns, attacked)
            entry = self.store.get(key)
            if entry is not None and not waiting:
                yield self._load(columns, attacked, entry)
                continue
            waiting.append((columns, attacked, key))
            if entry is None:
                drafts[key] = self._draft(columns, attacked)
            candidates = sum(len(draft.swaps) for draft in drafts.values())
            if candidates >= CANDIDATES_IN_FLIGHT or len(waiting) >= TEXTS_IN_FLIGHT:
                yield from self._finish(waiting, drafts)
                waiting, drafts = [], {}
        if waiting:
            yield from self._finish(waiting, drafts)

    @cached_property
    def _question_rule(self) -> object:
        return [tagger_identity(), CONTENT_TAGS]

    def _key(self, columns: Columns, attacked: str) -> str:
        question_rule = self._question_rule if len(columns) > 1 else None
        place = list(columns).index(attacked)
        return digest([self._strict_fingerprint, question_rule, list(columns.values()), place])

    def _draft(self, columns: Columns, attacked: str) -> Draft:
        for name, content in columns.items():
            check_length(content, f"the column {name!r}")
        text = SplitText(columns[attacked])
        swaps = []
        for (start, end), word in zip(text.spans, text.words(), strict=True):
            cased = {in_case_of(word, each) for each in self.dictionary.get(folded(word), ())}
            swaps += [Swap(text, start, end, each) for each in sorted(cased - {word})]
        draft = Draft(len(text), swaps)
        if len(columns) > 1:
            protected = content_words(columns[name] for name in columns if name != attacked)
            draft.keep("question words", (folded(swap.word) not in protected for swap in swaps))
        return draft

    def _finish(
        self, waiting: list[tuple[Columns, str, str]], drafts: dict[str, Draft]
    ) -> Iterator[Space]:
        apply_filters(self.filters, list(drafts.values()))
        self.store.put({key: draft.entry() for key, draft in drafts.items()})
        # Read back, so that processes that built one text at once agree on its space.
        for columns, attacked, key in waiting:
            yield self._load(columns, attacked, self.store.get(key))

    def _load(self, columns: Columns, attacked: str, entry: Any) -> Space:
        text = columns[attacked]
        positions = tuple(
            Position(start, end, text[start:end], tuple(synonyms))
            for start, end, synonyms in entry["positions"]
        )
        max_swaps = swap_limit(entry["words"], self.options.max_rate)
        return Space(
            dict(columns), attacked, positions, entry["words"], max_swaps, entry["removed"]
        )
