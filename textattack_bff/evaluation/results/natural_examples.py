"""Which of a run's adversarial examples lie inside the natural space."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

from textattack_bff.errors import InputError
from textattack_bff.evaluation.results.example import ExampleResult, SwapSpan
from textattack_bff.runs.processes import gathered, processes
from textattack_bff.space.builder import SpaceBuilder
from textattack_bff.space.candidates import Choice
from textattack_bff.space.options import FILTER_NAMES
from textattack_bff.space.space import Space
from textattack_bff.text.words import SplitText

logger = logging.getLogger(__name__)


def which_are_natural(
    broken: Iterable[ExampleResult], builder: SpaceBuilder, judge: bool
) -> dict[int, bool]:
    """Returns the answer by id. The processes share the work, and judge only the swaps made."""
    if builder.options.name == "natural":
        return {result.id: True for result in broken}
    # A user who leaves a filter out wants speed, no download, or another language.
    is_whole_strict = builder.options.name == "strict" and tuple(builder.filters) == FILTER_NAMES
    if not (judge and is_whole_strict):
        return {}
    state = processes()
    share = islice(broken, state.process_index, None, state.num_processes)
    natural = SpaceBuilder(replace(builder.options, space="natural", space_filters=None))
    return dict(gathered(_judged(share, natural)))


def _judged(results: Iterable[ExampleResult], natural: SpaceBuilder) -> list[tuple[int, bool]]:
    try:
        return [(result.id, _is_member(result, natural)) for result in results]
    except InputError as error:
        # The run's figures stand without the natural space's models.
        logger.warning("The natural adversarial examples are not marked: %s.", error)
        return []


def _is_member(result: ExampleResult, natural: SpaceBuilder) -> bool:
    # Most examples fail here, which spares proposing for all the other words of their texts.
    if not all(_is_proposed_alone(swap, natural) for swap in result.swaps):
        return False
    candidates = natural.candidates(result.columns, result.swaps[0]["column"])
    offered = (_choice(candidates.unjudged, swap) for swap in result.swaps)
    choices, rules = list(filter(None, offered)), list(candidates.filters)
    if len(choices) < len(result.swaps):
        return False
    candidates.judge(
        [choice for choice in choices if candidates.verdict(choice, rules) is None], rules
    )
    candidates.save()
    return all(candidates.verdict(choice, rules) for choice in choices)


def _is_proposed_alone(swap: SwapSpan, natural: SpaceBuilder) -> bool:
    """Returns whether the word by itself gets this replacement. Its context can only forbid it."""
    word = SplitText(swap["word"])
    offers = (offer for proposer in natural.proposers.values() for offer in proposer.propose(word))
    return any(offer.replacement == swap["replacement"] for offer in offers)


def _choice(proposed: Space, swap: SwapSpan) -> Choice | None:
    """Returns the option that makes the same change. Its position may begin at an article."""
    for index, position in enumerate(proposed.positions):
        if position.end == swap["end"]:
            option = position.word[: swap["start"] - position.start] + swap["replacement"]
            return (index, option) if option in position.replacements else None
    return None
