"""CSV and TSV text as records under the header's names."""

import csv
from collections.abc import Iterator
from itertools import islice
from statistics import median_low
from typing import IO

from more_itertools import consume

from textattack_bff.data.columns import count_known, header_names, normalized


def csv_records(file: IO[str], known: set[str]) -> Iterator[dict[str, str]]:
    csv.field_size_limit(2**31 - 1)
    lines = list(islice(file, 1000))
    if not any(map(str.isalnum, "".join(lines))):
        return
    tops = {each: _from_header(lines, each, known) for each in "\t,;|"}
    separator = max(tops, key=lambda each: (count_known(tops[each][0], known), len(tops[each][0])))
    header, *sample = tops[separator]
    names = header_names(header, known)
    # Unnamed columns at the left are an index. Further right, they may hold the rest of a text.
    unnamed = [at for at, name in enumerate(names) if not name and any(names[:at])]
    quoted = separator != "\t" or lines[0].startswith('"') or _quotes_balance(file)
    spaced = len(header) > 1 and all(name.startswith(" ") for name in header[1:])
    file.seek(0)
    quoting, line = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE, 1
    rows = csv.reader(
        file, delimiter=separator, quoting=quoting, skipinitialspace=spaced, strict=True
    )
    try:
        next((row for row in rows if list(map(normalized, row)) == list(map(normalized, names))), 0)
        line = rows.line_num + 1
        for row in rows:
            if rows.line_num > line and _looks_like_rows(row, separator, sample):
                raise ValueError(
                    f"line {line} opens a quotation that line {rows.line_num} closes, so it may "
                    "be one row or several; mend the quotation marks, or save the file as JSONL"
                )
            if len(row) > len(names) or any(row[at].strip() for at in unnamed if at < len(row)):
                raise ValueError(
                    f"line {line} has more cells than the header has names; quote texts that hold "
                    f"{separator!r}, and name every column (in R, write with row.names=FALSE)"
                )
            if any(map(str.strip, row)):
                yield dict(zip(names, row, strict=False))
            line = rows.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line} has an unbalanced quotation mark") from error


def _from_header(lines: list[str], separator: str, known: set[str]) -> list[list[str]]:
    """The rows without titles. Only a line that stops short of the usual width can be a title."""
    rows = [row for row in csv.reader(lines, delimiter=separator) if "".join(row).strip()]
    widths = [max(at for at, cell in enumerate(row) if cell.strip()) for row in rows]
    first_full = next(at for at, width in enumerate(widths) if width >= median_low(widths))
    ranks = [(count_known(rows[at], known), widths[at] > 0) for at in range(first_full + 1)]
    return rows[ranks.index(max(ranks)) if max(ranks)[0] else 0 :]


def _quotes_balance(file: IO[str]) -> bool:
    """Spreadsheets quote the cells of a TSV; in GLUE's files a quotation mark is plain text."""
    file.seek(0)
    try:
        consume(csv.reader(file, delimiter="\t", strict=True))
    except csv.Error:
        return False
    return True


def _looks_like_rows(row: list[str], separator: str, sample: list[list[str]]) -> bool:
    """Whether each line of a row is as wide as the row, with a likely label or id in one column."""
    lines = [line.split(separator) for line in separator.join(row).splitlines() if line]
    if len(lines) < 2 or any(len(cells) != len(row) for cells in lines):
        return False
    for at, column in enumerate(zip(*lines, strict=True)):
        usual = {other[at] for other in sample if at < len(other) and other[at].strip()}
        if all(c in usual or (c.isdecimal() and len(c) == len(row[at])) for c in column):
            return True
    return False
