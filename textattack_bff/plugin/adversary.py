"""A TextAttack `Attack` as an adversary for training."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass

from textattack import Attack
from textattack.attack_results import FailedAttackResult, SkippedAttackResult
from textattack.goal_functions import UntargetedClassification

from textattack_bff.data.examples import Example
from textattack_bff.plugin.goal_function import UntargetedLogits
from textattack_bff.plugin.search_methods import DrivenSearch, runs_on_stored_space
from textattack_bff.plugin.texts import columns_of
from textattack_bff.training.adversary import Adversary, Attempt, BatchedAdversary
from textattack_bff.victim.base import Victim


def adversary_for(attack: Attack, victim: Victim, column: str, budget: int, seed: int) -> Adversary:
    """Batched only if every part is ours, so that no rule of the user's is ever dropped."""
    goal, search = attack.goal_function, attack.search_method
    plain_goal = type(goal) in (UntargetedLogits, UntargetedClassification) and not (
        goal.target_max_score or goal.maximizable
    )
    our_search = type(search).perform_search is DrivenSearch.perform_search
    if plain_goal and our_search and runs_on_stored_space(attack):
        builder = attack.transformation.builder
        own_seed = seed if search.seed is None else search.seed
        return BatchedAdversary(victim, builder, column, search.search, budget, own_seed)
    return SequentialAdversary(attack, budget)


@dataclass(frozen=True)
class SequentialAdversary:
    """Runs any attack, one example at a time. It draws from the global generators."""

    textattack_attack: Attack
    budget: int

    def attack(self, examples: Sequence[Example], occasion: int) -> list[Attempt]:
        attack = self.textattack_attack
        own_budget, attack.goal_function.query_budget = (
            attack.goal_function.query_budget,
            self.budget,
        )
        attempts = []
        try:
            for example in examples:
                # A skipped example leaves the model's answers cached, and the weights have moved.
                attack.clear_cache()
                result = attack.attack(OrderedDict(example.columns), example.label)
                best = result.perturbed_result
                correct = not isinstance(result, SkippedAttackResult)
                fooled = not isinstance(result, FailedAttackResult) and best.output != example.label
                attempts.append(
                    Attempt(columns_of(best.attacked_text), correct, fooled, result.num_queries)
                )
        finally:
            attack.goal_function.query_budget = own_budget
        return attempts

    def count_robust(self, examples: Sequence[Example]) -> int:
        return sum(not attempt.fooled for attempt in self.attack(examples, 0))
