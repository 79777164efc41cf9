"""The table of named spaces. A new kind of edit is a proposer, and a row here.

`--help` reads this table, so each row imports its parts only when it is used.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from textattack_bff.space.space import swap_limit

if TYPE_CHECKING:
    from textattack_bff.space.filters.base import Filter
    from textattack_bff.space.options import SpaceOptions
    from textattack_bff.space.proposers import Proposer


@dataclass(frozen=True)
class NamedSpace:
    """The names of its proposers and filters are part of the store's keys."""

    proposers: Callable[[SpaceOptions], Mapping[str, Proposer]]
    filters: Callable[[SpaceOptions], Mapping[str, Filter]]
    """In the order they run."""
    limit: Callable[[SpaceOptions, int], int]
    """The most swaps in a text of so many words."""
    keeps_question_words: bool = False
    """In a pair, the other column's content words stay as they are."""
    natural_only: bool = False
    """What the filters leave must pass the natural rules too."""


def _synonyms(options: SpaceOptions) -> dict[str, Proposer]:
    from textattack_bff.space.proposers import synonym_proposer

    return {"dictionary": synonym_proposer(os.fspath(options.synonyms))}


def _strict_filters(options: SpaceOptions) -> dict[str, Filter]:
    from textattack_bff.space.filters.part_of_speech import PartOfSpeechFilter
    from textattack_bff.space.filters.perplexity import PerplexityFilter
    from textattack_bff.space.filters.similarity import SimilarityFilter

    every: dict[str, Filter] = {
        "pos": PartOfSpeechFilter(),
        "similarity": SimilarityFilter(os.fspath(options.encoder)),
        "perplexity": PerplexityFilter(),
    }
    return {name: every[name] for name in options.filter_names}


def share_of_words(options: SpaceOptions, words: int) -> int:
    return swap_limit(words, options.max_rate)


_STRICT = NamedSpace(_synonyms, _strict_filters, share_of_words, keeps_question_words=True)

SPACES: Mapping[str, NamedSpace] = {
    "strict": _STRICT,
    "natural": replace(_STRICT, natural_only=True),
}
