"""A file's labels as the model's class numbers. A mapping that could be reversed is not guessed."""

import math
from collections.abc import Sequence

import regex

from textattack_bff.errors import InputError

_BOOLEANS = {"false": 0, "true": 1}
_YES_OR_NO = {"false": "no", "true": "yes", "no": "false", "yes": "true"}


def label_key(value: object) -> str | None:
    """One spelling for 1, 1.0 and "1", and for True and "TRUE"; None for a missing label."""
    item = value.item() if getattr(value, "shape", None) == () else value  # type: ignore[attr-defined]
    if item is None or (isinstance(item, float) and math.isnan(item)):
        return None
    key = str(item).strip().casefold()
    try:
        return str(int(float(key))) if float(key).is_integer() else key
    except ValueError:
        return key or None


def class_numbers(keys: Sequence[str], names: Sequence[str] | None, classes: int) -> dict[str, int]:
    """The class of each label that has one: by name, or else as an index or a boolean."""
    by_name = {label_key(name): index for index, name in enumerate(names or ())}
    if names is not None and (len(names) != classes or len(by_name) != classes):
        raise InputError(
            f"--label-names must give {classes} different names, one for each of the model's "
            f"classes in order, not {list(names)}"
        )
    # Where names are numbers too, as with stars from 1 to 5, a number can only be a name.
    indices = {str(index): index for index in range(classes)}
    if any(name and name.lstrip("-").isdecimal() for name in by_name):
        indices = {}
    booleans = _BOOLEANS if classes == 2 else {}
    if by_name.keys() == {"positive", "negative"}:
        booleans = {"true": by_name["positive"], "false": by_name["negative"]}
    found = {}
    for key in set(keys):
        meanings = by_name.get(key), by_name.get(_YES_OR_NO.get(key, ""))
        for number in (*meanings, indices.get(key), booleans.get(key)):
            if number is not None:
                found[key] = number
                break
    return found


def classes_for_training(
    labels: Sequence[object],
    given_names: Sequence[str] | None,
    given_count: int | None,
    head: tuple[int, Sequence[str] | None] | None = None,
    data_names: Sequence[str] | None = None,
) -> tuple[int, Sequence[str] | None]:
    """How many classes the model to be trained has, and their names.

    `head` is the size and the names of a classifier head that has already been trained. It is
    kept, with its order, if the data has as many classes.
    """
    if given_names:
        return given_count or len(given_names), given_names
    spelling = {key: str(label).strip() for label in labels if (key := label_key(label))}
    keys = sorted(spelling, key=lambda key: (len(key), key) if key.isdecimal() else (0, key))
    if fraction := next((key for key in keys if regex.fullmatch(r"-?\d*\.\d+", key)), None):
        raise InputError(f"the label {fraction} is a score, not a class")
    if len(keys) < 2 and not (given_count or head or data_names):
        raise InputError("the training set has only one label; name all with --label-names")
    names = data_names
    if not names and keys != [str(index) for index in range(len(keys))]:
        as_indices = given_count and all(key.isdecimal() and int(key) < given_count for key in keys)
        names = None if as_indices else [key if key.isdecimal() else spelling[key] for key in keys]
    count = given_count or len(names or keys)
    if head and (head[0] == count or (count < 2 and not given_count)):
        return head[0], head[1] or data_names
    return count, names
