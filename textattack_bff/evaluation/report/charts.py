"""What the report's charts show. Every coordinate is a share of its axis, from 0 to 1."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from textattack_bff.evaluation.report import statuses, wording
from textattack_bff.evaluation.results.summary import Summary
from textattack_bff.goals.figures import HARMFUL, HOLDING, REFUSED

_STATUS_ORDER = (*HOLDING, REFUSED, "broken", "misclassified")
"""In this order along a bar, its first part is as long as the main figure."""
_MOST_TICKS = 8


class Point(NamedTuple):
    x: float
    y: float
    label: str


class LineChart(NamedTuple):
    lines: dict[str, list[Point]]
    ticks: list[tuple[float, str]]


def status_names(summary: Summary) -> dict[str, str]:
    """Returns the statuses of a bar in their order, each by the name that people see."""
    return {statuses.shown(status, HARMFUL, summary): status for status in _STATUS_ORDER}


def status_shares(summary: Summary) -> dict[str, float]:
    """Returns each status's share of the examples that the main figure counts."""
    counts, names = summary.figures.judged_statuses, status_names(summary)
    return {name: counts[key] / counts.examples for name, key in names.items() if counts[key]}


def edits_chart(summary: Summary, edits: Mapping[str, Counter[int]]) -> LineChart:
    """Plots the main figure if only so many edits were allowed.

    `edits` counts each threat's broken examples by their number of swaps.
    """
    most = max((count for counts in edits.values() for count in counts), default=1)
    lines: dict[str, list[Point]] = {}
    # Not each threat's own, which in a stopped run may count more examples than `edits` does.
    judged = summary.figures.judged_statuses
    for name in wording.threats(summary):
        holding = judged.correct - judged[REFUSED]
        lines[name] = []
        for allowed in range(most + 1 if judged.examples else 0):
            holding -= edits[name][allowed]
            lines[name].append(Point(allowed / most, holding / judged.examples, str(allowed)))
    ticks = range(0, most + 1, math.ceil(most / _MOST_TICKS))
    return LineChart(lines, [(tick / most, str(tick)) for tick in ticks])


def budget_chart(summary: Summary) -> LineChart:
    """Plots each attack's success against its budget, on a logarithmic axis."""
    budget = summary.setup.query_budget

    def across(queries: int) -> float:
        return math.log(queries) / math.log(max(2, budget))

    lines = {
        name: [Point(across(int(q)), rate or 0, q) for q, rate in attack.success_by_budget.items()]
        for name, attack in summary.figures.attacks.items()
        if attack.attacked
    }
    # A power of ten just below the budget would run into it on a narrow screen.
    ticks = [10**power for power in range(9) if 10**power <= budget / 4] + [budget]
    return LineChart(lines, [(across(tick), f"{tick:,}") for tick in ticks])
