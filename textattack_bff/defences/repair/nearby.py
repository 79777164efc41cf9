"""Finds the words of a list that are a few edits away from a spelling."""

from collections.abc import Iterable

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA

_BITS = 32


class NearbyWords:
    """Compares letter counts first, which rules out nearly every word and needs no slow index."""

    def __init__(self, words: Iterable[str]) -> None:
        by_length = sorted(words, key=len)
        self._words = np.array(by_length, object)
        self._lengths = np.fromiter(map(len, by_length), np.int64)
        self._letters = np.zeros(len(by_length), np.uint64)
        for length in np.unique(self._lengths).tolist():
            start, end = self._range(length, length)
            codes = np.frombuffer("".join(by_length[start:end]).encode("utf-32-le"), np.uint32)
            once, twice = np.zeros((2, end - start), np.uint64)
            for bits in np.uint64(1) << (codes % _BITS).reshape(-1, length).T:
                twice |= once & bits
                once |= bits
            self._letters[start:end] = once | twice << np.uint64(_BITS)

    def within(self, spelling: str, edits: int) -> list[tuple[str, int]]:
        """Returns each word that so many edits reach, with its number of edits.

        An edit adds, drops or replaces a character, or swaps two neighbours.
        """
        letters = [char for char in spelling if char.isalpha()]
        # No word has a sign, so each sign uses up an edit.
        free_edits = edits - (len(spelling) - len(letters))
        start, end = self._range(len(spelling) - edits, len(spelling) + free_edits)
        wanted, listed = np.uint64(_letter_bits(letters)), self._letters[start:end]
        close = np.flatnonzero(np.bitwise_count(listed ^ wanted) <= edits + free_edits)
        close = close[np.bitwise_count(wanted & ~listed[close]) <= free_edits]
        words = self._words[start + close].tolist()
        found = process.extract(
            spelling, words, scorer=OSA.distance, score_cutoff=edits, limit=None
        )
        return [(word, int(distance)) for word, distance, _ in found]

    def _range(self, shortest: int, longest: int) -> list[int]:
        return list(self._lengths.searchsorted([shortest, longest + 1]).tolist())


def _letter_bits(letters: Iterable[str]) -> int:
    """Returns one bit for each letter that occurs, and another for each that occurs twice."""
    once = twice = 0
    for letter in letters:
        bit = 1 << ord(letter) % _BITS
        twice |= once & bit
        once |= bit
    return once | twice << _BITS
