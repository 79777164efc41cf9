"""Writes that survive a kill: whole files that appear at once, and journals that only grow."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import filelock

from textattack_bff.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    draft = path.with_name(f".{path.name}.partial")
    with draft.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def write_text(path: Path, pieces: Iterable[str]) -> None:
    with replacing(path) as file:
        file.writelines(piece.encode() for piece in pieces)


def write_json(path: Path, value: object) -> None:
    write_text(path, [json.dumps(value, indent=2), "\n"])


def write_jsonl(path: Path, rows: Iterable[object]) -> None:
    write_text(path, (json.dumps(row) + "\n" for row in rows))


def append_jsonl(journal: Path, rows: Iterable[object]) -> None:
    with journal.open("a", encoding="utf-8", newline="\n") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


def drop_torn_line(journal: Path) -> None:
    """A kill can leave the last row half written."""
    with journal.open("r+b") as file:
        file.truncate(sum(len(line) for line in file if line.endswith(b"\n")))


@contextmanager
def sole_use(folder: Path) -> Iterator[None]:
    """Make the folder, and keep a second run out of it."""
    lock = filelock.FileLock(folder / ".lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout as error:
        raise InputError(f"another run is writing to {folder}") from error
    except OSError as error:
        raise InputError(f"cannot write to the folder {folder}: {error.strerror}") from error
    try:
        yield
    finally:
        lock.release()
