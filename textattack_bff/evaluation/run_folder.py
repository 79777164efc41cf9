"""A run's output folder: what it belongs to, and the examples finished so far.

The format is described in docs/robustness.md.
"""

import json
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from textattack_bff.runs.files import append_jsonl, drop_torn_line, write_json
from textattack_bff.errors import InputError
from textattack_bff.evaluation.ensemble import Record

FORMAT_VERSION = 1
OUTPUTS = ("summary.json", "examples.jsonl", "report.html")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._manifest = path / "run.json"
        self._progress = path / "progress"

    def claim(self, identity: dict[str, Any], answers: np.ndarray) -> None:
        """Start a run here, or make sure that the run found here is this one.

        `answers` are the logits of a few texts. They tell apart models that cannot be hashed.
        """
        identity = json.loads(json.dumps(identity))
        if not self._manifest.exists():
            for name in (*OUTPUTS, self._progress.name):
                if (self.path / name).exists():
                    raise self._refusal(f"holds a {name} but no run.json")
            manifest = {"format_version": FORMAT_VERSION, **identity, "answers": answers.tolist()}
            write_json(self._manifest, manifest)
        try:
            found = json.loads(self._manifest.read_bytes())
            if found["format_version"] > FORMAT_VERSION:
                raise self._refusal("was written by a newer release of textattack-bff")
            different = [name for name, value in identity.items() if found[name] != value]
            earlier = np.array(found["answers"])
        except InputError:
            raise
        except (ValueError, KeyError, TypeError) as error:
            raise self._refusal("has a damaged run.json") from error
        if not different and identity["model"] is None and not same_answers(earlier, answers):
            different = ["model"]
        if different:
            what = ", ".join(name.replace("_", " ") for name in different)
            raise self._refusal(f"holds a run that differs in its {what}")
        self._progress.mkdir(exist_ok=True)
        for journal in self._progress.glob("*.jsonl"):
            drop_torn_line(journal)

    def check_shared(self) -> None:
        if not self._progress.is_dir():
            raise InputError(f"--output-dir {self.path} must be on a drive that all machines share")

    def append(self, record: Record, process: int) -> None:
        append_jsonl(self._progress / f"process-{process}.jsonl", [record])

    def finished(self) -> dict[int, tuple[Path, int]]:
        """Where each finished example's record lies."""
        places = {}
        for journal in sorted(self._progress.glob("*.jsonl")):
            offset = 0
            with journal.open("rb") as lines:
                for line in lines:
                    try:
                        places[json.loads(line)["id"]] = journal, offset
                    except (ValueError, KeyError, TypeError) as error:
                        raise self._refusal(f"has a damaged progress/{journal.name}") from error
                    offset += len(line)
        return places

    def records(self) -> Iterator[Record]:
        """In the order of their ids, one in memory at a time."""
        places = self.finished()
        with ExitStack() as stack:
            paths = {path for path, _ in places.values()}
            journals = {path: stack.enter_context(path.open("rb")) for path in paths}
            for _, (path, offset) in sorted(places.items()):
                journals[path].seek(offset)
                yield json.loads(journals[path].readline())

    def _refusal(self, cause: str) -> InputError:
        return InputError(f"{self.path} {cause}; it was left as it is: choose another --output-dir")


def same_answers(first: np.ndarray, second: np.ndarray) -> bool:
    """Equal but for rounding."""
    tolerance = 1e-4 * np.abs(first).max()
    return first.shape == second.shape and bool(np.abs(first - second).max() <= tolerance)
