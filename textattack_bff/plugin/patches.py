"""What we change in TextAttack's command line."""

import logging

from textattack import attack_args, training_args
from textattack.shared import logger

import textattack_bff
from textattack_bff.plugin.attack.search_methods import SEARCH_METHODS

RECIPES = {
    "bff-strict": "BFFStrict",
    "bff-natural": "BFFNatural",
    "bff-typos": "BFFTypos",
    "bff-disguise": "BFFDisguise",
    "bff-appended": "BFFAppended",
    "bff-characters": "BFFCharacters",
    "bff-restyled": "BFFRestyled",
    "bff-padding": "BFFPadding",
    "bff-overflow": "BFFOverflow",
    "bff-mixed": "BFFMixed",
    "textfooler-strict": "TextFoolerStrict",
    "random-strict": "RandomStrict",
    "genetic-strict": "GeneticStrict",
    "surrogate-strict": "SurrogateStrict",
    "gradient-strict": "GradientStrict",
    "label-only-strict": "LabelOnlyStrict",
}
SEARCH_CLASSES = {name: method.__name__ for name, method in SEARCH_METHODS.items()}
TRANSFORMATIONS = {
    "word-swap-strict": "WordSwapStrict",
    "word-swap-typos": "WordSwapTypos",
    "word-swap-disguise": "WordSwapDisguise",
    "append-words": "AppendWords",
    "word-swap-characters": "WordSwapCharacters",
    "restyle": "Restyle",
    "pad-sentences": "PadSentences",
    "overflow": "Overflow",
    "mixed-edits": "MixedEdits",
}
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
GOAL_FUNCTIONS = {
    "untargeted-logits": "UntargetedLogits",
    "targeted-logits": "TargetedLogits",
    "guard-evasion": "GuardEvasion",
}

OUR_NAMES = {*RECIPES, *SEARCH_CLASSES, *TRANSFORMATIONS, *CONSTRAINTS, *GOAL_FUNCTIONS}


def register_names() -> None:
    """Adds our recipes and parts to the tables from which TextAttack's flags choose."""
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


def quiet_goal_checks() -> None:
    """Stops TextAttack from announcing that our goal functions suit the model: they suit all."""
    logger.addFilter(_is_no_goal_check)


def _is_no_goal_check(record: logging.LogRecord) -> bool:
    return not record.getMessage().startswith("Goal function <class 'textattack_bff.")
