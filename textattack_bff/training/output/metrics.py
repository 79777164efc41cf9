"""An epoch's figures, how they compare with the starting model's, and which epoch is the best."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from textattack_bff.goals.base import NO_DECISION, Goal
from textattack_bff.shares import SIGNIFICANCE, PairedChange, is_guessing

ACCURACY = "accuracy"
"""The share of all evaluation rows that the model gets right, which is measured for every goal."""


@dataclass
class Tally:
    """What one step, or the steps of an epoch, add up to over all processes."""

    loss: float = 0.0
    samples: float = 0.0
    correct: float = 0.0
    forward_passes: float = 0.0
    skipped_steps: float = 0.0
    attacked: float = 0.0
    fooled: float = 0.0
    queries: float = 0.0
    attack_seconds: float = 0.0
    model_seconds: float = 0.0
    seconds: float = 0.0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(**{name: amount + vars(other)[name] for name, amount in vars(self).items()})


class Measurement(NamedTuple):
    """How one set of weights does. All measurements of a run have their examples in one order."""

    answers: list[tuple[int, int]]
    """The label and the decision, for each evaluation example."""
    holding: list[bool]
    """Whether each attacked example held."""
    flags: dict[str, int] | None = None
    """How many evaluation examples are flagged as each class. Earlier releases counted none."""

    def outcomes(self, goal: Goal) -> dict[str, list[bool]]:
        """Returns, under each figure's name, the examples' outcomes whose mean is that figure."""
        outcomes = {ACCURACY: [label == decision for label, decision in self.answers]}
        outcomes[goal.figure] = [
            decision == label for label, decision in self.answers if goal.counts(label)
        ]
        if goal.cost_figure:
            outcomes[goal.cost_figure] = [
                decision not in (label, NO_DECISION)
                for label, decision in self.answers
                if not goal.counts(label)
            ]
        if self.holding:
            outcomes[goal.robust_figure] = self.holding
        return outcomes


class Change(NamedTuple):
    """A share's `PairedChange` since the starting model, as metrics.json and resume.pt hold it."""

    start: float
    change: float
    interval: list[float]
    gained: int
    lost: int
    p_value: float

    @staticmethod
    def between(before: Sequence[bool], after: Sequence[bool]) -> "Change":
        pair = PairedChange.between(before, after)
        start = pair.before / pair.examples
        return Change(start, pair.change, pair.interval, pair.gained, pair.lost, pair.p_value)


@dataclass(frozen=True)
class EpochMetrics:
    """What an epoch did, and how the weights at its end do on the evaluation set."""

    epoch: int
    steps: int
    loss: float
    train_accuracy: float
    shares: Mapping[str, float | None]
    """Accuracy and the goal's figures, by name. The robust one is None if nothing was attacked."""
    threshold: float | None
    informedness: float | None
    better: bool | None
    against_start: Mapping[str, Change] | None
    """This and `better` are None for an epoch of release 0.1.0, which measured no start."""
    flags: Mapping[str, Mapping[str, int]] | None
    """Each class's flags at the `start` and `now`. It is None for an earlier release's epoch."""
    attack_success: float | None
    samples: int
    forward_passes: int
    queries: int
    skipped_steps: int
    attack_seconds: float
    model_seconds: float
    seconds: float

    def as_json(self, shown_names: Mapping[str, str] | None = None) -> dict[str, Any]:
        """Returns the flat dict that users get, with the figures in `shown_names` renamed."""
        names = shown_names or {}
        flat: dict[str, Any] = {}
        for name, value in vars(self).items():
            if name == "shares":
                flat |= value
            elif value is not None or name not in _ONLY_IF_KNOWN:
                flat[name] = value
        if self.against_start is not None:
            changes = self.against_start.items()
            flat["against_start"] = {names.get(name, name): c._asdict() for name, c in changes}
        return {names.get(name, name): value for name, value in flat.items()}

    @staticmethod
    def from_json(flat: Mapping[str, Any]) -> "EpochMetrics":
        """Reads what `as_json` gave with no figure renamed."""
        known = {field.name for field in fields(EpochMetrics)}
        values: dict[str, Any] = dict.fromkeys(_ONLY_IF_KNOWN)
        values |= {name: value for name, value in flat.items() if name in known}
        values["shares"] = {name: value for name, value in flat.items() if name not in known}
        if changes := values["against_start"]:
            values["against_start"] = {name: Change(**change) for name, change in changes.items()}
        return EpochMetrics(**values)


_ONLY_IF_KNOWN = ("threshold", "better", "against_start", "flags")


def aimed_figure(changes: Mapping[str, Change], goal: Goal) -> str:
    """Returns the name of the figure that the run is to raise."""
    return goal.robust_figure if goal.robust_figure in changes else ACCURACY


def has_gained(changes: Mapping[str, Change], goal: Goal, epochs: int) -> bool:
    """Each epoch is another chance to be lucky, so the epochs share the significance level."""
    aimed = changes[aimed_figure(changes, goal)]
    return aimed.change > 0 and aimed.p_value < SIGNIFICANCE / epochs


def worsened_figure(changes: Mapping[str, Change], goal: Goal) -> str | None:
    """Returns the name of the figure on unchanged texts that is significantly worse, if one is."""
    name, worse = (goal.cost_figure, 1) if goal.cost_figure else (ACCURACY, -1)
    clean = changes[name]
    return name if clean.change * worse > 0 and clean.p_value < SIGNIFICANCE else None


def best_epoch(history: Sequence[EpochMetrics], goal: Goal) -> EpochMetrics:
    """Chooses among the epochs that beat the starting model, if any does. The first wins a tie."""
    # If some epoch was not measured against the start, none is ruled out.
    all_measured = all(epoch.better is not None for epoch in history)
    better = [epoch for epoch in history if all_measured and epoch.better]
    return max(better or history, key=lambda epoch: _merit(epoch, goal))


def _merit(epoch: EpochMetrics, goal: Goal) -> tuple[float, ...]:
    """Ranks by the robust figure. Guessing comes last, since nothing breaks a constant answer."""
    useful = not is_guessing(epoch.informedness)
    robust = epoch.shares[goal.robust_figure] if useful else None
    if not goal.cost_figure:
        return useful, robust or 0, epoch.shares[ACCURACY] or 0
    # Flagging more texts raises a guard's robust recall and its false positives alike.
    cost = epoch.shares[goal.cost_figure] or 0
    return cost < 1, useful, 0 if robust is None else robust - cost, epoch.informedness or 0
