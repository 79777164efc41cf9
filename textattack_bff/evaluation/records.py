"""What is known of one example, as a row of examples.jsonl and of the run's journals."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from textattack_bff.data.examples import Example
from textattack_bff.runs.searches import Attackable
from textattack_bff.search.graph import Verdict
from textattack_bff.search.on_space import KnownAnswers

Record = dict[str, Any]
"""One row of examples.jsonl."""

STATUSES = ("misclassified", "broken", "proven", "unbroken", "untested", "skipped")
HOLDING = ("proven", "unbroken", "untested", "skipped")
"""The statuses that count toward robust accuracy."""

UNUSABLE = "unusable"
"""In place of a status, where the model answered NaN. Such a row is in no figure."""
STARTED = "started"
"""In place of a status, where a stop came before the example's first round had ended."""


@dataclass
class Progress:
    """What a journal keeps beside a record, so that the example's attacks can go on."""

    revision: int = 0
    """Of several rows for one example, the highest counts."""
    selection: str = ""
    """A hash of the rows that the run had when it first attacked this one."""
    effort: str = ""
    """The `Plan.effort` that `next_round` speaks of."""
    next_round: int | None = None
    closest: dict[str, str] | None = None
    """The columns that came nearest to fooling the model, if none did."""
    closest_margin: float = 0.0
    queries_left: int = 0
    """A guess at what the example will still cost, for the progress bar."""
    steady: bool = True
    repeats: int = 0
    known: KnownAnswers = field(default_factory=KnownAnswers)

    def as_json(self) -> dict[str, Any]:
        return {**vars(self), "known": vars(self.known)}

    @staticmethod
    def from_json(fields: dict[str, Any]) -> "Progress":
        return replace(Progress(**fields), known=KnownAnswers(**fields["known"]))


class Entry(NamedTuple):
    """One example between two rounds."""

    record: Record
    progress: Progress

    @property
    def started(self) -> Attackable:
        record = self.record
        example = Example(record["id"], record["columns"], record["label"])
        return Attackable(example, Verdict(False, record["margin"], record["prediction"]))


def new_record(example: Example, status: str, prediction: int, margin: float, cut: bool) -> Record:
    """Of an example that no attack has run on."""
    return {
        "id": example.id,
        "label": example.label,
        "status": status,
        "columns": example.columns,
        "adversarial": None,
        "swaps": [],
        "attack": None,
        "queries": 1,
        "stop_reason": status,
        "prediction": prediction,
        "adversarial_prediction": None,
        "margin": margin,
        "untested_because": None,
        "cut": cut,
        "model_queries": 1,
        "attacks": {},
    }


def text_pieces(
    text: str, column: str, swaps: list[dict[str, Any]]
) -> Iterator[tuple[str, str | None]]:
    """A column's text in pieces, each with its replacement if it has one."""
    cursor = 0
    for swap in swaps:
        if swap["column"] == column:
            yield text[cursor : swap["start"]], None
            yield swap["word"], swap["replacement"]
            cursor = swap["end"]
    yield text[cursor:], None
