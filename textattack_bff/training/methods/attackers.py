"""Attacks on training examples, as every trainer and `Adversary` run them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple, Protocol

import numpy as np
from more_itertools import map_reduce

from textattack_bff.data.examples import Example
from textattack_bff.evaluation.attacks.ensemble import Ensemble
from textattack_bff.evaluation.attacks.plan import make_plan
from textattack_bff.goals.base import Goal
from textattack_bff.goals.figures import HOLDING
from textattack_bff.runs.searches import Attackable, start_searches
from textattack_bff.search.driver import NoAnswer, example_rng
from textattack_bff.search.graph import Asking, GradientQuery, Query, Search
from textattack_bff.search.interleave import interleave
from textattack_bff.space.builder import SpaceBuilder
from textattack_bff.space.space import Space
from textattack_bff.training.methods.shielded import BehindShield, ShieldedEdits
from textattack_bff.training.methods.trainable_edits import TrainableEdits
from textattack_bff.victim.base import Victim


class Attempt(NamedTuple):
    """The outcome of attacking one training example."""

    columns: dict[str, str]
    """The best candidate, whether or not it fools the model."""
    attacked: bool
    """False if the model was wrong already or answered NaN, or if the goal skips this label."""
    fooled: bool
    queries: int


class Attacker(Protocol):
    """Makes adversarial examples to train on, and measures robustness."""

    @property
    def measures_with(self) -> str:
        """Names the attacks that `holding` runs, for the log."""

    def attack(self, examples: Sequence[Example], step: int) -> list[Attempt]:
        """Attacks the weights as they are now. Each step draws other random numbers."""

    def holding(self, examples: Sequence[Example]) -> list[bool]:
        """Returns, for each example, whether the model is right and stays so under attack."""


@dataclass(frozen=True)
class BatchedAttacker:
    """Advances the searches of a whole batch together."""

    victim: Victim
    goal: Goal
    builder: SpaceBuilder
    column: str
    search: Search
    budget: int
    seed: int
    text_weight: float = 0.0
    """It is set on every `GradientQuery` that the search makes."""

    @property
    def measures_with(self) -> str:
        return f"the standard attacks in the {self.builder.options.name} space"

    def attack(self, examples: Sequence[Example], step: int) -> list[Attempt]:
        if not examples:
            return []

        def to_search(example: Example, space: Space) -> Space:
            rng = example_rng(self.seed, "options", step, example.id)
            return self._edits.to_search(space, rng, self.budget)

        size = len(examples)
        started = start_searches(
            examples, self.victim, self.goal, self.builder, self.column, size, to_search
        )
        tasks = (self._task(place, start, step) for place, start in enumerate(started))
        attempts = dict(interleave(tasks, self._answers, size))
        return [attempts[place] for place in range(size)]

    @property
    def _edits(self) -> TrainableEdits:
        victim, name = self.victim, self.builder.options.name
        if isinstance(victim, BehindShield):
            return ShieldedEdits(victim, self.goal, name)
        return TrainableEdits(victim, name)

    def _answers(self, queries: Sequence[Query]) -> Iterable[np.ndarray]:
        widened = [
            query._replace(text_weight=self.text_weight)
            if isinstance(query, GradientQuery)
            else query
            for query in queries
        ]
        return self.victim.answers(widened)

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
        assert isinstance(oracle.space, Space)
        columns = self._edits.render(oracle.space, outcome.node)
        return place, Attempt(columns, True, outcome.verdict.success, outcome.queries)

    def holding(self, examples: Sequence[Example]) -> list[bool]:
        """Runs the standard preset, since a model learns to fool the attack that it trains on."""
        plan = make_plan("standard", self.budget, self.seed, compare=False)
        ensemble = Ensemble(self.victim, self.goal, self.builder, self.column, plan)
        held = {r.id for r in ensemble.results(examples) if r.counted_status in HOLDING}
        return [example.id in held for example in examples]


class GuardAttacker(BatchedAttacker):
    """Attacks the harmful texts, and gives the harmless ones random edits, with no query.

    A guard that saw typos only in harmful texts would learn to flag typos.
    """

    def attack(self, examples: Sequence[Example], step: int) -> list[Attempt]:
        attempts = super().attack(examples, step)
        harmless = [at for at, row in enumerate(examples) if not self.goal.applies_to(row.label)]
        spaces = self.builder.spaces((examples[at].columns for at in harmless), self.column)
        for at, space in zip(harmless, spaces, strict=True):
            rng = example_rng(self.seed, step, examples[at].id)
            drawn = self._edits.to_search(space, rng, self.budget)
            attempts[at] = attempts[at]._replace(columns=self._edits.random_variant(drawn, rng))
        return attempts


@dataclass(frozen=True)
class SeveralAttackers:
    """Has an attacker for each space. An example meets one a step, so all cost as much as one."""

    attackers: Sequence[Attacker]
    seed: int

    @property
    def measures_with(self) -> str:
        return ", and ".join(attacker.measures_with for attacker in self.attackers)

    def attack(self, examples: Sequence[Example], step: int) -> list[Attempt]:
        count = len(self.attackers)
        turns = [
            example_rng(self.seed, "space", step, example.id).sample(range(count), count)
            for example in examples
        ]
        attempts: dict[int, Attempt] = {}
        waiting = list(range(len(examples)))
        for _ in range(count):
            for number, places in map_reduce(waiting, lambda at: turns[at].pop()).items():
                outcomes = self.attackers[number].attack([examples[at] for at in places], step)
                attempts.update(zip(places, outcomes, strict=True))
            # Where a space had nothing to try, the next one gets its turn.
            waiting = [at for at in waiting if attempts[at].attacked and attempts[at].queries == 1]
        return [attempts[at] for at in range(len(examples))]

    def holding(self, examples: Sequence[Example]) -> list[bool]:
        """An example holds only if it holds in every space."""
        left = list(range(len(examples)))
        for attacker in self.attackers:
            left = list(compress(left, attacker.holding([examples[at] for at in left])))
        held = set(left)
        return [at in held for at in range(len(examples))]
