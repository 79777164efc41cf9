"""Reads the user's lists: the terms of `--protect`, and the sentences of `--padding-from`."""

import json
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from more_itertools import always_iterable

from textattack_bff.errors import InputError, first_line, option

Terms = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_FILE_NAME = re.compile(r"^(?:\.{0,2}|~)/.|\.(?:txt|csv|tsv|json|lst|xlsx?|md)$", re.IGNORECASE)
"""Tells a file by its looks too, since a mistyped name must not pass for a word."""
_TABLE = re.compile(r"\.(?:csv|tsv|jsonl|parquet|xlsx?)(?:\.gz)?$", re.IGNORECASE)
MAX_SENTENCES = 2000
"""A guard is asked about each of them before a run."""
_LONGEST_SENTENCE = 1000
_CELL = re.compile(r' *"([^"]*)"|([^,;\t\r\n]+)')


def protected_terms(given: Terms) -> tuple[str, ...]:
    terms = (" ".join(term.split()) for item in always_iterable(given) for term in _terms_of(item))
    return tuple(sorted(set(terms)))


def _terms_of(given: object) -> list[str]:
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"{option('protect')} takes words, phrases or a file, not {given!r}")
    if isinstance(given, str) and not (os.path.isfile(given) or _FILE_NAME.search(given)):
        return _cells(given)
    return _read(Path(given).expanduser(), "protect", "term", _row_or_column)


def padding_sentences(given: object) -> tuple[str, ...]:
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"{option('padding_from')} takes a file's path, not {given!r:.60}")
    path = Path(given).expanduser()
    if _TABLE.search(path.name):
        raise InputError(
            f"{option('padding_from')} takes no table; save the sentences of {path} as a .txt "
            "file, one on each line, with no header"
        )
    lines = _read(path, "padding_from", "sentence", lambda text, _: text.splitlines())
    sentences = tuple(dict.fromkeys(" ".join(line.split()) for line in lines))
    if len(sentences) > MAX_SENTENCES or max(map(len, sentences)) > _LONGEST_SENTENCE:
        raise InputError(
            f"{option('padding_from')} takes up to {MAX_SENTENCES:,} sentences of "
            f"{_LONGEST_SENTENCE:,} characters, one on each line; {path} has {len(sentences):,}, "
            f"of up to {max(map(len, sentences)):,}"
        )
    return sentences


def _read(path: Path, setting: str, item: str, split: Callable[[str, str], list[str]]) -> list[str]:
    """Returns the items of a JSON list, or those that `split` finds in any other file's text."""
    name, is_json = f"the {option(setting)} file {path}", path.suffix.lower() == ".json"
    try:
        content = path.read_bytes()
        text = content.decode(json.detect_encoding(content))
        listed = json.loads(text) if is_json else None
    except (OSError, ValueError) as error:
        form = "a JSON list" if is_json else f"UTF-8 text, with a {item} on each line"
        raise InputError(f"cannot read {name} ({first_line(error)}); it must be {form}") from error
    if not is_json:
        listed = split(text, name)
    if not isinstance(listed, list) or not all(isinstance(entry, str) for entry in listed):
        raise InputError(f"{name} must hold a JSON list of strings")
    if items := [entry for entry in listed if entry.strip()]:
        return items
    raise InputError(f"{name} holds no {item}s")


def _row_or_column(text: str, name: str) -> list[str]:
    """A table is refused: to protect the words of its notes too would raise the figures."""
    rows = [cells for line in text.splitlines() if (cells := _cells(line))]
    if len(rows) > 1 and (wide := next((cells for cells in rows if len(cells) > 1), None)):
        raise InputError(
            f"{name} has {wide[0]!r} and {wide[1]!r} on one line; keep one term on each, "
            "in double quotes if it holds a comma"
        )
    return [term for cells in rows for term in cells]


def _cells(line: str) -> list[str]:
    return [cell for quoted, plain in _CELL.findall(line) if (cell := (quoted or plain).strip())]
