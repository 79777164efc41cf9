"""Asks a user's plain function for a shield, with neither torch nor a victim."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from more_itertools import chunked

from textattack_bff.defences.defence import Input
from textattack_bff.defences.flags import Head
from textattack_bff.defences.settings import ShieldSettings
from textattack_bff.errors import InputError
from textattack_bff.victim.functions.answers import (
    Scale,
    TextAnswer,
    as_table,
    fixed_order,
    numbered_order,
    read_rows,
)
from textattack_bff.victim.functions.label_sets import LabelSet, settle_labels

_LIBRARIES = {"sklearn", "spacy", "textattack", "textattack_bff", "torch", "transformers"}


def is_plain_function(model: Any) -> bool:
    """Returns whether a model can only be called, so that a victim would know no more about it."""
    libraries = {base.__module__.partition(".")[0] for base in type(model).__mro__}
    tells_more = any(hasattr(model, name) for name in ("predict_proba", "model", "classes_"))
    is_callable = callable(model) and not isinstance(model, type)
    return is_callable and not tells_more and libraries.isdisjoint(_LIBRARIES)


class PlainFunction:
    """A function from texts to scores or labels. `settle` must come before `logits`."""

    def __init__(self, function: Callable[[list[Input]], Any], batch_size: int) -> None:
        self._function, self._batch_size = function, batch_size
        self._columns: Sequence[str] | int = 0
        self._labels: LabelSet | None = None
        self._scale = Scale.DISTRIBUTION

    def settle(self, probes: Sequence[Input], settings: ShieldSettings) -> Head:
        """Learns the classes and the scale from the answers for these texts."""
        rows, given = self._rows(probes), settings.label_names
        answered = [label for row in rows if isinstance(row, tuple) for label in row]
        if scored := [row for row in rows if isinstance(row, list | dict)]:
            named = [row for row in scored if isinstance(row, dict)]
            own = _order(named) if named else None
            self._columns = own or len(scored[0])
            scores = as_table(scored, self._columns)
            scores = scores[(scores < np.inf).all(axis=1)]
            if len(scores):
                self._scale = Scale.of(scores)
                names = class_names(scores.shape[1], own, given)
                return Head.of(names, self._scale is Scale.SIGMOIDS, settings.detect)
        elif answered:
            # A guard may flag none of the probes.
            self._labels = settle_labels([*answered, *map(str, settings.detect)], given, ())
            self._columns = self._labels.size
            names = class_names(self._columns, self._labels.names, given)
            return Head.of(names, False, settings.detect)
        raise InputError("the model answered None, NaN or infinity for every text that was tried")

    def logits(self, inputs: Sequence[Input]) -> np.ndarray:
        scores = as_table(self._rows(inputs), self._columns, self._labels)
        answered = (scores < np.inf).all(axis=1) & (scores > -np.inf).any(axis=1)
        if not self._scale.fits(scores[answered]).all():
            raise InputError(
                f"the model's first answers were {self._scale.value}, but later ones are not"
            )
        logits = np.full_like(scores, np.nan)
        logits[answered] = np.nan_to_num(self._scale.logits(scores[answered]), neginf=-1e300)
        return logits

    def _rows(self, inputs: Sequence[Input]) -> list[TextAnswer]:
        batches = chunked(inputs, self._batch_size)
        return [row for batch in batches for row in read_rows(self._function(batch), len(batch))]


def _order(rows: Sequence[dict[str, float]]) -> list[str]:
    return numbered_order(rows[0]) or fixed_order(rows) or sorted(rows[0], key=str.casefold)


def class_names(size: int, own: Sequence[str] | None, given: Sequence[str] | None) -> Sequence[str]:
    """Returns the model's own names. The user's are for classes that have only numbers."""
    if given and (not own or numbered_order(own)):
        if len(given) != size:
            raise InputError(f"label_names gives {len(given)} names for {size} classes")
        return given
    return own or [str(at) for at in range(size)]
