"""Decides on the choosing rows which steps helped."""

import math
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

from more_itertools import chunked
from tqdm.auto import tqdm

from textattack_bff.data.examples import Example
from textattack_bff.evaluation.attacks.ensemble import Ensemble
from textattack_bff.goals.figures import HOLDING
from textattack_bff.hardening.folder import Evasion
from textattack_bff.hardening.stages import Stage
from textattack_bff.shares import PairedChange

_FLAGS_TO_LOSE = 0.1
"""A guard's other classes may lose this share of their flags."""
_ROWS_AT_ONCE = 32
"""A stop loses the work on at most so many rows."""


class Step(NamedTuple):
    """Whether a stage was kept in place of the best one before it, and why."""

    stage: str
    kept: bool
    reason: str


def _loses_over(change: PairedChange, allowance: float) -> bool:
    """Whether the rows lost, less those gained, pass the allowance by their standard error."""
    return change.lost - change.gained - math.sqrt(change.lost + change.gained) > allowance


def excessive_cost(stage: Stage, bare: Stage) -> str | None:
    """Says what a stage loses too much of on the unedited rows, if anything."""
    return next(_excessive_costs(stage, bare), None)


def _excessive_costs(stage: Stage, bare: Stage) -> Iterator[str]:
    job, before, after = stage.job, bare.answers("choose"), stage.answers("choose")
    goal, rows = job.goal, job.sides.choose
    for counted in (True, False) if goal.detected else (True,):
        wanted = [goal.counts(row.label) == counted for row in rows]
        change = PairedChange.between(*([*compress(a.right, wanted)] for a in (before, after)))
        if _loses_over(change, job.options.max_cost * change.examples):
            name = (
                "agreement with the starting model" if job.options.goal.no_labels else goal.figure
            )
            effect = f"lowers {name}" if counted else "raises false alarms"
            yield f"it {effect} by {-100 * change.change:.1f} points"
    for number, name in enumerate(job.task.classes.shown()):
        if job.task.classes.multi_label and number not in goal.detected:
            flags = ([number in given for given in a.flags] for a in (before, after))
            change = PairedChange.between(*flags)
            if _loses_over(change, _FLAGS_TO_LOSE * change.before):
                left = change.before + change.gained - change.lost
                yield f"it cuts the flags of {name} from {change.before} to {left}"


def attack_choosing_rows(stage: Stage, earlier: Sequence[Stage], count: int) -> None:
    """Records which of the first `count` rows hold, and tries the evasions on earlier stages."""
    job, record = stage.job, stage.job.folder.record
    rows = job.to_attack(job.sides.choose)[record.searched.get(stage.name, 0) : count]
    if not rows:
        return
    right = {row.id for row in compress(job.sides.choose, stage.answers("choose").right)}
    every = stage.ensembles(record.query_budget)
    ensembles = {name: every[name] for name in every if name in record.choosing_spaces}
    with tqdm(desc=f"Choosing: {stage.title}", total=len(rows), unit="row") as bar:
        for chunk in chunked(rows, _ROWS_AT_ONCE):
            held, evasions = _holding(stage, ensembles, [row for row in chunk if row.id in right])
            still_held = {other.name: _after(other, evasions) for other in earlier}
            record.held |= still_held | {stage.name: [*record.held.get(stage.name, ()), *held]}
            spaces = {*record.got_through.get(stage.name, ()), *(e.space for e in evasions)}
            record.got_through[stage.name] = sorted(spaces)
            record.evasions += [evasion for evasion in evasions if evasion not in record.evasions]
            record.searched[stage.name] = record.searched.get(stage.name, 0) + len(chunk)
            job.folder.save()
            bar.update(len(chunk))


def _holding(
    stage: Stage, ensembles: dict[str, Ensemble], rows: Sequence[Example]
) -> tuple[list[int], list[Evasion]]:
    """Returns the ids that hold in every space. A row is searched only until one breaks it."""
    open_rows = {row.id: row for row in rows}
    known = [evasion for evasion in stage.job.folder.record.evasions if evasion.id in open_rows]
    evasions = [evasion for evasion, _ in stage.fooled_by(known)]
    for evasion in evasions:
        open_rows.pop(evasion.id, None)
    for space, ensemble in ensembles.items():
        for result in ensemble.results(list(open_rows.values())):
            if result.counted_status not in HOLDING:
                del open_rows[result.id]
            if result.adversarial:
                evasions.append(Evasion(result.id, space, result.adversarial))
    return list(open_rows), evasions


def _after(stage: Stage, evasions: Sequence[Evasion]) -> list[int]:
    """Returns the ids that a stage still holds once these evasions are tried on it."""
    held = stage.job.folder.record.held[stage.name]
    lost = {evasion.id for evasion, _ in stage.fooled_by([e for e in evasions if e.id in held])}
    return [id_ for id_ in held if id_ not in lost]


def choose(stages: Sequence[Stage]) -> tuple[Stage, list[Step]]:
    """Takes the stages in order, and keeps each that does better than the best one before it."""
    (best, *later), record, steps = stages, stages[0].job.folder.record, []
    spaces = ", ".join(record.choosing_spaces)
    for stage in later:
        if cost := excessive_cost(stage, stages[0]):
            steps.append(Step(stage.name, False, cost))
            continue
        before, after = set(record.held[best.name]), set(record.held[stage.name])
        gained, lost = len(after - before), len(before - after)
        reason = (
            f"against the {best.name} model it wins {gained} and loses {lost} of the "
            f"{record.searched[stage.name]} rows that were attacked in {spaces}"
        )
        steps.append(Step(stage.name, gained > lost, reason))
        best = stage if steps[-1].kept else best
    return best, steps
