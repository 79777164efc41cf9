"""Chooses among the guesses for a stretch of text, by their own costs and their neighbours."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from textattack_bff.defences.repair.context import History

PLAUSIBLE = 1.5
"""A guess gets a further reading if it costs at most this much more than the likeliest."""

_FURTHER = 2.5
"""A word that the first reading changes is surely misspelled, so in the end its alternatives may
cost this much more again."""
_CAREFUL_READINGS = 3
"""So many readings keep the changes that are clear, while there are close calls left. A guard
may need two words right at once."""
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


Stretch = Sequence[Sequence[Step]]
"""The steps that begin at each of some neighbouring pieces."""
_Path = tuple["_Path", Step] | None
ContextCost = Callable[[str, History], float]


def paths(stretches: Sequence[Stretch], context_cost: ContextCost) -> Iterator[list[Step]]:
    """Yields the changes of the cheapest path, and then of paths that bring in unused ones.

    Every later path takes the next guess for all doubtful words at once, so that a few paths
    cover the alternatives of any number of words.
    """
    offered = [step for stretch in stretches for steps in stretch for step in steps if step.change]

    def cheapest(prices: Mapping[Step, float]) -> list[Step]:
        return [step for stretch in stretches for step in _cheapest(stretch, context_cost, prices)]

    changes = cheapest({step: math.inf for step in offered if step.is_held_back})
    yield changes
    likeliest = set(changes)
    unused = set(offered) - likeliest
    for given in count(1):
        prices = {
            step: -PLAUSIBLE - step.urgency if step in unused else _FURTHER for step in offered
        }
        for pressure in (0, _FURTHER) if given < _CAREFUL_READINGS and likeliest else (_FURTHER,):
            changes = cheapest(prices | {step: pressure - step.urgency for step in likeliest})
            if not unused.isdisjoint(changes):
                break
        else:
            return
        yield changes
        unused.difference_update(changes)


def _cheapest(
    steps: Stretch, context_cost: ContextCost, prices: Mapping[Step, float]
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
