"""The attack and the edit of `online-fast`, for all the trainers and `Adversary` alike."""

from collections.abc import Iterable, Sequence
from os import fspath
from statistics import fmean

from textattack_bff.goals.base import Goal
from textattack_bff.search.registry import SEARCHES
from textattack_bff.space.builder import Columns, SpaceBuilder
from textattack_bff.space.edits.proposers import synonym_proposer
from textattack_bff.training.methods.attackers import (
    Attacker,
    BatchedAttacker,
    GuardAttacker,
    SeveralAttackers,
)
from textattack_bff.training.methods.levelling import level_synonyms
from textattack_bff.victim.base import Victim
from textattack_bff.victim.huggingface.classifier import TransformerVictim

SEARCH = SEARCHES["gradient"]
BUDGET = 10
"""These queries pay for the original and three gradients, each with a check of its swaps."""
_LONG_TEXTS_BUDGET = 4
"""One gradient is enough where many words change, since its errors average out."""
_LONG_TEXT_WORDS = 60
TEXT_WEIGHT = 3.0
"""The gradient at a word that the model ignores is tiny, though it would notice a strong
replacement there. The text's mean gradient shows that, so one step does the work of several."""


def names_filters(builders: Iterable[SpaceBuilder]) -> bool:
    """Whether the user named filters. Others are left out: they cost many times the training."""
    return any(builder.options.space_filters is not None for builder in builders)


def budget_for(texts: Iterable[str]) -> int:
    words = fmean(len(text.split()) for text in texts)
    return _LONG_TEXTS_BUDGET if words >= _LONG_TEXT_WORDS else BUDGET


def fast_attacker(
    victim: Victim,
    goal: Goal,
    builders: Sequence[SpaceBuilder],
    column: str,
    budget: int,
    seed: int,
) -> Attacker:
    kind = GuardAttacker if goal.detected else BatchedAttacker
    attackers = [
        kind(victim, goal, builder, column, SEARCH, budget, seed, TEXT_WEIGHT)
        for builder in builders
    ]
    return SeveralAttackers(attackers, seed)


def at_halfway(
    victim: TransformerVictim,
    goal: Goal,
    builders: Sequence[SpaceBuilder],
    texts: Sequence[Columns],
) -> None:
    """Levels the embeddings of the strict space's synonyms, in place.

    Before the first step, the same edit left a small model both less accurate and less robust.
    """
    # A guard would forget the rare harmful words that its training texts lack, and an edit of
    # frozen embeddings would not be saved with an adapter.
    if goal.detected or not victim.model.get_input_embeddings().weight.requires_grad:
        return
    for options in (builder.options for builder in builders if builder.options.name == "strict"):
        level_synonyms(victim, texts, synonym_proposer(fspath(options.synonyms)).dictionary)
