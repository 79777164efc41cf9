"""Attacks on training examples, with the searches of a whole batch advanced together."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from textattack_bff.data.examples import Example
from textattack_bff.evaluation.ensemble import assess
from textattack_bff.evaluation.plan import make_plan
from textattack_bff.search.driver import example_rng
from textattack_bff.search.graph import Search, Verdict
from textattack_bff.search.interleave import interleave
from textattack_bff.search.on_space import Query, Target, verdicts
from textattack_bff.space.builder import SpaceBuilder
from textattack_bff.space.space import Space, model_input
from textattack_bff.victim.base import Victim


class Attempt(NamedTuple):
    columns: dict[str, str]
    """The best candidate, whether or not it fools the model."""
    was_correct: bool
    fooled: bool
    queries: int


class Adversary(Protocol):
    def attack(self, examples: Sequence[Example], occasion: int) -> list[Attempt]:
        """Against the weights as they are now. Another occasion draws other random numbers."""

    def count_robust(self, examples: Sequence[Example]) -> int: ...


@dataclass(frozen=True)
class BatchedAdversary:
    victim: Victim
    builder: SpaceBuilder
    column: str
    search: Search
    budget: int
    seed: int
    measuring_budget: int | None = None

    def attack(self, examples: Sequence[Example], occasion: int) -> list[Attempt]:
        if not examples:
            return []
        logits = self.victim.logits([model_input(example.columns) for example in examples])
        spaces = self.builder.spaces((example.columns for example in examples), self.column)
        tasks = (
            self._task(at, example, space, verdicts(logits[[at]], example.label)[0], occasion)
            for at, (example, space) in enumerate(zip(examples, spaces, strict=True))
        )
        found = dict(interleave(tasks, self.victim.answers, len(examples)))
        return [found[at] for at in range(len(examples))]

    def _task(
        self, place: int, example: Example, space: Space, root: Verdict, occasion: int
    ) -> Generator[list[Query], Any, tuple[int, Attempt]]:
        target = Target(self.victim.visible(space), example.label, root, self.victim.mask_token)
        rng = example_rng(self.seed, occasion, example.id)
        outcome = yield from target.attack(self.search, self.budget, rng, undo=False)
        columns = space.render(outcome.node)
        return place, Attempt(columns, not root.success, outcome.verdict.success, outcome.queries)

    def count_robust(self, examples: Sequence[Example]) -> int:
        """By the standard ensemble, since a model learns to fool the attack that it trains on."""
        plan = make_plan("standard", self.measuring_budget or self.budget, self.seed, compare=False)
        records = assess(examples, self.victim, self.builder, self.column, plan)
        return sum(record["status"] in ("proven", "unbroken") for record in records)
