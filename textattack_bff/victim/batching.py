"""How much work goes to the model at once."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import fmean
from typing import TypeVar

import numpy as np
import torch

from textattack_bff.errors import InputError

logger = logging.getLogger(__name__)

Item = TypeVar("Item")


def searches_at_once(texts: Iterable[Mapping[str, str]]) -> int:
    """Enough to fill batches, which takes more of short texts. A kill loses those in flight."""
    if torch.cuda.is_available():
        return 256
    characters = fmean(sum(map(len, columns.values())) + 1 for columns in texts)
    return max(16, min(128, round(12_000 / characters)))


class HalvingBatcher:
    def __init__(self, capacity: int) -> None:
        if capacity < 1:
            raise InputError(f"the batch size must be at least 1, not {capacity}")
        self.capacity = capacity

    def run(
        self,
        forward: Callable[[Sequence[Item]], np.ndarray],
        items: Sequence[Item],
        cost_each: int = 1,
    ) -> np.ndarray:
        outputs, done = [], 0
        while done < len(items):
            # Equal parts, so that no nearly empty batch is left over.
            parts = -(-(len(items) - done) // max(1, self.capacity // cost_each))
            batch = items[done : done - (done - len(items)) // parts]
            try:
                outputs.append(forward(batch))
                done += len(batch)
                continue
            except torch.OutOfMemoryError as error:
                if len(batch) == 1:
                    raise InputError("the GPU ran out of memory on a single text") from error
            # Outside the handler, whose traceback holds on to the failed batch's tensors.
            self.capacity = len(batch) // 2 * cost_each
            torch.cuda.empty_cache()
            logger.warning("Out of GPU memory: going on with batches of %d.", len(batch) // 2)
        return np.concatenate(outputs)
