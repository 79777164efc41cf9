"""Cuts a space down to the options that a search should consider.

A view keeps its space's positions under their numbers, so its members are the space's too.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import count, islice
from typing import Any

from more_itertools import ilen

from textattack_bff.search.graph import Disturbing, GradientAt, Graph, Search
from textattack_bff.space.space import Position, Space

_OPTIONS_IN_ALL = 1000
"""The positions of a narrowed view share about so many options."""
_FEWEST_OPTIONS = 12
"""These hold an edit of each kind."""
_READ_IN_A_LONG_TEXT = 32
"""A shield takes a second to read all options of a word, so there it chooses among these."""


def narrowed(space: Space, options_each: int) -> Space:
    """Returns the space with only the first options of each position, which are the most varied.

    Its nodes are members of `space` under the same numbers. Trying them all proves nothing.
    """
    options = [tuple(islice(position.replacements, options_each)) for position in space.positions]
    return replace(_with_options(space, options), is_wide=False)


def view_for(search: Search, graph: Graph) -> Graph:
    """Returns what the search's steps walk, which is the graph itself if nothing is left out."""
    if search.sees == "all" or not isinstance(graph, Space):
        return graph
    if not (graph.is_wide and graph.positions and search.sees == "narrowed"):
        return _disturbed(graph, search.disturbing)
    options_each = _OPTIONS_IN_ALL // len(graph.positions)
    if options_each < _FEWEST_OPTIONS:
        graph, options_each = narrowed(graph, _READ_IN_A_LONG_TEXT), _FEWEST_OPTIONS
    return narrowed(_disturbed(graph, search.disturbing), options_each)


def about_view(request: GradientAt, view: Graph, graph: Graph) -> GradientAt:
    """Turns a question about all of a view's options into one that names them."""
    if request.options is not None or view is graph or not isinstance(view, Space):
        return request
    return request._replace(options={at: p.replacements for at, p in enumerate(view.positions)})


def _disturbed(space: Space, disturbing: Disturbing | None) -> Space:
    if disturbing is None:
        return space

    def options_of(position: Position) -> Sequence[str]:
        # The searches take it that every position has an option.
        return disturbing(space, position) or position.replacements[:1]

    if space.is_wide:
        return _with_options(space, [_Deferred(partial(options_of, p)) for p in space.positions])
    found = map(options_of, space.positions)
    view = _with_options(space, [tuple(words) if are_slow(words) else words for words in found])
    return space if view.positions == space.positions else view


def _with_options(space: Space, options: Sequence[Sequence[str]]) -> Space:
    pairs = zip(space.positions, options, strict=True)
    return replace(space, positions=tuple(p._replace(replacements=words) for p, words in pairs))


class SlowOptions(Sequence[str]):
    """Options that take long to find, so each is found only when it is reached.

    Args:
        find_next: gives the next option, or None at the end.
    """

    def __init__(self, find_next: Callable[[], str | None]) -> None:
        self._find_next, self._found = find_next, list[str]()

    def __iter__(self) -> Iterator[str]:
        for number in count():
            if number == len(self._found):
                if (option := self._find_next()) is None:
                    return
                self._found.append(option)
            yield self._found[number]

    def __bool__(self) -> bool:
        return next(iter(self), None) is not None

    def __len__(self) -> int:
        return ilen(self)

    def __getitem__(self, index: Any) -> Any:
        return [*iter(self)][index]


def are_slow(options: Sequence[str]) -> bool:
    return isinstance(options.options if isinstance(options, _Deferred) else options, SlowOptions)


class _Deferred(Sequence[str]):
    """Options that are not asked for until one of them is used."""

    def __init__(self, options: Callable[[], Sequence[str]]) -> None:
        self._ask = options

    @cached_property
    def options(self) -> Sequence[str]:
        return self._ask()

    def __len__(self) -> int:
        return len(self.options)

    def __iter__(self) -> Iterator[str]:
        return iter(self.options)

    def __getitem__(self, index: Any) -> Any:
        return self.options[index]
