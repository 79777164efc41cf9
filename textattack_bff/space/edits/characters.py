"""The positions of `characters` and `mixed`: each word, and each space between two words."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, pairwise
from typing import overload

import regex
from more_itertools import interleave_longest, take, unique_everseen

from textattack_bff.space.edits import character_spellings
from textattack_bff.space.edits.character_spellings import (
    DRAWN,
    SHORTEST_WITH_A_LARGE_LOSS,
    readable_spellings,
    respellings,
)
from textattack_bff.space.edits.disguise import Disguises
from textattack_bff.space.edits.respelling import (
    LETTERS,
    changeable_runs,
    in_place_of,
    kind_among,
    words_outside_code,
)
from textattack_bff.space.positions import offsets_under
from textattack_bff.space.space import FIRST_OPTIONS, EditKind, Position
from textattack_bff.text import word_lists
from textattack_bff.text.markup import CODE
from textattack_bff.text.words import Phrases, SplitText, graphemes

VERSION = 1
"""Raise this with any change of code that can change these edits."""

_JOINING_MARKS = "-._*/+~"
_DISGUISES_OF_AN_EDIT = 12
"""An edited word gets one of its first so many disguises, among which is every kind."""


@dataclass(frozen=True)
class Characters:
    protected: Phrases
    disguised: bool = False
    """Whether it also offers disguises, alone and in a word that has an edit."""

    def identity(self) -> object:
        signs = character_spellings.MARKS, character_spellings.ALPHABETS, _JOINING_MARKS
        disguises = Disguises().identity() if self.disguised else None
        return [VERSION, signs, CODE.pattern, word_lists.identity(), disguises]

    def positions(self, text: SplitText) -> Iterator[Position]:
        language = word_lists.language_of(text.words())
        protected = offsets_under(self.protected, text)
        words = [
            (start, end, word)
            for start, end, word in words_outside_code(text)
            if protected.isdisjoint(range(start, end)) and changeable_runs(word, language)
        ]
        for start, end, word in words:
            if options := WordOptions(word, language, self.disguised):
                yield Position(start, end, word, options, EditKind.RESPELLING)
        for (_, end, first), (start, _, second) in pairwise(words):
            if text.text[end:start] == " ":
                yield Position(
                    end, start, " ", _joins(first, second, language), EditKind.RESPELLING
                )

    def kind_of(self, position: Position, replacement: str) -> str | None:
        if position.kind is EditKind.ADDITION:
            return None
        if position.word == " ":
            return "joined words"
        disguise = Disguises().kind_of(position, replacement) if self.disguised else None
        edit = disguise or kind_among(respellings, position.word, replacement)
        return edit or "an edit and a disguise in a word"


def _joins(first: str, second: str, language: str) -> tuple[str, ...]:
    joined = first + second
    is_word = word_lists.is_word(joined, language) or word_lists.must_stay(joined, language)
    return (*(() if is_word else ("",)), *_JOINING_MARKS)


@dataclass(frozen=True)
class WordOptions(Sequence[str]):
    """A word's hundreds of options. They are listed only when more than the first few are used."""

    word: str
    language: str
    disguised: bool

    def __bool__(self) -> bool:
        return bool(_first_options(self))

    def __len__(self) -> int:
        return len(_all_options(self))

    def __iter__(self) -> Iterator[str]:
        yield from _first_options(self)
        yield from _all_options(self)[FIRST_OPTIONS:]

    def __contains__(self, option: object) -> bool:
        return option in _first_options(self) or option in _all_options(self)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[str]: ...
    def __getitem__(self, index: int | slice) -> str | Sequence[str]:
        if isinstance(index, slice):
            is_early = index.stop is not None and 0 <= index.stop <= FIRST_OPTIONS
            is_early = is_early and index.start in (None, 0) and index.step is None
        else:
            is_early = 0 <= index < FIRST_OPTIONS
        return (_first_options(self) if is_early else _all_options(self))[index]

    def generated(self) -> Iterator[str]:
        kinds = [self._edited()]
        if self.disguised:
            kinds += [iter(Disguises().options(self.word, self.language)), self._with_both()]
        return unique_everseen(interleave_longest(*kinds))

    def _edited(self) -> Iterator[str]:
        return interleave_longest(*map(self._edits_of, changeable_runs(self.word, self.language)))

    def _edits_of(self, run: regex.Match[str]) -> Iterator[str]:
        return (in_place_of(run, new) for new in readable_spellings(run[0], self.language))

    def _with_both(self) -> Iterator[str]:
        """Yields edits of letters alone, each with a disguise over it."""
        rng = random.Random(self.word)
        for run in changeable_runs(self.word, self.language):
            spellings = readable_spellings(run[0], self.language)
            edited = (new for new in spellings if _may_be_disguised(new, run[0]))
            for spelling in islice(edited, DRAWN):
                letters = graphemes(spelling)
                disguises = take(_DISGUISES_OF_AN_EDIT, Disguises().respellings(letters))
                disguise, _ = rng.choice(disguises)
                if not word_lists.is_word(disguise, self.language):
                    yield in_place_of(run, disguise)


def _may_be_disguised(spelling: str, original: str) -> bool:
    """A short word that has lost a letter cannot be read through a disguise, as "5ibly" cannot."""
    keeps_enough = len(spelling) > len(original) or len(original) >= SHORTEST_WITH_A_LARGE_LOSS
    return keeps_enough and bool(LETTERS.fullmatch(spelling))


@lru_cache(maxsize=16384)
def _first_options(options: WordOptions) -> tuple[str, ...]:
    return tuple(islice(options.generated(), FIRST_OPTIONS))


@lru_cache(maxsize=1024)
def _all_options(options: WordOptions) -> tuple[str, ...]:
    return tuple(options.generated())
