"""Turns the logits of a text's parts into the one row that a guard's shield answers with."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from textattack_bff.errors import InputError

SMALLEST_PROBABILITY = float(np.finfo(np.float64).tiny)
_CERTAIN = -np.log(SMALLEST_PROBABILITY)


@dataclass(frozen=True)
class Head:
    """A model's classes, and those among them that flag a text."""

    names: Sequence[str]
    multi_label: bool
    detected: tuple[int, ...] = ()

    @staticmethod
    def of(names: Sequence[str], multi_label: bool, detect: Sequence[str | int]) -> "Head":
        detected = tuple(sorted({_number(name, names) for name in detect}))
        if len(detected) == len(names) and not multi_label:
            raise InputError("the shield's detect names every class, so no text could pass")
        return Head(names, multi_label, detected)

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        if self.multi_label:
            return np.asarray(np.exp(-np.logaddexp(0, -logits)))
        return np.asarray(np.exp(logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)))

    def log_odds(self, logits: np.ndarray) -> np.ndarray:
        """Returns each row's log-odds of a flag. In a softmax the detected classes add up."""
        flagging = logits[:, self._is_detected]
        if self.multi_label:
            return np.asarray(flagging.max(axis=1))
        passing = np.logaddexp.reduce(logits[:, ~self._is_detected], axis=1)
        return np.asarray(np.logaddexp.reduce(flagging, axis=1) - passing)

    def discounted(self, logits: np.ndarray, discounts: Sequence[float]) -> np.ndarray:
        return np.asarray(logits - np.outer(discounts, self._is_detected))

    def certain_flag(self) -> np.ndarray:
        """Returns logits that flag a text at any threshold."""
        logits = np.full(len(self.names), -_CERTAIN)
        logits[list(self.detected) if self.multi_label else self.detected[0]] = _CERTAIN
        return logits

    def worst(self, logits: np.ndarray) -> np.ndarray:
        """Returns one row that is flagged, at any threshold, exactly if one of these rows is."""
        worst: np.ndarray = logits[self.log_odds(logits).argmax()]
        if self.multi_label:
            return np.where(self._is_detected, logits.max(axis=0), worst)
        return worst if len(self.detected) == 1 else self._with_highest_class(worst, logits)

    @property
    def _is_detected(self) -> np.ndarray:
        return np.bincount(self.detected, minlength=len(self.names)).astype(bool)

    def _with_highest_class(self, worst: np.ndarray, logits: np.ndarray) -> np.ndarray:
        """Raises one detected class to the highest that any has in any row, and keeps their sum.

        The row then suits both a caller who adds those classes up and one who takes each alone.
        """
        scores, result = self.probabilities(logits), self.probabilities(worst)
        # A score near 1 has lost its digits, and the sum of its rivals has not.
        rivals = scores @ (1 - np.eye(len(self.names)))
        flagging = np.where(self._is_detected, rivals, np.inf)
        row, top = np.unravel_index(flagging.argmin(), flagging.shape)
        others = self._is_detected & (np.arange(len(self.names)) != top)
        if np.array_equal(logits[row], worst):
            return worst
        left = max(0, rivals[row, top] - result[~self._is_detected].sum())
        result[others] *= min(1, left / max(result[others].sum(), SMALLEST_PROBABILITY))
        result[top] = scores[row, top]
        return np.asarray(np.log(result.clip(SMALLEST_PROBABILITY)))


def _number(wanted: str | int, names: Sequence[str]) -> int:
    """A name comes before an index, in any letter case. An int is always an index."""
    indices = [str(at) for at in range(len(names))]
    by_name = [] if isinstance(wanted, int) else [[name.casefold() for name in names]]
    for spellings in (*by_name, indices, [f"label_{index}" for index in indices]):
        if str(wanted).casefold() in spellings:
            return spellings.index(str(wanted).casefold())
    raise InputError(f"the shield detects {wanted!r}, which is not among the classes {list(names)}")
