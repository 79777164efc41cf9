"""Edits every word at once, and then takes back the edits that the success does not need.

A guard that flags any one of several words gives no sign of progress until all of them are edited.
This finds k such words among n with about k log n decisions, and needs no scores.
"""

import random
from collections.abc import Generator, Sequence
from dataclasses import replace

from textattack_bff.search.graph import Graph, Probe, Steps
from textattack_bff.space.space import ROOT, Caps, Node, Space

_DRAWS = 16
"""So many texts get a random edit of every word, since not every edit hides a word."""
_REDUCED = 2
"""How many of the draws that reach the goal are made smaller."""

_Swaps = list[tuple[int, str]]


def group_testing(graph: Graph, rng: random.Random) -> Steps:
    texts = _Texts(graph)
    draws = [texts.draw(rng) for _ in range(_DRAWS)]
    sides = yield [texts.with_swaps(swaps) for swaps in draws]
    passing = [swaps for swaps, side in zip(draws, sides, strict=True) if side < 0]
    for swaps in passing[:_REDUCED]:
        yield from _reduce(texts, swaps)


def _reduce(texts: "_Texts", swaps: _Swaps) -> Generator[Sequence[Node | Probe], list[float], None]:
    """Takes back groups of swaps, larger ones while that works, until the rest fits the limit."""
    needed: _Swaps = []
    size = len(swaps) // 2
    while swaps and len(needed) <= texts.most_swaps:
        size = max(1, min(size, len(swaps)))
        (side,) = yield [texts.with_swaps(needed + swaps[size:])]
        if side < 0:
            swaps, size = swaps[size:], 2 * size
        elif size > 1:
            size //= 2
        else:
            needed.append(swaps.pop(0))


class _Texts:
    """Makes texts with any number of swaps, which may be more than the space allows."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._columns, sites = graph.locate(ROOT)
        by_position = zip(graph.open_positions(ROOT), sites, strict=True)
        self._sites = {at: site for at, site in by_position if site.words[1:]}
        self.most_swaps = len(graph.assemble((at, s.words[1]) for at, s in self._sites.items()))
        self._roomy = None
        if type(graph) is Space:
            self.most_swaps = min(graph.max_swaps, len(self._sites))
            caps = Caps(additions=min(graph.caps.additions, graph.max_swaps))
            self._roomy = replace(graph, max_swaps=len(self._sites), caps=caps)
            """The space with no limit on its edited words. Additions and length keep theirs."""

    def draw(self, rng: random.Random) -> _Swaps:
        swaps = [(at, rng.choice(site.words[1:])) for at, site in self._sites.items()]
        swaps = rng.sample(swaps, len(swaps))
        fitting = set(self._roomy.assemble(swaps) if self._roomy else swaps)
        return [swap for swap in swaps if swap in fitting]

    def with_swaps(self, swaps: _Swaps) -> Node | Probe:
        if self._roomy and self._graph.contains(node := tuple(sorted(swaps))):
            return node
        if not self._roomy and len(swaps) <= self.most_swaps:
            return self._graph.assemble(swaps)
        columns = dict(self._columns)
        # From the end, so that the earlier offsets stay right.
        for position, word in sorted(swaps, reverse=True):
            column, start, end, _ = self._sites[position]
            columns[column] = columns[column][:start] + word + columns[column][end:]
        return Probe(tuple(columns.items()))
