"""A swap keeps the meaning of its window, as a sentence encoder sees it (A.2, step 4)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from textattack_bff.onednn import has_fast_bfloat16
from textattack_bff.space.filters import DEFAULT_ENCODER
from textattack_bff.space.filters.base import BatchedFilter, before_and_after
from textattack_bff.space.filters.models import (
    Encoder,
    full_encoder_name,
    load_encoder,
    load_sentence_transformer,
    model_identity,
)
from textattack_bff.space.filters.rough_encoder import load_rough_encoder
from textattack_bff.text.words import Swap

ROUGH_MARGIN = 0.002
"""The most by which the rough encoder is taken to miss a cosine."""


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
        # As in the authors' code, a text shorter than the window is not judged.
        verdicts = {at: True for at, swap in enumerate(swaps) if len(swap.text) < self.window}
        encoders = self._encoders()
        while waiting := [at for at in range(len(swaps)) if at not in verdicts]:
            encode, margin = next(encoders)
            cosines = self.cosines([swaps[at] for at in waiting], encode)
            for at, cosine in zip(waiting, cosines, strict=True):
                is_in_doubt = abs(cosine - self.min_cosine) < margin
                if not is_in_doubt:
                    verdicts[at] = bool(cosine >= self.min_cosine)
        return [verdicts[at] for at in range(len(swaps))]

    def _encoders(self) -> Iterator[tuple[Encoder, float]]:
        """Yields the encoders to ask in turn, each with the margin that it leaves to the next."""
        name = full_encoder_name(self.encoder)
        # The margin is known only for the default encoder.
        if name == DEFAULT_ENCODER and has_fast_bfloat16(load_sentence_transformer(name).device):
            yield load_rough_encoder(), ROUGH_MARGIN
        yield load_encoder(name), 0.0

    def cosines(self, swaps: Sequence[Swap], encode: Encoder) -> list[np.float32]:
        """Returns how alike each swap's window is before and after the swap."""
        read = partial(_unit_vectors, encode)
        pairs = before_and_after(swaps, self.window, read, (self, encode))
        return [before @ after for before, after in pairs]


def _unit_vectors(encode: Encoder, places: list[tuple[str, int]]) -> list[np.ndarray]:
    texts = list(dict.fromkeys(text for text, _ in places))
    vector_of = dict(zip(texts, encode(texts), strict=True))
    return [vector_of[text] / max(1e-12, np.linalg.norm(vector_of[text])) for text, _ in places]
