"""The `standard` preset: a little for every example first, and more only where it may pay.

Each round runs an example's attacks again from their start with a higher limit. That repeats no
query, since the answers are kept, and it makes the last round's result independent of the others.
"""

from collections.abc import Sequence
from functools import partial

from textattack_bff.evaluation.trial import Trial
from textattack_bff.search.graph import Asking

ROUNDS = ("first look", "second look", "near misses", "proofs")
FIRST_LOOK, SECOND_LOOK, NEAR_MISSES, PROOFS = range(len(ROUNDS))

_FIRST_LIMIT = 16
"""Enough for the steps by the gradient, which find most of what can be found."""
_SECOND_LIMIT = 128
_FIRST_REVIEW = 256
"""The queries after which a search is first asked whether it is getting anywhere."""
_HOPE = 3.0
"""How many times its recent gain a search may yet win. Higher misses less, and costs more."""
_NEAR = 0.15
"""A miss by less than this share of the original's margin earns further searches."""


def standard_round(trial: Trial, budget: int, number: int) -> Asking[int | None]:
    """Attack as far as this round goes. Returns the next round with work for the example."""
    if trial.unjudged.size(at_most=_FIRST_LIMIT + 1) <= min(_FIRST_LIMIT, budget):
        yield from trial.attack_whole("exhaustive", budget)
        return None
    lead = "gradient" if trial.has_gradients else "surrogate"
    hopeless = partial(is_hopeless, budget=budget)
    limit = min(budget, _FIRST_LIMIT if number == FIRST_LOOK else _SECOND_LIMIT)
    outcome = yield from trial.attack_on_demand(lead, limit, hopeless)
    if trial.settled:
        return None
    tried_everything = outcome.stop_reason == "finished"
    if number < NEAR_MISSES and not tried_everything:
        return number + 1
    if trial.fits(budget):
        if number < PROOFS and not tried_everything:
            return PROOFS
        yield from trial.attack_whole("exhaustive", budget)
        return None
    outcome = yield from trial.attack_on_demand(lead, budget, hopeless)
    nearness = outcome.verdict.score / (trial.original.score or 1)
    # Scores that never moved, as from a model that gives only labels, say nothing of how near.
    if nearness < _NEAR or nearness == 1:
        for name in ("surrogate", "bff", "textfooler"):
            if name != lead and not trial.settled:
                yield from trial.attack_on_demand(name, budget, hopeless)
    return None


def is_hopeless(best_scores: Sequence[float], budget: int) -> bool:
    """At each doubling of the queries: is far more left than their last three quarters won?

    A larger budget leaves out the earliest reviews, so it never gives up where a smaller went on.
    """
    queries = _FIRST_REVIEW
    while queries <= len(best_scores):
        earlier, now = best_scores[queries // 4 - 1], best_scores[queries - 1]
        if 8 * queries >= budget and best_scores[0] > now > _HOPE * (earlier - now):
            return True
        queries *= 2
    return False
