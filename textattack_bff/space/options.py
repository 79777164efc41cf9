"""The settings of a space, the same on the command line and in Python."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict

from textattack_bff.errors import InputError
from textattack_bff.space.filters.base import Filter
from textattack_bff.space.filters.part_of_speech import PartOfSpeechFilter
from textattack_bff.space.filters.perplexity import PerplexityFilter
from textattack_bff.space.filters.similarity import SimilarityFilter
from textattack_bff.space.models import DEFAULT_ENCODER

SPACE_NAMES = ("strict", "natural")
FILTER_NAMES = ("pos", "similarity", "perplexity")
"""Cheapest first, which is the order they run in."""


class SpaceKeywords(TypedDict, total=False):
    """The fields of `SpaceOptions`, for the functions that take them as keywords."""

    space: str
    synonyms: str | os.PathLike[str]
    space_filters: str | Sequence[str]
    max_rate: float
    encoder: str
    attack_column: str | None
    space_store: str | os.PathLike[str] | None


@dataclass(frozen=True)
class SpaceOptions:
    synonyms: str | os.PathLike[str] = "counterfitted"
    space_filters: str | Sequence[str] = FILTER_NAMES
    max_rate: float = 0.1
    encoder: str = DEFAULT_ENCODER
    attack_column: str | None = None
    space_store: str | os.PathLike[str] | None = None
    space: str = "strict"

    def __post_init__(self) -> None:
        if self.space not in SPACE_NAMES:
            raise InputError(f"unknown space {self.space!r}; choose {' or '.join(SPACE_NAMES)}")
        if not 0 < self.max_rate <= 1:
            raise InputError(f"--max-rate must be above 0 and at most 1, not {self.max_rate}")
        if unknown := self._filter_names() - set(FILTER_NAMES):
            raise InputError(
                f"unknown space filter {min(unknown)!r}; "
                f"choose from {','.join(FILTER_NAMES)}, or none"
            )

    def _filter_names(self) -> set[str]:
        given = self.space_filters
        listed = given if isinstance(given, str) else ",".join(given)
        return set(listed.lower().replace(",", " ").split()) - {"none"}

    def filters(self) -> dict[str, Filter]:
        every: dict[str, Filter] = {
            "pos": PartOfSpeechFilter(),
            "similarity": SimilarityFilter(os.fspath(self.encoder)),
            "perplexity": PerplexityFilter(),
        }
        return {name: every[name] for name in FILTER_NAMES if name in self._filter_names()}
