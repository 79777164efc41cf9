"""What the searches need from a model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from textattack_bff.errors import InputError
from textattack_bff.search.queries import GradientQuery, Query
from textattack_bff.space.space import ModelInput, Site, Space


@dataclass
class Usage:
    """Running totals of what went through the model."""

    texts: int = 0
    tokens: int = 0
    padding: int = 0
    seconds: float = 0.0


class NoGradients(InputError):
    def __init__(self, cause: str) -> None:
        super().__init__(
            "the gradient search needs a Hugging Face classifier's gradients, and "
            f"{cause}; use the surrogate search instead"
        )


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

    def answers(self, queries: Sequence[Query]) -> list[np.ndarray]:
        """For each query, a text's logits or the effects that a gradient query asks for."""
        texts = [each for each in queries if not isinstance(each, GradientQuery)]
        slopes = [each for each in queries if isinstance(each, GradientQuery)]
        logits = iter(self.logits(texts) if texts else ())
        effects = iter(self.swap_effects(slopes) if slopes else ())
        return [next(effects if isinstance(each, GradientQuery) else logits) for each in queries]

    def swap_effects(self, queries: Sequence[GradientQuery]) -> list[np.ndarray]:
        raise NoGradients("this model is only called, as a black box")

    @cached_property
    def _no_gradients(self) -> NoGradients | None:
        try:
            self.swap_effects([GradientQuery({"text": "a"}, [Site("text", 0, 1, ("a", "the"))], 0)])
        except NoGradients as error:
            return error
        return None

    def check_gradients(self) -> None:
        """Raises `NoGradients` where the gradient search cannot run."""
        if self._no_gradients:
            raise self._no_gradients

    def has_gradients(self) -> bool:
        return self._no_gradients is None

    @abstractmethod
    def _logits(self, inputs: Sequence[ModelInput]) -> np.ndarray: ...

    def visible(self, space: Space) -> Space:
        """The space without the positions that the model can never read."""
        return space

    def weights_digest(self) -> str | None:
        """A hash of all that decides the answers, where the model can be looked into."""
        return None
