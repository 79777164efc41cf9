"""`compare_runs` tells whether one run is better than another on the same rows and space."""

from dataclasses import asdict, dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from textattack_bff.evaluation.compare import comparison_wording
from textattack_bff.evaluation.compare.changes import Changes, changes_between
from textattack_bff.evaluation.compare.comparable import check_comparable, in_common_spaces
from textattack_bff.evaluation.compare.stored_run import RunSource, StoredRun, read_run
from textattack_bff.evaluation.report import wording
from textattack_bff.evaluation.report.page import EXAMPLES_PER_KIND, in_notebook, render_page
from textattack_bff.files import write_json, write_text, writing

PAGE = "compare.html"


class Comparison(dict[str, Any]):
    """The dict in compare.json. `report` is the page, which a notebook shows by itself."""

    def __init__(self, figures: dict[str, Any], report: str) -> None:
        super().__init__(figures)
        self.report = report

    def _repr_html_(self) -> str:
        return in_notebook(self.report, "Comparison of two runs")


def compare_runs(
    run_a: RunSource, run_b: RunSource, output_dir: str | PathLike[str] | None = None
) -> Comparison:
    """Tells what changed from `run_a` to `run_b`, and whether that is more than chance.

    Args:
        run_a: the baseline: a robustness run's folder, or what `evaluate_robustness` returned.
        run_b: a run on the same rows, with the same space, goal, attacks and budget.
        output_dir: receives compare.json and compare.html. No file of a run has those names.
    """
    runs = ComparedRuns.of(run_a, run_b)
    if output_dir is not None:
        runs.write(Path(output_dir).expanduser())
    return Comparison(runs.as_json(), runs.page)


@dataclass(frozen=True)
class ComparedRuns:
    a: StoredRun
    b: StoredRun
    changes: Changes

    @staticmethod
    def of(run_a: RunSource, run_b: RunSource) -> "ComparedRuns":
        a, b = in_common_spaces(read_run(run_a), read_run(run_b))
        check_comparable(a, b)
        return ComparedRuns(a, b, changes_between(a, b))

    @property
    def by_letter(self) -> dict[str, StoredRun]:
        return {"a": self.a, "b": self.b}

    @property
    def scope(self) -> str:
        return wording.scope(self.a.summary)

    @property
    def notes(self) -> list[str]:
        return comparison_wording.notes(self.changes, self.a.summary, self.b.summary)

    @property
    def worse_in(self) -> list[str]:
        return comparison_wording.figures_where(self.changes, "worse")

    @cached_property
    def page(self) -> str:
        # An example is shown as it stands in the run where it fails.
        examples = {
            "lost": [self.b.examples[id_] for id_ in self.changes.lost_ids[:EXAMPLES_PER_KIND]],
            "won": [self.a.examples[id_] for id_ in self.changes.gained_ids[:EXAMPLES_PER_KIND]],
        }
        return "".join(render_page(PAGE, runs=self, words=comparison_wording, examples=examples))

    def as_json(self) -> dict[str, Any]:
        return self.changes.as_json() | {
            "runs": {letter: _description(run) for letter, run in self.by_letter.items()},
            "scope": self.scope,
            "notes": self.notes,
            "worse_in": self.worse_in,
        }

    def write(self, folder: Path) -> None:
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
        write_text(folder / PAGE, [self.page])
        write_json(folder / "compare.json", self.as_json())


def _description(run: StoredRun) -> dict[str, Any]:
    setup, guard = run.summary.setup, run.summary.figures.guard
    names = ("model_name", "model", "normalize", "shield", "labels_only", "seed", "versions")
    settings = {name: getattr(setup, name) for name in names}
    return {"folder": run.folder, **settings, "guard": guard and asdict(guard)}
