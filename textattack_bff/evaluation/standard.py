"""The `standard` preset: a little for every example first, and more only where it may pay.

Each round runs an example's attacks again from their start with a higher limit. That repeats no
query, since the answers are kept, and it makes the last round's result independent of the others.
"""

from collections.abc import Sequence
from functools import partial

from textattack_bff.evaluation.trial import Trial
from textattack_bff.search.graph import Asking

ROUNDS = ("first look", "second look", "near misses", "proofs")
_PROOFS = ROUNDS.index("proofs")

_LOOKS = (16, 128)
"""In queries. The first is enough for the gradient's steps, which find most of what there is."""
_FIRST_REVIEW = 256
"""The queries after which a search is first asked whether it is getting anywhere."""
_HOPE = 3.0
"""How many times its recent gain a search may yet win. Higher misses less, and costs more."""
_NEAR = 0.15
"""A miss by less than this share of the original's margin earns further searches."""


def standard_round(trial: Trial, budget: int, number: int) -> Asking[int | None]:
    """Attack as far as this round goes. Returns the next round with work for the example."""
    lead = "gradient" if trial.has_gradients else "surrogate"
    hopeless = partial(is_hopeless, budget=budget)
    for look, limit in enumerate(min(budget, each) for each in _LOOKS):
        if trial.searched.size(at_most=limit + 1) <= limit:
            yield from trial.attack_whole("exhaustive", budget)
            return None
        outcome = yield from trial.attack(lead, limit, hopeless)
        if trial.settled:
            return None
        if outcome.stop_reason == "finished":
            break
        if number == look:
            return number + 1
    if trial.fits(budget):
        # A search that ended by itself has asked about every member already.
        if number < _PROOFS and outcome.stop_reason != "finished":
            return _PROOFS
        yield from trial.attack_whole("exhaustive", budget)
        return None
    outcome = yield from trial.attack(lead, budget, hopeless)
    nearness = outcome.verdict.score / (trial.original.score or 1)
    # Scores that never moved, as from a model that gives only labels, say nothing of how near.
    if nearness < _NEAR or nearness == 1:
        for name in ("surrogate", "bff", "textfooler"):
            if name != lead and not trial.settled:
                yield from trial.attack(name, budget, hopeless)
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
