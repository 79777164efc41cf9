"""The settings of a space, the same on the command line and in Python. Quick to import."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict

from textattack_bff.errors import InputError, option
from textattack_bff.space.named import SPACES

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"

SPACE_NAMES = SPACES.keys()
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
            raise InputError(
                f"{option('max_rate')} must be above 0 and at most 1, not {self.max_rate}"
            )
        if unknown := self._listed_filters() - set(FILTER_NAMES):
            raise InputError(
                f"unknown space filter {min(unknown)!r}; "
                f"choose from {','.join(FILTER_NAMES)}, or none"
            )

    def _listed_filters(self) -> set[str]:
        given = self.space_filters
        listed = given if isinstance(given, str) else ",".join(given)
        return set(listed.lower().replace(",", " ").split()) - {"none"}

    @property
    def filter_names(self) -> list[str]:
        """The chosen filters, in the order they run."""
        return [name for name in FILTER_NAMES if name in self._listed_filters()]
