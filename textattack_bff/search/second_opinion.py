"""Asks the model again about a text on which a result rests."""

from typing import NamedTuple

from textattack_bff.search.graph import Asking, Oracle, Verdict
from textattack_bff.space.space import Node

_REPEATS = 16
"""For a model that may be random. A text that fools it half the time passes once in 65,000."""


class SecondOpinion(NamedTuple):
    holds: bool
    """Every answer gave the same verdict."""
    steady: bool
    """Every answer gave the same score too, but for rounding."""


def second_opinion(
    oracle: Oracle, node: Node, first: Verdict, root: Verdict
) -> Asking[SecondOpinion]:
    """One equal score shows that a model is not random. An equal label shows much less."""
    rounding = oracle.tolerance * max(abs(first.score), abs(root.score))
    again = yield from oracle.ask_again(node, _REPEATS if oracle.labels_only else 1)
    steady = all(abs(each.score - first.score) <= rounding for each in again)
    if not steady and len(again) < _REPEATS:
        again += yield from oracle.ask_again(node, _REPEATS - len(again))
    return SecondOpinion(all(each.success == first.success for each in again), steady)
