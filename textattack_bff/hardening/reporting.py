"""Measures every stage on the same reporting rows, at the same budget."""

import logging
import math
import signal
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from textattack_bff.evaluation.compare.stored_run import StoredRun, read_run
from textattack_bff.evaluation.results.example import ExampleResult
from textattack_bff.evaluation.results.figures import add_up
from textattack_bff.evaluation.results.outputs import RunResults, worst_results
from textattack_bff.evaluation.results.warnings import with_warnings
from textattack_bff.evaluation.stopping import SIGNALS, Stopper
from textattack_bff.hardening.folder import Evasion
from textattack_bff.hardening.job import Job
from textattack_bff.hardening.stages import Stage

logger = logging.getLogger(__name__)

REPLAY = "replay"
"""The name of the attack that tries another stage's evasion."""
_NOT_BROKEN = ("proven", "unbroken", "untested")

_Results = dict[str, dict[int, ExampleResult]]
"""A stage's results by space and id."""


def measure(job: Job, stages: Sequence[Stage], until: float) -> dict[str, StoredRun]:
    """Attacks as many of the reporting rows as there is time for, and writes each stage's run."""
    rows, record = job.to_attack(job.sides.report), job.folder.record
    harmless = [row for row in job.sides.report if not job.goal.counts(row.label)]
    for stage in stages:
        stage.answers("report")
    for count in job.folder.passes("report", len(rows), until):
        source = job.source_of([*rows[:count], *harmless])
        for stage in stages:
            logger.info("Measuring the %s model on %d reporting rows.", stage.title, count)
            left = None if math.isinf(job.meter.left) else max(1, int(job.meter.left))
            stopper, path = Stopper(None, left), job.folder.path / "stages" / stage.name
            job.settings(record.query_budget).run(stage.victim, source, path, stopper)
            _pass_on_stop(job, stopper)
            job.meter.left -= (stopper.meter.limit or 0) - stopper.meter.left if left else 0
    runs = {stage.name: read_run(job.folder.path / "stages" / stage.name) for stage in stages}
    results = _in_common(runs)
    return {
        stage.name: _rewritten(job, runs[stage.name], _with_replays(stage, results))
        for stage in stages
    }


def _pass_on_stop(job: Job, stopper: Stopper) -> None:
    """A robustness run holds a signal back until it has saved its work."""
    if stopper.halt:
        raise stopper.halt
    if stopper.cause:
        job.folder.save()
        if SIGNALS[stopper.cause] == signal.SIGTERM:
            signal.raise_signal(signal.SIGTERM)
        raise KeyboardInterrupt


def _in_common(runs: Mapping[str, StoredRun]) -> dict[str, _Results]:
    """Returns each stage's results for the spaces and the rows that all stages have."""
    first, *others = runs.values()
    spaces = [s for s in first.summary.by_space if all(s in o.summary.by_space for o in others)]
    ids = [id_ for id_ in first.examples if all(id_ in other.examples for other in others)]
    return {
        name: {
            space: {id_: run.examples[id_].spaces.get(space, run.examples[id_]) for id_ in ids}
            for space in spaces
        }
        for name, run in runs.items()
    }


def _with_replays(stage: Stage, results: Mapping[str, _Results]) -> _Results:
    """Adds the other stages' evasions that work, so that being hard to search wins nothing."""
    own = {space: dict(by_id) for space, by_id in results[stage.name].items()}
    for other in results.values():
        evasions = [
            Evasion(id_, space, found.adversarial)
            for space, by_id in other.items()
            for id_, found in by_id.items()
            if found.adversarial and own[space][id_].status in _NOT_BROKEN
        ]
        for (id_, space, columns), decision in stage.fooled_by(evasions):
            own[space][id_] = replace(
                own[space][id_],
                status="broken",
                attack=REPLAY,
                queries=1,
                stop_reason="success",
                untested_because=None,
                protected=[],
                adversarial=columns,
                adversarial_prediction=decision,
                adversarial_rate=1.0,
                swaps=other[space][id_].swaps,
                natural=other[space][id_].natural,
            )
    return own


def _rewritten(job: Job, run: StoredRun, results: _Results) -> StoredRun:
    """Writes a stage's outputs anew from these results."""
    path, no_labels = Path(str(run.folder)), job.options.goal.no_labels
    plan = job.settings(job.folder.record.query_budget).plan.for_model(
        run.summary.setup.labels_only
    )
    by_space = {}
    for space, by_id in results.items():
        summary, examples = run.summary.by_space[space], list(by_id.values())
        summary = replace(
            summary,
            figures=add_up(examples, plan, job.task, labelled=not no_labels),
            setup=replace(summary.setup, no_labels=no_labels, model_version=None),
            advice=None,
        )
        by_space[space] = RunResults(with_warnings(summary), examples)
        if (path / "spaces" / space).is_dir():
            by_space[space].write(path / "spaces" / space)
    summary, examples = worst_results(by_space, plan, job.task)
    # A run's own advice is to harden the model.
    summary = replace(summary, advice=summary.advice and replace(summary.advice, next_steps=[]))
    RunResults(summary, examples).write(path)
    return run._replace(summary=summary, examples={result.id: result for result in examples})
