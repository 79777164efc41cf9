"""The words of some languages and of a domain, and how rare each is.

A cost, here and in the rest of the repair, is minus the decimal logarithm of a probability.
"""

import math
from bisect import bisect
from collections.abc import Mapping
from functools import partial
from itertools import compress
from operator import itemgetter

import numpy as np

from textattack_bff.defences.repair.frequencies import word_costs
from textattack_bff.defences.repair.nearby import NearbyWords
from textattack_bff.paths import RESOURCES
from textattack_bff.text.word_lists import ENGLISH, are_words, is_word

LONGEST_WORD = 30

_COMMON = 4.7
"""A spelling that costs less is a word, though the dictionary may lack it, as it does "gonna"."""
_RAREST_UNLISTED_TARGET = 6.3
"""Names and slang down to this cost are words that a slip can hide."""
_UNLISTED = 1.8
"""Web text has misspellings too, so what no dictionary lists is taken to be rarer than it is."""
_RAREST = 7.6
"""Rarer words are not loaded. They are still known, but no slip is read as one."""
_RAREST_INSULT = 6.5
_RAREST_SOUND = {1: 2.8, 2: 3.65, 3: 5.0, 4: 6.0, 5: 6.6, 6: 7.0}
"""Dictionaries list most short runs of letters, as abbreviations or rare words."""
_NEW_WORD = 2.5
"""The cost of meeting any word that no list has, before that of its letters."""
_DOMAIN_SMOOTHING = 100_000
"""A domain's counts weigh as much as the language's once they add up to so many words."""
_RAREST_DOMAIN_WORD = 5.0
_LETTER_CODES = 64


class Vocabulary:
    """Looks up words, which are given as `folded` returns them."""

    def __init__(self, languages: tuple[str, ...], domain_words: Mapping[str, int]) -> None:
        self.languages = languages
        self._costs, known, common = _merged_lists(languages)
        self._letter_model = _LetterModel(list(filter(str.isalpha, common)))
        self.alphabet = self._letter_model.alphabet
        self.insults = _insults() if ENGLISH in languages else frozenset()
        known |= self.insults
        for word in self.insults:
            self._costs[word] = min(self._costs.get(word, _RAREST), _RAREST_INSULT)
        self._add_domain(domain_words, known)
        self.sound = frozenset(
            word for word in known if self._costs[word] < _RAREST_SOUND.get(len(word), _RAREST)
        ).union(self.insults, (word for word in domain_words if word not in known or len(word) > 3))
        """The known words that are common enough for their length to be no fragments."""
        self.known = frozenset(known.union(domain_words))
        """Nearly every word of an ordinary text is here. `is_known` has the rest."""
        self.targets = frozenset(filter(str.isalpha, self.known.union(common)))
        """The words that a misspelling may be read as."""
        self.nearby = NearbyWords(self.targets)

    def is_known(self, word: str) -> bool:
        if word in self.known:
            return True
        # For letters of another script, that script's dictionary would be loaded too.
        return self.alphabet.issuperset(word) and any(map(partial(is_word, word), self.languages))

    def cost(self, word: str) -> float:
        """Returns the cost of any spelling, taken as it stands."""
        cost = self._costs.get(word)
        if cost is None:
            return max(_RAREST + _UNLISTED, _NEW_WORD + self._letter_model.cost(word))
        # "mp3" and "séance" are no misspellings.
        may_be_misspelling = word not in self.known and self.alphabet.issuperset(word)
        return cost + _UNLISTED * may_be_misspelling

    def _add_domain(self, counts: Mapping[str, int], known: set[str]) -> None:
        total = sum(counts.values()) + _DOMAIN_SMOOTHING
        for word, count in counts.items():
            cost = round(-math.log10(10 ** -self._costs.get(word, _RAREST) + count / total), 2)
            self._costs[word] = cost if word in known else min(cost, _RAREST_DOMAIN_WORD)


def _insults() -> frozenset[str]:
    lines = (RESOURCES / "insults.txt").read_text("utf-8").splitlines()
    entries = " ".join(line for line in lines if not line.startswith("#")).split()
    return frozenset(entry.replace("+", ending) for entry in entries for ending in ("", "s"))


def _merged_lists(languages: tuple[str, ...]) -> tuple[dict[str, float], set[str], list[str]]:
    """Returns each spelling's lowest cost, the words among them, and the common spellings."""
    lowest: dict[str, float] = {}
    known: set[str] = set()
    common: list[str] = []
    for language in languages:
        costs = _word_costs(language)
        spellings, ascending = list(costs), list(costs.values())
        known.update(spellings[: bisect(ascending, _COMMON)])
        known.update(compress(spellings, are_words(spellings, language)))
        common += spellings[: bisect(ascending, _RAREST_UNLISTED_TARGET)]
        costs.update((word, min(cost, costs.get(word, cost))) for word, cost in lowest.items())
        lowest = costs
    return lowest, known, common


def _word_costs(language: str) -> dict[str, float]:
    costs = word_costs(language, "large", _RAREST)
    if language != "de":
        return costs
    # wordfreq writes "ß" as "ss".
    sharp = {word.replace("ss", "ß"): cost for word, cost in costs.items() if "ss" in word}
    costs |= dict(compress(sharp.items(), are_words(list(sharp), language)))
    return dict(sorted(costs.items(), key=itemgetter(1)))


class _LetterModel:
    """Tells how much a spelling looks like a word, by each letter and the two before it."""

    def __init__(self, words: list[str]) -> None:
        text = "  " + "  ".join(words) + " "
        points = np.frombuffer(text.encode("utf-32-le"), np.uint32)
        counts = np.bincount(points)
        commonest = np.argsort(-counts, kind="stable")[: _LETTER_CODES - 1]
        commonest = commonest[counts[commonest] * 5000 > len(text)]
        self._codes = {chr(point): code for code, point in enumerate(commonest.tolist(), 1)}
        self.alphabet = frozenset(self._codes) - {" "}
        table = np.zeros(len(counts), np.int64)
        table[commonest] = np.arange(1, len(commonest) + 1)
        codes, size = table[points], len(commonest) + 1
        runs = (codes[:-2] * size + codes[1:-1]) * size + codes[2:]
        triples = np.bincount(runs, minlength=size**3).reshape(size, size, size).astype(float)
        triples[:, self._codes[" "], self._codes[" "]] = 0
        pairs = triples.sum(0) + 0.5
        smoothed = triples + 5 * pairs / pairs.sum(1, keepdims=True)
        # Rounded, since the last digits of a logarithm differ between machines.
        self._costs = (-np.log10(smoothed / smoothed.sum(2, keepdims=True))).round(3).tolist()

    def cost(self, spelling: str) -> float:
        codes = [self._codes.get(char, 0) for char in spelling + " "]
        edge = self._codes[" "]
        runs = zip([edge, edge, *codes], [edge, *codes], codes, strict=False)
        return float(sum(self._costs[first][second][third] for first, second, third in runs))
