"""Enters our classes in TextAttack's tables of names: the one place that patches TextAttack."""

from textattack import attack_args, training_args
from textattack.goal_functions import UntargetedClassification
from textattack.shared import validators

import textattack_bff
from textattack_bff.plugin.goal_function import UntargetedLogits

RECIPES = {
    "bff-strict": "BFFStrict",
    "textfooler-strict": "TextFoolerStrict",
    "random-strict": "RandomStrict",
    "genetic-strict": "GeneticStrict",
}
SEARCH_METHODS = {
    "bff": "BFF",
    "textfooler": "TextFoolerSearch",
    "random": "RandomSearch",
    "plain-greedy": "PlainGreedySearch",
    "optimistic": "OptimisticGreedySearch",
    "genetic": "GeneticSearch",
    "exhaustive": "ExhaustiveSearch",
}
TRANSFORMATIONS = {"word-swap-strict": "WordSwapStrict"}
CONSTRAINTS = {
    "same-part-of-speech": "SamePartOfSpeech",
    "perplexity-ratio": "PerplexityRatio",
    "window-similarity": "WindowSimilarity",
    "question-words": "QuestionWords",
    "swap-limit": "SwapLimit",
}
GOAL_FUNCTIONS = {"untargeted-logits": "UntargetedLogits"}

OUR_NAMES = {*RECIPES, *SEARCH_METHODS, *TRANSFORMATIONS, *CONSTRAINTS, *GOAL_FUNCTIONS}


def register() -> None:
    for table, ours in (
        (attack_args.ATTACK_RECIPE_NAMES, RECIPES),
        (attack_args.SEARCH_METHOD_CLASS_NAMES, SEARCH_METHODS),
        (attack_args.BLACK_BOX_TRANSFORMATION_CLASS_NAMES, TRANSFORMATIONS),
        (attack_args.CONSTRAINT_CLASS_NAMES, CONSTRAINTS),
        (attack_args.GOAL_FUNCTION_CLASS_NAMES, GOAL_FUNCTIONS),
    ):
        for name, class_name in ours.items():
            table.setdefault(name, f"textattack_bff.{class_name}")
    # Or TextAttack warns that it cannot tell whether our goal suits the model.
    suited = validators.MODELS_BY_GOAL_FUNCTION
    suited[UntargetedLogits] = suited[UntargetedClassification]
    # TextAttack evaluates the tables' values inside these modules.
    attack_args.textattack_bff = training_args.textattack_bff = textattack_bff
