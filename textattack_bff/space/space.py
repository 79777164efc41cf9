"""One text's attack space: every combination of a few accepted swaps."""

import math
import random
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from fractions import Fraction
from itertools import islice
from typing import Any, NamedTuple, Self

Node = tuple[tuple[int, str], ...]
"""A member of a space: (position, replacement) pairs, sorted by position."""

ModelInput = str | tuple[str, ...]

ROOT: Node = ()

DEFAULT_MAX_RATE = 0.1

FIRST_OPTIONS = 32
"""In a wide space, so many options of a position can be had without listing the rest."""

MASK = "\0"
"""Stands in a node for the victim's unknown token. Such a node is a probe, never a member."""


def with_swap(node: Node, position: int, word: str) -> Node:
    return tuple(sorted((*node, (position, word))))


def model_input(columns: Mapping[str, str]) -> ModelInput:
    """Returns the columns as model wrappers take them: a string, or a tuple of several."""
    texts = tuple(columns.values())
    return texts[0] if len(texts) == 1 else texts


def swap_limit(words: int, max_rate: float) -> int:
    # In floating point, 0.07 * 100 rounds up to 8.
    return math.ceil(Fraction(str(max_rate)) * words)


class Limit(NamedTuple):
    """How many swaps a member may have. Both hold, where both are set."""

    max_rate: float | None = None
    max_swaps: int | None = None
    additions: int = 0
    """How many additions it may have beside its share of the words. `max_swaps` counts them."""

    def for_words(self, words: int) -> int:
        rate = self.max_rate
        by_rate = None if rate is None else swap_limit(words, rate) + self.additions
        return min(bound for bound in (by_rate, self.max_swaps) if bound is not None)

    def in_words(self, unit: str) -> str:
        """Says the limit. `unit` is what `max_swaps` counts, such as "edited word"."""
        share = self.max_rate and f"{100 * self.max_rate:g}% of the words, rounded up"
        if self.max_swaps is None:
            return (
                f"{share}, and {self.additions} added sentences" if self.additions else str(share)
            )
        plural = "s" * (self.max_swaps > 1)
        count = f"{self.max_swaps} {unit}{plural}"
        count += f" or added sentence{plural}" if self.additions else ""
        return f"{count}, and at most {share}" if share else count

    def caps(self, words: int) -> "Caps":
        """Returns the separate limits, where a member has both edited words and additions."""
        if self.max_rate is None or not self.additions:
            return Caps()
        return Caps(swap_limit(words, self.max_rate), self.additions)


class Caps(NamedTuple):
    """The most edits of each sort that a member may have, within its limit on all of them."""

    edits: float = math.inf
    additions: float = math.inf


class EditKind(Enum):
    """What the edits at one position do to the text."""

    SYNONYM = "synonym"
    RESPELLING = "respelling"
    ADDITION = "addition"
    """They replace nothing. Any edit of an empty stretch has this kind, whoever proposed it."""
    CUSTOM = "custom"
    """They come from the user's own space, or from several proposers of different kinds."""


_FEW_OPTIONS = 8
"""The most synonyms that the published dictionaries give a word."""


def variety(edits: int) -> float:
    """Returns how unlike one another so many edits of one word are taken to be, up to 1.

    Fifty typos of a word are more alike than five synonyms. The count decides and not the kind:
    a short word's few typos are searched as synonyms are, and a long list of synonyms as typos are.
    """
    return _FEW_OPTIONS / max(edits, _FEW_OPTIONS)


class _PositionFields(NamedTuple):
    start: int
    end: int
    word: str
    replacements: Sequence[str]


class Position(_PositionFields):
    """A stretch of the original text and what may replace it. It unpacks without its `kind`."""

    kind: EditKind

    def __new__(
        cls,
        start: int,
        end: int,
        word: str,
        replacements: Sequence[str],
        kind: EditKind = EditKind.CUSTOM,
    ) -> Self:
        position = super().__new__(cls, start, end, word, replacements)
        position.kind = kind if word else EditKind.ADDITION
        return position

    def _replace(self, **changes: Any) -> Self:
        return type(self)(**{**self._asdict(), "kind": self.kind, **changes})


class _SiteFields(NamedTuple):
    column: str
    start: int
    end: int
    words: tuple[str, ...]
    """The original word, and then its options."""


class Site(_SiteFields):
    """Where a position lies in one member's text. It unpacks without its `kind`.

    Run folders store gradients under a hash of the sites' `repr`, which must therefore not change.
    """

    kind: EditKind

    def __new__(
        cls,
        column: str,
        start: int,
        end: int,
        words: tuple[str, ...],
        kind: EditKind = EditKind.CUSTOM,
    ) -> Self:
        site = super().__new__(cls, column, start, end, words)
        site.kind = kind if words[0] else EditKind.ADDITION
        return site

    def _replace(self, **changes: Any) -> Self:
        return type(self)(**{**self._asdict(), "kind": self.kind, **changes})

    @property
    def is_empty(self) -> bool:
        """Whether nothing stands here in this member: a word was deleted, or is yet to be added."""
        return self.start == self.end

    @property
    def splits_word(self) -> bool:
        """Whether its options are taken to break the word into more tokens, as respellings do."""
        return variety(len(self.words) - 1) < 1


