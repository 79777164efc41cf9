"""Filters whose models can fill a GPU's memory."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain

from textattack_bff.devices import HalvingBatcher
from textattack_bff.space.words import Swap

_SWAPS_AT_ONCE = 2048


@dataclass(frozen=True)
class BatchedFilter(ABC):
    """Judges fewer swaps at once after the memory has run out."""

    _batcher: HalvingBatcher = field(
        default_factory=lambda: HalvingBatcher(_SWAPS_AT_ONCE),
        init=False,
        repr=False,
        compare=False,
    )

    def accepts(self, swaps: Sequence[Swap]) -> list[bool]:
        return list(chain.from_iterable(self._batcher.results(self._accepts_batch, swaps)))

    @abstractmethod
    def _accepts_batch(self, swaps: Sequence[Swap]) -> list[bool]: ...
