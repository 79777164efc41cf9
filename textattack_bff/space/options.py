"""The settings of a space, the same on the command line and in Python. Quick to import."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, TypedDict

from textattack_bff.errors import InputError, option
from textattack_bff.space.filters import DEFAULT_ENCODER
from textattack_bff.space.lists import Terms, padding_sentences, protected_terms
from textattack_bff.space.named import SPACES
from textattack_bff.text.words import Phrases

SPACE_NAMES = SPACES.keys()
CUSTOM = "custom"
"""The name of a user's own space."""
FILTER_NAMES = ("pos", "similarity", "perplexity")
"""The filters run in this order, which is the cheapest first."""


class SpaceKeywords(TypedDict, total=False):
    """The fields of `SpaceOptions`, for the functions that take them as keywords."""

    space: Any
    synonyms: str | os.PathLike[str]
    space_filters: str | Sequence[str] | None
    max_rate: float | None
    max_swaps: int | None
    max_input_length: int | None
    protect: Terms | None
    padding_from: str | os.PathLike[str] | None
    encoder: str
    attack_column: str | None
    space_store: str | os.PathLike[str] | None


@dataclass(frozen=True)
class SpaceOptions:
    """The settings of one space. Where a setting is None, the space's default holds."""

    synonyms: str | os.PathLike[str] = "counterfitted"
    space_filters: str | Sequence[str] | None = None
    max_rate: float | None = None
    encoder: str = DEFAULT_ENCODER
    attack_column: str | None = None
    space_store: str | os.PathLike[str] | None = None
    space: Any = "strict"
    """A name, or the user's own space in one of the forms of `space/edits/own.py`."""
    max_swaps: int | None = None
    protect: Terms | None = None
    max_input_length: int | None = None
    """The user's service refuses a text of more characters, so no member has more."""
    padding_from: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        first, *others = _listed_spaces(self.space)
        if others:
            raise InputError(
                f"{option('space')} takes one space here; robustness and train take several"
            )
        object.__setattr__(self, "space", first)
        if self.max_rate is not None and not 0 < self.max_rate <= 1:
            raise InputError(
                f"{option('max_rate')} must be above 0 and at most 1, not {self.max_rate}"
            )
        for name in ("max_swaps", "max_input_length"):
            if (count := getattr(self, name)) is not None:
                if not isinstance(count, Integral) or count < 1:
                    raise InputError(f"{option(name)} must be a whole number from 1, not {count!r}")
                object.__setattr__(self, name, int(count))
        if isinstance(self.protect, Iterator):  # A copy of these options reads it again.
            object.__setattr__(self, "protect", tuple(self.protect))
        if unknown := self._listed_filters() - set(FILTER_NAMES):
            raise InputError(
                f"unknown space filter {min(unknown)!r}; "
                f"choose from {','.join(FILTER_NAMES)}, or none"
            )
        _ = self.protected_terms, self.own_padding  # Refuses a file that cannot be read now.

    @property
    def name(self) -> str:
        """The space's name, which is short and safe as a folder's name."""
        return self.space if isinstance(self.space, str) and self.space in SPACES else CUSTOM

    @property
    def needs_target(self) -> bool:
        """Whether the space depends on the model and the goal that it is used against."""
        return self.name in SPACES and SPACES[self.name].needs_target

    @cached_property
    def protected_terms(self) -> tuple[str, ...]:
        return () if self.protect is None else protected_terms(self.protect)

    @cached_property
    def protected_phrases(self) -> Phrases:
        return Phrases(self.protected_terms)

    @cached_property
    def own_padding(self) -> tuple[str, ...]:
        return () if self.padding_from is None else padding_sentences(self.padding_from)

    def _listed_filters(self) -> set[str]:
        given = FILTER_NAMES if self.space_filters is None else self.space_filters
        listed = given if isinstance(given, str) else ",".join(given)
        return set(listed.lower().replace(",", " ").split()) - {"none"}

    @property
    def filter_names(self) -> list[str]:
        """The chosen filters, in the order they run."""
        return [name for name in FILTER_NAMES if name in self._listed_filters()]


def each_space(keywords: Mapping[str, Any]) -> dict[str, SpaceOptions]:
    """Returns the options of each listed space, by name. A user's second space is `custom-2`."""
    spaces: dict[str, SpaceOptions] = {}
    customs = 0
    shared = SpaceOptions(**{name: value for name, value in keywords.items() if name != "space"})
    for space in _listed_spaces(keywords.get("space", SpaceOptions.space)):
        options = replace(shared, space=space)
        customs += options.name == CUSTOM
        is_further = options.name == CUSTOM and customs > 1
        spaces[f"{CUSTOM}-{customs}" if is_further else options.name] = options
    return spaces


def _listed_spaces(given: object) -> list[Any]:
    if isinstance(given, str):
        spaces: list[Any] = [given] if given.lower().endswith(".json") else _names(given)
    elif isinstance(given, list | tuple) and not has_constraints(given):
        spaces = [space for item in given for space in _listed_spaces(item)]
    else:
        spaces = [given]
    if not spaces:
        raise InputError(f"{option('space')} is empty; choose from {', '.join(SPACE_NAMES)}")
    return spaces


def has_constraints(space: object) -> bool:
    """Returns whether a space has the form `(transformation, [constraints])`."""
    match space:
        case [transformation, [*_]]:
            return callable(transformation)
    return False


def _names(listed: str) -> list[str]:
    names = listed.lower().replace(",", " ").split()
    for name in names:
        if name not in SPACES:
            raise InputError(
                f"unknown space {name!r}; choose from {', '.join(SPACE_NAMES)}, "
                "or give a .json file of replacements"
            )
    return names
