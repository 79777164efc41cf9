"""Cuts a space down to the options that a search can afford to consider."""

from dataclasses import replace
from itertools import islice

from textattack_bff.space.space import Space


def narrowed(space: Space, options_each: int) -> Space:
    """Returns the space with only the first options of each position, which are the most varied.

    Its nodes are members of `space` under the same numbers. Trying them all proves nothing.
    """
    positions = tuple(
        position._replace(replacements=tuple(islice(position.replacements, options_each)))
        for position in space.positions
    )
    return replace(space, positions=positions)
