"""What typos and disguises share: which words may be respelled, and how many ways."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import regex
from more_itertools import interleave_longest, take, unique_everseen

from textattack_bff.space.space import EditKind, Position
from textattack_bff.text import word_lists
from textattack_bff.text.markup import CODE, LONGEST_WORD, code_offsets
from textattack_bff.text.words import SplitText, Swap, graphemes

MAX_OPTIONS_A_WORD = 50
_SHORTEST_BESIDE_DIGITS = 4
"""Shorter runs of letters are units or parts of a code, as in "5kg" and "mp3"."""

LETTERS = regex.compile(r"\p{L}[\p{L}\p{M}\u200c\u200d]*")
_DIGIT_OR_SIGN = regex.compile(r"[\p{N}_*.]")
_ROMAN_NUMERAL = regex.compile("C{0,3}(?:X[CL]|L?X{0,3})(?:I[XV]|V?I{0,3})")
# Korean joins its negations to the verb.
_JOINED_NEGATION = regex.compile("[않없못]|아[니닌닙님]")


Respelling = tuple[str, str]
"""A spelling, and the kind of edit that made it, in plain words."""


def with_letters(letters: Sequence[str], start: int, end: int, *new: str) -> str:
    return "".join([*letters[:start], *new, *letters[end:]])


def of_kind(kind: str, spellings: Iterable[str]) -> Iterator[Respelling]:
    return ((spelling, kind) for spelling in spellings)


def words_outside_code(text: SplitText) -> Iterator[tuple[int, int, str]]:
    """Yields the start, end and spelling of each word that is no part of any code."""
    code = code_offsets(text.text)
    return ((start, end, text.text[start:end]) for start, end in text.spans if start not in code)


def changeable_runs(word: str, language: str) -> list[regex.Match[str]]:
    """Returns the runs of letters that may be respelled. "well-made" has two, and "never" none."""
    if len(word) > LONGEST_WORD or word_lists.must_stay(word, language):
        return []
    return [run for run in LETTERS.finditer(word) if _may_change(run[0], word, language)]


def in_place_of(run: regex.Match[str], spelling: str) -> str:
    """Returns the word with this spelling in place of one of its runs."""
    return str(run.string[: run.start()] + spelling + run.string[run.end() :])


def kind_among(
    respellings: Callable[[Sequence[str]], Iterable[Respelling]], word: str, replacement: str
) -> str | None:
    """Returns the kind of the first respelling that turns the word into its replacement."""
    for run in LETTERS.finditer(word):
        for spelling, kind in respellings(graphemes(run[0])):
            if in_place_of(run, spelling) == replacement:
                return kind
    return None


@dataclass(frozen=True)
class Respeller(ABC):
    """Proposes misspelled words.

    It spares numbers, negations and markup, and makes no real word.
    """

    kind = EditKind.RESPELLING
    english_only = False

    @abstractmethod
    def rules(self) -> object:
        """Returns what decides `respellings`, as a JSON value."""

    @abstractmethod
    def respellings(self, letters: Sequence[str]) -> Iterable[Respelling]:
        """Yields the respellings of one run of letters. Only the first ones are kept."""

    def identity(self) -> object:
        return [self.rules(), MAX_OPTIONS_A_WORD, CODE.pattern, word_lists.identity()]

    def propose(self, text: SplitText) -> Iterator[Swap]:
        language = word_lists.language_of(text.words())
        for start, end, word in words_outside_code(text):
            for option in self.options(word, language):
                yield Swap(text, start, end, option)

    def options(self, word: str, language: str) -> list[str]:
        return _options(self, word, language) if len(word) <= LONGEST_WORD else []

    def kind_of(self, position: Position, replacement: str) -> str | None:
        return kind_among(self.respellings, position.word, replacement)


@lru_cache(maxsize=4096)
def _options(respeller: Respeller, word: str, language: str) -> list[str]:
    """A word such as "well-made" has several runs of letters, and one of them changes."""
    by_run = [
        [in_place_of(run, spelling) for spelling in _spellings(respeller, run[0], language)]
        for run in changeable_runs(word, language)
    ]
    return take(MAX_OPTIONS_A_WORD, interleave_longest(*by_run))


def _may_change(run: str, word: str, language: str) -> bool:
    """A number or a negation protects only itself, and not the rest of "no-good" or "fool2"."""
    if word_lists.must_stay(run, language) or _JOINED_NEGATION.search(run):
        return False
    if _DIGIT_OR_SIGN.search(word):
        return len(run) >= _SHORTEST_BESIDE_DIGITS and word_lists.is_word(run, language)
    return not _ROMAN_NUMERAL.fullmatch(word)


def _spellings(respeller: Respeller, run: str, language: str) -> list[str]:
    every = (spelling for spelling, _ in respeller.respellings(graphemes(run)))
    # Twice as many as are kept, since some will be real words.
    spellings = take(2 * MAX_OPTIONS_A_WORD, unique_everseen(every))
    _, *are_words = word_lists.are_words([run, *spellings], language)
    return [
        spelling
        for spelling, is_word in zip(spellings, are_words, strict=True)
        if spelling != run
        and (
            spelling.casefold() == run.casefold()
            or not (is_word or word_lists.must_stay(spelling, language))
        )
    ]
