"""A data set in any of the forms that users hold one."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from textattack_bff.data.columns import find_columns, split_list
from textattack_bff.data.examples import (
    Examples,
    Row,
    check_examples,
    check_texts,
    pair_rows,
    read_rows,
    table_rows,
)
from textattack_bff.data.labels import label_key
from textattack_bff.errors import InputError


@dataclass(frozen=True)
class Source:
    rows: list[Row]
    indexed: bool = False
    """Whether the labels are class indices by contract, and so never names."""
    names: Sequence[str] | None = None
    """What the data set itself calls those indices."""
    offset: int = 0
    only_classes: Sequence[int] | None = None

    def __post_init__(self) -> None:
        if not self.rows:
            raise InputError("the data set has no rows")
        cells = (cell for row in self.rows for cell in row.columns.values())
        if all(isinstance(cell, str) and not cell.strip() for cell in cells):
            raise InputError(f"every text in the columns {list(self.rows[0].columns)} is empty")

    def select(self, examples: Examples, count: int | None = None) -> Examples:
        """The first `count` wanted rows (all for None or TextAttack's -1), with lengths checked."""
        if count is not None and count < 1 and count != -1:
            raise InputError(f"the number of examples must be at least 1, not {count}")
        classes = self.only_classes
        unwanted = {each.id for each in examples.usable if classes and each.label not in classes}
        ids = [row.id for row in self.rows if row.id not in unwanted][self.offset :]
        if not ids:
            raise InputError("no row is left after --filter-by-labels and --num-examples-offset")
        return examples.select(ids[: None if count == -1 else count])

    def only(self, labels: Sequence[int] | None) -> "Source":
        """The rows whose label, as the data spells it, is one of these; all rows for None."""
        if not labels:
            return self
        wanted = set(map(label_key, labels))
        return replace(self, rows=[row for row in self.rows if label_key(row.label) in wanted])

    @cached_property
    def texts(self) -> Examples:
        examples = check_texts(self.rows)
        if not examples.usable:
            examples.all_usable()
        return examples

    def examples(self, classes: int, names: Sequence[str] | None) -> Examples:
        """With their labels matched to a model that has these classes."""
        if names and len(names) != classes:
            raise InputError(f"--label-names gives {len(names)} names for {classes} classes")
        if not self.indexed:
            return check_examples(self.rows, names, classes)
        if not (names and self.names and _same_names(names, self.names)):
            return check_examples(self.rows, None, classes)
        # Both sides name their classes alike, perhaps in another order.
        name_of = {str(index): name for index, name in enumerate(self.names)}
        rows = [row._replace(label=name_of.get(str(row.label), row.label)) for row in self.rows]
        return check_examples(rows, names, classes)


def load_source(
    data: Any,
    text_columns: str | Sequence[str] | None = None,
    label_column: str | None = None,
    *,
    labelled: bool = True,
) -> Source:
    """From a path, a DataFrame, a `datasets` or TextAttack data set, or (text, label) pairs."""
    if isinstance(data, Source):
        return data
    if isinstance(data, str | os.PathLike):
        return Source(read_rows(data, text_columns, label_column, labelled=labelled))
    if isinstance(data, pd.DataFrame):
        table = data.astype(object).where(data.notna(), None)
        return Source(table_rows(table, text_columns, label_column, labelled=labelled))
    if hasattr(data, "features"):
        texts, label = find_columns(
            data.column_names, split_list(text_columns), label_column, labelled
        )
        table = pd.DataFrame(data.select_columns([*texts, *filter(None, [label])])[:], dtype=object)
        names = getattr(data.features.get(label), "names", None)
        return Source(table_rows(table, texts, label, labelled=labelled), bool(names), names)
    if hasattr(data, "input_columns"):
        rows = pair_rows(data[index] for index in range(len(data)))
        named = any(isinstance(row.label, str) for row in rows)
        return Source(rows, indexed=not named, names=None if data.label_map else data.label_names)
    return Source(pair_rows(data))


def _same_names(first: Sequence[str], second: Sequence[str]) -> bool:
    return set(map(label_key, first)) == set(map(label_key, second))
