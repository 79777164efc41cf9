"""What a search may know of a defence: which edits it reads alike, and which it misreads."""

from bisect import insort
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations, product
from operator import itemgetter
from typing import NamedTuple

from cachetools import LRUCache

from textattack_bff.defences.defence import Defence, length_of
from textattack_bff.search.narrowing import SlowOptions
from textattack_bff.space.space import ROOT, ModelInput, Node, Position, Space, model_input
from textattack_bff.victim.base import Victim
from textattack_bff.victim.parts import Reading
from textattack_bff.victim.shield.shortest_cleaning import visible_once_cleaned

_KEPT_CHARACTERS = 10_000_000
_KEPT_WORDS = 2048
_MOST_CHARACTERS_READ = 1_500_000
"""A space is merged only if its members have so many characters at most: ten seconds to read."""
_MOST_MERGED = 2000
"""Merging is given up once so many members are left, since few budgets could prove them."""
_CONTEXT = 3
"""The words on each side with which an edit is read to see whether it disturbs."""


class _Read(NamedTuple):
    text: str
    readings: tuple[ModelInput, ...]


class _Misreadings:
    """Finds one option of a word for each way to read it. Those that are misread come first."""

    def __init__(self, read: Callable[[str], _Read], word: str, options: Sequence[str]) -> None:
        self._read, self._original = read, read(word).readings
        self._unread, self._later = deque(options), list[tuple[tuple[bool, bool], str]]()
        self._seen: set[Hashable] = set()

    def next_option(self) -> str | None:
        while self._unread:
            # It is taken off only once read, since a stop may interrupt the reading.
            text, readings = self._read(self._unread[0])
            option = self._unread.popleft()
            # A guard flags an option whose readings hold the original's, whatever else they hold.
            is_undone = set(self._original) <= set(readings)
            others = tuple(reading for reading in readings if reading != text)
            rank = is_undone, readings[:1] == self._original[:1]
            if (kind := (rank, None if is_undone else others or readings)) not in self._seen:
                self._seen.add(kind)
                if not any(rank):
                    return option
                insort(self._later, (rank, option), key=itemgetter(0))
        return self._later.pop(0)[1] if self._later else None


