"""A space whose swaps do not combine freely, since a rule judges the whole edited text."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from textattack_bff.space.space import ROOT, Node, Space, with_swap
from textattack_bff.text.words import SplitText, Swap

MAX_REFUSALS = 10
"""So many swaps refused in a row are taken to mean that a limit is reached."""
_MOST_LISTED = 100_000


class Steps(Protocol):
    """One example's ways from a version of its attacked column to the next."""

    def propose(self, text: SplitText) -> Iterable[Swap]:
        """Yields the swaps that are allowed in the original."""

    def allowed(self, text: str, start: int, end: int, replacements: Sequence[str]) -> list[str]:
        """Returns the replacements allowed in this span of a reached text, and reaches them."""

    def is_reached(self, text: str) -> bool: ...


@dataclass(frozen=True)
class ConstrainedSpace(Space):
    """A member is reached from the original by one allowed swap after another, in any order."""

    steps: Steps = field(kw_only=True, compare=False)

    def options(self, node: Node, position: int) -> Sequence[str]:
        return self._allowed(node, position, super().options(node, position))

    def random_option(self, node: Node, position: int, rng: random.Random) -> str | None:
        # Rules are costly, so they see one option at a time until one passes.
        words = super().options(node, position)
        shuffled = rng.sample(words, len(words))
        return next((word for word in shuffled if self._allowed(node, position, [word])), None)

    def assemble(self, swaps: Iterable[tuple[int, str]]) -> Node:
        node, refusals = ROOT, 0
        for position, word in swaps:
            room = self.room(node)
            if not room.swaps or refusals == MAX_REFUSALS:
                break
            if position in dict(node) or not room.fits(self.positions[position], word):
                continue
            if self._allowed(node, position, [word]):
                node, refusals = with_swap(node, position, word), 0
            else:
                refusals += 1
        return node

    def contains(self, node: Node) -> bool:
        return super().contains(node) and (self._is_reached(node) or self.assemble(node) == node)

    def size(self, at_most: int | None = None) -> int:
        """Counts the members if they are few enough to list, and else all the combinations.

        So a search that has tried this many members has always tried them all.
        """
        combinations = super().size(at_most)
        if combinations == at_most or combinations > _MOST_LISTED:
            return combinations
        listed, level = [], [ROOT]
        while level:
            listed += level
            children: set[Node] = set()
            for node in level:
                for at in self.open_positions(node):
                    words = self.positions[at].replacements
                    self._allowed(node, at, words)
                    children.update(with_swap(node, at, word) for word in words)
            level = sorted(children)
        return sum(map(self.contains, listed))

    def _is_reached(self, node: Node) -> bool:
        return self.steps.is_reached(self.render(node)[self.column])

    def _allowed(self, node: Node, position: int, words: Sequence[str]) -> list[str]:
        text = self.render(node)[self.column]
        if not self.steps.is_reached(text):
            return []
        start, end, *_ = self.positions[position]
        shift = sum(len(new) - len(self.positions[at].word) for at, new in node if at < position)
        return self.steps.allowed(text, start + shift, end + shift, words)
