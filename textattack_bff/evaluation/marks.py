"""Which of a run's adversarial examples lie inside the natural space."""

import logging
from collections import ChainMap
from collections.abc import Iterable
from itertools import islice, tee

from accelerate.utils import gather_object

from textattack_bff.errors import InputError
from textattack_bff.evaluation.ensemble import Record
from textattack_bff.evaluation.run_folder import RunFolder
from textattack_bff.runs.processes import processes
from textattack_bff.space.builder import SpaceBuilder

logger = logging.getLogger(__name__)


def natural_marks(folder: RunFolder, builder: SpaceBuilder) -> dict[int, bool]:
    """By id. Only the swaps that were used are judged, and the processes share the work."""
    broken = (record for record in folder.records() if record["status"] == "broken")
    if builder.options.space == "natural":
        return {record["id"]: True for record in broken}
    state = processes()
    own = islice(broken, state.process_index, None, state.num_processes)
    return dict(ChainMap(*gather_object([_judged(own, builder)])))


def _judged(records: Iterable[Record], builder: SpaceBuilder) -> dict[int, bool]:
    named, judged = tee(records)
    verdicts = builder.narrower.are_natural((each["columns"], each["swaps"]) for each in judged)
    try:
        return {each["id"]: natural for each, natural in zip(named, verdicts, strict=True)}
    except InputError as error:
        # The strict space may need none of these models, and its figures stand without them.
        logger.warning("The natural adversarial examples are not marked: %s.", error)
        return {}
