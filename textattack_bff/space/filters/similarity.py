"""A swap keeps the meaning of its window, as a sentence encoder sees it (A.2, step 4)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from textattack_bff.space.filters.batched import BatchedFilter
from textattack_bff.space.models import full_encoder_name, load_encoder, model_identity
from textattack_bff.space.options import DEFAULT_ENCODER
from textattack_bff.space.words import Swap


@dataclass(frozen=True)
class SimilarityFilter(BatchedFilter):
    encoder: str = DEFAULT_ENCODER
    min_cosine: float = 0.955
    """The paper's 0.7 is `1 - arccos(cosine)` in its authors' code."""
    window: int = 15

    def models(self) -> set[str]:
        return {full_encoder_name(self.encoder)}

    def identity(self) -> object:
        return [model_identity(full_encoder_name(self.encoder)), self.min_cosine, self.window]

    def _accepts_batch(self, swaps: Sequence[Swap]) -> list[bool]:
        verdicts = [True] * len(swaps)
        # As in the authors' code, a text shorter than the window is not judged.
        judged = [index for index, swap in enumerate(swaps) if len(swap.text) >= self.window]
        if not judged:
            return verdicts
        windows = [swaps[index].window(self.window) for index in judged]
        texts = list(dict.fromkeys(text for window in windows for text in window[:2]))
        vectors = load_encoder(full_encoder_name(self.encoder))(texts)
        vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
        vector_of = dict(zip(texts, vectors, strict=True))
        for index, (original, swapped, _) in zip(judged, windows, strict=True):
            verdicts[index] = bool(vector_of[original] @ vector_of[swapped] >= self.min_cosine)
        return verdicts
