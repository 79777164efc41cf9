"""One robustness run, from checked examples to the three output files."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from textattack_bff.data.examples import Unusable, row_name
from textattack_bff.digests import rows_digest
from textattack_bff.errors import InputError
from textattack_bff.evaluation.continuing import claim, plan_of
from textattack_bff.evaluation.doubts import reasons_for_doubt
from textattack_bff.evaluation.ensemble import Ensemble
from textattack_bff.evaluation.marks import natural_marks
from textattack_bff.evaluation.preflight import check_before_attacking
from textattack_bff.evaluation.records import UNUSABLE, Record
from textattack_bff.evaluation.report import render_report
from textattack_bff.evaluation.rounds import Rounds, in_random_order
from textattack_bff.evaluation.run_folder import RunFolder
from textattack_bff.evaluation.stopping import Stopper
from textattack_bff.evaluation.summary import count_attacked, summarize
from textattack_bff.evaluation.untested import refuse_if_mostly_untested
from textattack_bff.runs.files import sole_use, write_json, write_jsonl, write_text
from textattack_bff.runs.identity import Identity, model_settings, package_versions
from textattack_bff.runs.processes import from_main, processes, refusing_together
from textattack_bff.runs.task import NO_ANSWER, Task

logger = logging.getLogger(__name__)

_UNUSABLE_SHOWN = 10

Records = Callable[[], Iterator[Record]]
"""Reads the records anew for each use, so that they are never all in memory."""


def run_robustness(
    ensemble: Ensemble,
    task: Task,
    no_labels: bool,
    data: dict[str, Any],
    output_dir: Path,
    stopper: Stopper,
) -> dict[str, Any]:
    """Go on with the run in `output_dir`, and return its summary in every process.

    `data` is the data set's description.
    """
    is_main = processes().is_main_process
    examples = in_random_order(task.examples.usable, ensemble.plan.seed)
    folder, identity = RunFolder(output_dir), _identity(ensemble, no_labels)

    def rounds_of(manifest: dict[str, Any]) -> Rounds:
        return Rounds(replace(ensemble, plan=plan_of(manifest)), examples, folder, stopper)

    with ExitStack() as stack:
        manifest: dict[str, Any] = {}
        with refusing_together():
            if is_main:
                check_before_attacking(ensemble, examples)
                stack.enter_context(sole_use(output_dir))
                manifest = claim(folder, identity, ensemble, task.examples.usable)
                if not rounds_of(manifest).is_complete(folder.standings()):
                    _add_versions(manifest["versions"])
                folder.write_manifest(manifest)
                _report_unusable(task.examples.unusable)
        manifest = from_main(manifest)
        with refusing_together():
            folder.check_shared()
        rounds = rounds_of(manifest)
        with stopper.listening():
            rounds.run()
            summary, records = _results(rounds, task, no_labels)
            summary |= data | identity | _settings(rounds.ensemble, task)
            summary["versions"] = {n: ", ".join(each) for n, each in manifest["versions"].items()}
            summary["warnings"] = reasons_for_doubt(summary)
            with refusing_together():
                if is_main:
                    _write_outputs(folder, summary, records)
    return summary


def _identity(ensemble: Ensemble, no_labels: bool) -> Identity:
    """What a run cannot change. Its rows, attacks and budget can grow."""
    return {
        "model": ensemble.victim.weights_digest(),
        **model_settings(ensemble.victim),
        "goal": ensemble.goal.identity(),
        "no_labels": no_labels,
        "space_fingerprint": ensemble.builder.fingerprint,
        "max_rate": ensemble.builder.options.max_rate,
        "attack_column": ensemble.column,
        "seed": ensemble.plan.seed,
        "compare": ensemble.plan.compare,
    }


def _settings(ensemble: Ensemble, task: Task) -> dict[str, Any]:
    plan, builder = ensemble.plan, ensemble.builder
    return {
        "model_name": ensemble.victim.name,
        "max_length": ensemble.victim.max_length,
        "data_set": rows_digest([*task.examples.usable, *task.examples.unusable]),
        "label_names": task.label_names,
        "preset": plan.preset,
        "preset_version": plan.preset_version,
        "query_budget": plan.query_budget,
        "space": builder.options.space,
        "synonyms": Path(builder.options.synonyms).name,
        "space_filters": list(builder.filters),
    }


def _add_versions(versions: dict[str, list[str]]) -> None:
    """A run that goes on after an upgrade is the work of both versions."""
    for package, version in package_versions().items():
        if version not in versions.setdefault(package, []):
            versions[package].append(version)


def _results(rounds: Rounds, task: Task, no_labels: bool) -> tuple[dict[str, Any], Records]:
    folder, builder = rounds.folder, rounds.ensemble.builder
    with refusing_together():
        standings = folder.standings()
        complete = rounds.is_complete(standings)
        if not complete and not rounds.stopper.cause:
            raise InputError(f"some results have not reached {folder.path}; run the command again")
    counted = [each for each in rounds.counted(standings) if each.status != UNUSABLE]
    unanswered = [Unusable(id_, NO_ANSWER) for id_, s in standings.items() if s.status == UNUSABLE]
    if 2 * len(unanswered) > len(rounds.examples):
        raise InputError(
            f"the model answered NaN or infinity for {len(unanswered)} of {len(rounds.examples)} "
            f"examples, the first in {row_name(min(unanswered).id)}"
        )
    steady = all(each.steady for each in standings.values())
    broken = folder.entries(each for each in counted if each.status == "broken")
    # Someone who has stopped a run is not kept waiting for the marks.
    marks = natural_marks((record for record, _ in broken), builder, judge=complete)

    def records() -> Iterator[Record]:
        for record, _ in folder.entries(counted):
            if record["status"] == "proven" and not steady:
                record |= {"status": "unbroken", "stop_reason": "unsteady", "attack": None}
            yield record | {"natural": marks.get(record["id"])}

    summary = summarize(records(), rounds.ensemble.plan, task, labelled=not no_labels)
    if complete:
        attacked = count_attacked(summary["statuses"])
        refuse_if_mostly_untested(Counter(summary["untested_because"]), attacked)
    unusable = sorted([*task.examples.unusable, *unanswered])
    summary |= {
        "complete": complete,
        "stopped_by": None if complete else rounds.stopper.cause,
        "selected": len(rounds.examples) - len(unanswered),
        "steady": steady,
        "unusable": len(unusable),
        "unusable_rows": [row._asdict() for row in unusable],
    }
    return summary, records


def _write_outputs(folder: RunFolder, summary: dict[str, Any], records: Records) -> None:
    write_jsonl(folder.path / "examples.jsonl", records())
    write_text(folder.path / "report.html", render_report(summary, records))
    write_json(folder.path / "summary.json", summary)
    if summary["complete"]:
        folder.drop_earlier_revisions()
    for warning in summary["warnings"]:
        logger.warning("Warning: %s", warning)


def _report_unusable(rows: list[Unusable]) -> None:
    for row in rows[:_UNUSABLE_SHOWN]:
        logger.warning("Unusable: %s %s.", row_name(row.id), row.reason)
    if len(rows) > _UNUSABLE_SHOWN:
        logger.warning("summary.json lists all %d unusable rows.", len(rows))
