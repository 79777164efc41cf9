"""Rows of texts and labels, checked before any long work starts."""

import math
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from textattack_bff.data.columns import KNOWN_NAMES, find_columns, split_list
from textattack_bff.data.files import read_table
from textattack_bff.data.labels import class_numbers, label_key
from textattack_bff.errors import InputError
from textattack_bff.space.words import check_length

_MAX_STRAY_LABELS = 0.1
"""More unknown labels than this share are no slips: the labels mean something else."""


def row_name(row_id: int) -> str:
    return f"row {row_id + 1} (id {row_id})"


class Row(NamedTuple):
    id: int
    columns: dict[str, Any]
    label: Any


class Example(NamedTuple):
    id: int
    columns: dict[str, str]
    label: int


class Unusable(NamedTuple):
    id: int
    reason: str


@dataclass
class Examples:
    usable: list[Example] = field(default_factory=list)
    unusable: list[Unusable] = field(default_factory=list)

    def all_usable(self) -> list[Example]:
        if self.unusable:
            first, more = self.unusable[0], len(self.unusable) - 1
            others = f" (and {more} more rows cannot be used)" if more else ""
            raise InputError(f"{row_name(first.id)} {first.reason}{others}")
        return self.usable

    def select(self, ids: Iterable[int]) -> "Examples":
        wanted = set(ids)
        chosen = Examples(
            [each for each in self.usable if each.id in wanted],
            [each for each in self.unusable if each.id in wanted],
        )
        for example in chosen.usable:
            for text in example.columns.values():
                check_length(text, row_name(example.id))
        return chosen


def read_rows(
    path: str | os.PathLike[str],
    text_columns: str | Sequence[str] | None = None,
    label_column: str | None = None,
    *,
    labelled: bool = True,
) -> list[Row]:
    asked = [*split_list(text_columns), *([label_column] if label_column else [])]
    table = read_table(Path(path).expanduser(), {*KNOWN_NAMES, *asked})
    return table_rows(table, text_columns, label_column, labelled=labelled)


def table_rows(
    table: Any,
    text_columns: str | Sequence[str] | None = None,
    label_column: str | None = None,
    *,
    labelled: bool = True,
) -> list[Row]:
    """The rows of a pandas DataFrame."""
    table = table.rename(columns=str)
    texts, label = find_columns(list(table), split_list(text_columns), label_column, labelled)
    labels = table[label] if label is not None else [None] * len(table)
    cells = zip(*(table[name] for name in texts), strict=True)
    return [
        Row(index, dict(zip(texts, row, strict=True)), value)
        for index, (row, value) in enumerate(zip(cells, labels, strict=True))
    ]


def pair_rows(pairs: Iterable[tuple[Any, Any]]) -> list[Row]:
    """From (text, label) pairs. A text is a string, a tuple of them, or a mapping by column."""
    rows: list[Row] = []
    for index, pair in enumerate(pairs):
        if isinstance(pair, str | Mapping) or len(pair) != 2:
            raise InputError(f"{row_name(index)} is not a (text, label) pair")
        text, label = pair
        if isinstance(text, tuple | list):
            text = {f"text{number}": each for number, each in enumerate(text, 1)}
        columns = dict(text) if isinstance(text, Mapping) else {"text": text}
        if rows and list(columns) != list(rows[0].columns):
            raise InputError(f"{row_name(index)} has other columns than the first row")
        rows.append(Row(index, columns, label))
    return rows


def check_texts(rows: Iterable[Row]) -> Examples:
    """For work that needs no labels."""
    examples = Examples()
    for row in rows:
        if reason := next(filter(None, map(_text_problem, row.columns.items())), None):
            examples.unusable.append(Unusable(row.id, reason))
        else:
            texts = {name: str(cell) for name, cell in row.columns.items()}
            examples.usable.append(Example(row.id, texts, -1))
    return examples


def check_examples(rows: Sequence[Row], names: Sequence[str] | None, classes: int) -> Examples:
    """Match the labels to a model with these class names, or with none."""
    keys = {row.id: label_key(row.label) for row in rows}
    counts = Counter(key for key in keys.values() if key is not None)
    numbers = class_numbers(list(counts), names, classes)
    strays = counts.total() - sum(counts[key] for key in numbers)
    slips = len(set(numbers.values())) == classes and strays <= max(
        1, _MAX_STRAY_LABELS * len(rows)
    )
    known = f"{list(names)}" if names else f"0 to {classes - 1}"
    shown = {
        row.id: f"has the label {str(row.label)[:40]!r}"
        for row in rows
        if keys[row.id] not in numbers
    }
    if strays and not slips:
        first = next(row_id for row_id in shown if keys[row_id] is not None)
        raise InputError(
            f"{row_name(first)} {shown[first]}, but the model's classes are {known}; "
            "give the data's labels in the model's class order with --label-names"
        )
    checked = check_texts(rows)
    examples = Examples(unusable=checked.unusable)
    for row_id, columns, _ in checked.usable:
        if (key := keys[row_id]) is None:
            examples.unusable.append(Unusable(row_id, "has no label"))
        elif key not in numbers:
            reason = f"{shown[row_id]}, which is not among the classes {known}"
            examples.unusable.append(Unusable(row_id, reason))
        else:
            examples.usable.append(Example(row_id, columns, numbers[key]))
    examples.unusable.sort()
    return examples


def _text_problem(column: tuple[str, object]) -> str | None:
    name, cell = column
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return f"has no text in the column {name!r}"
    if not isinstance(cell, str | int | float):
        return f"has a {type(cell).__name__}, not a text, in the column {name!r}"
    try:
        str(cell).encode()
    except UnicodeEncodeError:
        return f"has half of a Unicode surrogate pair in the column {name!r}"
    return None
