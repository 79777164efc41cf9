"""A black-box search that learns each swap's effect, and jumps to the best combination."""

import random
from collections.abc import Generator
from itertools import cycle
from typing import Any

import numpy as np
from more_itertools import chunked

from textattack_bff.search.algorithms.bff import BestFirst
from textattack_bff.search.algorithms.effects import EffectModel, Fit, Swaps
from textattack_bff.search.graph import Graph, Steps, without
from textattack_bff.space.space import ROOT, Node

_TEMPERATURE = 0.6
"""Scales the spread of each draw: lower trusts the fit, and higher tries more unlikely swaps."""
_MAX_TEMPERATURE = 1.5
_PATIENCE = 200
"""After so many queries without a new best node, the exact search takes over."""
_MAX_ROUND = 32
"""The most queries between two fits. Fewer waste fewer queries, and cost more fits."""
_MAX_REPEATS = 40
"""So many draws of known members mean that sampling has nothing new to offer."""

_Phase = Generator[list[Node], Any, bool]


def surrogate_search(graph: Graph, rng: random.Random) -> Steps:
    swaps = Swaps(graph)
    if swaps.listed:
        (root_score,) = yield [ROOT]
        yield from search_by_effects(graph, EffectModel(swaps, root_score), rng)


def search_by_effects(graph: Graph, model: EffectModel, rng: random.Random) -> Steps:
    """Thompson sampling and exact local search take turns. Each barren turn samples more widely."""
    generator, temperature = np.random.default_rng(rng.getrandbits(64)), _TEMPERATURE
    while (yield from _sample(model, generator, temperature)):
        if not (yield from _descend(graph, model, generator)):
            temperature = min(1.3 * temperature, _MAX_TEMPERATURE)
    # The samples only repeat, as in a small space. Best-first search misses none of what is left.
    yield from BestFirst()(graph, rng)


def _sample(model: EffectModel, generator: np.random.Generator, temperature: float) -> _Phase:
    """Query the best members under likely effects. Returns whether new ones can still be drawn."""
    best, since = model.best, len(model.scores)
    while len(model.scores) - since < _PATIENCE:
        # Early on, each answer changes the fit much and a fit costs little.
        size = min(2 + len(model.scores) // 20, _MAX_ROUND)
        nodes = _fresh_members(model, model.refit(generator, size), temperature, size)
        if not nodes:
            return False
        model.observe(nodes, (yield nodes))
        if model.best != best:
            best, since = model.best, len(model.scores)
    return True


def _fresh_members(model: EffectModel, fit: Fit, temperature: float, count: int) -> list[Node]:
    # A deviation serves in both directions, and again once the temperature has risen.
    expected, deviations = fit.expected, cycle([*fit.deviations, *-fit.deviations])
    nodes: list[Node] = []
    effects, repeats = expected, 0
    while len(nodes) < count and repeats < _MAX_REPEATS:
        node = model.swaps.most_harmful(effects)
        if node not in model.scores and node not in nodes:
            nodes.append(node)
        elif effects is not expected:
            repeats += 1
        effects = expected + temperature * 1.15**repeats * next(deviations)
    return nodes


def _descend(graph: Graph, model: EffectModel, generator: np.random.Generator) -> _Phase:
    """Try single moves from the best node, the likeliest first. Returns whether one helped."""
    start, swaps = model.best, model.swaps
    undone = {swap: without(graph, start, swap) for swap in start}
    model.observe(list(undone.values()), (yield list(undone.values())))
    likeliest = model.refit(generator).expected.argsort()
    ranked = sorted(start, key=lambda swap: -model.scores[undone[swap]])
    # Put first, a swap replaces the one at its position, or else pushes out the least missed.
    moves = (graph.assemble([swaps.listed[number], *ranked]) for number in likeliest)
    for nodes in chunked((node for node in moves if node not in model.scores), _MAX_ROUND):
        if model.best != start:
            break
        model.observe(nodes, (yield nodes))
    return model.best != start
