"""Every member of the space, fewest swaps first."""

import random
from collections.abc import Iterable, Iterator

from textattack_bff.search.driver import REQUEST_SIZE
from textattack_bff.search.graph import Graph, Steps, children
from textattack_bff.space.space import ROOT, Node

_LONG_OPTION = 1000
"""In characters. A request ends with such an option, since each one is slow to ask about."""


def exhaustive(graph: Graph, rng: random.Random) -> Steps:
    """Children of the lowest-scoring parents go first, so that a success comes early."""
    level = {ROOT: 0.0}
    while level:
        parents = sorted(level, key=level.__getitem__)
        level = {}
        members = (
            child
            for parent in parents
            for position in graph.open_positions(parent)
            for child in children(graph, parent, position)
        )
        for fresh in _requests(node for node in members if node not in level):
            level.update(zip(fresh, (yield fresh), strict=True))


def _requests(nodes: Iterable[Node]) -> Iterator[list[Node]]:
    request: list[Node] = []
    for node in nodes:
        request.append(node)
        if len(request) == REQUEST_SIZE or any(len(word) > _LONG_OPTION for _, word in node):
            yield request
            request = []
    if request:
        yield request
