"""One chosen wrong class."""

# NumPy types its arithmetic as Any.
# mypy: disable-error-code="no-any-return"

from dataclasses import dataclass

from textattack_bff.goals.base import Array, Goal, lead
from textattack_bff.goals.figures import GoalFigures, Tally, TargetFigures
from textattack_bff.goals.options import GoalOptions


@dataclass(frozen=True)
class Targeted(Goal):
    target: int

    skips_rows = True
    no_rows_to_attack = "every chosen row is in the {target_class} already"

    def applies_to(self, label: int) -> bool:
        return label != self.target

    def reached(self, logits: Array, label: int) -> Array:
        return self.decisions(logits) == self.target

    def margins(self, logits: Array, label: int) -> Array:
        return -lead(logits, self.target)

    def figures(self, tally: Tally) -> GoalFigures:
        return GoalFigures(target=TargetFigures.of(tally.class_names[self.target], tally.total))

    def options(self) -> GoalOptions:
        return GoalOptions(target_class=self.target)

    def identity(self) -> dict[str, object]:
        return {"name": "targeted", "target": self.target}
