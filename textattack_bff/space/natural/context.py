"""A swap fits its own sentence, and the word's sense in it.

No one signal tells that reliably, so a small network weighs them. A second one, which sees only
the cheap evidence, turns away hopeless swaps first. `benchmarks/fit_context.py` makes both.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib import resources
from io import BytesIO
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from textattack_bff.errors import InputError
from textattack_bff.space.filters.batched import BatchedFilter
from textattack_bff.space.models import DEFAULT_ENCODER, LANGUAGE_MODEL, model_identity
from textattack_bff.space.natural.evidence import sentence_evidence, word_evidence
from textattack_bff.space.natural.lexicon import lexicon_identity
from textattack_bff.space.tagger import TAGGER, tagger_identity
from textattack_bff.space.words import Swap

WEIGHTS_FILE = resources.files("textattack_bff") / "resources" / "context.npz"

SCREEN_MARGIN = 1.25
"""In log-odds. The sentence seldom makes up for more than this."""


class Network(NamedTuple):
    """One hidden layer, beside a direct path from the evidence."""

    hidden: np.ndarray
    hidden_bias: np.ndarray
    output: np.ndarray
    direct: np.ndarray
    bias: np.ndarray

    def log_odds(self, evidence: np.ndarray) -> np.ndarray:
        active = np.maximum(evidence @ self.hidden + self.hidden_bias, 0)
        return np.asarray(active @ self.output + evidence @ self.direct + self.bias)


@cache
def _packed() -> bytes:
    return WEIGHTS_FILE.read_bytes()


@cache
def load_network(name: str) -> Network:
    """The `screen` or the `judge`."""
    with np.load(BytesIO(_packed())) as arrays:
        return Network(*(arrays[f"{name}.{part}"].astype(float) for part in Network._fields))


@dataclass(frozen=True)
class ContextFilter(BatchedFilter):
    min_probability: float = 0.75

    def __post_init__(self) -> None:
        if not 0 < self.min_probability < 1:
            raise InputError(f"min_probability must lie between 0 and 1: {self.min_probability}")

    def models(self) -> set[str]:
        return {TAGGER, LANGUAGE_MODEL, DEFAULT_ENCODER}

    def identity(self) -> object:
        models = [tagger_identity(), *map(model_identity, (LANGUAGE_MODEL, DEFAULT_ENCODER))]
        weights = hashlib.sha256(_packed()).hexdigest()
        return [models, lexicon_identity(), weights, SCREEN_MARGIN, self.min_probability]

    def _accepts_batch(self, swaps: Sequence[Swap]) -> list[bool]:
        needed, cheap = logit(self.min_probability), word_evidence(swaps)
        kept = load_network("screen").log_odds(cheap) >= needed - SCREEN_MARGIN
        hopeful = np.flatnonzero(kept).tolist()
        costly = sentence_evidence([swaps[at] for at in hopeful])
        kept[hopeful] = load_network("judge").log_odds(np.c_[cheap[hopeful], costly]) >= needed
        return list(map(bool, kept))
