"""Attacks on training examples. Any training loop can use them: they know nothing of ours."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from textattack_bff.data.examples import Example
from textattack_bff.evaluation.ensemble import count_robust
from textattack_bff.goals.base import Goal
from textattack_bff.runs.searches import Attackable, start_searches
from textattack_bff.search.driver import NoAnswer, example_rng
from textattack_bff.search.graph import Asking, Search
from textattack_bff.search.interleave import interleave
from textattack_bff.space.builder import SpaceBuilder
from textattack_bff.victim.base import Victim


class Attempt(NamedTuple):
    columns: dict[str, str]
    """The best candidate, whether or not it fools the model."""
    attacked: bool
    """If not, the text is unchanged: the model was wrong already or answered NaN, or the goal
    leaves this label alone."""
    fooled: bool
    queries: int


class Adversary(Protocol):
    def attack(self, examples: Sequence[Example], step: int) -> list[Attempt]:
        """Against the weights as they are now. Each step draws other random numbers."""

    def count_robust(self, examples: Sequence[Example]) -> int: ...


@dataclass(frozen=True)
class BatchedAdversary:
    """Advances the searches of a whole batch together."""

    victim: Victim
    goal: Goal
    builder: SpaceBuilder
    column: str
    search: Search
    budget: int
    seed: int
    measuring_budget: int | None = None

    def attack(self, examples: Sequence[Example], step: int) -> list[Attempt]:
        if not examples:
            return []
        size = len(examples)
        started = start_searches(examples, self.victim, self.goal, self.builder, self.column, size)
        tasks = (self._task(place, each, step) for place, each in enumerate(started))
        found = dict(interleave(tasks, self.victim.answers, size))
        return [found[place] for place in range(size)]

    def _task(self, place: int, started: Attackable, step: int) -> Asking[tuple[int, Attempt]]:
        example, _, oracle = started
        unchanged = Attempt(example.columns, attacked=False, fooled=False, queries=1)
        if oracle is None:
            return place, unchanged
        rng = example_rng(self.seed, step, example.id)
        try:
            outcome = yield from oracle.attack(self.search, self.budget, rng, final=False)
        except NoAnswer:
            return place, unchanged
        columns = oracle.space.render(outcome.node)
        return place, Attempt(columns, True, outcome.verdict.success, outcome.queries)

    def count_robust(self, examples: Sequence[Example]) -> int:
        """By the standard ensemble, since a model learns to fool the attack that it trains on."""
        budget = self.measuring_budget or self.budget
        return count_robust(
            examples, self.victim, self.goal, self.builder, self.column, budget, self.seed
        )
