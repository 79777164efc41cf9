"""Chooses among the guesses for a stretch of text, by their own costs and their neighbours."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from textattack_bff.defences.repair.context import History

PLAUSIBLE = 1.5
"""A guess gets a further reading if it costs at most this much more than the likeliest."""

_USED = 2.5
"""A word that the first reading changes is surely misspelled, so its alternatives may cost more."""
_BEAM = 5


class Step(NamedTuple):
    """One way to read one or more neighbouring pieces of a text."""

    pieces: int
    cost: float
    words: tuple[str, ...]
    change: tuple[int, int, str] | None = None
    """The offsets of what it replaces and the new text, or None if it keeps what is written."""
    is_held_back: bool = False
    """It is never part of the first reading."""
    urgency: float = 0.0
    """It comes among the further readings as if it cost this much less."""


_Path = tuple["_Path", Step] | None
ContextCost = Callable[[str, History], float]


def paths(steps: Sequence[Sequence[Step]], context_cost: ContextCost) -> Iterator[list[Step]]:
    """Yields the changes of the cheapest path, and then of paths that bring in unused ones.

    `steps` has the steps that begin at each piece. Every later path takes the next guess for all
    doubtful words at once, so that a few paths cover the alternatives of any number of words.
    """
    offered = [step for options in steps for step in options if step.change]
    prices = {step: math.inf for step in offered if step.is_held_back}
    changes = _cheapest(steps, context_cost, prices)
    yield changes
    unused = set(offered).difference(changes)
    while unused:
        prices = {step: -PLAUSIBLE - step.urgency if step in unused else _USED for step in offered}
        changes = _cheapest(steps, context_cost, prices)
        if unused.isdisjoint(changes):
            return
        yield changes
        unused.difference_update(changes)


def _cheapest(
    steps: Sequence[Sequence[Step]], context_cost: ContextCost, prices: Mapping[Step, float]
) -> list[Step]:
    """Returns the changes on the cheapest path, where some steps cost their price more."""
    reached: dict[int, dict[History, tuple[float, _Path]]] = {0: {(): (0.0, None)}}
    for at, options in enumerate(steps):
        beam = sorted(reached.pop(at).items(), key=lambda state: state[1][0])[:_BEAM]
        for step in options:
            ends = reached.setdefault(at + step.pieces, {})
            price = step.cost + prices.get(step, 0.0)
            for history, (cost, path) in beam:
                cost += price
                for word in step.words:
                    cost += context_cost(word, history)
                    history = (word, *history[:1])
                if history not in ends or cost < ends[history][0]:
                    ends[history] = cost, (path, step)
    _, path = min(reached[len(steps)].values(), key=lambda state: state[0])
    changes = []
    while path:
        path, step = path
        if step.change:
            changes.append(step)
    return changes[::-1]
