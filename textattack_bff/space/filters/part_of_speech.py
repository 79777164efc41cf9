"""A swap keeps the word's coarse part of speech (A.2, step 1)."""

from collections.abc import Sequence
from dataclasses import dataclass

from more_itertools import chunked

from textattack_bff.space.filters.base import before_and_after
from textattack_bff.text.tagger import TAGGER, tagger_identity, tags_at
from textattack_bff.text.words import Swap


@dataclass(frozen=True)
class PartOfSpeechFilter:
    window: int = 15

    def models(self) -> set[str]:
        return {TAGGER}

    def identity(self) -> object:
        return [tagger_identity(), self.window]

    def accepts(self, swaps: Sequence[Swap]) -> list[bool]:
        return [
            before == after
            for chunk in chunked(swaps, 512)
            for before, after in before_and_after(chunk, self.window, tags_at, self)
        ]
