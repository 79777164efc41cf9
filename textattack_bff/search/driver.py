"""Runs a search: it owns the memo, the budget, the best node and the stop reason."""

import random
from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import Any, Literal

from more_itertools import chunked

from textattack_bff.search.graph import GradientAt, Graph, Search, Verdict
from textattack_bff.search.undo import undo_needless_swaps
from textattack_bff.space.space import MASK, ROOT, Node, Space

DEFAULT_BUDGET = 2000
DEFAULT_SEED = 765
"""TextAttack's default."""

REQUEST_SIZE = 32
"""A long request is sent in parts of this size, so that a success ends it early."""

GRADIENT_COST = 2
"""In queries: a backward pass takes about twice as long as a forward one."""

StopReason = Literal["success", "budget", "exhausted", "finished"]


@dataclass(frozen=True)
class Outcome:
    node: Node
    verdict: Verdict
    queries: int
    """Until the search ended: distinct texts, the original included, and gradients' cost."""
    stop_reason: StopReason
    """`exhausted`: every member of the space was tried. `finished`: the search gave up."""
    by_gradient: bool = False
    """Whether the success came from the very query that a gradient advised."""


def example_rng(seed: int, *identity: object) -> random.Random:
    """An example's own generator, so that order, batching and process count change nothing."""
    return random.Random(repr((seed, *identity)))


def drive(
    search: Search,
    graph: Graph,
    root: Verdict,
    budget: float,
    rng: random.Random,
    undo: bool = True,
) -> Generator[list[Node] | GradientAt, Any, Outcome]:
    """Yields nodes that need the model and receives their verdicts. The root is query one.

    A request for a gradient is passed on as it is. A search with `undo_swaps` spends what is left
    of the budget on making its success smaller, unless `undo` is off.
    """
    ledger = _Ledger(graph, root, budget)
    steps = search(graph, rng)
    request = None if ledger.stop_reason() else next(steps, None)
    advised = False
    while request is not None:
        if isinstance(request, GradientAt):
            reply = yield from ledger.differentiate(request)
        else:
            reply = yield from ledger.score(request)
        if ledger.stop_reason():
            break
        advised = isinstance(request, GradientAt) and reply is not None
        try:
            request = steps.send(reply)
        except StopIteration:
            break
    reason = ledger.stop_reason() or "finished"
    outcome = Outcome(*ledger.best, ledger.queries, reason, advised and reason == "success")
    if undo and reason == "success" and getattr(search, "undo_swaps", False):
        node, verdict = yield from undo_needless_swaps(graph, *ledger.best, ledger.judge)
        outcome = replace(outcome, node=node, verdict=verdict)
    if not graph.contains(outcome.node):
        raise RuntimeError(f"{search!r} left its space: {outcome.node!r}")
    return outcome


class _Ledger:
    def __init__(self, graph: Graph, root: Verdict, budget: float) -> None:
        self.best = ROOT, root
        self.queries = 1
        self._budget = budget
        # Without the details, which can be large.
        self._memo = {ROOT: Verdict(root.success, root.score)}
        self._successes = {ROOT: root} if root.success else {}
        # The space cannot be exhausted if it is larger than the budget, or of unknown size.
        self._untried = float("inf")
        if isinstance(graph, Space):
            self._untried = graph.size(at_most=int(min(budget, 2**62)) + 1) - 1

    def stop_reason(self) -> StopReason | None:
        if self._successes:
            return "success"
        if self._untried == 0:
            return "exhausted"
        return "budget" if self.queries >= self._budget else None

    def score(self, nodes: list[Node]) -> Generator[list[Node], list[Verdict], list[float] | None]:
        """None once the search is over."""
        for part in chunked(self._affordable(nodes), REQUEST_SIZE):
            self._record(part, (yield part))
            if self.stop_reason():
                return None
        return [self._memo[node].score for node in nodes]

    def judge(self, nodes: list[Node]) -> Generator[list[Node], list[Verdict], dict[Node, Verdict]]:
        """Those of the nodes that reach the goal, as far as the budget goes."""
        for part in chunked(self._affordable(nodes), REQUEST_SIZE):
            self._record(part, (yield part))
        return {node: self._successes[node] for node in nodes if node in self._successes}

    def differentiate(self, request: GradientAt) -> Generator[GradientAt, Any, Any]:
        """None if the budget would leave nothing to check the gradient's advice with."""
        if self.queries + GRADIENT_COST >= self._budget:
            return None
        self.queries += GRADIENT_COST
        return (yield request)

    def _affordable(self, nodes: list[Node]) -> list[Node]:
        fresh = [node for node in dict.fromkeys(nodes) if node not in self._memo]
        return fresh[: int(min(len(fresh), self._budget - self.queries))]

    def _record(self, nodes: list[Node], verdicts: list[Verdict]) -> None:
        self.queries += len(nodes)
        for node, verdict in zip(nodes, verdicts, strict=True):
            self._memo[node] = Verdict(verdict.success, verdict.score)
            if any(word == MASK for _, word in node):
                continue
            self._untried -= 1
            if verdict.success:
                self._successes[node] = verdict
            best = self.best[1]
            if (not verdict.success, verdict.score) < (not best.success, best.score):
                self.best = node, verdict
