"""A run's output folder, in the format that docs/outputs.md describes."""

import json
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from textattack_bff.errors import InputError, option
from textattack_bff.evaluation.folder.entries import Entry, Progress
from textattack_bff.evaluation.results.example import ExampleResult
from textattack_bff.files import (
    JsonObject,
    append_jsonl,
    drop_torn_line,
    journal_lines,
    replacing,
    write_json,
    write_jsonl,
    write_text,
    writing,
)
from textattack_bff.migrations.run_folder import space_of_released_run, upgraded_row
from textattack_bff.space.named import SPACES
from textattack_bff.victim.base import KnownLogits

FORMAT_VERSION = 3
OUTPUTS = ("summary.json", "examples.jsonl", "report.html")
_SEVERAL = "several_spaces"


class Standing(NamedTuple):
    """An example's latest entry, and where its line is. Its many answers stay on the disk."""

    result: ExampleResult
    progress: Progress
    journal: Path
    offset: int

    @property
    def nearness(self) -> float:
        """The share of the original's margin that the nearest miss has left."""
        return self.progress.closest_margin / (self.result.margin or 1)

    @property
    def varies(self) -> bool:
        """Whether one of its texts got different answers, be it only a refusal now and then."""
        return self.progress.noise > 0 or (self.result.adversarial_rate or 1) < 1


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._manifest = path / "run.json"
        self._progress = path / "progress"
        self._originals = path / "originals.json"
        self.answers = path / "answers"
        """A served model keeps its replies here."""
        self.latest: dict[int, Standing] = {}
        """Each example's standing by its id, as of the last `read_journals`."""
        self._bytes_read: dict[Path, int] = {}
        self._lines_read = 0

    def for_spaces(self, names: Sequence[str], several: bool) -> dict[str, "RunFolder"]:
        """Returns each space's folder. A run in one space uses this folder itself.

        A run counts as one in `several` spaces also if all but one of them were left out.
        """
        if _SEVERAL not in (self.read_manifest() or {}):
            if not several:
                return {names[0]: self}
            if self.stored_run():
                raise self.refusal("holds a run in one space, to which no other can be added")
        stored = [folder.path.name for folder in self.stored_runs() if folder is not self]
        # Only a space's own folder can tell whether the model and the rows are still the same.
        if stored and set(stored).isdisjoint(names):
            raise self.refusal(
                f"holds a run in other spaces ({', '.join(stored)}), which grows only if "
                f"{option('space')} names them too"
            )
        return {name: RunFolder(self.path / "spaces" / name) for name in names}

    def mark_as_several(self, names: Sequence[str], left_out: dict[str, str] | None) -> None:
        spaces = {"spaces": list(names), "left_out": left_out}
        write_json(self._manifest, {_SEVERAL: True, **spaces, "format_version": FORMAT_VERSION})

    def own_spaces(self) -> tuple[list[str], dict[str, str] | None]:
        """Returns the stored run's spaces, and those left out if it began with the default ones."""
        if not (runs := self.stored_runs()):
            return [], None
        manifest = self.read_manifest() or {}
        if _SEVERAL in manifest:
            folders = [folder.path.name for folder in runs if folder is not self]
            names = list(dict.fromkeys([*manifest.get("spaces", ()), *folders]))
        else:
            with self.parsing("summary.json"):
                names = [manifest.get("space_name") or space_of_released_run(self.path)]
        if not SPACES.keys() >= set(names):
            raise InputError(
                f"{self.path} holds a run in your own space; give it again as {option('space')}"
            )
        return names, manifest.get("left_out")

    def read_manifest(self) -> JsonObject | None:
        """Returns run.json, or None for a folder that holds no run yet."""
        if not self._manifest.exists():
            for name in (*OUTPUTS, self._progress.name):
                if (self.path / name).exists():
                    raise self.refusal(f"holds a {name} but no run.json")
            return None
        with self.parsing(self._manifest.name):
            manifest: JsonObject = json.loads(self._manifest.read_bytes())
            is_newer = manifest["format_version"] > FORMAT_VERSION
        if is_newer:
            raise self.refusal("was written by a newer release of textattack-bff")
        return manifest

    def stored_run(self) -> JsonObject | None:
        """Returns run.json, unless its run ended before any result and so has nothing to keep."""
        manifest = self.read_manifest()
        has_results = self._journals() or any((self.path / name).exists() for name in OUTPUTS)
        return manifest if has_results else None

    def stored_runs(self) -> dict["RunFolder", JsonObject]:
        """Returns the run.json of this folder and of its spaces' folders, if they have results."""
        folders = [self, *map(RunFolder, sorted(self.path.glob("spaces/*/")))]
        return {folder: stored for folder in folders if (stored := folder.stored_run())}

    def write_manifest(self, manifest: JsonObject) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        write_json(self._manifest, {**manifest, "format_version": FORMAT_VERSION})
        self._progress.mkdir(exist_ok=True)

    def drop_answers(self) -> None:
        with writing(self.answers):
            if self.answers.exists():
                shutil.rmtree(self.answers)

    def read_originals(self) -> KnownLogits:
        # With no stored results, nothing could show that they are still this model's.
        if not (self._originals.exists() and self.stored_runs()):
            return KnownLogits()
        with self.parsing(self._originals.name):
            return KnownLogits(json.loads(self._originals.read_bytes()))

    def write_originals(self, logits: KnownLogits) -> None:
        if logits or self._originals.exists():
            write_text(self._originals, [json.dumps(logits)])

    def check_shared(self) -> None:
        if not self._progress.is_dir():
            raise InputError(
                f"{option('output_dir')} {self.path} must be on a drive that all machines share"
            )

    def append(self, entry: Entry, process: int) -> None:
        entry.progress.revision += 1
        append_jsonl(self._progress / f"process-{process}.jsonl", [entry.as_json()])

    def read_journals(self) -> None:
        """Takes in the rows that any process has added since the last call."""
        for journal in self._journals():
            with self.parsing(f"progress/{journal.name}"):
                for offset, line in journal_lines(journal, self._bytes_read.get(journal, 0)):
                    self._bytes_read[journal] = offset + len(line)
                    self._lines_read += 1
                    if row := upgraded_row(json.loads(line)):
                        self._take_in(Standing(*Entry.from_json(row), journal, offset))

    def _take_in(self, standing: Standing) -> None:
        earlier = self.latest.get(standing.result.id)
        if earlier is None or standing.progress.revision > earlier.progress.revision:
            standing.progress.forget_answers()
            self.latest[standing.result.id] = standing

    def entry(self, standing: Standing) -> Entry:
        """Reads an example's answers back, for its next round."""
        _, line = next(journal_lines(standing.journal, standing.offset))
        return Entry.from_json(json.loads(line))

    def drop_torn_lines(self) -> None:
        for journal in self._journals():
            if journal.stat().st_size > self._bytes_read.get(journal, 0):
                drop_torn_line(journal)

    def compact(self, dropped: Collection[int] = ()) -> None:
        """Keeps only each example's latest row, and no row of the `dropped` ids."""
        places = {(s.journal, s.offset) for id_, s in self.latest.items() if id_ not in dropped}
        if len(places) == self._lines_read:
            return
        for journal in self._journals():
            with replacing(journal) as draft:
                lines = journal_lines(journal)
                draft.writelines(line for offset, line in lines if (journal, offset) in places)
        self._forget_journals()

    def upgrade_journals(
        self, completed: Callable[[Iterable[JsonObject]], Iterable[JsonObject]]
    ) -> None:
        """Writes an earlier release's rows anew. `completed` adds what only the model can tell."""
        for journal in self._journals():
            rows = (upgraded_row(json.loads(line)) for _, line in journal_lines(journal))
            write_jsonl(journal, completed(filter(None, rows)))
        self._forget_journals()

    def _forget_journals(self) -> None:
        self.latest, self._bytes_read, self._lines_read = {}, {}, 0

    def _journals(self) -> list[Path]:
        return sorted(self._progress.glob("*.jsonl"))

    @contextmanager
    def parsing(self, file_name: str) -> Iterator[None]:
        """Turns a failure to make sense of one of the folder's files into a refusal."""
        try:
            yield
        except InputError:
            raise
        except (ValueError, KeyError, TypeError) as error:
            raise self.refusal(f"has a damaged {file_name}") from error

    def refusal(self, cause: str) -> InputError:
        return InputError(
            f"{self.path} {cause}; it was left as it is: choose another {option('output_dir')}"
        )
