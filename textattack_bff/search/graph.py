"""What a search may ask of the space it runs in, and the shape of a search."""

import random
from collections.abc import Callable, Generator, Sequence
from typing import Protocol

from textattack_bff.space.space import Node, with_swap


class Graph(Protocol):
    """The attack space as a graph (§4). Its root is the empty node; an edge adds one swap."""

    def open_positions(self, node: Node) -> list[int]:
        """The positions that may take a further swap."""

    def options(self, node: Node, position: int) -> Sequence[str]:
        """The words that may go to a position; none if it is not open."""

    def random_option(self, node: Node, position: int, rng: random.Random) -> str | None:
        """One of an open position's options, drawn uniformly."""

    def contains(self, node: Node) -> bool: ...


Steps = Generator[list[Node], list[float], None]
"""Yields nodes and receives their scores, lower being closer to fooling the model.

The driver ends a search at its first success or when the budget runs out. Asking for a node again
is free.
"""

Search = Callable[[Graph, random.Random], Steps]


def children(graph: Graph, node: Node, position: int) -> list[Node]:
    return [with_swap(node, position, word) for word in graph.options(node, position)]


def neighbours(graph: Graph, node: Node) -> list[Node]:
    return [child for at in graph.open_positions(node) for child in children(graph, node, at)]


def best_of(nodes: list[Node]) -> Generator[list[Node], list[float], tuple[float, Node]]:
    scores = yield nodes
    return min(zip(scores, nodes, strict=True))
