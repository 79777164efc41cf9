"""One slip of the fingers inside a word."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product

import regex
from more_itertools import interleave_longest

from textattack_bff.space.edits.respelling import Respeller, Respelling, with_letters
from textattack_bff.text.keyboards import KEYBOARDS
from textattack_bff.text.words import UNSPACED

VERSION = 1
"""Raise this with any change of code that can change the typos."""

SHORTEST_WORD = 4

DROPPED, REPEATED = "dropped letters", "repeated letters"

# Each row lies about half a key to the right of the one above it.
_STEPS = ((0, -1), (0, 1), (-1, 0), (1, 0), (-1, 1), (1, -1))
_UNSPACED = regex.compile(UNSPACED)


class Typos(Respeller):
    """Proposes typos. The first and last letters stay, since readers know a word by them."""

    def rules(self) -> object:
        return [VERSION, SHORTEST_WORD, KEYBOARDS]

    def respellings(self, letters: Sequence[str]) -> Iterator[Respelling]:
        # Where words are not spaced, a character more or less is another word.
        if len(letters) < SHORTEST_WORD or _UNSPACED.search("".join(letters)):
            return iter(())
        return interleave_longest(*(_slips(letters, at) for at in range(1, len(letters) - 1)))


def _slips(letters: Sequence[str], at: int) -> Iterator[Respelling]:
    """Yields the typos at one letter, the commonest first."""
    letter = letters[at]
    yield with_letters(letters, at, at + 1), DROPPED
    yield with_letters(letters, at, at, letter), REPEATED
    if at + 2 < len(letters):
        yield with_letters(letters, at, at + 2, letters[at + 1], letter), "transposed letters"
    is_ascii = "".join(letters).isascii()
    for key in _neighbours().get(letter.lower(), ()):
        if key.isascii() or not is_ascii:
            cased = key.upper() if letter.isupper() else key
            yield with_letters(letters, at, at + 1, cased), "neighbouring keys"


@cache
def _neighbours() -> dict[str, list[str]]:
    """Returns the keys around each key on any of the keyboards, those in its own row first."""
    around = defaultdict(list)
    for (down, right), rows in product(_STEPS, KEYBOARDS.values()):
        keys = {(y, x): key for y, row in enumerate(rows) for x, key in enumerate(row)}
        for (y, x), key in keys.items():
            if neighbour := keys.get((y + down, x + right)):
                around[key].append(neighbour)
    return {key: list(dict.fromkeys(keys)) for key, keys in around.items()}
