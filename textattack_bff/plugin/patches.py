"""What we change in TextAttack's command line and training arguments."""

from inspect import signature

from textattack import TrainingArgs, attack_args, training_args

import textattack_bff
from textattack_bff.plugin.search_methods import SEARCH_METHODS

RECIPES = {
    "bff-strict": "BFFStrict",
    "bff-natural": "BFFNatural",
    "textfooler-strict": "TextFoolerStrict",
    "random-strict": "RandomStrict",
    "genetic-strict": "GeneticStrict",
    "surrogate-strict": "SurrogateStrict",
    "gradient-strict": "GradientStrict",
}
SEARCH_CLASSES = {name: method.__name__ for name, method in SEARCH_METHODS.items()}
TRANSFORMATIONS = {"word-swap-strict": "WordSwapStrict"}
CONSTRAINTS = {
    "same-part-of-speech": "SamePartOfSpeech",
    "perplexity-ratio": "PerplexityRatio",
    "window-similarity": "WindowSimilarity",
    "question-words": "QuestionWords",
    "swap-limit": "SwapLimit",
    "same-facts": "SameFacts",
    "english-word": "EnglishWord",
    "no-antonym": "NoAntonym",
    "same-inflection": "SameInflection",
    "fits-sentence": "FitsSentence",
}
GOAL_FUNCTIONS = {"untargeted-logits": "UntargetedLogits"}

OUR_NAMES = {*RECIPES, *SEARCH_CLASSES, *TRANSFORMATIONS, *CONSTRAINTS, *GOAL_FUNCTIONS}


def register_names() -> None:
    for table, ours in (
        (attack_args.ATTACK_RECIPE_NAMES, RECIPES),
        (attack_args.SEARCH_METHOD_CLASS_NAMES, SEARCH_CLASSES),
        (attack_args.BLACK_BOX_TRANSFORMATION_CLASS_NAMES, TRANSFORMATIONS),
        (attack_args.CONSTRAINT_CLASS_NAMES, CONSTRAINTS),
        (attack_args.GOAL_FUNCTION_CLASS_NAMES, GOAL_FUNCTIONS),
    ):
        for name, class_name in ours.items():
            table.setdefault(name, f"textattack_bff.{class_name}")
    # TextAttack evaluates the tables' values inside these modules.
    attack_args.textattack_bff = training_args.textattack_bff = textattack_bff


class StockDefault(int):
    """A number that TextAttack's default supplied, not the user. It behaves as any other."""


def mark_stock_defaults() -> None:
    """Let our trainers tell `TrainingArgs()` from `TrainingArgs(num_clean_epochs=1)`."""
    constructor = TrainingArgs.__init__
    names = list(signature(constructor).parameters)[1:]
    constructor.__defaults__ = tuple(
        StockDefault(value) if name == "num_clean_epochs" else value
        for name, value in zip(names, constructor.__defaults__, strict=True)
    )
