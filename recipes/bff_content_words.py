"""BFF in the strict space, with a stock constraint that leaves stop words alone.

textattack attack --attack-from-file recipes/bff_content_words.py
"""

from textattack.constraints.pre_transformation import StopwordModification
from textattack.models.wrappers import ModelWrapper

from textattack_bff import BFF, UntargetedLogits, WordSwapAttack, WordSwapStrict


def attack(model_wrapper: ModelWrapper) -> WordSwapAttack:
    goal = UntargetedLogits(model_wrapper, query_budget=2000)
    return WordSwapAttack(goal, [StopwordModification()], WordSwapStrict(), BFF())
