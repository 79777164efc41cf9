"""Writes that leave the old file or the new one, and never half of either."""

import json
import os
from collections.abc import Iterable
from pathlib import Path


def write_text(path: Path, pieces: Iterable[str]) -> None:
    draft = path.with_name(f".{path.name}.partial")
    with draft.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(pieces)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def write_json(path: Path, value: object) -> None:
    write_text(path, [json.dumps(value, indent=2), "\n"])


def write_jsonl(path: Path, rows: Iterable[object]) -> None:
    write_text(path, (json.dumps(row) + "\n" for row in rows))
