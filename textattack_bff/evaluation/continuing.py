"""Starts a run in a folder, or makes sure that the run found there is a part of this one."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np
from more_itertools import chunked
from scipy.special import softmax

from textattack_bff.data.examples import Example
from textattack_bff.evaluation.ensemble import Ensemble
from textattack_bff.evaluation.plan import Plan
from textattack_bff.evaluation.records import UNUSABLE, Record
from textattack_bff.evaluation.run_folder import FORMAT_VERSION, RunFolder
from textattack_bff.evaluation.version_1 import upgrade_journals, upgraded_manifest
from textattack_bff.runs.identity import Identity, differences
from textattack_bff.search.on_space import verdicts
from textattack_bff.space.space import model_input
from textattack_bff.victim.base import Victim

logger = logging.getLogger(__name__)

_TEXTS_AT_ONCE = 256


class _StoredAnswer(NamedTuple):
    columns: dict[str, str]
    label: int
    decision: int | None
    margin: float | None


def claim(
    folder: RunFolder, identity: Identity, ensemble: Ensemble, examples: Sequence[Example]
) -> dict[str, Any]:
    """The manifest to go on with. A folder that is refused is not changed."""
    stored = folder.stored_run()
    if stored is None:
        return {**identity, "plan": asdict(ensemble.plan), "versions": {}}
    try:
        from_version_1 = stored["format_version"] < FORMAT_VERSION
        manifest = upgraded_manifest(folder, stored) if from_version_1 else stored
        earlier = plan_of(manifest)
    except (KeyError, TypeError) as error:
        raise folder.refusal("has a damaged run.json") from error
    plan = _continued(earlier, ensemble.plan)
    different = differences(manifest, identity) or _not_extended(earlier, plan)
    # Version 1 hashed neither the tokenizer's settings nor the model's.
    if not different and (identity["model"] is None or from_version_1):
        same = _answers_as_before(_stored_answers(folder), ensemble)
        if not same or (from_version_1 and not _same_logits(stored, examples, ensemble.victim)):
            different = "model"
    if not different and not _rows_are_among(folder, examples):
        different = "data set"
    if different:
        raise folder.refusal(f"holds a run that differs in its {different}")
    if from_version_1:
        upgrade_journals(folder, replace(ensemble, plan=earlier))
    return {**identity, "plan": asdict(plan), "versions": manifest["versions"]}


def plan_of(manifest: dict[str, Any]) -> Plan:
    fields = manifest["plan"]
    return Plan(**fields | {name: tuple(fields[name]) for name in ("attacks", "listed")})


def _continued(earlier: Plan, wanted: Plan) -> Plan:
    """A run keeps the version of its preset, so that its figures mean one thing."""
    if wanted.preset is None or wanted.preset != earlier.preset:
        return wanted
    if wanted.preset_version != earlier.preset_version:
        logger.info("This run goes on with version %s of its preset.", earlier.preset_version)
    return replace(
        earlier, query_budget=wanted.query_budget, seed=wanted.seed, compare=wanted.compare
    )


def _not_extended(earlier: Plan, plan: Plan) -> str:
    """With fewer attacks or queries, a new run might not break all that the stored one broke."""
    fewer = not set(earlier.listed) <= set(plan.listed) or earlier.in_rounds > plan.in_rounds
    if fewer:
        return "attacks, to which more can only be added"
    return "query budget, which can only grow" if plan.query_budget < earlier.query_budget else ""


def _stored_rows(folder: RunFolder) -> Iterator[Record]:
    return (row for journal in folder.journals() for _, row in folder.rows(journal))


def _rows_are_among(folder: RunFolder, examples: Sequence[Example]) -> bool:
    by_id = {example.id: example for example in examples}
    return all(
        (example := by_id.get(row["id"])) is not None
        and example.label == row["label"]
        and list(example.columns.items()) == list(row["columns"].items())
        for row in _stored_rows(folder)
    )


def _stored_answers(folder: RunFolder) -> Iterator[_StoredAnswer]:
    """Every original, adversarial example and nearest miss."""
    seen = set()
    for row in _stored_rows(folder):
        if row["status"] == UNUSABLE or (row["id"], row["status"]) in seen:
            continue
        seen.add((row["id"], row["status"]))
        label, progress = row["label"], row.get("progress", {})
        yield _StoredAnswer(row["columns"], label, row["prediction"], row.get("margin"))
        if row["adversarial"]:
            yield _StoredAnswer(row["adversarial"], label, row["adversarial_prediction"], None)
        elif progress.get("closest"):
            yield _StoredAnswer(progress["closest"], label, None, progress["closest_margin"])


def _answers_as_before(stored: Iterable[_StoredAnswer], ensemble: Ensemble) -> bool:
    victim = ensemble.victim
    for chunk in chunked(stored, _TEXTS_AT_ONCE):
        logits = victim.logits([model_input(each.columns) for each in chunk])
        rounding = victim.tolerance * max(abs(each.margin or 0) for each in chunk)
        for at, (_, label, decision, margin) in enumerate(chunk):
            (now,) = verdicts(ensemble.goal, logits[[at]], label)
            if decision not in (None, now.detail):
                return False
            if margin is not None and not abs(now.score - margin) <= rounding:
                return False
    return True


def _same_logits(manifest: dict[str, Any], examples: Sequence[Example], victim: Victim) -> bool:
    """Version 1 kept the logits of its first few texts."""
    earlier = np.array(manifest["answers"])
    now = victim.logits([model_input(each.columns) for each in examples[: len(earlier)]])
    return now.shape == earlier.shape and np.allclose(
        softmax(now, axis=1), softmax(earlier, axis=1), rtol=max(1e-3, victim.tolerance)
    )
