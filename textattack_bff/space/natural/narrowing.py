"""From a strict space to its natural part."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from more_itertools import constrained_batches

from textattack_bff.digests import digest
from textattack_bff.space.candidates import (
    CANDIDATES_IN_FLIGHT,
    TEXTS_IN_FLIGHT,
    Candidates,
    apply_filters,
)
from textattack_bff.space.filters.base import Filter
from textattack_bff.space.natural.context import ContextFilter
from textattack_bff.space.natural.word_rules import (
    AntonymFilter,
    EnglishFilter,
    FactsFilter,
    InflectionFilter,
)
from textattack_bff.space.space import Position, Space
from textattack_bff.space.store import Entry, SpaceStore
from textattack_bff.space.words import SplitText, Swap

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

    def narrow(self, spaces: Iterable[Space]) -> Iterator[tuple[Space, Entry]]:
        """Each space with its entry in the store."""
        for batch in constrained_batches(
            spaces,
            CANDIDATES_IN_FLIGHT,
            TEXTS_IN_FLIGHT,
            lambda space: sum(len(position.synonyms) for position in space.positions),
            strict=False,
        ):
            keys = [digest([self.fingerprint, s.columns[s.column], s.positions]) for s in batch]
            missing = {
                key: _candidates_of(space)
                for key, space in zip(keys, batch, strict=True)
                if self._store.get(key) is None
            }
            if missing:
                apply_filters(NATURAL_RULES, list(missing.values()))
                self._store.put({key: each.store_entry() for key, each in missing.items()})
            yield from zip(batch, map(self._store.get, keys), strict=True)

    def are_natural(
        self, edits: Iterable[tuple[Mapping[str, str], Sequence[Mapping[str, Any]]]]
    ) -> Iterator[bool]:
        """For some columns and swaps in them, as the JSON outputs give both: whether all pass."""
        spaces = (
            Space(
                columns,
                swaps[0]["column"],
                tuple(
                    Position(s["start"], s["end"], s["word"], (s["replacement"],)) for s in swaps
                ),
                words=0,
                max_swaps=len(swaps),
            )
            for columns, swaps in edits
        )
        return (not any(entry["removed"].values()) for _, entry in self.narrow(spaces))


def _candidates_of(space: Space) -> Candidates:
    text = SplitText(space.columns[space.column])
    swaps = [Swap(text, at.start, at.end, word) for at in space.positions for word in at.synonyms]
    return Candidates(len(text), swaps)
