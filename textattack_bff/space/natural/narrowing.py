"""From a strict space to its natural part."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from more_itertools import chunked

from textattack_bff.digests import digest
from textattack_bff.space.candidates import TEXTS_IN_FLIGHT, Candidates, judge_until_refusal
from textattack_bff.space.filters.base import Filter
from textattack_bff.space.natural.context import ContextFilter
from textattack_bff.space.natural.word_rules import (
    AntonymFilter,
    EnglishFilter,
    FactsFilter,
    InflectionFilter,
)
from textattack_bff.space.space import Position, Space
from textattack_bff.space.store import SpaceStore

NATURAL_RULES_VERSION = 2
"""Raise this with any change of code that can change a rule's verdict."""

NATURAL_RULES: Mapping[str, Filter] = {
    "facts": FactsFilter(),
    "english": EnglishFilter(),
    "antonyms": AntonymFilter(),
    "inflection": InflectionFilter(),
    "context": ContextFilter(),
}


class Narrower:
    """Its results are stored apart from the strict spaces, so that both are built once."""

    def __init__(self, store: SpaceStore) -> None:
        self._store = store

    @cached_property
    def fingerprint(self) -> str:
        rules = {name: each.identity() for name, each in NATURAL_RULES.items()}
        return digest([NATURAL_RULES_VERSION, rules])

    def candidates(self, space: Space) -> Candidates:
        """A space's swaps, with the natural rules as their filters."""
        key = digest([self.fingerprint, space.columns[space.column], space.positions])
        blank = replace(space, positions=())
        return Candidates(blank, lambda: space.positions, NATURAL_RULES, self._store, key)

    def are_natural(
        self, edits: Iterable[tuple[Mapping[str, str], Sequence[Mapping[str, Any]]]]
    ) -> Iterator[bool]:
        """For some columns and swaps in them, as the JSON outputs give both: whether all pass."""
        texts = (self.candidates(_space_of(columns, swaps)) for columns, swaps in edits)
        for chunk in chunked(texts, TEXTS_IN_FLIGHT):
            yield from judge_until_refusal(chunk)


def _space_of(columns: Mapping[str, str], swaps: Sequence[Mapping[str, Any]]) -> Space:
    positions = tuple(Position(s["start"], s["end"], s["word"], (s["replacement"],)) for s in swaps)
    return Space(columns, swaps[0]["column"], positions, words=0, max_swaps=len(swaps))
