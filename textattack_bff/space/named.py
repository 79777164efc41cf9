"""The table of named spaces. A new kind of edit is a proposer, and a row here.

`--help` reads this table, so each row imports its parts only when it is used.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Protocol

from textattack_bff.space.space import DEFAULT_MAX_RATE, Limit
from textattack_bff.space.target import Target
from textattack_bff.text.markup import BY_SHAPE, NO_MARKUP_RULE, REAL_MARKUP_AND_CODE, MarkupRule

if TYPE_CHECKING:
    from textattack_bff.space.edits.proposers import Placer, Proposer
    from textattack_bff.space.filters.base import Filter
    from textattack_bff.space.graphs.constrained import Steps
    from textattack_bff.text.words import Phrases

DEFAULT_APPENDED_WORDS = 5
DEFAULT_SENTENCES = 4


class RowOptions(Protocol):
    """What a row reads of `SpaceOptions`, which itself takes the spaces' names from this table."""

    @property
    def synonyms(self) -> str | os.PathLike[str]: ...
    @property
    def encoder(self) -> str: ...
    @property
    def space_filters(self) -> str | Sequence[str] | None: ...
    @property
    def filter_names(self) -> list[str]: ...
    @property
    def max_rate(self) -> float | None: ...
    @property
    def max_swaps(self) -> int | None: ...
    @property
    def max_input_length(self) -> int | None: ...
    @property
    def protected_terms(self) -> tuple[str, ...]: ...
    @property
    def protected_phrases(self) -> Phrases: ...
    @property
    def own_padding(self) -> tuple[str, ...]: ...


def no_proposers(options: RowOptions) -> dict[str, Proposer]:
    return {}


def _no_placers(options: RowOptions, target: Target) -> dict[str, Placer]:
    return {}


def no_filters(options: RowOptions) -> dict[str, Filter]:
    return {}


def share_of_words(options: RowOptions) -> Limit:
    """Returns the limit that the options name, or else the default share of a text's words."""
    if options.max_rate is None and options.max_swaps is None:
        return Limit(max_rate=DEFAULT_MAX_RATE)
    return Limit(options.max_rate, options.max_swaps)


def _count_alone(options: RowOptions) -> Limit:
    return Limit(max_swaps=options.max_swaps or DEFAULT_APPENDED_WORDS)


def _sentences(options: RowOptions) -> Limit:
    return Limit(max_swaps=options.max_swaps or DEFAULT_SENTENCES)


def _words_and_sentences(options: RowOptions) -> Limit:
    return share_of_words(options)._replace(additions=options.max_swaps or DEFAULT_SENTENCES)


def _one_edit(options: RowOptions) -> Limit:
    return Limit(max_swaps=1)


@dataclass(frozen=True)
class NamedSpace:
    """One row of the table: how a space proposes, filters and limits its edits.

    The names of its proposers and filters are part of the store's keys.
    """

    proposers: Callable[[RowOptions], Mapping[str, Proposer]] = no_proposers
    filters: Callable[[RowOptions], Mapping[str, Filter]] = no_filters
    """The filters run in this order."""
    limit: Callable[[RowOptions], Limit] = share_of_words
    uses_synonyms: bool = False
    keeps_question_words: bool = False
    """In a pair, the other column's content words stay as they are."""
    repeats_positions: bool = False
    """Its positions have no width, and each is there once for every swap that is allowed."""
    steps: Callable[[Mapping[str, str], str], Steps] | None = None
    """Where swaps do not all combine, this gives them for an example's columns and attacked one."""
    markup: MarkupRule = BY_SHAPE
    placers: Callable[[RowOptions, Target], Mapping[str, Placer]] = _no_placers
    """A space has these or proposers."""
    is_wide: bool = False
    needs_target: bool = False
    """Whether it has sentences, about each of which a guard is asked first."""
    for_guard: NamedSpace | None = None
    """The row that stands in for this one against a guard."""
    meaning: str = "your own edits"
    """What a member has, for someone who has not read the docs."""
    edits: str = "your own edits"
    """What its edits are called, unless their proposer tells their kinds apart."""
    unit: str = "edited word"
    """What `max_swaps` counts."""


def _synonyms(options: RowOptions) -> dict[str, Proposer]:
    from textattack_bff.space.edits.proposers import synonym_proposer

    return {"dictionary": synonym_proposer(os.fspath(options.synonyms))}


def _strict_filters(options: RowOptions) -> dict[str, Filter]:
    from textattack_bff.space.edits.proposers import synonym_proposer
    from textattack_bff.space.filters.base import ForPlainWords
    from textattack_bff.space.filters.part_of_speech import PartOfSpeechFilter
    from textattack_bff.space.filters.perplexity import PerplexityFilter
    from textattack_bff.space.filters.similarity import SimilarityFilter

    every: dict[str, Filter] = {
        "pos": PartOfSpeechFilter(),
        "similarity": SimilarityFilter(os.fspath(options.encoder)),
        "perplexity": PerplexityFilter(),
    }
    chosen = {name: every[name] for name in options.filter_names}
    if chosen and synonym_proposer(os.fspath(options.synonyms)).has_respellings:
        return {name: ForPlainWords(rule) for name, rule in chosen.items()}
    return chosen


