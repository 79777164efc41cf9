"""Tells a space about the model and the goal that it is used against."""

from collections.abc import Iterable, Sequence

import numpy as np

from textattack_bff.data.examples import Example
from textattack_bff.errors import DoesNotApply, InputError, first_line, option
from textattack_bff.goals.base import Goal
from textattack_bff.goals.figures import HARMLESS
from textattack_bff.runs.task import example_logits
from textattack_bff.space.space import model_input
from textattack_bff.space.target import Target
from textattack_bff.victim.base import KnownLogits, Victim


def target_of(
    victim: Victim, goal: Goal, columns: Iterable[str], known: KnownLogits | None = None
) -> Target:
    """Returns a target that asks the model only when a space needs it, and about no text twice.

    Args:
        victim: the model.
        goal: the goal of the attacks on it.
        columns: the names of an example's texts.
        known: answers to start from, to which the new ones are added.
    """
    names, answers = list(columns), KnownLogits() if known is None else known

    def logits_alone(texts: Sequence[str]) -> np.ndarray:
        alone = [Example(0, dict.fromkeys(names, text), HARMLESS) for text in texts]
        return example_logits(alone, victim, answers)

    def flags(texts: Sequence[str]) -> list[bool]:
        if not goal.detected:
            return [False] * len(texts)
        logits = logits_alone(texts)
        is_refused = np.isnan(logits).any(axis=1)
        return list((is_refused | (goal.decisions(logits) != HARMLESS)).tolist())

    def is_cut(text: str) -> bool:
        return victim.reading.is_cut(model_input({**dict.fromkeys(names, "."), names[-1]: text}))

    def check_takes(text: str) -> None:
        try:
            logits_alone([text])
        except InputError:
            raise
        # A user's function around a model that does not cut its input can raise anything.
        except Exception as error:
            raise DoesNotApply(
                f"the model fails on a text of {len(text):,} characters ({first_line(error)}); "
                f"give the longest that it takes as {option('max_input_length')}"
            ) from error

    return Target(bool(goal.detected), flags, victim.reading.max_length, is_cut, check_takes)
