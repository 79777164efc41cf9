"""Which of a run's adversarial examples lie inside the natural space."""

import logging
from collections.abc import Iterable
from itertools import islice, tee

from textattack_bff.errors import InputError
from textattack_bff.evaluation.records import Record
from textattack_bff.runs.processes import gathered, processes
from textattack_bff.space.builder import SpaceBuilder

logger = logging.getLogger(__name__)


def natural_marks(broken: Iterable[Record], builder: SpaceBuilder, judge: bool) -> dict[int, bool]:
    """By id. Only the swaps that were used are judged, and the processes share the work."""
    if builder.options.space == "natural":
        return {record["id"]: True for record in broken}
    if not (judge and builder.has_natural_models):
        return {}
    state = processes()
    own = islice(broken, state.process_index, None, state.num_processes)
    return dict(gathered(_judged(own, builder)))


def _judged(records: Iterable[Record], builder: SpaceBuilder) -> list[tuple[int, bool]]:
    named, judged = tee(records)
    verdicts = builder.narrower.are_natural((each["columns"], each["swaps"]) for each in judged)
    try:
        return [(each["id"], natural) for each, natural in zip(named, verdicts, strict=True)]
    except InputError as error:
        # A stored space needs none of these models, and its figures stand without them.
        logger.warning("The natural adversarial examples are not marked: %s.", error)
        return []