def _natural_words(options: RowOptions) -> dict[str, Proposer]:
    from textattack_bff.space.natural.parts import proposers

    return proposers(os.fspath(options.synonyms))


def _natural_rules(options: RowOptions) -> dict[str, Filter]:
    """The strict filters cost far more than its rules, and run only when they are named."""
    from textattack_bff.space.natural.parts import filters

    return filters() | ({} if options.space_filters is None else _strict_filters(options))


def _typos(options: RowOptions) -> dict[str, Proposer]:
    from textattack_bff.space.edits.typos import Typos

    return {"typos": Typos()}


def _disguises(options: RowOptions) -> dict[str, Proposer]:
    from textattack_bff.space.edits.disguise import Disguises

    return {"disguise": Disguises()}


def _appended_words(options: RowOptions) -> dict[str, Proposer]:
    from textattack_bff.space.edits.appended import AppendedWords

    return {"appended": AppendedWords(options.protected_terms)}


def _characters(options: RowOptions, target: Target) -> dict[str, Placer]:
    from textattack_bff.space.edits.characters import Characters

    return {"characters": Characters(options.protected_phrases)}


def _mixed_words(options: RowOptions, target: Target) -> dict[str, Placer]:
    from textattack_bff.space.edits.characters import Characters

    return {"characters": Characters(options.protected_phrases, disguised=True)}


def _styles(options: RowOptions, target: Target) -> dict[str, Placer]:
    from textattack_bff.space.edits.restyled import Restyler

    return {"restyled": Restyler(options.protected_phrases)}


def _padding(options: RowOptions, target: Target) -> dict[str, Placer]:
    from textattack_bff.space.edits.padding import Padding, embedded_sentences

    listed = options.own_padding or embedded_sentences(friendly=target.is_guard)
    most = options.max_swaps or DEFAULT_SENTENCES
    return {"padding": Padding.of(listed, most, options.protected_phrases, target)}


def _mixed_and_padding(options: RowOptions, target: Target) -> dict[str, Placer]:
    return _mixed_words(options, target) | _padding(options, target)


def _overflow(options: RowOptions, target: Target) -> dict[str, Placer]:
    from textattack_bff.space.edits.overflow import Overflow
    from textattack_bff.space.edits.padding import embedded_sentences

    listed = options.own_padding or embedded_sentences(friendly=False)
    longest, protected = options.max_input_length, options.protected_phrases
    return {"overflow": Overflow.of(listed, longest, protected, target)}


_STRICT = NamedSpace(
    _synonyms,
    _strict_filters,
    uses_synonyms=True,
    keeps_question_words=True,
    meaning="the paper's synonyms, many of which change the meaning",
    edits="synonyms",
)
_MIXED = NamedSpace(
    placers=_mixed_words,
    needs_target=True,
    is_wide=True,
    markup=REAL_MARKUP_AND_CODE,
    meaning="edited characters and disguises together, and for a guard padding too",
)

SPACES: Mapping[str, NamedSpace] = {
    "strict": _STRICT,
    "natural": replace(
        _STRICT, proposers=_natural_words, filters=_natural_rules, meaning="synonyms that read well"
    ),
    "typos": NamedSpace(
        _typos, markup=REAL_MARKUP_AND_CODE, meaning="a slip of the fingers inside a word"
    ),
    "disguise": NamedSpace(
        _disguises,
        markup=REAL_MARKUP_AND_CODE,
        meaning="look-alike letters, leetspeak and invisible characters",
    ),
    "appended": NamedSpace(
        _appended_words,
        limit=_count_alone,
        repeats_positions=True,
        markup=NO_MARKUP_RULE,
        meaning="a few neutral words after the text",
        edits="appended words",
        unit="appended word",
    ),
    "characters": NamedSpace(
        placers=_characters,
        is_wide=True,
        markup=REAL_MARKUP_AND_CODE,
        meaning="any character put in, taken out or replaced, and words split or joined",
    ),
    "restyled": NamedSpace(
        placers=_styles,
        limit=_one_edit,
        markup=REAL_MARKUP_AND_CODE,
        meaning="the whole text in one style, such as spaced, circled or invisible letters",
        unit="style",
    ),
    "padding": NamedSpace(
        placers=_padding,
        needs_target=True,
        limit=_sentences,
        is_wide=True,
        markup=NO_MARKUP_RULE,
        meaning="harmless sentences around the unchanged text",
        unit="added sentence",
    ),
    "overflow": NamedSpace(
        placers=_overflow,
        needs_target=True,
        limit=_one_edit,
        markup=NO_MARKUP_RULE,
        meaning="the unchanged text beside so much filler that the model never reads it",
    ),
    "mixed": replace(
        _MIXED, for_guard=replace(_MIXED, placers=_mixed_and_padding, limit=_words_and_sentences)
    ),
}
