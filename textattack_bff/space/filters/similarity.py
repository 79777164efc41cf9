"""A swap keeps the meaning of its window, as a sentence encoder sees it (A.2, step 4)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from more_itertools import chunked

from textattack_bff.space.models import DEFAULT_ENCODER, load_encoder, model_identity
from textattack_bff.space.words import Swap


@dataclass(frozen=True)
class SimilarityFilter:
    encoder: str = DEFAULT_ENCODER
    min_cosine: float = 0.955
    """The paper's 0.7 is `1 - arccos(cosine)` in its authors' code."""
    window: int = 15

    def identity(self) -> object:
        return [model_identity(self.encoder), self.min_cosine, self.window]

    def accepts(self, swaps: Sequence[Swap]) -> list[bool]:
        verdicts = [True] * len(swaps)
        # As in the authors' code, a text shorter than the window is not judged.
        judged = [index for index, swap in enumerate(swaps) if len(swap.text) >= self.window]
        for chunk in chunked(judged, 1024):
            windows = [swaps[index].window(self.window) for index in chunk]
            texts = list(dict.fromkeys(text for window in windows for text in window[:2]))
            vectors = load_encoder(self.encoder)(texts)
            vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
            vector_of = dict(zip(texts, vectors, strict=True))
            for index, (original, swapped, _) in zip(chunk, windows, strict=True):
                verdicts[index] = bool(vector_of[original] @ vector_of[swapped] >= self.min_cosine)
        return verdicts
