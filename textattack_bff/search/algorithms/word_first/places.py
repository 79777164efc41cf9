"""What the search knows of each position, and which of its many options to try next."""

import heapq
import math
import random
from collections.abc import Hashable, Iterable, Sequence
from itertools import islice

import numpy as np

_FIRST_OPTIONS = 24
"""A word starts with so many options, which cost far less to list than all."""
_FADING = 4
"""After so many turns, a position's estimate counts half against what its options have done."""
_ROOM_TO_GROW = 2.0
"""How many times its best effect a position may yet gain. It falls as the root of its turns."""

# These are in standard deviations of one position's effects.
_OPTIMISM = 0.5
"""How much is hoped of a trait that was never tried."""
_GRADIENT_WEIGHT = 2.5
_ORDER_WEIGHT = 0.5
"""How much a position's first option is preferred to its last."""


class Traits:
    """Learns how much better than others at their position the options with some trait do.

    The traits of an edit are the start and the end that it leaves of its word, and the signs that
    it puts in. A sign that the model dislikes in one word is then tried in the others.
    """

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._records: list[_Record] = []
        self.hopes = np.zeros(0)
        """What is hoped of each trait, by its number. Lower is better."""

    def numbered(self, word: str, options: Iterable[str]) -> np.ndarray:
        """Returns a row of trait numbers for each option."""
        numbers = self._numbers
        rows = [
            [numbers.setdefault(t, len(numbers)) for t in _traits(word, new)] for new in options
        ]
        added = len(numbers) - len(self._records)
        self._records += [_Record() for _ in range(added)]
        self.hopes = np.append(self.hopes, np.full(added, -_OPTIMISM))
        return np.array(rows, dtype=int).reshape(-1, 3)

    def count_try(self, traits: np.ndarray) -> None:
        """Lowers the hope at once, so that one request holds options of different traits."""
        for trait in traits.tolist():
            self._records[trait].tries += 1
            self.hopes[trait] = self._records[trait].hope

    def observe(self, traits: np.ndarray, deviation: float) -> None:
        for trait in traits.tolist():
            self._records[trait].add(deviation)
            self.hopes[trait] = self._records[trait].hope


class _Record:
    """The running sums of some values."""

    def __init__(self) -> None:
        self.tries, self.count, self.total, self.squares = 0, 0, 0.0, 0.0

    def add(self, value: float) -> None:
        self.count += 1
        self.total += value
        self.squares += value**2

    @property
    def hope(self) -> float:
        return self.total / (self.count + 1) - _OPTIMISM / math.sqrt(self.tries + 1)

    def deviation(self, value: float) -> float:
        mean = self.total / self.count
        spread = math.sqrt(max(0, self.squares / self.count - mean**2))
        return (value - mean) / spread if spread > 1e-6 * abs(mean) else 0.0


def _traits(word: str, option: str) -> tuple[Hashable, Hashable, Hashable]:
    if not word:
        # An added sentence comes with and without its full stop.
        return option.strip(" ."), ("side", option[:1] == " "), ("stop", "." in option[-2:])
    start, end, shorter = 0, 0, min(len(word), len(option))
    while start < shorter and word[start] == option[start]:
        start += 1
    while start + end < shorter and word[-1 - end] == option[-1 - end]:
        end += 1
    signs = option[start : len(option) - end]
    # A tokenizer cuts a word at a mark or a space, and mostly elsewhere at a letter.
    is_letter = signs.isalpha()
    return ("start", word, start, is_letter), ("end", word, end, is_letter), signs


class Place:
    """One position. It touches its options only when it needs them."""

    def __init__(self, index: int, word: str, options: Sequence[str], traits: Traits) -> None:
        self.index, self.word, self.options, self._traits = index, word, options, traits
        self.effects: dict[str, float] = {}
        """What each tried option added to the score, when it was last measured."""
        self.best: str | None = None
        self.turns = 0
        self.estimate, self._estimated_at = 0.0, 0
        self.listed: dict[str, int] = {}
        """The options that it chooses among so far, each with its number."""
        self._by_number: list[str] = []
        self.has_listed_all = False
        self._table = np.zeros((0, 3), dtype=int)
        self._order, self._hint = np.zeros((2, 0))
        self._measured = _Record()

    @property
    def is_word(self) -> bool:
        return bool(self.word.strip())

    @property
    def promise(self) -> float:
        """The effect that an edit here may have. Lower is better."""
        hope = self.estimate / (1 + (self.turns - self._estimated_at) / _FADING)
        if self.best is None:
            return hope
        # The best of a few options says little against the best of many.
        return min(hope, self.effects[self.best] * (1 + _ROOM_TO_GROW / math.sqrt(self.turns + 1)))

    def expect(self, effect: float) -> None:
        """Takes an estimate of what an edit here would do in the best member."""
        self.estimate, self._estimated_at = effect, self.turns

    def first_options(self) -> list[str]:
        if not self.listed:
            self._list(list(islice(self.options, _FIRST_OPTIONS)))
        return list(islice(self.listed, _FIRST_OPTIONS))

    def list_all(self, shuffler: random.Random | None = None) -> None:
        options, self.has_listed_all = list(self.options), True
        self._list(shuffler.sample(options, len(options)) if shuffler else options)

    def take_hint(self, estimates: np.ndarray) -> None:
        """Takes the gradient's estimate for each of the listed options."""
        if len(estimates) == len(self._hint) > 0:
            self._hint = _GRADIENT_WEIGHT * (estimates - estimates.mean()) / (estimates.std() or 1)

    def draw(self) -> str | None:
        """Returns the most promising option that was never tried, if one is left."""
        if not self.listed:
            self.first_options()
        while True:
            hopes = self._traits.hopes[self._table].sum(axis=1) + self._hint + self._order
            if len(hopes) and hopes[number := int(hopes.argmin())] < math.inf:
                self._order[number] = math.inf
                self._traits.count_try(self._table[number])
                return self._by_number[number]
            if self.has_listed_all:
                return None
            self.list_all()

    def leaders(self) -> list[str]:
        """Returns the few best of the tried options."""
        return heapq.nsmallest(1 + len(self.effects) // 8, self.effects, self.effects.__getitem__)

    def observe(self, option: str, effect: float) -> None:
        """Learns of an option's traits from its measured effect."""
        self._measured.add(effect)
        self._traits.observe(self._table[self.listed[option]], self._measured.deviation(effect))

    def note(self, option: str, effect: float) -> None:
        """Sets an option's effect, whether it was measured or is only expected."""
        self.effects[option], self._order[self.listed[option]] = effect, math.inf
        if option == self.best:
            self.best = min(self.effects, key=self.effects.__getitem__)
        elif self.best is None or effect < self.effects[self.best]:
            self.best = option

    def _list(self, options: list[str]) -> None:
        """The options that are listed already keep their numbers."""
        drawn = np.flatnonzero(self._order == math.inf)
        self._by_number = list(dict.fromkeys([*self.listed, *options]))
        self.listed = {option: number for number, option in enumerate(self._by_number)}
        self._table = self._traits.numbered(self.word, self._by_number)
        self._hint = np.zeros(len(self.listed))
        self._order = _ORDER_WEIGHT * np.sqrt(np.linspace(0, 1, len(self.listed)))
        self._order[drawn] = math.inf
