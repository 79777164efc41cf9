"""What the search knows of each position, and which of its many options to try next."""

import heapq
import math
import random
from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import count, islice

import numpy as np

from textattack_bff.search.narrowing import are_slow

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

_NO_VALUES, _NO_TRAITS = np.zeros(0), np.zeros((3, 0), dtype=int)


class Traits:
    """Learns how much better than others at their position the options with some trait do.

    The traits of an edit are the start and the end that it leaves of its word, and the signs that
    it puts in. A sign that the model dislikes in one word is then tried in the others.
    """

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = defaultdict(count().__next__)
        self._records: dict[int, _Record] = defaultdict(_Record)
        self.hopes = np.zeros(0)
        """What is hoped of each trait, by its number. Lower is better."""

    def numbered(self, word: str, options: Sequence[str]) -> np.ndarray:
        """Returns three rows of trait numbers, with a column for each option."""
        rows = self._of_edits(word, options) if word else self._of_additions(options)
        added = len(self._numbers) - len(self.hopes)
        self.hopes = np.append(self.hopes, np.full(added, -_OPTIMISM))
        return np.array(rows, dtype=int)

    def _of_additions(self, options: Sequence[str]) -> list[Sequence[int]]:
        # An added sentence comes with and without its full stop.
        return [
            [self._numbers[option.strip(" .")] for option in options],
            [self._numbers["side", option[:1] == " "] for option in options],
            [self._numbers["stop", "." in option[-2:]] for option in options],
        ]

    def _of_edits(self, word: str, options: Sequence[str]) -> list[Sequence[int]]:
        lengths = np.fromiter(map(len, options), int, len(options))
        starts = _common_starts(word, options)
        ends = _common_starts(word[::-1], [option[::-1] for option in options])
        ends = np.minimum(ends, np.minimum(lengths, len(word)) - starts)
        spans = zip(options, starts.tolist(), (lengths - ends).tolist(), strict=True)
        signs = [option[start:stop] for option, start, stop in spans]
        # A tokenizer cuts a word at a mark or a space, and mostly elsewhere at a letter.
        is_letter = np.fromiter(map(str.isalpha, signs), bool, len(signs))
        rows: list[Sequence[int]] = []
        for side, kept in (("start", starts), ("end", ends)):
            cuts = (2 * kept + is_letter).tolist()
            numbers = {cut: self._numbers[side, word, cut] for cut in set(cuts)}
            rows.append([numbers[cut] for cut in cuts])
        return [*rows, [self._numbers[sign] for sign in signs]]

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


def _common_starts(word: str, options: Sequence[str]) -> np.ndarray:
    """Returns how many characters each option shares with the start of the word."""
    # Each is cut or padded to one character more than the word, which ends the comparison.
    size = len(word) + 1
    characters = np.array([word, *options], f"U{size}").view(np.uint32).reshape(-1, size)
    differs = characters[1:] != characters[0]
    differs[:, -1] = True
    return np.asarray(differs.argmax(axis=1))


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
        self._table = _NO_TRAITS
        self._order = self._hint = self._estimates = _NO_VALUES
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

    @property
    def lists_one_by_one(self) -> bool:
        """Whether finding an option takes longer than asking about it, as behind a shield."""
        return are_slow(self.options)

    def first_options(self) -> list[str]:
        if not self.listed:
            self._list(list(islice(self.options, 1 if self.lists_one_by_one else _FIRST_OPTIONS)))
        return list(islice(self.listed, _FIRST_OPTIONS))

    def list_all(self, shuffler: random.Random | None = None) -> None:
        options, self.has_listed_all = list(self.options), True
        self._list(shuffler.sample(options, len(options)) if shuffler else options)

    def take_hint(self, estimates: np.ndarray) -> None:
        """Takes the gradient's estimate for each of the listed options."""
        if len(estimates) == len(self.listed) > 0:
            self._estimates, self._hint = estimates, _NO_VALUES

    def draw(self) -> str | None:
        """Returns the most promising option that was never tried, if one is left."""
        if not self.listed:
            self.first_options()
        while True:
            self._prepare()
            hopes = self._traits.hopes.take(self._table).sum(axis=0) + self._hint + self._order
            if len(hopes) and hopes[number := int(hopes.argmin())] < math.inf:
                self._order[number] = math.inf
                self._traits.count_try(self._table[:, number])
                return self._by_number[number]
            if self.has_listed_all:
                return None
            if self.lists_one_by_one:
                more = list(islice(self.options, len(self.listed), len(self.listed) + 1))
                self._list(more)
                self.has_listed_all = not more
            else:
                self.list_all()

    def leaders(self) -> list[str]:
        """Returns the few best of the tried options."""
        return heapq.nsmallest(1 + len(self.effects) // 8, self.effects, self.effects.__getitem__)

    def observe(self, option: str, effect: float) -> None:
        """Learns of an option's traits from its measured effect."""
        self._measured.add(effect)
        self._prepare()
        traits = self._table[:, self.listed[option]]
        self._traits.observe(traits, self._measured.deviation(effect))

    def note(self, option: str, effect: float) -> None:
        """Sets an option's effect, whether it was measured or is only expected."""
        self._prepare()
        self.effects[option], self._order[self.listed[option]] = effect, math.inf
        if option == self.best:
            self.best = min(self.effects, key=self.effects.__getitem__)
        elif self.best is None or effect < self.effects[self.best]:
            self.best = option

    def _list(self, options: list[str]) -> None:
        """The options that are listed already keep their numbers."""
        self._by_number = list(dict.fromkeys([*self.listed, *options]))
        self.listed = dict(zip(self._by_number, count()))
        self._estimates, self._hint = np.zeros(len(self.listed)), _NO_VALUES

    def _prepare(self) -> None:
        """Works out what ranks the listed options. Most positions never get a turn, nor need it."""
        size = len(self.listed)
        if len(self._order) < size:
            drawn = np.flatnonzero(self._order == math.inf)
            self._table = self._traits.numbered(self.word, self._by_number)
            self._order = _ORDER_WEIGHT * np.sqrt(np.arange(size) / max(1, size - 1))
            self._order[drawn] = math.inf
        if len(self._hint) < size:
            estimates = self._estimates
            self._hint = _GRADIENT_WEIGHT * (estimates - estimates.mean()) / (estimates.std() or 1)
