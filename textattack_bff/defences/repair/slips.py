"""How words are mistyped and disguised: the cost of writing one thing for another."""

import unicodedata
from functools import lru_cache
from itertools import combinations

from rapidfuzz.distance import Postfix, Prefix

from textattack_bff.text.keyboards import KEYBOARDS
from textattack_bff.text.look_alikes import ALPHABETS, look_alike
from textattack_bff.text.words import without_accents

DROPPED = 2.2
DROPPED_DOUBLE = 1.8
SWAPPED = 2.1
REPEATED = 2.0
REPEATED_AGAIN = 0.2
LOOK_ALIKE = 1.6
LOOK_ALIKE_AGAIN = 0.3
SEPARATED = 3.0
STAR = 1.8
NEIGHBOURING_KEY = 2.4
OTHER_VOWEL = 3.5
OTHER_LETTER = 3.7
SIGN_FOR_LETTER = 3.3
SPACE_FOR_LETTER = 3.7
ADDED_LETTER = 3.6
ADDED_SIGN = 3.2
ADDED_SPACE = 2.6
DROPPED_SPACE = 2.6
AT_AN_EDGE = 0.5
"""Readers know a word by its first and last letters, so those are changed less often."""
CHEAPEST = LOOK_ALIKE
"""No single edit costs less, but for one more of a letter that is already repeated."""

_USUAL_KEYBOARDS = ("QWERTY", "ЙЦУКЕН")
_LEETSPEAK = {
    "0": "oо", "1": "il", "2": "z", "3": "eзе", "4": "aча", "5": "s", "6": "bgб", "7": "t",
    "8": "bв", "9": "g", "@": "aа", "$": "s", "!": "il", "|": "il", "+": "t", "€": "e", "£": "el",
    "¢": "c", "(": "c", "<": "c",
}  # fmt: skip
_VOWELS = frozenset("aeiouyäöüаеёиоуыэюя")


def _neighbouring_keys() -> dict[str, float]:
    """Returns the cost of each pair of keys that touch. The first keyboard is the commonest."""
    costs = {}
    for name, keyboard in reversed(KEYBOARDS.items()):
        rows = enumerate(keyboard)
        keys = [(key, x + y / 2, y) for y, row in rows for x, key in enumerate(row)]
        is_usual = name in _USUAL_KEYBOARDS
        for (first, x1, y1), (second, x2, y2) in combinations(keys, 2):
            if abs(x1 - x2) <= 1 and abs(y1 - y2) <= 1:
                costs[first + second] = costs[second + first] = NEIGHBOURING_KEY + 0.3 * (
                    not is_usual
                )
    return costs


_NEIGHBOURS = _neighbouring_keys()


@lru_cache(4096)
def looks_like(char: str) -> str:
    """Returns the letters that a character can be a disguise of."""
    plain = without_accents(unicodedata.normalize("NFKC", char)).lower()
    twins = [look_alike(cased, script) for cased in (plain, plain.upper()) for script in ALPHABETS]
    letters = _LEETSPEAK.get(char, "") + plain * (len(plain) == 1) + "".join(filter(None, twins))
    return letters.lower()


def slip_cost(typed: str, word: str) -> float:
    """Returns the cost of the likeliest slips that turn the word into what was typed."""
    # One shared letter stays on each side, since a slip's cost depends on its neighbours.
    start = max(0, Prefix.similarity(typed, word) - 1)
    shared_end = max(0, Postfix.similarity(typed[start:], word[start:]) - 1)
    written, meant = range(start, len(typed) - shared_end), range(start, len(word) - shared_end)
    added = [_added(typed, at) for at in written]
    row = [0.0]
    for cost in added:
        row.append(row[-1] + cost)
    above = row
    for i, at in enumerate(meant):
        letter, edge = word[at], AT_AN_EDGE * (at in (0, len(word) - 1))
        is_double = at > 0 and word[at - 1] == letter
        dropped = DROPPED_DOUBLE if is_double else DROPPED + 2 * edge
        two_above, above, row = above, row, [row[0] + dropped]
        for j, char in enumerate(typed[written.start : written.stop]):
            replaced = 0 if char == letter else _replaced(char, letter, edge)
            cost = min(above[j] + replaced, above[j + 1] + dropped, row[j] + added[j])
            if i and j and char == word[at - 1] and typed[start + j - 1] == letter:
                cost = min(cost, two_above[j - 1] + SWAPPED + (edge or AT_AN_EDGE * (at == 1)))
            row.append(cost)
    return row[-1]


def _added(typed: str, at: int) -> float:
    char = typed[at]
    if not char.isalpha():
        return ADDED_SPACE if char == " " else ADDED_SIGN
    if at and typed[at - 1] == char:
        return REPEATED_AGAIN if at > 1 and typed[at - 2] == char else REPEATED
    return ADDED_LETTER + AT_AN_EDGE / 2 * (at in (0, len(typed) - 1))


@lru_cache(16384)
def _replaced(char: str, letter: str, edge: float) -> float:
    if letter in looks_like(char) or char == without_accents(letter):
        return LOOK_ALIKE
    if char.isalpha():
        other = OTHER_VOWEL if char in _VOWELS and letter in _VOWELS else OTHER_LETTER
        return min(_NEIGHBOURS.get(char + letter, other) + 2 * edge, other + edge / 2)
    return {"*": STAR, " ": SPACE_FOR_LETTER}.get(char, SIGN_FOR_LETTER) + edge / 2
