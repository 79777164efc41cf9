"""Attacks that are ready to run."""

from typing import Any, Literal

from textattack.attack_recipes import AttackRecipe
from typing_extensions import Unpack

from textattack_bff.plugin.goal_function import UntargetedLogits
from textattack_bff.plugin.results import WordSwapAttack
from textattack_bff.plugin.search_methods import (
    BFF,
    DrivenSearch,
    GeneticSearch,
    GradientSearch,
    RandomSearch,
    SurrogateSearch,
    TextFoolerSearch,
)
from textattack_bff.plugin.transformation import WordSwapStrict
from textattack_bff.search.driver import DEFAULT_BUDGET
from textattack_bff.space.options import SpaceKeywords


def strict_attack(
    model_wrapper: Any, search: DrivenSearch, query_budget: int, **space: Unpack[SpaceKeywords]
) -> WordSwapAttack:
    goal = UntargetedLogits(model_wrapper, query_budget=query_budget)
    attack = WordSwapAttack(goal, [], WordSwapStrict(**space), search)
    search.check_model()
    return attack


class BFFStrict(AttackRecipe):
    """BFF in the strict synonym space.

    Ivgi and Berant (2021), Achieving Model Robustness through Discrete Adversarial Training.
    `build` takes the options of `BFF` and of `WordSwapStrict`.
    """

    @staticmethod
    def build(
        model_wrapper: Any,
        *,
        query_budget: int = DEFAULT_BUDGET,
        beam_size: int = 1,
        backtracking: bool = True,
        probe: Literal["synonym", "mask"] = "synonym",
        seed: int | None = None,
        **space: Unpack[SpaceKeywords],
    ) -> WordSwapAttack:
        search = BFF(beam_size=beam_size, backtracking=backtracking, probe=probe, seed=seed)
        return strict_attack(model_wrapper, search, query_budget, **space)


class BFFNatural(AttackRecipe):
    """BFF among the strict space's swaps that are grammatical and keep the meaning.

    `build` takes the options of `BFFStrict`.
    """

    @staticmethod
    def build(model_wrapper: Any, **options: Any) -> WordSwapAttack:
        return BFFStrict.build(model_wrapper, **{"space": "natural", **options})


class _StrictRecipe(AttackRecipe):
    search_class: Any

    @classmethod
    def build(
        cls,
        model_wrapper: Any,
        *,
        query_budget: int = DEFAULT_BUDGET,
        seed: int | None = None,
        **space: Unpack[SpaceKeywords],
    ) -> WordSwapAttack:
        return strict_attack(model_wrapper, cls.search_class(seed=seed), query_budget, **space)


class TextFoolerStrict(_StrictRecipe):
    """TextFooler's search in the strict space: the paper's TxF."""

    search_class = TextFoolerSearch


class RandomStrict(_StrictRecipe):
    """Random sampling in the strict space."""

    search_class = RandomSearch


class GeneticStrict(_StrictRecipe):
    """The genetic attack of A.3 in the strict space."""

    search_class = GeneticSearch


class SurrogateStrict(_StrictRecipe):
    """The black-box surrogate search in the strict space."""

    search_class = SurrogateSearch


class GradientStrict(_StrictRecipe):
    """The white-box gradient search in the strict space."""

    search_class = GradientSearch
