"""Any callable from a list of texts to scores, such as a TextAttack model wrapper."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from textattack_bff.errors import InputError
from textattack_bff.space.space import ModelInput
from textattack_bff.victim.base import Victim
from textattack_bff.victim.batching import HalvingBatcher

_SMALLEST_PROBABILITY = np.finfo(np.float64).tiny


class BlackBoxVictim(Victim):
    def __init__(self, predict: Callable[[list[ModelInput]], Any], batch_size: int = 32) -> None:
        super().__init__()
        self._predict = predict
        self._batcher = HalvingBatcher(batch_size)
        self._gives_probabilities = True

    def _logits(self, inputs: Sequence[ModelInput]) -> np.ndarray:
        scores = self._batcher.run(self._scores, inputs)
        # One answer that is not a distribution settles it for good: [[3, -2]] sums to 1 too.
        if (scores < 0).any() or not np.allclose(scores.sum(axis=1), 1, atol=0.01):
            self._gives_probabilities = False
        return np.log(scores.clip(_SMALLEST_PROBABILITY)) if self._gives_probabilities else scores

    def _scores(self, batch: Sequence[ModelInput]) -> np.ndarray:
        with torch.no_grad():
            started = time.perf_counter()
            answer = self._predict(list(batch))
        self.usage.seconds += time.perf_counter() - started
        self.usage.texts += len(batch)
        if isinstance(answer, torch.Tensor):
            answer = answer.detach().cpu().double().numpy()
        scores = np.asarray(answer)
        numeric = scores.dtype.kind in "biuf"
        if not numeric or scores.ndim != 2 or len(scores) != len(batch) or scores.shape[1] < 2:
            raise InputError(
                "the model must return a logit or a probability for each class of each text; "
                f"for {len(batch)} text(s) it returned {scores.dtype} of shape {scores.shape}"
            )
        return scores.astype(np.float64)
