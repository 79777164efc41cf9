"""Brings the `resume.pt` of an earlier release up to date, as plain dicts.

Release 0.1.0 wrote format 1. Release 0.2.0 wrote format 3, which is today's without the clock, the
starting model and the flags, and with other hashes of some spaces.
"""

from collections.abc import Callable, Iterable
from typing import Any

from textattack_bff.goals.untargeted import Untargeted
from textattack_bff.migrations.spaces import released_fingerprints
from textattack_bff.runs.identity import Identity, differences
from textattack_bff.space.builder import SpaceBuilder

_METHODS_OF_FORMAT_1 = {
    "ResumableTrainer": "plain",
    "OnlineAugmentTrainer": "online-augment",
    "FastOnlineTrainer": "online-fast",
    "OfflineAugmentTrainer": "offline-augment",
    "RandomAugmentTrainer": "random-augment",
    "FreeLBTrainer": "freelb",
}
_ADDED_SETTINGS = ("combine", "summed")
"""Stored hashes of an attack's parts lack these, so they count only where they are set."""


def upgrade_format_1(saved: dict[str, Any]) -> None:
    """Adds, in place, what format 1 left unsaid: it knew one goal, and always used the filters."""
    identity = saved["identity"]
    identity |= {"goal": Untargeted().identity(), "false_positive_rate": None, "no_labels": False}
    # It named the trainer's class in place of the method.
    trainer = identity.pop("method")
    if trainer in _METHODS_OF_FORMAT_1:
        identity |= {"method": _METHODS_OF_FORMAT_1[trainer], "trainer_subclass": None}
    else:
        identity["trainer_subclass"] = trainer
    if identity["search"]:
        identity["search"] = identity["search"].replace("(search):", "(steps):")
    # Later epochs are compared with the stored ones, so they are measured at the same budget.
    least_budget = 1000 if trainer == "FastOnlineTrainer" else 1
    identity["robust_eval_budget"] = max(least_budget, identity["query_budget_train"])
    identity["use_of_filters"] = True
    saved["start"] = {}
    saved["progress"]["totals"]["skipped_steps"] = 0.0
    for epoch in saved["progress"]["history"]:
        epoch["skipped_steps"] = 0


def changed_method_notice(format_version: int, method: str) -> str | None:
    """Returns what a user must know who resumes a method that has changed since its checkpoint."""
    if format_version > 3 or method != "online-fast":
        return None
    return (
        "An earlier release began this run, and online-fast has changed since. The remaining steps "
        "use today's loss and levelling, so the weights will be those of neither release."
    )


def with_todays_spaces(
    stored: Identity, builders: Iterable[SpaceBuilder], identify: Callable[[], Identity]
) -> Identity:
    """Returns the stored identity with today's hashes, if it has 0.2.0's of the same spaces.

    `identify` gives the parts of the current identity that hash the spaces of `builders`.
    """
    with released_fingerprints(builders):
        released = identify()
    return stored if differences(stored, released) else stored | identify()


def fields_as_released(fields: dict[str, Any]) -> dict[str, Any]:
    """Returns a dataclass's fields, from inside an attack, as stored checkpoints hashed them."""
    left_out = {name for name in _ADDED_SETTINGS if not fields.get(name)}
    return {name: value for name, value in fields.items() if name not in left_out}


def attributes_as_released(attributes: dict[str, Any]) -> dict[str, Any]:
    """Returns the attributes of one of an attack's parts as stored checkpoints hashed them."""
    left_out = {name for name in _ADDED_SETTINGS if attributes.get(name) is None}
    released = {name: value for name, value in attributes.items() if name not in left_out}
    # A method is hashed by its name, and ours did not yet override this one of TextAttack's.
    method = getattr(attributes.get("get_goal_results"), "__qualname__", None)
    if method == "LogitGoalFunction.get_results":
        released["get_goal_results"] = "GoalFunction.get_results"
    return released
