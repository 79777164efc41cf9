"""A data file as a stream of records, with every cell as it was written."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import pandas as pd
from pyarrow.parquet import ParquetFile
from python_calamine import CalamineError

from textattack_bff.data.columns import count_known
from textattack_bff.data.delimited import csv_records
from textattack_bff.errors import InputError, first_line, option

_NOT_BETWEEN_OBJECTS = re.compile(r"[^\s,\[\]]")


def read_records(path: Path, encoding: str, known: set[str]) -> Iterator[dict[str, Any]]:
    """`known` holds the normalized column names that mark a row as the header."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        if suffix == ".parquet":
            for batch in ParquetFile(path, buffer_size=2**20, pre_buffer=False).iter_batches(256):
                yield from batch.to_pylist()
        elif suffix == ".xlsx":
            yield from csv_records(_sheet_as_csv(path, known), known)
        elif suffix in (".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson"):
            with opener(path, "rt", encoding=encoding, newline="") as file:
                yield from _json_records(file) if "json" in suffix else csv_records(file, known)
        else:
            raise ValueError("the file must end in .csv, .tsv, .jsonl, .parquet, .xlsx or .py")
    except UnicodeDecodeError as error:
        with opener(path, "rt", encoding=encoding, errors="replace") as file:
            line = next(number for number, text in enumerate(file, 1) if "\ufffd" in text)
        raise InputError(
            f"{path}: line {line} is not {encoding.removesuffix('-sig').upper()}; name the file's "
            f"encoding, such as cp1252 or utf-16, with {option('encoding')}"
        ) from error
    except (OSError, EOFError, ValueError, zlib.error, CalamineError) as error:
        problem = first_line(error) if path.exists() else "no such file"
        raise InputError(f"{path}: {problem}") from error


def _sheet_as_csv(path: Path, known: set[str]) -> IO[str]:
    book = pd.read_excel(path, None, header=None, dtype=str, na_filter=False, engine="calamine")
    tables = [name for name in book if count_known(book[name][:30].to_numpy().ravel(), known)]
    if len(tables) > 1:
        raise ValueError(f"the sheets {tables} each hold a table; save one of them on its own")
    return io.StringIO(book[[*tables, *book][0]].to_csv(header=False, index=False), newline="")


def _json_records(file: IO[str]) -> Iterator[dict[str, Any]]:
    """Objects on lines of their own, or in an array."""
    decode, text, line = json.JSONDecoder().raw_decode, "", 1
    while chunk := file.read(max(2**20, len(text))):
        text, end = text + chunk, 0
        with suppress(json.JSONDecodeError):  # The rest of the object may be in the next chunk.
            while (start := _NOT_BETWEEN_OBJECTS.search(text, end)) and start[0] == "{":
                record, end = decode(text, start.start())
                yield record
        done = start.start() if start else len(text)
        text, line = text[done:], line + text.count("\n", 0, done)
    if text:
        raise ValueError(f"line {line} is not one JSON object with named columns")
