"""The paper's goal: any wrong class."""

from dataclasses import dataclass

from textattack_bff.goals.base import Array, Goal, lead
from textattack_bff.goals.options import GoalOptions


@dataclass(frozen=True)
class Untargeted(Goal):
    def margins(self, logits: Array, label: int) -> Array:
        return lead(logits, label)

    def options(self) -> GoalOptions:
        return GoalOptions()

    def identity(self) -> dict[str, object]:
        return {"name": "untargeted"}
