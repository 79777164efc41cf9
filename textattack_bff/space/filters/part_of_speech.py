"""A swap keeps the word's coarse part of speech (A.2, step 1)."""

from collections.abc import Sequence
from dataclasses import dataclass

from more_itertools import chunked

from textattack_bff.space.tagger import TAGGER, load_tagger, tagger_identity
from textattack_bff.space.words import Swap


@dataclass(frozen=True)
class PartOfSpeechFilter:
    window: int = 15

    def models(self) -> set[str]:
        return {TAGGER}

    def identity(self) -> object:
        return [tagger_identity(), self.window]

    def accepts(self, swaps: Sequence[Swap]) -> list[bool]:
        verdicts = []
        for chunk in chunked(swaps, 512):
            windows = [swap.window(self.window) for swap in chunk]
            texts = list(dict.fromkeys(text for window in windows for text in window[:2]))
            docs = dict(zip(texts, load_tagger().pipe(texts, batch_size=64), strict=True))
            for original, swapped, offset in windows:
                before, after = (
                    next((token.pos for token in docs[text] if token.idx + len(token) > offset), 0)
                    for text in (original, swapped)
                )
                verdicts.append(before == after)
        return verdicts
