"""What searches, gradients, training and reports ask of a goal."""

from abc import ABC, abstractmethod

from torch import Tensor


class Goal(ABC):
    """Reads logits, which have a row for each text and a column for each of the model's classes.

    A label is one of the goal's `decisions`: a class index, or for a guard 1 (harmful) or 0.
    """

    def decisions(self, logits: Tensor) -> Tensor:
        """What the model answers for each text."""
        return logits.argmax(dim=1)

    def applies_to(self, label: int) -> bool:
        """Whether a text with this label is attacked at all."""
        return True

    def reached(self, logits: Tensor, label: int) -> Tensor:
        """Whether each text fools the model."""
        return self.decisions(logits) != label

    @abstractmethod
    def margins(self, logits: Tensor, label: int) -> Tensor:
        """How far each text is from fooling the model, which it does below 0. Differentiable."""

    @abstractmethod
    def identity(self) -> dict[str, object]:
        """All that decides its verdicts, as JSON."""


def lead(logits: Tensor, index: int) -> Tensor:
    """How far a class's logit lies above the best of the others.

    With two classes this is the class's log-odds. Unlike a probability it never saturates, and
    scaling the logits leaves its order as it is, with any number of classes.
    """
    return logits[:, index] - rivals(logits, index).amax(dim=1)


def rivals(logits: Tensor, index: int) -> Tensor:
    """The logits of the other classes."""
    others = logits.clone()
    others[:, index] = float("-inf")
    return others
