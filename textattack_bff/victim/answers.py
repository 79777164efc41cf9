"""From whatever a user's function returns to a table of numbers."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from textattack_bff.errors import InputError
from textattack_bff.victim.foreign import is_a

Row = list[float] | dict[str, float]
"""One text's scores: by position, or by name in the order that they came."""

_NUMBERED = re.compile(r"(?:LABEL_)?(\d+)")


def read_rows(answer: Any, texts: int) -> list[Row]:
    if is_a(answer, "transformers.utils.generic.ModelOutput"):
        answer = answer.get("logits")
    elif is_a(answer, "pandas.DataFrame"):
        answer = answer.to_dict("records")
    try:
        rows = [_row(each) for each in _listed(answer)]
    except (TypeError, ValueError, KeyError):
        rows = []
    if len(rows) != texts or any(len(row) < 2 for row in rows):
        shown = " ".join(repr(answer).split())
        raise InputError(
            "the model must return every class's logit or probability for each text, as "
            "[[0.9, 0.1], ...] or [{'ham': 0.9, 'spam': 0.1}, ...] (call a pipeline with "
            f"top_k=None); for {texts} text(s) it returned {shown:.80}"
        )
    return rows


def _listed(values: Any) -> list[Any]:
    if isinstance(values, str | Mapping):
        raise TypeError
    return list(values.tolist() if isinstance(values, torch.Tensor | np.ndarray) else values)


def _row(scores: Any) -> Row:
    if isinstance(scores, Mapping):
        if {"labels", "scores"} <= scores.keys():
            return _named(zip(scores["labels"], scores["scores"], strict=True))
        return _named(scores.items())
    entries = _listed(scores)
    if entries and isinstance(entries[0], Mapping):
        return _named((each["label"], each["score"]) for each in entries)
    return [_number(each) for each in entries]


def _named(scores: Iterable[tuple[Any, Any]]) -> dict[str, float]:
    return {str(name): _number(score) for name, score in scores}


def _number(value: Any) -> float:
    if isinstance(value, str):
        raise TypeError
    return float(value)


def numbered_order(names: Iterable[str]) -> list[str] | None:
    """Placeholders such as LABEL_0 or 0, by their number. None for any other names."""
    matches = [_NUMBERED.fullmatch(name) for name in names]
    by_number = {int(match[1]): match[0] for match in matches if match}
    numbers = range(len(matches))
    return [by_number[at] for at in numbers] if by_number.keys() == set(numbers) else None


def fixed_order(rows: Sequence[dict[str, float]]) -> list[str] | None:
    """The order in which every row lists its classes, unless that may come from their scores."""
    if any(list(row) != list(rows[0]) for row in rows):
        return None
    steps = np.concatenate([np.diff(list(row.values())) for row in rows])
    return list(rows[0]) if (steps > 0).any() and (steps < 0).any() else None


def as_table(rows: Sequence[Row], columns: Sequence[str] | int) -> np.ndarray:
    """`columns` are the names that every row must have, or else its length."""
    table = []
    for row in rows:
        if isinstance(row, list) and len(row) == columns:
            table.append(row)
        elif isinstance(row, dict) and not isinstance(columns, int) and row.keys() == {*columns}:
            table.append([row[name] for name in columns])
        else:
            found = len(row) if isinstance(row, list) else list(row)
            raise InputError(
                "the model must score the same classes for every text (call a pipeline with "
                f"top_k=None), but it scored {columns} and then {found}"
            )
    return np.array(table, dtype=np.float64)
