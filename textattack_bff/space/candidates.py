"""A text's candidate swaps on their way through the filters."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress, groupby

from textattack_bff.space.filters.base import Filter
from textattack_bff.space.store import Entry
from textattack_bff.space.words import Swap

# More at once fill the models' batches better, and a kill loses more.
CANDIDATES_IN_FLIGHT = 600
TEXTS_IN_FLIGHT = 64


@dataclass
class Candidates:
    word_count: int
    swaps: list[Swap]
    """Those that no filter has refused yet, in the text's order."""
    removed: dict[str, int] = field(default_factory=dict)

    def keep(self, filter_name: str, verdicts: Iterable[bool]) -> None:
        kept = list(compress(self.swaps, verdicts))
        self.removed[filter_name] = len(self.swaps) - len(kept)
        self.swaps = kept

    def store_entry(self) -> Entry:
        by_span = groupby(self.swaps, lambda swap: (swap.start, swap.end))
        positions = [[*span, [swap.replacement for swap in swaps]] for span, swaps in by_span]
        return {"words": self.word_count, "positions": positions, "removed": self.removed}


def apply_filters(filters: Mapping[str, Filter], texts: Sequence[Candidates]) -> None:
    """Each filter sees all the texts' remaining swaps at once."""
    for name, each in filters.items():
        verdicts = iter(each.accepts([swap for text in texts for swap in text.swaps]))
        for text in texts:
            text.keep(name, [next(verdicts) for _ in text.swaps])
