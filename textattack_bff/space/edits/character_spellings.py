"""Any one character put in, taken out or replaced, as long as the word can still be read."""

import random
import string
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress, filterfalse

import regex
from more_itertools import chunked, interleave_longest, unique_everseen

from textattack_bff.space.edits.respelling import LETTERS, Respelling, of_kind, with_letters
from textattack_bff.space.edits.typos import DROPPED, REPEATED
from textattack_bff.text import word_lists
from textattack_bff.text.look_alikes import script_of
from textattack_bff.text.words import UNSPACED, graphemes

MARKS = ".-_,'/+~^|:;!#$%&@=*"
ALPHABETS = {
    "LATIN": string.ascii_lowercase,
    "CYRILLIC": "абвгдежзийклмнопрстуфхцчшщъыьэюя",
    "GREEK": "αβγδεζηθικλμνξοπρστυφχψω",
    "DEVANAGARI": "कखगघचछजझटठडढणतथदधनपफबभमयरलवशषसह",
    "ARABIC": "ابتثجحخدذرزسشصضطظعغفقكلمنهوي",
    "HEBREW": "אבגדהוזחטיכלמנסעפצקרשת",
}
"""These scripts have word lists. In any other, a word gets only more of its own letters."""

DRAWN = 200
"""Two edits in one word combine in too many ways, so this many are drawn, once for each word."""

_SHORTEST_WORD = 3
_SHORTEST_WITH_A_LOSS = 4
"""A shorter word cannot be told once one of its letters is gone."""
SHORTEST_WITH_A_LARGE_LOSS = 7
"""Nor can a shorter one without its first letter, as in "adly", or two others, as in "b**t"."""
_SHORTEST_WITH_TWO_EDITS = 8
_MOST_PLACES = 48
"""A longer run of letters is no single word, and is edited only around its middle."""
_REPEATS = (2, 3, 5)
_CHECKED_AT_ONCE = 64
_WITHOUT_MARKS = regex.compile(r"[^\w*]|_")
"""A reader passes over these, and takes "go d" for "god". A star or a digit stands for a letter."""
_UNSPACED = regex.compile(UNSPACED)


def respellings(letters: Sequence[str]) -> Iterator[Respelling]:
    """Yields the kinds in turn, so that the first few respellings are unlike one another."""
    kinds = _edits_by_kind(letters)
    return interleave_longest(*(of_kind(kind, spellings) for kind, spellings in kinds.items()))


def readable_spellings(run: str, language: str) -> Iterator[str]:
    """Yields the respellings of a run of letters that read as no other word or words."""
    every = unique_everseen(interleave_longest(*_edits_by_kind(graphemes(run)).values()))
    for chunk in chunked(every, _CHECKED_AT_ONCE):
        spellings = [spelling for spelling in chunk if spelling != run]
        # A spelling of letters alone is its own only piece and reading.
        marked = [spelling for spelling in spellings if not spelling.isalpha()]
        pieces = dict(zip(marked, map(LETTERS.findall, marked), strict=True))
        bare = {spelling: _WITHOUT_MARKS.sub("", spelling) for spelling in marked}
        asked = list(set(spellings).union(*pieces.values(), bare.values()) - {run})
        _, *are_words = word_lists.are_words([run, *asked], language)
        words = set(compress(asked, are_words))
        facts = {word for word in asked if word_lists.must_stay(word, language)}
        refused = words | facts
        # A lone letter, as in "s tupid", reads as a part of its neighbour.
        long_words = {word for word in words if len(word) > 1}
        for spelling, parts in pieces.items():
            if bare[spelling] in words or long_words.issuperset(parts) or facts.intersection(parts):
                refused.add(spelling)
        yield from filterfalse(refused.__contains__, spellings)


def _edits_by_kind(letters: Sequence[str]) -> dict[str, Iterator[str]]:
    # A syllable of Hindi is one letter here, and several characters.
    if len(letters) < 2 or len("".join(letters)) < _SHORTEST_WORD:
        return {}
    kinds = _single_edits(letters)
    if len(letters) >= _SHORTEST_WITH_TWO_EDITS:
        kinds["two edits in a word"] = _edited_twice(letters)
    return kinds


def _single_edits(letters: Sequence[str]) -> dict[str, Iterator[str]]:
    word, size = "".join(letters), len(letters)
    places, gaps = _from_the_middle(range(size)), _from_the_middle(range(size + 1))
    inner_gaps = [gap for gap in gaps if 0 < gap < size]
    kinds = {
        "split words": _with_signs(letters, inner_gaps, " ", 0),
        "added marks": _with_signs(letters, gaps, MARKS, 0),
    }
    # Where words are not spaced, a character more or less is another word.
    if _UNSPACED.search(word):
        return kinds
    own = ALPHABETS.get(script_of(word[0]), "")
    alphabet = list(dict.fromkeys([*(own.upper() if word.isupper() else own), *letters[1:]]))
    kinds |= {
        "added letters": _with_signs(letters, gaps, alphabet, 0),
        REPEATED: (
            with_letters(letters, at, at + 1, letters[at] * times)
            for times in _REPEATS
            for at in places
        ),
        "added digits": _with_signs(letters, gaps, string.digits, 0),
    }
    if size < _SHORTEST_WITH_A_LOSS:
        return kinds
    inner = [at for at in places if 0 < at < size - 1]
    is_long = size >= SHORTEST_WITH_A_LARGE_LOSS
    losable = [at for at in places if at or is_long]
    pairs = [at for at in inner if is_long and at + 1 in inner]
    return kinds | {
        DROPPED: _with_signs(letters, losable, [""], 1),
        "starred letters": chain(
            _with_signs(letters, losable, "*", 1), _with_signs(letters, pairs, ["**"], 2)
        ),
        "replaced letters": _with_signs(letters, losable, alphabet, 1),
        "digits for letters": _with_signs(letters, losable, string.digits, 1),
        "marks for letters": _with_signs(letters, losable, MARKS.replace("*", ""), 1),
        "spaces for letters": _with_signs(letters, inner, " ", 1),
    }


def _with_signs(
    letters: Sequence[str], places: Sequence[int], signs: Sequence[str], replaced: int
) -> Iterator[str]:
    """Yields every sign at every place, in such an order that both change from one to the next."""
    sides = [("".join(letters[:at]), "".join(letters[at + replaced :])) for at in places]
    for shift in range(len(signs)):
        for number, (before, after) in enumerate(sides, shift):
            yield before + signs[number % len(signs)] + after


def _edited_twice(letters: Sequence[str]) -> Iterator[str]:
    """Yields the word with one edit in each half. Every kind of edit is equally likely."""
    rng, middle = random.Random("".join(letters)), len(letters) // 2
    halves = [
        _listed(_single_edits(half).values()) for half in (letters[:middle], letters[middle:])
    ]
    for _ in range(DRAWN):
        yield "".join(rng.choice(rng.choice(kinds)) for kinds in halves)


def _listed(kinds: Iterable[Iterable[str]]) -> list[list[str]]:
    return list(filter(None, map(list, kinds)))


def _from_the_middle(places: range) -> list[int]:
    return sorted(places, key=lambda at: abs(2 * at - places[-1]))[:_MOST_PLACES]
