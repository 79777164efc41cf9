"""Attacks that are ready to run."""

from collections.abc import Collection, Sequence
from typing import Any, Literal, Unpack

from textattack.attack_recipes import AttackRecipe

from textattack_bff.errors import InputError, check_keywords
from textattack_bff.goals.options import GoalKeywords, GoalOptions
from textattack_bff.plugin.attack.attack import WordSwapAttack
from textattack_bff.plugin.attack.goals import goal_function_with
from textattack_bff.plugin.attack.search_methods import (
    BFF,
    DrivenSearch,
    GeneticSearch,
    GradientSearch,
    LabelOnlySearch,
    RandomSearch,
    SurrogateSearch,
    TextFoolerSearch,
)
from textattack_bff.plugin.attack.transformation import (
    SPACE_KEYWORDS,
    TRANSFORMATIONS,
    WordSwapStrict,
)
from textattack_bff.plugin.wrappers import as_wrapper
from textattack_bff.search.driver import DEFAULT_BUDGET
from textattack_bff.space.options import SpaceKeywords

_GOAL_KEYWORDS = "target_class", "detect", "threshold", "combine"
_OTHER_KEYWORDS = "query_budget", "seed", "label_names"
_BFF_KEYWORDS = "beam_size", "backtracking", "probe"


class AttackKeywords(SpaceKeywords, GoalKeywords, total=False):
    """Lists the keywords that every recipe takes beside its search's settings."""

    label_names: Sequence[str] | None
    """A zero-shot pipeline's candidate labels, or the order of scores that come by name."""


class BFFStrict(AttackRecipe):
    """Runs BFF in the strict synonym space.

    Ivgi and Berant (2021), Achieving Model Robustness through Discrete Adversarial Training.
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
        **keywords: Unpack[AttackKeywords],
    ) -> WordSwapAttack:
        """Builds the attack on a model.

        Args:
            model_wrapper: a TextAttack wrapper, or any model that `evaluate_robustness` takes.
            query_budget: the most queries for each example.
            beam_size: as for `BFF`.
            backtracking: as for `BFF`.
            probe: as for `BFF`.
            seed: fixes the search's draws. By default it follows PyTorch's seed.
            **keywords: the options of `WordSwapStrict`; `label_names`; and `target_class`, or
                `detect` with `threshold` and `combine`.
        """
        _check_recipe_keywords(keywords, _BFF_KEYWORDS)
        search = BFF(beam_size=beam_size, backtracking=backtracking, probe=probe, seed=seed)
        return strict_attack(model_wrapper, search, query_budget, **keywords)


class _BFFInSpace(AttackRecipe):
    space: str

    @classmethod
    def build(cls, model_wrapper: Any, **options: Any) -> WordSwapAttack:
        """Builds the attack, from the arguments of `BFFStrict.build`."""
        return BFFStrict.build(model_wrapper, **{"space": cls.space, **options})


class BFFNatural(_BFFInSpace):
    """Runs BFF among the synonyms that are grammatical and keep the meaning."""

    space = "natural"


class BFFTypos(_BFFInSpace):
    """Runs BFF among typos: one slip in each of a few words."""

    space = "typos"


class BFFDisguise(_BFFInSpace):
    """Runs BFF among spellings that a person reads as the same word."""

    space = "disguise"


class BFFAppended(_BFFInSpace):
    """Runs BFF among a few neutral words after the unchanged text."""

    space = "appended"


class BFFCharacters(_BFFInSpace):
    """Runs BFF among edits of any character, and split or joined words."""

    space = "characters"


class BFFRestyled(_BFFInSpace):
    """Runs BFF among the styles in which the whole text can be written."""

    space = "restyled"


class BFFPadding(_BFFInSpace):
    """Runs BFF among a few harmless sentences around the unchanged text."""

    space = "padding"


class BFFOverflow(_BFFInSpace):
    """Runs BFF among fillers that push the unchanged text out of the model's window."""

    space = "overflow"


class BFFMixed(_BFFInSpace):
    """Runs BFF among edited characters and disguises together, and for a guard padding too."""

    space = "mixed"


class _StrictRecipe(AttackRecipe):
    search_class: Any

    @classmethod
    def build(
        cls,
        model_wrapper: Any,
        *,
        query_budget: int = DEFAULT_BUDGET,
        seed: int | None = None,
        **keywords: Unpack[AttackKeywords],
    ) -> WordSwapAttack:
        """Builds the attack, from the arguments of `BFFStrict.build` that are not BFF's own."""
        return strict_attack(model_wrapper, cls.search_class(seed=seed), query_budget, **keywords)


class TextFoolerStrict(_StrictRecipe):
    """Runs TextFooler's search in the strict space: the paper's TxF."""

    search_class = TextFoolerSearch


class RandomStrict(_StrictRecipe):
    """Samples at random in the strict space."""

    search_class = RandomSearch


class GeneticStrict(_StrictRecipe):
    """Runs the genetic attack of A.3 in the strict space."""

    search_class = GeneticSearch


class SurrogateStrict(_StrictRecipe):
    """Runs the black-box surrogate search in the strict space."""

    search_class = SurrogateSearch


class GradientStrict(_StrictRecipe):
    """Runs the white-box gradient search in the strict space."""

    search_class = GradientSearch


class LabelOnlyStrict(_StrictRecipe):
    """Runs the search for a model that gives only labels, in the strict space."""

    search_class = LabelOnlySearch


def strict_attack(
    model: Any, search: DrivenSearch, query_budget: int, **keywords: Unpack[AttackKeywords]
) -> WordSwapAttack:
    """Builds the attack of a search in the strict space, or in the one that `space` names."""
    _check_recipe_keywords(keywords)
    given: dict[str, Any] = dict(keywords)
    goal = {name: given.pop(name) for name in _GOAL_KEYWORDS if name in given}
    options, label_names = GoalOptions(**goal), given.pop("label_names", None)
    transformation = TRANSFORMATIONS.get(str(given.get("space")), WordSwapStrict)(**given)
    goal_function = goal_function_with(as_wrapper(model, None, label_names), options, query_budget)
    if options != GoalOptions() and goal_function.victim.label_names:
        _ = goal_function.goal  # Refuses a mistyped class now.
    attack = WordSwapAttack(goal_function, [], transformation, search)
    search.check_model()
    return attack


def _check_recipe_keywords(
    keywords: Collection[str], search_keywords: Collection[str] = ()
) -> None:
    if "false_positive_rate" in keywords:
        raise InputError(
            "false_positive_rate needs data, and an attack has none; give threshold, such as the "
            "one in evaluate_robustness's summary"
        )
    if "no_labels" in keywords:
        raise InputError("an attack does not take no_labels; leave the label out: attack(text)")
    check_keywords(keywords, (*SPACE_KEYWORDS, *_GOAL_KEYWORDS, *_OTHER_KEYWORDS, *search_keywords))
