"""Finds the positions that a model behind `normalize_text` can never read.

Cleaning depends on the whole text, so an edit can shorten words far away from it. The model is
therefore asked about a stand-in, in which all that cleaning might change is as short as it can get.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import regex

from textattack_bff.defences.normalize import has_lone_edge, is_always_kept, normalize_text
from textattack_bff.defences.unstyling import may_move_words
from textattack_bff.space.positions import overlapping
from textattack_bff.space.space import Position, Space

_STRETCH = regex.compile(r"\S+")
_LASTING_PART = regex.compile(r"(?V1)[[\p{L}\d]--\p{Default_Ignorable_Code_Point}]{2}")
_ONE_TOKEN = "a"


class _Stretch(NamedTuple):
    """What lies between two spaces, or several such where one position spans them."""

    start: int
    end: int
    words: str
    positions: Sequence[Position]

    def may_join_neighbour(self) -> bool:
        return (
            bool(self.positions) or has_lone_edge(self.words) or not _survives_cleaning(self.words)
        )


def visible_once_cleaned(space: Space, visible: Callable[[Space], Space]) -> Space:
    """Returns the space without those positions.

    `visible` is the model's own method, which drops the positions from some point on.
    """
    text, stretches = space.columns[space.column], _stretches(space)
    edits = chain.from_iterable(position.replacements for position in space.positions)
    if may_move_words(text) or may_move_words("\n".join(edits)):
        return space
    may_join = [False, *(stretch.may_join_neighbour() for stretch in stretches), False]
    pieces, positions, length, read = [], [], 0, 0
    for index, stretch in enumerate(stretches):
        stays = _survives_cleaning(stretch.words) and not (may_join[index] or may_join[index + 2])
        shortest = stretch.words if stays else _shortest(stretch.words)
        pieces.append(text[read : stretch.start] + shortest if shortest else "")
        length, read = length + len(pieces[-1]), stretch.end
        if stretch.positions:
            options = _shortest_options(text, stretch)
            positions.append(Position(length - len(shortest), length, shortest, options))
    columns = {
        name: "".join(pieces) if name == space.column else normalize_text(content)
        for name, content in space.columns.items()
    }
    stand_in = Space(columns, space.column, tuple(positions), space.words, space.max_swaps)
    edited = [stretch.positions for stretch in stretches if stretch.positions]
    seen = edited[: len(visible(stand_in).positions)]
    return replace(space, positions=tuple(chain.from_iterable(seen)))


def _stretches(space: Space) -> list[_Stretch]:
    text, starts = space.columns[space.column], [position.start for position in space.positions]
    # Each span is one character wider, so that a position joins the stretches that it touches.
    spans = [(match.start(), match.end() + 1) for match in _STRETCH.finditer(text)]
    spans += [(position.start, position.end + 1) for position in space.positions]
    stretches = []
    for (start, after), _ in overlapping(sorted(spans)):
        inside = space.positions[bisect_left(starts, start) : bisect_left(starts, after)]
        stretches.append(_Stretch(start, after - 1, text[start : after - 1], inside))
    return stretches


def _shortest_options(text: str, stretch: _Stretch) -> tuple[str, ...]:
    if len(stretch.positions) > 1:
        return ("",)
    start, end, _, options = stretch.positions[0]
    return _shortest_spellings(text[stretch.start : start], options, text[end : stretch.end])


@lru_cache(maxsize=4096)
def _shortest_spellings(before: str, options: tuple[str, ...], after: str) -> tuple[str, ...]:
    return tuple({_shortest(before + option + after) for option in options})


def _shortest(words: str) -> str:
    """Lone letters can vanish into a neighbour. Two letters in a row leave at least a token."""
    if _survives_cleaning(words) and not any(map(has_lone_edge, words.split())):
        return words
    return _ONE_TOKEN if _LASTING_PART.search(words) else ""


@lru_cache(maxsize=4096)
def _survives_cleaning(words: str) -> bool:
    return all(map(is_always_kept, words.split()))
