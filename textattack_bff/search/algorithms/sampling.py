"""Random members of the space: the paper's random attack, and its random augmentation."""

import random

from textattack_bff.search.driver import REQUEST_SIZE
from textattack_bff.search.graph import Graph, Steps
from textattack_bff.space.space import ROOT, Caps, Node, Space, with_swap

_BARREN_ROUNDS = 20


def random_member(graph: Graph, rng: random.Random, swaps: int | None = None) -> Node:
    """Draws uniform positions with a uniform option each: `swaps` of them, or all that fit.

    Nearly all members of a large space have the most swaps allowed.
    """
    positions = graph.open_positions(ROOT)
    if isinstance(graph, Space) and graph.caps == Caps():
        # Its options are known beforehand, so the walk below can be skipped.
        chosen = rng.sample(positions, len(positions))[
            : min(graph.max_swaps, swaps or len(positions))
        ]
        return graph.assemble([(at, rng.choice(graph.positions[at].replacements)) for at in chosen])
    node = ROOT
    for position in rng.sample(positions, len(positions)):
        still_open = graph.open_positions(node)
        if not still_open or len(node) == swaps:
            break
        word = graph.random_option(node, position, rng) if position in still_open else None
        if word is not None:  # An empty word is a deletion.
            node = with_swap(node, position, word)
    return node


def random_sampling(graph: Graph, rng: random.Random) -> Steps:
    """Sample full-size members; once those only repeat, members with one swap fewer."""
    seen = {ROOT}
    swaps: int | None = None
    barren = 0
    while swaps != 0:
        samples = [random_member(graph, rng, swaps) for _ in range(REQUEST_SIZE)]
        barren = barren + 1 if seen.issuperset(samples) else 0
        seen.update(samples)
        yield samples
        if barren == _BARREN_ROUNDS:
            swaps, barren = max(1, *map(len, samples)) - 1, 0
