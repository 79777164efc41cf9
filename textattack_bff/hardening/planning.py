"""Shares out the time: it times a few rows' attacks, and sets the budget by them."""

import logging
import math
from itertools import compress

from textattack_bff.errors import InputError, option
from textattack_bff.hardening.folder import FIRST_ROWS
from textattack_bff.hardening.job import Job
from textattack_bff.hardening.stages import Stage
from textattack_bff.search.driver import DEFAULT_BUDGET

logger = logging.getLogger(__name__)

# These are shares of the time limit. The report gets all that the others leave.
CHOOSING, TRAINING, WRITING = 0.08, 0.36, 0.02
_TIMING, _EXPECTED_FOR_THE_REPORT = 0.01, 0.36

_BUDGETS = (DEFAULT_BUDGET, 1024, 512, 256, 128, 64, 32, 16, 8)
_TIMED_BUDGET = 16
_MOST_TIMED_ROWS = 8
_COST_EXPONENT = 0.75
"""Time grows more slowly than the budget, since only a row that holds uses all of it."""
_REPORTED_STAGES = 2.25
"""The bare model costs far less than the other two, since it breaks early."""
_ROWS_FOR_A_CHOICE = 20


def plan_measuring(stage: Stage) -> None:
    """Records the budget and the choosing rows' spaces, unless a stopped run has done so."""
    job, record = stage.job, stage.job.folder.record
    given, limit = job.options.query_budget, job.options.time_limit
    if record.query_budget:
        return
    timed_budget = min(given or _TIMED_BUDGET, _TIMED_BUDGET)
    timed = _seconds_a_row(stage, timed_budget)

    def seconds(budget: int) -> dict[str, float]:
        return {name: t * (budget / timed_budget) ** _COST_EXPONENT for name, t in timed.items()}

    def leaves_enough_rows(budget: int) -> bool:
        rows = min(len(job.to_attack(job.sides.report)), budget / 2)
        needed = rows * _REPORTED_STAGES * sum(seconds(budget).values())
        return needed <= _EXPECTED_FOR_THE_REPORT * limit

    budget = given or next(filter(leaves_enough_rows, _BUDGETS), _BUDGETS[-1])
    costs = record.seconds_a_row = seconds(budget)
    # A few rows in every space would decide nothing. The first one listed is the main threat.
    rows = min(_ROWS_FOR_A_CHOICE, len(job.to_attack(job.sides.choose)))
    is_short = rows * sum(costs.values()) > CHOOSING * limit
    most = next(iter(costs.values())) if is_short else math.inf
    record.choosing_spaces = [name for name, cost in costs.items() if cost <= most]
    if (least := job.folder.seconds + least_seconds(job, choosing_stages=2)) > limit:
        lower = f", lower {option('query_budget')}" if given else ""
        raise InputError(
            f"{limit:g} seconds are too few to measure this model on even {FIRST_ROWS} rows; give "
            f"{option('time_limit')} at least {math.ceil(least / (1 - TRAINING)):,}{lower}, or "
            f"name fewer threats in {option('space')}"
        )
    record.query_budget = budget
    logger.info("Each attack gets %d queries.", budget)
    job.folder.save()


def least_seconds(job: Job, choosing_stages: int) -> float:
    """Estimates the shortest report, and the shortest choice for so many stages."""
    record = job.folder.record
    choosing = sum(record.seconds_a_row[name] for name in record.choosing_spaces)
    reporting = _REPORTED_STAGES * sum(record.seconds_a_row.values())
    return FIRST_ROWS * (choosing_stages * choosing + reporting)


def _seconds_a_row(stage: Stage, budget: int) -> dict[str, float]:
    job, ensembles = stage.job, stage.ensembles(budget)
    rows = job.to_attack([*compress(job.sides.choose, stage.answers("choose").right)])
    spent, count = dict.fromkeys(ensembles, 0.0), 0
    logger.info("Timing the attacks.")
    # The first row also pays for loading word lists, so it is not timed.
    first, rows = rows[:1], rows[1 : 1 + _MOST_TIMED_ROWS]
    for ensemble in ensembles.values():
        list(ensemble.results(first))
    while count < len(rows) and sum(spent.values()) <= _TIMING * job.options.time_limit:
        chunk = rows[count : max(1, 2 * count)]
        for name, ensemble in ensembles.items():
            started = job.folder.seconds
            list(ensemble.results(chunk))
            spent[name] += job.folder.seconds - started
        count += len(chunk)
    return {name: seconds / max(1, count) for name, seconds in spent.items()}
