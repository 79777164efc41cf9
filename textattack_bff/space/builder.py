"""Texts to spaces: from the store where it has them, through the filters where it does not."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from textattack_bff.cache import cache_folder
from textattack_bff.digests import digest
from textattack_bff.errors import InputError, option
from textattack_bff.space import language
from textattack_bff.space.candidates import (
    CANDIDATES_IN_FLIGHT,
    TEXTS_IN_FLIGHT,
    Candidates,
    apply_filters,
)
from textattack_bff.space.filters.base import Filter
from textattack_bff.space.filters.question_words import CONTENT_TAGS, content_words
from textattack_bff.space.models import knows_only_english
from textattack_bff.space.named import SPACES
from textattack_bff.space.natural.narrowing import NATURAL_RULES, Narrower
from textattack_bff.space.options import SpaceOptions
from textattack_bff.space.proposers import proposed_swaps
from textattack_bff.space.space import Position, Space
from textattack_bff.space.store import Entry, SpaceStore
from textattack_bff.space.tagger import tagger_identity
from textattack_bff.space.words import SPLITTER, SplitText, check_length, folded, word_spans

Columns = Mapping[str, str]

RULES_VERSION = 1
"""Raise this with any change of code that can change a space, so that stored ones are not used."""


def choose_column(lengths: Mapping[str, int], wanted: str | None) -> str:
    """The column to attack: the one wanted, or else the longest."""
    names = list(lengths)
    if wanted is None:
        return max(names, key=lambda name: lengths[name])
    matches = [name for name in names if name.casefold() == wanted.casefold()]
    if wanted not in names and len(matches) != 1:
        raise InputError(
            f"{option('attack_column')} {wanted!r} is not among the text columns {names}"
        )
    return wanted if wanted in names else matches[0]


def column_of(columns: Columns, wanted: str | None) -> str:
    """The column to attack in an example that is seen alone."""
    return choose_column({name: len(text) for name, text in columns.items()}, wanted)


class _Unbuilt(NamedTuple):
    """A text whose space will be in the store once the filters have run."""

    columns: Columns
    column: str
    key: str


class SpaceBuilder:
    def __init__(self, options: SpaceOptions) -> None:
        self.options = options
        self._named = SPACES[options.space]
        self.filters = self._named.filters(options)
        store = options.space_store or cache_folder() / "spaces.sqlite"
        self.store = SpaceStore(Path(store).expanduser().absolute())
        self.proposers = self._named.proposers(options)
        self.narrower = Narrower(self.store)
        self.fingerprint = self._filtered_fingerprint = digest(
            {
                "rules": RULES_VERSION,
                "splitter": SPLITTER.pattern,
                **{name: each.identity() for name, each in self.proposers.items()},
                "filters": {name: each.identity() for name, each in self.filters.items()},
            }
        )
        if self._named.natural_only:
            self.fingerprint = digest([self._filtered_fingerprint, self.narrower.fingerprint])

    @cached_property
    def _models(self) -> set[str]:
        rules = NATURAL_RULES.values() if self._named.natural_only else ()
        return _models_of([*self.filters.values(), *rules])

    @property
    def has_natural_models(self) -> bool:
        """Whether the natural rules need no model that this space does not load anyway."""
        return _models_of(NATURAL_RULES.values()) <= self._models

    @cached_property
    def english_only(self) -> bool:
        return any(map(knows_only_english, self._models)) or any(
            each.english_only for each in self.proposers.values()
        )

    def foreign_language(self, text: str) -> str | None:
        """The text's language, if it is clearly one that this space cannot serve."""
        return language.foreign_language(text) if self.english_only else None

    def check_language(self, texts: Sequence[Columns], column: str) -> None:
        """Refuse data that is mostly in a language that this space cannot serve."""
        if not self.english_only:
            return
        if found := language.main_foreign_language([columns[column] for columns in texts]):
            raise InputError(
                f"most of the column {column!r} is not English (its language code is {found!r}), "
                f"and this space is for English only; give {option('synonyms')} a dictionary of "
                f"that language, with {option('space_filters')} none and {option('space')} strict"
            )

    def space(self, columns: Columns, column: str | None = None) -> Space:
        return next(self.spaces([columns], column))

    def spaces(self, texts: Iterable[Columns], column: str | None = None) -> Iterator[Space]:
        """The space of each text, in order. Missing ones are built several at a time and stored.

        With no column here or in the options, each text's longest column is the attacked one.
        """
        filtered = self._filtered_spaces(texts, column or self.options.attack_column)
        if not self._named.natural_only:
            return filtered
        return (
            replace(
                space,
                positions=_positions(space.columns[space.column], entry),
                removed={**space.removed, **entry["removed"]},
            )
            for space, entry in self.narrower.narrow(filtered)
        )

    def _filtered_spaces(self, texts: Iterable[Columns], wanted: str | None) -> Iterator[Space]:
        waiting: list[Space | _Unbuilt] = []
        unjudged: dict[str, Candidates] = {}
        for columns in texts:
            found = self._look_up(columns, column_of(columns, wanted))
            waiting.append(found)
            if isinstance(found, _Unbuilt):
                unjudged[found.key] = self._candidates(columns, found.column)
            swaps = sum(len(each.swaps) for each in unjudged.values())
            if not unjudged or swaps >= CANDIDATES_IN_FLIGHT or len(waiting) >= TEXTS_IN_FLIGHT:
                yield from self._finish(waiting, unjudged)
                waiting, unjudged = [], {}
        yield from self._finish(waiting, unjudged)

    def _look_up(self, columns: Columns, column: str) -> Space | _Unbuilt:
        if found := self.foreign_language(columns[column]):
            _check_lengths(columns)
            words = len(word_spans(columns[column]))
            limit = self._named.limit(self.options, words)
            return Space(dict(columns), column, (), words, limit, foreign_language=found)
        key = self._key(columns, column)
        entry = self.store.get(key)
        return self._load(columns, column, entry) if entry else _Unbuilt(columns, column, key)

    def _has_question(self, columns: Columns) -> bool:
        return self._named.keeps_question_words and len(columns) > 1

    @cached_property
    def _question_rule(self) -> object:
        return [tagger_identity(), CONTENT_TAGS]

    def _key(self, columns: Columns, column: str) -> str:
        question_rule = self._question_rule if self._has_question(columns) else None
        place = list(columns).index(column)
        return digest([self._filtered_fingerprint, question_rule, list(columns.values()), place])

    def _candidates(self, columns: Columns, column: str) -> Candidates:
        _check_lengths(columns)
        text = SplitText(columns[column])
        swaps = proposed_swaps(self.proposers.values(), text)
        candidates = Candidates(len(text), swaps)
        if self._has_question(columns):
            protected = content_words(columns[name] for name in columns if name != column)
            candidates.keep("question words", (folded(s.word) not in protected for s in swaps))
        return candidates

    def _finish(
        self, waiting: Sequence[Space | _Unbuilt], unjudged: Mapping[str, Candidates]
    ) -> Iterator[Space]:
        if unjudged:
            apply_filters(self.filters, list(unjudged.values()))
            self.store.put({key: each.store_entry() for key, each in unjudged.items()})
        for each in waiting:
            if isinstance(each, Space):
                yield each
            else:
                # Read back, so that processes that built one text at once agree on its space.
                yield self._load(each.columns, each.column, self.store.get(each.key))

    def _load(self, columns: Columns, column: str, entry: Entry) -> Space:
        positions = _positions(columns[column], entry)
        limit = self._named.limit(self.options, entry["words"])
        return Space(dict(columns), column, positions, entry["words"], limit, entry["removed"])


def _models_of(filters: Iterable[Filter]) -> set[str]:
    return {name for each in filters for name in each.models()}


def _check_lengths(columns: Columns) -> None:
    for name, content in columns.items():
        check_length(content, f"the column {name!r}")


def _positions(text: str, entry: Entry) -> tuple[Position, ...]:
    return tuple(
        Position(start, end, text[start:end], tuple(synonyms))
        for start, end, synonyms in entry["positions"]
    )
