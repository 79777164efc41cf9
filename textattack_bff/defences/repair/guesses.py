"""What one spelling may have been meant as, before its neighbours are heard."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import regex

from textattack_bff.defences.repair import slips
from textattack_bff.defences.repair.vocabulary import LONGEST_WORD, Vocabulary

MOST_GUESSES = 10

_SPREAD = 3.5
"""A guess that costs this much more than the best is dropped: no neighbours would save it."""
_MOST_COMPARED = 60
"""Only so many of a spelling's nearby words have their slips weighed."""
_CHEAPEST_EDIT = 1.8
_USUAL_WORD = 4.5
_AIM = 0.3
"""Rare words say more than common ones, so it is they that get disguised."""
_SHORTEST_WITH_TWO_EDITS = 6
_CACHED_SPELLINGS = 1 << 15
_LONG_RUN = regex.compile(r"(\p{L})\1{2,}")
_LONGEST_RUN = regex.compile(r"(\p{L})\1{3,}")


class Guess(NamedTuple):
    cost: float
    words: tuple[str, ...]


class Guesser:
    """Guesses at spellings, which are given as `folded` returns them."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._as_one_word = lru_cache(_CACHED_SPELLINGS)(self._nearby_words)
        self._as_any_words = lru_cache(_CACHED_SPELLINGS)(self._any_words)

    def one_word(self, typed: str) -> tuple[Guess, ...]:
        """Returns the words that a spelling may be, the likeliest first."""
        typed = _LONGEST_RUN.sub(r"\1\1\1", typed)
        return self._as_one_word(typed) if len(typed) <= 2 * LONGEST_WORD else ()

    def any_words(self, typed: str) -> tuple[Guess, ...]:
        """Returns what `one_word` does, and the ways to part the spelling into several."""
        is_short = len(typed) <= 2 * LONGEST_WORD
        return self._as_any_words(typed) if is_short else self._any_words(typed)

    def meant(self, word: str) -> float:
        """Returns the cost of a word as the one that a slip hides."""
        cost = self._vocabulary.cost(word)
        return cost + _AIM * (_USUAL_WORD - min(cost, _USUAL_WORD + 1))

    def _nearby_words(self, typed: str) -> tuple[Guess, ...]:
        found = sorted(
            (self.meant(word) + _CHEAPEST_EDIT * edits, word)
            for word, edits in self._candidates(typed).items()
            if word != typed
        )
        guesses: list[Guess] = []
        limit = float("inf")
        for least_cost, word in found[:_MOST_COMPARED]:
            if least_cost > limit:
                break
            guesses.append(Guess(self.meant(word) + slips.slip_cost(typed, word), (word,)))
            limit = min(limit, guesses[-1].cost + _SPREAD)
        return _best(guesses)

    def _candidates(self, typed: str) -> dict[str, int]:
        """Returns the words near a spelling. Signs and long runs of a letter are edits for free."""
        alphabet = self._vocabulary.alphabet
        masked = "".join(char if char in alphabet else "*" for char in typed)
        candidates: dict[str, int] = {}
        for form in {_LONG_RUN.sub(r"\1\1", masked), _LONG_RUN.sub(r"\1", masked)}:
            signs = form.count("*")
            letters = len(form) - signs
            edits = (letters >= _SHORTEST_WITH_TWO_EDITS) + 1 - min(signs, 1)
            if letters and signs <= 2 * letters + 1:
                for word, count in self._vocabulary.nearby.within(form, signs + edits):
                    candidates[word] = min(count, candidates.get(word, count))
        plain = "".join(char if char in alphabet else slips.looks_like(char)[:1] for char in typed)
        return candidates | dict.fromkeys(self._vocabulary.targets & {plain}, 1)

    def _any_words(self, typed: str) -> tuple[Guess, ...]:
        guesses = [*self.one_word(typed), *self._parted(typed)]
        if len(typed) <= LONGEST_WORD:
            best = min([self._vocabulary.cost(typed), *(guess.cost for guess in guesses)])
            guesses += self._parted_with_a_slip(typed, best)
        return _best(guesses)

    def _parted(self, typed: str) -> Iterator[Guess]:
        """Yields the cheapest ways to read a spelling as several words, one for each last word."""
        known = self._vocabulary.known
        cheapest = {0: (0.0, 0)}
        endings: list[tuple[float, int]] = []
        for end in range(1, len(typed) + 1):
            endings = [
                (cheapest[start][0] + self._part_cost(typed[start:end], start), start)
                for start in range(max(0, end - LONGEST_WORD), end)
                if start in cheapest and typed[start:end] in known
            ]
            if endings:
                cheapest[end] = min(endings)
        for cost, start in sorted(endings)[:2]:
            words = [typed[start:]]
            while start:
                end, start = start, cheapest[start][1]
                words.append(typed[start:end])
            if len(words) > 1:
                yield Guess(cost, tuple(reversed(words)))

    def _part_cost(self, word: str, start: int) -> float:
        """A text with one space missing often lacks more of them."""
        space = 0 if not start else slips.DROPPED_SPACE if start < 8 else slips.DROPPED_SPACE / 3
        return self._vocabulary.cost(word) + space + 3 * (word not in self._vocabulary.sound)

    def _parted_with_a_slip(self, typed: str, best: float) -> Iterator[Guess]:
        """Yields readings as two words, one of which is misspelled, where those could win."""
        vocabulary = self._vocabulary
        halves = [
            (vocabulary.cost(word) + slips.DROPPED_SPACE, word, rest, is_first)
            for cut in range(2, len(typed) - 1)
            for word, rest, is_first in (
                (typed[:cut], typed[cut:], True),
                (typed[cut:], typed[:cut], False),
            )
            if len(rest) > 3 and word in vocabulary.sound
        ]
        halves.sort(key=lambda half: (half[0] - len(half[1]), half))
        for cost, word, rest, is_first in halves[:3]:
            if cost + _USUAL_WORD + slips.DROPPED < best + 1:
                for guess in self.one_word(rest)[:3]:
                    words = (word, *guess.words) if is_first else (*guess.words, word)
                    yield Guess(cost + guess.cost, words)


def _best(guesses: list[Guess]) -> tuple[Guess, ...]:
    ranked = sorted(set(guesses))[:MOST_GUESSES]
    return tuple(guess for guess in ranked if guess.cost <= ranked[0].cost + _SPREAD)
