"""Which of a run's adversarial examples lie inside the natural space."""

import logging
from collections.abc import Iterator

from textattack_bff.errors import InputError
from textattack_bff.evaluation.ensemble import Record
from textattack_bff.evaluation.run_folder import RunFolder
from textattack_bff.space.builder import SpaceBuilder

logger = logging.getLogger(__name__)


def natural_marks(folder: RunFolder, builder: SpaceBuilder) -> dict[int, bool]:
    """By id. Only the swaps that were used are judged, so no natural space is built."""

    def broken() -> Iterator[Record]:
        return (record for record in folder.records() if record["status"] == "broken")

    ids = [record["id"] for record in broken()]
    if builder.options.space == "natural":
        return dict.fromkeys(ids, True)
    edits = ((record["columns"], record["swaps"]) for record in broken())
    try:
        return dict(zip(ids, builder.narrower.are_natural(edits), strict=True))
    except InputError as error:
        # The strict space may need none of these models, and its figures stand without them.
        logger.warning("The natural adversarial examples are not marked: %s.", error)
        return {}
