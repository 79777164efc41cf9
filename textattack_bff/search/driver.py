"""Runs a search: it owns the memo, the budget, the best node and the stop reason."""

import random
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from more_itertools import chunked

from textattack_bff.search.graph import Graph, Search
from textattack_bff.space.space import MASK, ROOT, Node, Space

DEFAULT_BUDGET = 2000
DEFAULT_SEED = 765
"""TextAttack's default."""

REQUEST_SIZE = 32
"""A long request is sent in parts of this size, so that a success ends it early."""

StopReason = Literal["success", "budget", "exhausted", "finished"]


class Verdict(NamedTuple):
    success: bool
    score: float
    """Lower is closer to the goal."""
    detail: Any = None
    """Whatever the caller wants back with the best node."""


@dataclass(frozen=True)
class Outcome:
    node: Node
    verdict: Verdict
    queries: int
    """Distinct texts that the model was asked about, the original included."""
    stop_reason: StopReason
    """`exhausted`: every member of the space was tried. `finished`: the search gave up."""


def example_rng(seed: int, *identity: object) -> random.Random:
    """An example's own generator, so that order, batching and process count change nothing."""
    return random.Random(repr((seed, *identity)))


def drive(
    search: Search, graph: Graph, root: Verdict, budget: float, rng: random.Random
) -> Generator[list[Node], list[Verdict], Outcome]:
    """Yields nodes that need the model and receives their verdicts. The root is query one."""
    memo = {ROOT: root.score}
    best_node, best = ROOT, root
    # The space cannot be exhausted if it is larger than the budget, or of unknown size.
    untried = float("inf")
    if isinstance(graph, Space):
        untried = graph.size(at_most=int(min(budget, 2**62)) + 1) - 1

    def stop_reason() -> StopReason | None:
        if best.success:
            return "success"
        if untried == 0:
            return "exhausted"
        return "budget" if len(memo) >= budget else None

    steps = search(graph, rng)
    request = None if stop_reason() else next(steps, None)
    while request is not None:
        fresh = [node for node in dict.fromkeys(request) if node not in memo]
        for part in chunked(fresh[: int(min(len(fresh), budget - len(memo)))], REQUEST_SIZE):
            for node, verdict in zip(part, (yield part), strict=True):
                memo[node] = verdict.score
                if any(word == MASK for _, word in node):
                    continue
                untried -= 1
                if (not verdict.success, verdict.score) < (not best.success, best.score):
                    best_node, best = node, verdict
            if stop_reason():
                break
        if stop_reason():
            break
        try:
            request = steps.send([memo[node] for node in request])
        except StopIteration:
            break
    if not graph.contains(best_node):
        raise RuntimeError(f"{search!r} left its space: {best_node!r}")
    return Outcome(best_node, best, len(memo), stop_reason() or "finished")