class DefendedReading(Reading):
    """How a model reads text from behind a defence."""

    members_read_in_a_query = 10

    def __init__(self, victim: Victim, defence: Defence) -> None:
        self._victim, self._defence = victim, defence
        self._readings: LRUCache[ModelInput, tuple[ModelInput, ...]]
        self._readings = LRUCache(_KEPT_CHARACTERS, _size_of_readings)
        self._merged: LRUCache[Hashable, tuple[Position, ...]] = LRUCache(4096)
        self._disturbing: LRUCache[Hashable, Sequence[str]] = LRUCache(_KEPT_WORDS)

    @property
    def max_length(self) -> int | None:  # type: ignore[override]
        return None if self._defence.reads_windows else self._victim.reading.max_length

    @property
    def mask_token(self) -> str:  # type: ignore[override]
        return self._victim.reading.mask_token

    def readings(self, text: ModelInput) -> tuple[ModelInput, ...]:
        """A text is read once for its key, and soon afterwards for its logits."""
        if (readings := self._readings.get(text)) is None:
            # A search's long texts are first read here, which can outlast a time limit.
            self._victim.account.meter.while_waiting()
            readings = self._readings[text] = self._defence.readings(text)
        return readings

    def keys(self, inputs: Sequence[ModelInput]) -> list[Hashable]:
        if self._defence.reads_any:
            # Each text is one of its own readings.
            return list(inputs)
        readings = [self.readings(text) for text in inputs]
        if self._defence.reads_windows:
            return list(readings)
        keys = iter(self._victim.reading.keys([found[0] for found in readings if found]))
        return [next(keys) if found else None for found in readings]

    def is_cut(self, text: ModelInput) -> bool:
        if self._defence.reads_windows:
            return False
        return any(map(self._victim.reading.is_cut, self.readings(text)))

    def visible(self, space: Space) -> Space:
        """A repair may join any words, so it can bring any position into the model's reach."""
        settings = self._defence.settings
        only_cleans = settings.clean and not (settings.repair or self._defence.is_guard)
        if space.is_wide or not only_cleans or not self.is_cut(model_input(space.columns)):
            return space
        return visible_once_cleaned(space, self._victim.reading.visible)

    def distinct(self, space: Space) -> Space:
        """A reading depends on the whole text, so every member is read, without the model."""
        most = _MOST_CHARACTERS_READ // max(1, length_of(model_input(space.columns)))
        if space.is_wide or not space.positions or space.size(at_most=most + 1) > most:
            return space
        options = tuple((*position[:3], *position.replacements) for position in space.positions)
        key = *space.columns.items(), options, space.max_swaps, space.caps, space.max_length
        if key not in self._merged:
            self._merged[key] = self._needed_positions(space)
        return replace(space, positions=self._merged[key])

    def disturbing(self, space: Space, position: Position) -> Sequence[str]:
        """Reads each option among its neighbours. Those that are read as the original come last."""
        text = space.columns[space.column]
        if not position.word or position.word == text:
            return position.replacements
        before, after = neighbours_of(position, text)
        key = before, position.word, after, hash(options := tuple(position.replacements))
        if key not in self._disturbing:
            finder = _Misreadings(
                partial(self._read_between, before, after), position.word, options
            )
            found = SlowOptions(finder.next_option)
            # Only the repair is slow.
            self._disturbing[key] = found if self._defence.settings.repair else tuple(found)
        return self._disturbing[key]

    def _read_between(self, before: str, after: str, word: str) -> _Read:
        self._victim.account.meter.while_waiting()
        return _Read(before + word + after, self._defence.readings(before + word + after))

    def _needed_positions(self, space: Space) -> tuple[Position, ...]:
        """Keeps the options of one member for each way to be read, the smallest members first."""
        needed: dict[int, set[str]] = defaultdict(set)
        original = self._scored(space, ROOT)
        seen = {original}
        for swaps in range(1, min(space.max_swaps, len(space.positions)) + 1):
            if _with_only(space, needed).size(at_most=_MOST_MERGED + 1) > _MOST_MERGED:
                return space.positions
            for node in _members(space, swaps):
                scored = self._scored(space, node)
                # A guard takes the highest score, so further readings cannot make a text pass.
                if scored not in seen and not (self._defence.reads_any and scored >= original):
                    seen.add(scored)
                    for at, word in node:
                        needed[at].add(word)
        # A space with no position would count as untested, and not as proven.
        first_edit = {at: {word} for at, word in next(_members(space, 1), ROOT)}
        return _with_only(space, needed or first_edit).positions

    def _scored(self, space: Space, node: Node) -> frozenset[Hashable]:
        """Returns all that decides a member's score: its readings, and which count whole."""
        self._victim.account.meter.while_waiting()
        text = model_input(space.render(node))
        readings = self._defence.readings(text)
        return frozenset([*readings, *self._defence.wholes(text, readings)])


def neighbours_of(position: Position, text: str) -> tuple[str, str]:
    """Returns the words before and after a position, between which its edits are read."""
    before = text[: position.start].rsplit(" ", _CONTEXT + 1)[-_CONTEXT - 1 :]
    after = text[position.end :].split(" ", _CONTEXT + 1)[: _CONTEXT + 1]
    return " ".join(before), " ".join(after)


def _members(space: Space, swaps: int) -> Iterator[Node]:
    for places in combinations(range(len(space.positions)), swaps):
        for words in product(*(space.positions[at].replacements for at in places)):
            if min(space.room(node := tuple(zip(places, words, strict=True)))) >= 0:
                yield node


def _with_only(space: Space, options: dict[int, set[str]]) -> Space:
    positions = (
        position._replace(replacements=tuple(w for w in position.replacements if w in options[at]))
        for at, position in enumerate(space.positions)
        if at in options
    )
    return replace(space, positions=tuple(positions))


def _size_of_readings(readings: tuple[ModelInput, ...]) -> int:
    """Counts an entry's own memory too, and a text past a cap as the long key that it is."""
    return 200 + sum(map(length_of, readings)) if readings else _KEPT_CHARACTERS // 10
