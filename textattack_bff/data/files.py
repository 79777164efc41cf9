"""CSV, TSV, JSONL and Parquet files as tables, with every cell as it was written."""

import csv
import io
import json
from collections.abc import Callable, Collection
from pathlib import Path

import pandas as pd

from textattack_bff.data.columns import normalized
from textattack_bff.errors import InputError, first_line

SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json", ".parquet")

_SEPARATORS = ",\t;|"
_HEADER_SEARCH_LINES = 30


def read_table(path: Path, expected_names: Collection[str]) -> pd.DataFrame:
    """`expected_names` are column names that would mark a line as the header."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"{path}: the file must end in .csv, .tsv, .jsonl, .parquet or .py")
    try:
        if suffix == ".parquet":
            import pyarrow.parquet

            table = pd.DataFrame(pyarrow.parquet.read_table(path).to_pylist(), dtype=object)
        else:
            content = path.read_bytes().decode("utf-8-sig")
            if "json" in suffix:
                table = _read_json(content)
            else:
                table = _read_delimited(content, suffix, set(map(normalized, expected_names)))
    except FileNotFoundError as error:
        raise InputError(f"{path}: no such file") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}: line {line} is not UTF-8; save the file as UTF-8") from error
    except (OSError, ValueError, csv.Error) as error:
        raise InputError(f"{path}: {first_line(error)}") from error
    if table.empty:
        raise InputError(f"{path}: the file has no rows")
    return table


def _read_json(content: str) -> pd.DataFrame:
    if content.lstrip().startswith("["):
        records = json.loads(content)
    else:
        records = []
        for number, line in enumerate(io.StringIO(content, newline=None), 1):
            try:
                records += [json.loads(line)] if line.strip() else []
            except json.JSONDecodeError as error:
                raise ValueError(f"line {number} is not one JSON object: {error.msg}") from error
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise ValueError(f"row {number} is not a JSON object with named columns")
    return pd.DataFrame(records, dtype=object)


def _read_delimited(content: str, suffix: str, expected: set[str]) -> pd.DataFrame:
    lines = io.StringIO(content, newline="").readlines()
    if not content.strip():
        return pd.DataFrame()
    separators = _SEPARATORS if suffix == ".csv" else "\t" + _SEPARATORS
    header, separator = _find_header(lines, separators, expected)
    # Blank lines in place of a title keep the line numbers in messages true.
    body = "\n" * header + "".join(lines[header:])

    def parse(quoting: int) -> pd.DataFrame:
        csv.field_size_limit(max(csv.field_size_limit(), len(body)))
        options = {"header": None, "dtype": object, "na_filter": False, "engine": "python"}
        source = io.StringIO(body, newline="")
        return pd.read_csv(source, sep=separator, quoting=quoting, **options)

    cells = _parse_tabs(parse) if separator == "\t" else _parse_quoted(parse, body, separator)
    blank = cells.map(lambda cell: not isinstance(cell, str) or not cell.strip())
    cells = cells.loc[~blank.all(axis=1), ~blank.all(axis=0)]
    names = [name.strip() if isinstance(name, str) else "" for name in cells.iloc[0]]
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise ValueError(f"two columns are named {repeated[0]!r}")
    return cells.iloc[1:].set_axis(names, axis=1).reset_index(drop=True)


def _find_header(lines: list[str], separators: str, expected: set[str]) -> tuple[int, str]:
    """The line and separator that give the most expected names, and then the most columns."""
    candidates = []
    for number, line in enumerate(lines[:_HEADER_SEARCH_LINES]):
        for separator in separators:
            cells = [normalized(cell) for cell in line.split(separator) if normalized(cell)]
            known = len(expected.intersection(cells))
            candidates.append((min(known, 2), known > 0 and len(cells) > 1, -number, len(cells)))
    best = max(range(len(candidates)), key=candidates.__getitem__)
    number, which = divmod(best, len(separators))
    if candidates[best][0] == 0:
        number = next(at for at, line in enumerate([*lines, "-"]) if line.strip())
        return number, max(separators, key=lines[number].count)
    return number, separators[which]


def _parse_quoted(parse: Callable[[int], pd.DataFrame], body: str, separator: str) -> pd.DataFrame:
    try:
        return parse(csv.QUOTE_MINIMAL)
    except (pd.errors.ParserError, csv.Error) as error:
        if "Expected" in str(error) and "fields" in str(error):
            raise ValueError(f"{first_line(error)}; quote texts that hold {separator!r}") from error
        # pandas does not say where a quote went wrong.
        reader = csv.reader(io.StringIO(body, newline=""), delimiter=separator, strict=True)
        line = 1
        try:
            for _ in reader:
                line = reader.line_num + 1
        except csv.Error:
            raise ValueError(f"line {line} has an unbalanced quotation mark") from error
        raise


def _parse_tabs(parse: Callable[[int], pd.DataFrame]) -> pd.DataFrame:
    """Spreadsheets quote the cells of a TSV; in GLUE's files a quotation mark is plain text."""
    try:
        quoted = parse(csv.QUOTE_MINIMAL)
    except (pd.errors.ParserError, csv.Error):
        return parse(csv.QUOTE_NONE)
    swallowed = quoted.map(lambda cell: isinstance(cell, str) and "\t" in cell and "\n" in cell)
    if swallowed.any(axis=None):
        try:
            literal = parse(csv.QUOTE_NONE)
        except pd.errors.ParserError:
            return quoted
        if literal.notna().all(axis=None):
            raise ValueError(
                f"row {swallowed.any(axis=1).argmax()} opens a quotation that a later line "
                "closes, so it may be one row or several; save the file as CSV or JSONL"
            )
    return quoted
