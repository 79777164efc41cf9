"""A text's candidate swaps on their way through the filters."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress, groupby
from typing import Any

from textattack_bff.space.filters.base import Filter
from textattack_bff.space.words import Swap

CANDIDATES_IN_FLIGHT = 600
TEXTS_IN_FLIGHT = 64


@dataclass
class Draft:
    words: int
    swaps: list[Swap]
    removed: dict[str, int] = field(default_factory=dict)

    def keep(self, name: str, verdicts: Iterable[bool]) -> None:
        kept = list(compress(self.swaps, verdicts))
        self.removed[name], self.swaps = len(self.swaps) - len(kept), kept

    def entry(self) -> dict[str, Any]:
        by_span = groupby(self.swaps, lambda swap: (swap.start, swap.end))
        positions = [[*span, [swap.replacement for swap in swaps]] for span, swaps in by_span]
        return {"words": self.words, "positions": positions, "removed": self.removed}


def apply_filters(filters: Mapping[str, Filter], drafts: Sequence[Draft]) -> None:
    """Each filter sees all the drafts' remaining swaps at once."""
    for name, each in filters.items():
        verdicts = iter(each.accepts([swap for draft in drafts for swap in draft.swaps]))
        for draft in drafts:
            draft.keep(name, [next(verdicts) for _ in draft.swaps])
