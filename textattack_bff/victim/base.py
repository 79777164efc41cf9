"""What the searches need from a model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from textattack_bff.errors import InputError
from textattack_bff.space.space import ModelInput, Space


@dataclass
class Usage:
    """Running totals of what went through the model."""

    texts: int = 0
    tokens: int = 0
    padding: int = 0
    seconds: float = 0.0


class Victim(ABC):
    mask_token = "[UNK]"
    label_names: Sequence[str] | None = None
    """In class order, where the model has names for its classes."""

    def __init__(self) -> None:
        self.usage = Usage()

    def logits(self, inputs: Sequence[ModelInput]) -> np.ndarray:
        """One row of float64 for each input, with a column for each class."""
        logits = self._logits(inputs)
        if not np.isfinite(logits).all():
            text = inputs[int(np.isfinite(logits).all(axis=1).argmin())]
            raise InputError(f"the model answered NaN or infinity for {text!r:.80}")
        return logits

    @abstractmethod
    def _logits(self, inputs: Sequence[ModelInput]) -> np.ndarray: ...

    def visible(self, space: Space) -> Space:
        """The space without the positions that the model can never read."""
        return space

    def weights_digest(self) -> str | None:
        """A hash of all that decides the answers, where the model can be looked into."""
        return None
