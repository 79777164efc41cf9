"""Translates between the library's goals and TextAttack's goal functions, ours or stock."""

from typing import Any

from textattack.goal_functions import (
    ClassificationGoalFunction,
    GoalFunction,
    TargetedClassification,
    UntargetedClassification,
)

from textattack_bff.goals.base import Goal
from textattack_bff.goals.options import GoalOptions
from textattack_bff.goals.targeted import Targeted
from textattack_bff.goals.untargeted import Untargeted
from textattack_bff.plugin.attack.goal_function import (
    GuardEvasion,
    LogitGoalFunction,
    TargetedLogits,
    UntargetedLogits,
)
from textattack_bff.search.driver import DEFAULT_BUDGET
from textattack_bff.victim.base import Victim, VictimOptions
from textattack_bff.victim.functions.black_box import BlackBoxVictim
from textattack_bff.victim.kinds import victim_of


def is_ours(goal_function: GoalFunction) -> bool:
    """Tells whether it is exactly one of our three. A subclass may judge in its own way."""
    return type(goal_function) in (UntargetedLogits, TargetedLogits, GuardEvasion)


def goal_function_with(model: Any, options: GoalOptions, query_budget: float) -> LogitGoalFunction:
    """Returns the goal function that these settings choose."""
    if options.detect is not None:
        return GuardEvasion(
            model,
            detect=options.detect,
            threshold=options.threshold,
            combine=options.combine,
            query_budget=query_budget,
        )
    if options.target_class is not None:
        return TargetedLogits(model, target_class=options.target_class, query_budget=query_budget)
    return UntargetedLogits(model, query_budget=query_budget)


def goal_function_for(
    model: Any, goal: Goal, query_budget: float = DEFAULT_BUDGET
) -> LogitGoalFunction:
    """Returns the goal function of a goal that is chosen already."""
    goal_function = goal_function_with(model, goal.options(), query_budget)
    goal_function.goal = goal
    return goal_function


def goal_options_of(goal_function: GoalFunction) -> GoalOptions | None:
    """Returns the settings that give the same verdicts; None for a subclass or another goal."""
    if is_ours(goal_function):
        options: GoalOptions = goal_function.options
        return options
    if goal_function.maximizable or not goal_function.allow_skip:
        return None
    if type(goal_function) is TargetedClassification:
        return GoalOptions(target_class=goal_function.target_class)
    if type(goal_function) is UntargetedClassification and not goal_function.target_max_score:
        return GoalOptions()
    return None


def ranking_goal(goal_function: GoalFunction) -> Goal | None:
    """Returns the goal whose margins put texts in the order of this goal function's scores."""
    if is_ours(goal_function):
        goal: Goal = goal_function.goal
        return goal
    if type(goal_function) is TargetedClassification:
        return Targeted(goal_function.target_class)
    return Untargeted() if type(goal_function) is UntargetedClassification else None


def victim_behind(goal_function: GoalFunction) -> Victim:
    if isinstance(goal_function, LogitGoalFunction):
        return goal_function.victim
    if isinstance(goal_function, ClassificationGoalFunction):
        return victim_of(goal_function.model)
    # No classifier, so it is never asked: it only gives a search its mask token and tolerance.
    victim = BlackBoxVictim(goal_function.model, VictimOptions(), "model")
    victim.learn_from(goal_function.model)
    return victim
