"""A space as a graph whose swaps are judged only when a search is about to use them."""

import random
from collections.abc import Iterable, Sequence
from itertools import islice

from textattack_bff.space.candidates import Candidates, Choice
from textattack_bff.space.space import Node, Site, Space

LEAST_WORDS = 60
"""In a shorter text perplexity refuses many swaps, and one large call of it is cheaper."""
_LATE_FILTERS = ("perplexity",)
"""In a longer one these refuse few swaps and cost much for even one: they judge only a success."""
_AT_ONCE = 8
"""Each call of a filter has a fixed cost, so the next likeliest swaps go along. More would be
judged for nothing, since most searches end early."""


class OnDemandSpace:
    """The graph of one search. A node has passed the early filters, and `contains` asks the rest.

    `unjudged` is the candidates' own, or the part of it that a model can read.
    """

    def __init__(self, candidates: Candidates, unjudged: Space) -> None:
        self.candidates, self._unjudged = candidates, unjudged
        self._early = [name for name in candidates.filters if name not in _LATE_FILTERS]
        # Only what this search has met, so that verdicts from elsewhere cannot change its course.
        self._allowed: dict[Choice, bool] = {}

    def open_positions(self, node: Node) -> list[int]:
        return self._unjudged.open_positions(node)

    def options(self, node: Node, position: int) -> Sequence[str]:
        words = self._unjudged.options(node, position)
        if any((position, word) not in self._allowed for word in words):
            # A search that lists one position's options goes on to list them all.
            positions = enumerate(self._unjudged.positions)
            self._screen([(at, word) for at, place in positions for word in place.replacements])
        return [word for word in words if self._allowed[position, word]]

    def random_option(self, node: Node, position: int, rng: random.Random) -> str | None:
        words = self.options(node, position)
        return rng.choice(words) if words else None

    def assemble(self, swaps: Iterable[Choice]) -> Node:
        ranked, allowed = list(swaps), self._allowed
        while True:
            node = self._unjudged.assemble(swap for swap in ranked if allowed.get(swap, True))
            if not (unknown := [swap for swap in node if swap not in allowed]):
                return node
            # A position that has its swap needs no other.
            passed_over = {*unknown, *allowed}
            filled = {at for at, word in node if (at, word) in allowed}
            following = (s for s in ranked if s not in passed_over and s[0] not in filled)
            self._screen([*unknown, *islice(following, max(0, _AT_ONCE - len(unknown)))])

    def locate(self, node: Node) -> tuple[dict[str, str], list[Site]]:
        return self._unjudged.locate(node)

    def render(self, node: Node, mask: str = "[UNK]") -> dict[str, str]:
        return self._unjudged.render(node, mask)

    def contains(self, node: Node) -> bool:
        """A swap that is refused here is struck out, and `assemble` passes over it from then on."""
        if not self._unjudged.contains(node):
            return False
        self._screen(node, list(self.candidates.filters))
        return all(self._allowed[swap] for swap in node)

    def has_withdrawn(self, node: Node) -> bool:
        return not all(self._allowed[swap] for swap in node)

    def _screen(self, choices: Sequence[Choice], names: Sequence[str] | None = None) -> None:
        candidates, names = self.candidates, self._early if names is None else names
        candidates.judge(
            [choice for choice in choices if candidates.verdict(choice, names) is None], names
        )
        for choice in choices:
            passes = bool(candidates.verdict(choice, names))
            self._allowed[choice] = passes and self._allowed.get(choice, True)
