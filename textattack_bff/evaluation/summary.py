"""The figures of a run, added up one record at a time."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from scipy.stats import binomtest

from textattack_bff.evaluation.ensemble import STATUSES, Record
from textattack_bff.evaluation.informedness import Answers, informedness, is_guessing
from textattack_bff.evaluation.plan import Plan

_BUDGETS = (1, 10, 25, 50, 100, 200, 350, 500, 750, 1000, 1500, 2000, 5000, 10_000, 20_000, 50_000)
_MASKED_SHARE = 0.5
"""Gradients that clearly account for less of the successes than this are misleading."""


def interval(successes: int, trials: int) -> list[float]:
    """Wilson's 95% interval."""
    low, high = binomtest(successes, trials).proportion_ci(method="wilson")
    return [float(low), float(high)]


@dataclass
class _AttackTally:
    attacked: int = 0
    queries: int = 0
    broken_after: Counter[int] = field(default_factory=Counter)

    def figures(self, budget: int) -> dict[str, Any]:
        def share(count: int) -> float | None:
            return count / self.attacked if self.attacked else None

        return {
            "attacked": self.attacked,
            "broken": self.broken_after.total(),
            "success_rate": share(self.broken_after.total()),
            "mean_queries": share(self.queries),
            "success_by_budget": {
                str(limit): share(sum(n for q, n in self.broken_after.items() if q <= limit))
                for limit in [*(each for each in _BUDGETS if each < budget), budget]
            },
        }


def summarize(records: Iterable[Record], plan: Plan) -> dict[str, Any]:
    statuses: Counter[str] = Counter()
    tallies = {name: _AttackTally() for name in plan.attacks}
    empty_spaces, marks = 0, Counter[bool | None]()
    contest, answers = Counter[str](), Answers()
    for record in records:
        statuses[record["status"]] += 1
        answers[record["label"], record["prediction"]] += 1
        empty_spaces += record["replaceable_words"] == 0
        if record["status"] == "broken":
            marks[record["natural"]] += 1
            steps = [e["by_gradient"] for e in record["attacks"].values() if "by_gradient" in e]
            if steps:
                contest["gradient" if any(steps) else "black_box"] += 1
        for name, outcome in record["attacks"].items():
            tallies[name].attacked += 1
            tallies[name].queries += outcome["queries"]
            if outcome["stop_reason"] == "success":
                tallies[name].broken_after[outcome["queries"]] += 1
    examples, robust = statuses.total(), statuses["proven"] + statuses["unbroken"]
    return {
        "examples": examples,
        "accuracy": (robust + statuses["broken"]) / examples,
        "informedness": informedness(answers),
        "robust_accuracy": robust / examples,
        "robust_accuracy_ci": interval(robust, examples),
        "proven_robust": statuses["proven"] / examples,
        "statuses": {status: statuses[status] for status in STATUSES},
        "empty_spaces": empty_spaces,
        "broken_natural": None if marks[None] else marks[True],
        "broken_by": {kind: contest[kind] for kind in ("gradient", "black_box")},
        "attacks": {name: tally.figures(plan.query_budget) for name, tally in tallies.items()},
    }


def shows_marks(summary: dict[str, Any]) -> bool:
    """Whether the count of natural adversarial examples is known, and tells anything."""
    known = summary["broken_natural"] is not None
    return known and summary["space"] == "strict" and summary["statuses"]["broken"] > 0


def reasons_for_doubt(summary: dict[str, Any], classes: int, steady: bool) -> list[str]:
    """Why the robust accuracy should not be trusted, if there is a reason."""
    reasons = []
    if not steady:
        reasons.append(
            "The model's answers vary between calls, so a success may be luck and nothing is "
            "really proven. Turn off dropout and any other randomness."
        )
    if summary["accuracy"] < 1 / classes:
        reasons.append(
            f"Accuracy is {summary['accuracy']:.1%}, below chance ({1 / classes:.1%}). The labels "
            "may be swapped: check --label-names."
        )
    elif is_guessing(summary["informedness"]):
        reasons.append(
            "The model barely tells the classes apart. One that always gives the same answer "
            "cannot be attacked, so robust accuracy says little about it."
        )
    attacked = summary["examples"] - summary["statuses"]["misclassified"]
    if 2 * summary["empty_spaces"] > attacked:
        reasons.append(
            f"The space is empty for {summary['empty_spaces']} of {attacked} correctly classified "
            "examples, which count as robust untested. Check the language, --synonyms and "
            "--attack-column."
        )
    by_gradient, by_black_box = summary["broken_by"].values()
    if by_black_box and interval(by_gradient, by_gradient + by_black_box)[1] < _MASKED_SHARE:
        reasons.append(
            f"Black-box search broke {by_black_box} examples that steps by the gradient did not, "
            f"and those steps broke only {by_gradient}: a sign of masked gradients. Trust no "
            "figure from a gradient attack alone, and try a larger --query-budget."
        )
    return reasons
