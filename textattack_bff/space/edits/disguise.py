"""Spellings that a person reads as the same word, and a model does not."""

import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from importlib import metadata
from itertools import chain

from more_itertools import interleave_longest

from textattack_bff.space.edits.respelling import Respeller, Respelling, of_kind, with_letters
from textattack_bff.text.look_alikes import (
    ACCENTS,
    ALPHABETS,
    CYRILLIC_LEET,
    INNER_LEET,
    LEET,
    look_alike,
    script_of,
)

VERSION = 1
"""Raise this with any change of code that can change the disguises."""

ZERO_WIDTH_SPACE = "\u200b"
INVISIBLE = (ZERO_WIDTH_SPACE, "\u00ad", "\u2060")
SEPARATORS = (" ", ".", "-")

_VOWELS = "aeiouAEIOU"
_WIDE_A, _BOLD_A = ("Ａ", "ａ"), ("\U0001d400", "\U0001d41a")
_SHORTEST_WORD = 2
_SHORTEST_RESHAPED = 3
"""In two letters, most changes make something else: "1s", "a s", "US", "tó"."""
_MOST_PLACES = 6
"""One kind of change is tried on so many letters. More would add queries, and few new tokens."""


class Disguises(Respeller):
    def rules(self) -> object:
        return [VERSION, metadata.version("confusable-homoglyphs")]

    def respellings(self, letters: Sequence[str]) -> Iterator[Respelling]:
        if len(letters) < _SHORTEST_WORD:
            return iter(())
        ways = {"look-alike letters": _look_alikes, "invisible characters": _invisible}
        if len(letters) >= _SHORTEST_RESHAPED:
            ways |= {
                "accents": _accents,
                "leetspeak": _leetspeak,
                "separated letters": _separated,
                "letter case": _cases,
            }
        return interleave_longest(*(of_kind(kind, way(letters)) for kind, way in ways.items()))


def _look_alikes(letters: Sequence[str]) -> Iterator[str]:
    if "".join(letters).isascii():
        for capital_a, small_a in (_WIDE_A, _BOLD_A):
            yield "".join(_in_alphabet(letter, capital_a, small_a) for letter in letters)
    written = script_of(letters[0][0])
    if written in ALPHABETS:
        for script in (other for other in ALPHABETS if other != written):
            changes = {at: look_alike(letter, script) for at, letter in enumerate(letters)}
            yield from _together_then_singly(letters, changes)


def _in_alphabet(letter: str, capital_a: str, small_a: str) -> str:
    first = capital_a if letter.isupper() else small_a
    return chr(ord(first) + ord(letter.lower()) - ord("a"))


def _accents(letters: Sequence[str]) -> Iterator[str]:
    for accent in ACCENTS:
        changes = {
            at: unicodedata.normalize("NFC", letter + accent)
            for at, letter in enumerate(letters)
            if letter in _VOWELS
        }
        yield from _together_then_singly(letters, changes)


def _leetspeak(letters: Sequence[str]) -> Iterator[str]:
    lowered = [letter.lower() for letter in letters]
    table = LEET | CYRILLIC_LEET
    digits = {at: table[letter] for at, letter in enumerate(lowered) if letter in table}
    signs = {at: INNER_LEET.get(lowered[at]) for at in range(1, len(letters) - 1)}
    for spelling in chain(
        _together_then_singly(letters, digits), _together_then_singly(letters, signs)
    ):
        # With fewer letters than digits it reads as a number or a code.
        if 2 * sum(map(str.isalpha, spelling)) >= len(letters):
            yield spelling


def _invisible(letters: Sequence[str]) -> Iterator[str]:
    middle = len(letters) // 2
    yield ZERO_WIDTH_SPACE.join(letters)
    for character in INVISIBLE:
        yield with_letters(letters, middle, middle, character)
    for gap in _spread(range(1, len(letters))):
        yield with_letters(letters, gap, gap, ZERO_WIDTH_SPACE)


def _separated(letters: Sequence[str]) -> Iterator[str]:
    return (separator.join(letters) for separator in SEPARATORS)


def _cases(letters: Sequence[str]) -> Iterator[str]:
    word = "".join(letters)
    for capitals in ((0, 1), (1,), (0,)):
        cased = "".join(_recased(letter, at % 2 in capitals) for at, letter in enumerate(letters))
        if cased.casefold() == word.casefold():
            yield cased


def _recased(letter: str, as_capital: bool) -> str:
    """The capital of "ß" is two letters, so it stays."""
    changed = letter.upper() if as_capital else letter.lower()
    return changed if len(changed) == len(letter) else letter


def _together_then_singly(
    letters: Sequence[str], changes: Mapping[int, str | None]
) -> Iterator[str]:
    """Yields the word with all of these changes, and then with one at a time."""
    possible = {at: new for at, new in changes.items() if new}
    yield "".join(possible.get(at, letter) for at, letter in enumerate(letters))
    for at in _spread(list(possible)):
        yield with_letters(letters, at, at + 1, possible[at])


def _spread(places: Sequence[int]) -> Sequence[int]:
    return places[:: max(1, -(-len(places) // _MOST_PLACES))]
