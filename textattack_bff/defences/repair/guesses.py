"""What one spelling may have been meant as, before its neighbours are heard."""

import math
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

import regex
from more_itertools import take, unique_everseen

from textattack_bff.defences.repair import slips
from textattack_bff.defences.repair.vocabulary import LONGEST_WORD, Vocabulary

_MOST_GUESSES = 12
_SPREAD = 4.5
"""A guess that costs this much more than the best is dropped: no neighbours would save it."""
_MOST_COMPARED = 40
"""Only so many of a spelling's nearby words have their slips weighed."""
_WEIGHT_OF_RARITY = 0.65
"""Rare words say more than common ones, so they are disguised more than their share."""
_OBSCURE_COST = 6.5
"""Words beyond this cost are mostly the dictionary's oddities, which nobody disguises."""
_USUAL_COST = 4.5
_SHORTEST_WITH_TWO_EDITS = 6
_LONGEST_SPELLING = 2 * LONGEST_WORD
_UNSOUND_WORD = 1.2
_UNSOUND_PART = 3.0
_CACHED_SPELLINGS = 1 << 15

_THRICE = regex.compile(r"(\p{L})\1{2,}")
_SEPARATED = regex.compile(r"\w(\W|_)\w(?:\1\w)+")


class Guess(NamedTuple):
    cost: float
    words: tuple[str, ...]


class Guesser:
    """Guesses at spellings, which are given as `folded` returns them."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._cached = lru_cache(_CACHED_SPELLINGS)(self._guesses)
        self._rank_cost = cache(self._cost_by_rank)

    def guesses(self, typed: str) -> tuple[Guess, ...]:
        """Returns the words that a spelling may be, the likeliest first."""
        typed = _THRICE.sub(r"\1\1\1", typed)
        if len(typed) > _LONGEST_SPELLING:
            return _best(list(self._parted(typed)))
        return self._cached(typed)

    def exactly(self, typed: str, word: str) -> tuple[Guess, ...]:
        """Returns the guess that a spelling is this one word, if a slip can hide it."""
        if word not in self._vocabulary.targets:
            return ()
        return (Guess(self._true_cost(word) + slips.slip_cost(typed, word), (word,)),)

    def _guesses(self, typed: str) -> tuple[Guess, ...]:
        forms = self._without_disguises(typed)
        guesses = self._as_one_word(typed, forms)
        for form, disguise in forms.items():
            if form.isalpha():
                guesses += [Guess(disguise + cost, words) for cost, words in self._parted(form)]
        if typed.isalpha() and len(typed) <= LONGEST_WORD:
            least = min([self._vocabulary.cost(typed), *(guess.cost for guess in guesses)])
            guesses += self._parted_with_a_slip(typed, least)
        return _best(guesses)

    def _without_disguises(self, typed: str) -> dict[str, float]:
        """Returns the spelling as it is and without each disguise, with that disguise's cost.

        A disguise is one decision, so its further letters cost little.
        """
        forms = {typed: 0.0}
        if _SEPARATED.fullmatch(typed):
            forms = {typed[::2]: slips.SEPARATED}
        spelling, cost = next(iter(forms.items()))
        alphabet = self._vocabulary.alphabet
        letters = {
            char: [letter for letter in slips.looks_like(char) if letter in alphabet]
            for char in set(spelling) - alphabet
        }
        if disguised := sum(bool(letters.get(char)) for char in spelling):
            cost += slips.LOOK_ALIKE + slips.LOOK_ALIKE_AGAIN * (disguised - 1)
            for choice in (0, -1):
                table = {ord(char): found[choice] for char, found in letters.items() if found}
                forms[spelling.translate(table)] = cost
        return forms

    def _as_one_word(self, typed: str, forms: dict[str, float]) -> list[Guess]:
        least_costs = sorted(
            (self._rank_cost(word) + disguise + slips.CHEAPEST * edits, word, form)
            for form, disguise in forms.items()
            for word, edits in self._nearby(form).items()
            if word != typed
        )
        slipped: dict[str, float] = {}
        best = math.inf
        for least, word, form in least_costs[:_MOST_COMPARED]:
            if least > best + _SPREAD:
                break
            cost = forms[form] + slips.slip_cost(form, word)
            slipped[word] = min(cost, slipped.get(word, cost))
            best = min(best, self._rank_cost(word) + cost)
        # The weight only ranks the guesses. Whether any beats what is written goes by true costs.
        shift = (
            min((self._true_cost(word) + cost for word, cost in slipped.items()), default=0) - best
        )
        return [
            Guess(self._rank_cost(word) + cost + shift, (word,)) for word, cost in slipped.items()
        ]

    def _true_cost(self, word: str) -> float:
        return self._vocabulary.cost(word) + _UNSOUND_WORD * (word not in self._vocabulary.sound)

    def _cost_by_rank(self, word: str) -> float:
        cost = self._vocabulary.cost(word)
        obscure = max(0.0, cost - _OBSCURE_COST) + (word not in self._vocabulary.sound) / 2
        return _WEIGHT_OF_RARITY * cost + obscure

    def _nearby(self, spelling: str) -> dict[str, int]:
        """Returns the words near a spelling. Signs and long runs of a letter are edits for free."""
        vocabulary = self._vocabulary
        masked = "".join(char if char in vocabulary.alphabet else "*" for char in spelling)
        signs = masked.count("*")
        words: dict[str, int] = {}
        for form in {masked, _THRICE.sub(r"\1\1", masked), _THRICE.sub(r"\1", masked)}:
            letters = len(form) - signs
            if letters and signs <= 2 * letters + 1:
                edits = max(signs, 1) + (len(form) >= _SHORTEST_WITH_TWO_EDITS and signs < 2)
                for word, count in vocabulary.nearby.within(form, edits):
                    words[word] = min(count, words.get(word, count))
        return words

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
        space = 0 if not start else slips.DROPPED_SPACE if start < 10 else slips.DROPPED_SPACE / 3
        unsound = word not in self._vocabulary.sound
        return self._vocabulary.cost(word) + space + _UNSOUND_PART * unsound

    def _parted_with_a_slip(self, typed: str, least: float) -> Iterator[Guess]:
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
        # A long word explains more of the spelling.
        halves.sort(key=lambda half: (half[0] - len(half[1]), half))
        for cost, word, rest, is_first in halves[:3]:
            if cost + _USUAL_COST + slips.CHEAPEST < least:
                for guess in _best(self._as_one_word(rest, {rest: 0.0}))[:3]:
                    words = (word, *guess.words) if is_first else (*guess.words, word)
                    yield Guess(cost + guess.cost, words)


def _best(guesses: list[Guess]) -> tuple[Guess, ...]:
    ranked = take(_MOST_GUESSES, unique_everseen(sorted(guesses), key=lambda guess: guess.words))
    return tuple(guess for guess in ranked if guess.cost <= ranked[0].cost + _SPREAD)