class Room(NamedTuple):
    """What a node has left of its space's limits."""

    swaps: int
    edits: float
    additions: float
    characters: float
    """It may fall below 0 on the way to a member, since a later edit can shorten the text."""

    def is_open(self, position: Position) -> bool:
        is_addition = position.kind is EditKind.ADDITION
        return self.swaps > 0 and (self.additions if is_addition else self.edits) > 0

    def fits(self, position: Position, word: str) -> bool:
        return self.is_open(position) and len(word) - len(position.word) <= self.characters

    def after(self, position: Position, length: int) -> "Room":
        """Returns what is left once a replacement of this length stands at the position."""
        swaps, edits, additions, characters = self
        characters -= length - len(position.word)
        if position.kind is EditKind.ADDITION:
            return Room(swaps - 1, edits, additions - 1, characters)
        return Room(swaps - 1, edits - 1, additions, characters)


@dataclass(frozen=True)
class Space:
    """The edits of one text. A member is the text with any of them that fit in the limit.

    It is also a `Graph`, whose protocol describes the methods that searches call.
    """

    columns: Mapping[str, str]
    column: str
    """The one column that changes."""
    positions: tuple[Position, ...]
    words: int
    max_swaps: int
    """The most edits that a member may have."""
    removed: Mapping[str, int] = field(default_factory=dict)
    """How many of the dictionary's candidates each filter refused, in the order they ran."""
    foreign_language: str | None = None
    """The text's language, if it has no positions because the space is only for English."""
    caps: Caps = Caps()  # noqa: RUF009
    max_length: float = math.inf
    """The most characters that a member may have in the column that changes."""
    is_wide: bool = False
    """Whether a position has hundreds of options, which are too many to list for every one."""

    @property
    def is_too_long(self) -> bool:
        """Whether the user's service would refuse even the original."""
        return len(self.columns[self.column]) > self.max_length

    @property
    def _limits_only_swaps(self) -> bool:
        """Whether any edits fit, up to `max_swaps`. Searches then spare the work of a `Room`."""
        return self.max_length == self.caps.edits == self.caps.additions == math.inf

    def room(self, node: Node) -> Room:
        room = Room(self.max_swaps, *self.caps, self.max_length - len(self.columns[self.column]))
        for index, word in node:
            room = room.after(self.positions[index], len(word))
        return room

    def open_positions(self, node: Node) -> list[int]:
        room, taken = self.room(node), dict(node)
        if room.swaps <= 0:
            return []
        positions = enumerate(self.positions)
        return [at for at, position in positions if at not in taken and room.is_open(position)]

    def options(self, node: Node, position: int) -> Sequence[str]:
        room, place = self.room(node), self.positions[position]
        if position in dict(node) or not room.is_open(place):
            return ()
        if self.max_length == math.inf:
            return place.replacements
        return [word for word in place.replacements if room.fits(place, word)]

    def random_option(self, node: Node, position: int, rng: random.Random) -> str | None:
        words = self.options(node, position)
        return rng.choice(words) if words else None

    def assemble(self, swaps: Iterable[tuple[int, str]]) -> Node:
        chosen: dict[int, str] = {}
        room = None if self._limits_only_swaps else self.room(ROOT)
        for index, word in swaps:
            if index in chosen:
                continue
            if len(chosen) == self.max_swaps:
                break
            if room is None:
                chosen[index] = word
            elif room.fits(position := self.positions[index], word):
                chosen[index], room = word, room.after(position, len(word))
        return tuple(sorted(chosen.items()))

    def locate(self, node: Node) -> tuple[dict[str, str], list[Site]]:
        swapped, shift, sites = dict(node), 0, []
        for index, position in enumerate(self.positions):
            start, end, word, replacements = position
            growth = len(swapped.get(index, word)) - len(word)
            words = word, *replacements
            sites.append(
                Site(self.column, start + shift, end + shift + growth, words, position.kind)
            )
            shift += growth
        return self.render(node), sites

    def contains(self, node: Node) -> bool:
        previous, positions = -1, self.positions
        for index, word in node:
            if not (previous < index < len(positions) and word in positions[index].replacements):
                return False
            previous = index
        if self._limits_only_swaps:
            return len(node) <= self.max_swaps
        return not node or min(self.room(node)) >= 0

    def has_withdrawn(self, node: Node) -> bool:
        return False

    def size(self, at_most: int | None = None) -> int:
        """Returns the number of members, the original included, or `at_most` if there are more."""
        if self.is_wide and at_most is not None:
            # To list a word's options is slow, and the first few of each often make enough members.
            firsts = (tuple(islice(p.replacements, FIRST_OPTIONS)) for p in self.positions)
            if self._size_with(firsts, at_most) == at_most:
                return at_most
        return self._size_with((position.replacements for position in self.positions), at_most)

    def _size_with(self, options_by_position: Iterable[Sequence[str]], at_most: int | None) -> int:
        ways, size = Counter([self.room(ROOT)]), 1
        for position, words in zip(self.positions, options_by_position, strict=True):
            lengths = {0: len(words)} if self.max_length == math.inf else Counter(map(len, words))
            for room, count in [(r, count) for r, count in ways.items() if r.is_open(position)]:
                for length, options in lengths.items():
                    ways[left := room.after(position, length)] += count * options
                    size += count * options if left.characters >= 0 else 0
            if at_most is not None and size >= at_most:
                return at_most
        return size

    def render(self, node: Node, mask: str = "[UNK]") -> dict[str, str]:
        """Returns the columns with a node's edits made."""
        text, pieces, cursor = self.columns[self.column], [], 0
        for index, word in node:
            position = self.positions[index]
            pieces += [text[cursor : position.start], mask if word == MASK else word]
            cursor = position.end
        return {**self.columns, self.column: "".join(pieces) + text[cursor:]}

    def describe(self, index: int) -> dict[str, Any]:
        """Returns where a position lies in the original, as the JSON outputs give it."""
        start, end, word, _ = self.positions[index]
        return {"column": self.column, "start": start, "end": end, "word": word}
