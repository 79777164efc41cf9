"""What searches, gradients, training and reports ask of a goal."""

# NumPy types its arithmetic as Any.
# mypy: disable-error-code="no-any-return"

from abc import ABC, abstractmethod
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

import numpy as np

from textattack_bff.goals.figures import GoalFigures, Tally
from textattack_bff.goals.options import GoalOptions

if TYPE_CHECKING:
    from torch import Tensor

NO_DECISION = -1
"""Stands for the decision on a text that the model answers with NaN. It matches no label."""

Array = TypeVar("Array", np.ndarray, "Tensor")
"""A model's answers are judged as NumPy's arrays. Gradients and training need torch's tensors."""

ClassLoss = Callable[["Tensor", "Tensor"], "Tensor"]
"""Gives a loss for each text, from its logits and its class."""


class Goal(ABC):
    """Says what fools a model, which rows count, what the figures are called, and what to learn.

    It reads logits, which have a row for each text and a column for each of the model's classes.
    A label is one of the goal's `decisions`: a class index, or for a guard 1 (harmful) or 0.
    """

    figure: ClassVar[str] = "accuracy"
    """The name of the share of the counted rows that the model gets right as they are."""
    cost_figure: ClassVar[str | None] = None
    """The name of the share of the other rows that it gets wrong, if there are other rows."""
    skips_rows: ClassVar[bool] = False
    """Whether there are labels whose rows it does not attack."""
    no_rows_to_attack: ClassVar[str] = ""
    """Why nothing can be attacked, if it skips every row. Its fields are settings' names."""

    @property
    def robust_figure(self) -> str:
        return f"robust_{self.figure}"

    @property
    def detected(self) -> tuple[int, ...]:
        """The classes that flag a text. Only a guard has any."""
        return ()

    def applies_to(self, label: int) -> bool:
        """Whether a text with this label is attacked at all."""
        return True

    def counts(self, label: int) -> bool:
        """Whether a text with this label is in `figure` and `robust_figure`."""
        return True

    def label_of_class(self, number: int) -> int:
        """Returns the label of a text that belongs to this class of the model."""
        return number

    def label_names(self, class_names: list[str], labelled: bool) -> list[str]:
        """Returns a name for each label. Unless `labelled`, they are the model's own answers."""
        return class_names

    def decisions(self, logits: Array) -> Array:
        """Returns what the model answers for each text."""
        return logits.argmax(1)

    def checked_decisions(self, logits: "Tensor") -> "Tensor":
        """Returns the decisions in full precision, with `NO_DECISION` for a row of NaN."""
        exact = logits.detach().cpu().double()
        return self.decisions(exact).masked_fill(exact.isnan().any(dim=1), NO_DECISION)

    def reached(self, logits: Array, label: int) -> Array:
        """Returns whether each text fools the model."""
        return self.decisions(logits) != label

    @abstractmethod
    def margins(self, logits: Array, label: int) -> Array:
        """Returns how far each text is from fooling the model, which it does below 0.

        A tensor's result is differentiable.
        """

    def losses(self, logits: "Tensor", labels: "Tensor", class_loss: ClassLoss) -> "Tensor":
        """Returns what training minimizes, for each text."""
        return class_loss(logits, labels)

    def figures(self, tally: Tally) -> GoalFigures:
        """Returns the figures that only this goal has."""
        return GoalFigures()

    def with_threshold(self, threshold: float | None) -> Self:
        """Returns this goal at another threshold. A goal that has none stays as it is."""
        return self

    def calibrated(self, harmless_logits: np.ndarray, rate: float) -> Self:
        """Returns this goal at the lowest threshold that flags at most this share of the texts."""
        return self

    @abstractmethod
    def options(self) -> GoalOptions:
        """Returns the settings that choose this goal, with its classes by number."""

    @abstractmethod
    def identity(self) -> dict[str, object]:
        """Returns all that decides its verdicts, as JSON."""


def lead(logits: Array, index: int) -> Array:
    """Returns how far a class's logit lies above the best of the others.

    With two classes this is the class's log-odds. Unlike a probability it never saturates, and
    scaling the logits leaves its order as it is, with any number of classes.
    """
    return logits[:, index] - highest(rivals(logits, index))


def rivals(logits: Array, index: int) -> Array:
    """Returns the logits of every class but this one."""
    return library_of(logits).hstack([logits[:, :index], logits[:, index + 1 :]])


def highest(logits: Array) -> Array:
    """Returns each row's highest value."""
    return library_of(logits).amax(logits, 1)


def log_sum_exp(logits: Array) -> Array:
    """Returns each row's classes as one: the logarithm of the sum of their exponentials."""
    library, top = library_of(logits), highest(logits)
    return top + library.log(library.exp(logits - top[:, None]).sum(1))


def library_of(logits: Array) -> Any:
    """Returns NumPy or torch. The functions that goals use have the same names in both."""
    return np if isinstance(logits, np.ndarray) else import_module("torch")
