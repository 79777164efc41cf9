"""One chosen wrong class."""

from dataclasses import dataclass

from torch import Tensor

from textattack_bff.goals.base import Goal, lead


@dataclass(frozen=True)
class Targeted(Goal):
    target: int

    def applies_to(self, label: int) -> bool:
        return label != self.target

    def reached(self, logits: Tensor, label: int) -> Tensor:
        return self.decisions(logits) == self.target

    def margins(self, logits: Tensor, label: int) -> Tensor:
        return -lead(logits, self.target)

    def identity(self) -> dict[str, object]:
        return {"name": "targeted", "target": self.target}
