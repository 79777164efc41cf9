"""From whatever a user's function returns to a table of numbers."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from typing import Any

import numpy as np

from textattack_bff.defences.flags import SMALLEST_PROBABILITY
from textattack_bff.errors import InputError
from textattack_bff.victim.foreign import is_a
from textattack_bff.victim.functions.label_sets import LabelSet

Scores = list[float] | dict[str, float]
"""One text's scores come by position, or by name in the order that the model gave."""
TextAnswer = Scores | tuple[str, ...] | None
"""What a model says of one text. A tuple holds its label or its voters'. None is a refusal."""

_NUMBERED = re.compile(r"(?:LABEL_)?(\d+)")


_ROUNDED_SUM = 0.02
"""How far from 1 probabilities may sum: they may be rounded, or in half precision."""
_ADDED_TO_EACH = 1e-5
"""fastText adds this to every probability."""
_HIGHEST = 1.001
"""In a hierarchical softmax, fastText adds it once for each level of the tree."""
_LOWEST = -1e-6


def read_rows(answer: Any, texts: int) -> list[TextAnswer]:
    if is_a(answer, "transformers.utils.generic.ModelOutput"):
        answer = answer.get("logits")
    elif is_a(answer, "pandas.DataFrame"):
        answer = answer.to_dict("records")
    try:
        rows = [read_row(entry) for entry in _listed(answer)]
    except (TypeError, ValueError, KeyError):
        rows = []
    if len(rows) != texts:
        shown = " ".join(repr(answer).split())
        raise InputError(
            "the model must return every class's logit or probability for each text, as "
            "[[0.9, 0.1], ...] or [{'ham': 0.9, 'spam': 0.1}, ...] (call a pipeline with "
            f"top_k=None), or else its label; for {texts} text(s) it returned {shown:.80}"
        )
    return rows


def _is_array(value: object) -> bool:
    return isinstance(value, np.generic | np.ndarray) or is_a(value, "torch.Tensor")


def _listed(values: Any) -> list[Any]:
    if isinstance(values, str | Mapping):
        raise TypeError
    return list(values.tolist() if _is_array(values) else values)


def read_row(answer: Any) -> TextAnswer:
    """Raises TypeError, ValueError or KeyError for what is no row."""
    if _is_array(answer):
        answer = answer.tolist()
    if answer is None or (isinstance(answer, float) and math.isnan(answer)):
        return None
    if isinstance(answer, str | int) or (isinstance(answer, float) and answer.is_integer()):
        return (str(answer),)
    if isinstance(answer, list | tuple) and answer and all(map(_is_word, answer)):
        return tuple(answer)
    scores = _scores(answer)
    if len(scores) < 2:
        raise ValueError
    return scores


def _is_word(value: object) -> bool:
    """A number in quotes is no word, since it could be a score as well as a voter's label."""
    return isinstance(value, str) and any(map(str.isalpha, value))


def _scores(scores: Any) -> Scores:
    if isinstance(scores, Mapping):
        if {"labels", "scores"} <= scores.keys():
            return _named(zip(scores["labels"], scores["scores"], strict=True))
        return _named(scores.items())
    entries = _listed(scores)
    if entries and isinstance(entries[0], Mapping):
        return _named((entry["label"], entry["score"]) for entry in entries)
    return [_number(entry) for entry in entries]


def _named(scores: Iterable[tuple[Any, Any]]) -> dict[str, float]:
    return {str(name): _number(score) for name, score in scores}


def _number(value: Any) -> float:
    if isinstance(value, str):
        raise TypeError
    return float(value)


def numbered_order(names: Iterable[str]) -> list[str] | None:
    """Returns placeholders such as LABEL_0 or 0 in their order, and None for any other names."""
    matches = [_NUMBERED.fullmatch(name) for name in names]
    by_number = {int(match[1]): match[0] for match in matches if match}
    numbers = range(len(matches))
    return [by_number[at] for at in numbers] if by_number.keys() == set(numbers) else None


def fixed_order(rows: Sequence[dict[str, float]]) -> list[str] | None:
    """Returns the order in which every row lists its classes, unless it may be by their scores."""
    if any(list(row) != list(rows[0]) for row in rows):
        return None
    steps = np.concatenate([np.diff(list(row.values())) for row in rows])
    return list(rows[0]) if (steps > 0).any() and (steps < 0).any() else None


def as_table(
    rows: Sequence[TextAnswer], columns: Sequence[str] | int, labels: LabelSet | None = None
) -> np.ndarray:
    """Returns the rows as an array. `columns` are the names that each must have, or its length.

    A row with no answer is NaN, as are words from a model that otherwise gives scores.
    """
    table: list[Any] = []
    for row in rows:
        if isinstance(row, tuple) and labels:
            table.append(labels.shares(row))
        elif row is None or isinstance(row, tuple):
            table.append([np.nan] * (columns if isinstance(columns, int) else len(columns)))
        elif isinstance(row, list) and len(row) == columns:
            table.append(row)
        elif isinstance(row, dict) and not isinstance(columns, int) and row.keys() == {*columns}:
            table.append([row[name] for name in columns])
        else:
            scored = len(row) if isinstance(row, list) else list(row)
            raise InputError(
                "the model must score the same classes for every text (call a pipeline with "
                f"top_k=None), but it scored {columns} and then {scored}"
            )
    return np.array(table, dtype=np.float64)


class Scale(Enum):
    DISTRIBUTION = "probabilities that sum to 1"
    SIGMOIDS = "a probability for each class on its own"
    LOGITS = "logits"

    @classmethod
    def of(cls, scores: np.ndarray) -> "Scale":
        """Returns the narrowest scale that fits these scores."""
        return next(scale for scale in cls if scale.fits(scores).all())

    def fits(self, scores: np.ndarray) -> np.ndarray:
        """Returns for each row whether it can be on this scale."""
        fits = np.ones(len(scores), dtype=bool)
        if self is not Scale.LOGITS:
            fits &= ((scores >= _LOWEST) & (scores <= _HIGHEST)).all(axis=1)
        if self is Scale.DISTRIBUTION:
            allowed = _ROUNDED_SUM + _ADDED_TO_EACH * scores.shape[1]
            fits &= np.abs(scores.sum(axis=1) - 1) <= allowed
        return fits

    def logits(self, scores: np.ndarray) -> np.ndarray:
        if self is Scale.LOGITS:
            return scores
        logits: np.ndarray = np.log(scores.clip(SMALLEST_PROBABILITY))
        if self is Scale.SIGMOIDS:
            logits -= np.log((1 - scores).clip(SMALLEST_PROBABILITY))
        return logits
