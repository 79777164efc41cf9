"""How well an English word follows the two before it, by CMU Sphinx's model of word triples."""

import math
from functools import cache

from pocketsphinx import NGramModel, get_model_path

SENTENCE_START, SENTENCE_END = "<s>", "</s>"

History = tuple[str, ...]
"""At most two words, the latest first."""

_TO_DECIMAL = math.log10(1.0001)
"""The model gives whole logarithms to this base."""
_UNKNOWN = -20 / _TO_DECIMAL
_WEIGHT = 0.7


def context_cost(word: str, history: History) -> float:
    """Returns how much rarer the word is after these than anywhere. Below 0, it fits them."""
    model = _model()
    alone = model.prob([word])
    if alone < _UNKNOWN or not history:
        return 0.0
    return float(_WEIGHT * _TO_DECIMAL * (alone - model.prob([word, *history])))


@cache
def _model() -> NGramModel:
    return NGramModel.readfile(get_model_path("en-us/en-us.lm.bin"))
