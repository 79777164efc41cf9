"""Runs a model on the windows around some swaps, before and after each."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from textattack_bff.space.words import Swap

Reading = TypeVar("Reading")


def before_and_after(
    swaps: Sequence[Swap],
    size: int,
    read: Callable[[list[tuple[str, int]]], Iterable[Reading]],
    reader: Hashable,
) -> list[tuple[Reading, Reading]]:
    """`read` takes windows, each with the swap's offset in it. An original is read only once."""
    windows = [swap.window(size) for swap in swaps]
    originals = {
        (window.original, window.offset)
        for swap, window in zip(swaps, windows, strict=True)
        if (reader, swap.start) not in swap.text.readings
    }
    asked = sorted(originals | {(window.swapped, window.offset) for window in windows})
    found = dict(zip(asked, read(asked), strict=True))
    pairs = []
    for swap, (original, swapped, offset) in zip(swaps, windows, strict=True):
        before = swap.text.readings.setdefault((reader, swap.start), found.get((original, offset)))
        pairs.append((before, found[swapped, offset]))
    return pairs
