"""Brings the files of a run folder of format 1 or 2 up to date."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import tee
from pathlib import Path

import numpy as np
from scipy.special import softmax

from textattack_bff.data.examples import Example
from textattack_bff.defences.normalize import NORMALIZE_VERSION
from textattack_bff.files import JsonObject
from textattack_bff.goals.base import Goal
from textattack_bff.goals.untargeted import Untargeted
from textattack_bff.migrations.outputs import upgraded_example
from textattack_bff.migrations.spaces import may_differ, released_identity
from textattack_bff.runs.identity import differences
from textattack_bff.runs.searches import ask_originals
from textattack_bff.space.builder import SpaceBuilder
from textattack_bff.space.space import model_input
from textattack_bff.victim.base import Victim

_TEXTS_AT_ONCE = 64


def upgraded_manifest(manifest: JsonObject, folder: Path, builder: SpaceBuilder) -> JsonObject:
    """Returns the run.json that today's release would have written for the stored run."""
    if manifest["format_version"] > 2:
        return manifest
    summary = _summary(folder)
    if manifest["format_version"] == 1:
        manifest = _manifest_of_format_2(manifest, summary)
    if not differences(manifest, released_identity(builder)):
        manifest = manifest | builder.identity()
    return manifest | {
        "normalize_version": NORMALIZE_VERSION if manifest["normalize"] else None,
        "shield": None,
        "model_version": None,
        "finished": bool(summary) and summary.get("complete", True),
    }


def space_of_released_run(folder: Path) -> str:
    """Returns the name of a run's one space, which earlier releases wrote only into its summary."""
    return str(_summary(folder).get("space", "strict"))


def upgraded_row(row: JsonObject) -> JsonObject | None:
    """Returns a journal's row in today's format, or None if its example must be attacked anew."""
    if "progress" not in row:
        return _row_from_format_1(row)
    return _row_from_format_2(row) if "steady" in row["progress"] else row


def is_outdated(text: str, manifest: JsonObject, builder: SpaceBuilder) -> bool:
    """Whether today's spaces, normalizer or language check may treat a stored text differently."""
    was_misjudged = manifest["format_version"] == 1 and builder.foreign_language(text)
    return bool(manifest.get("normalize") or was_misjudged or may_differ(builder, text))


def has_same_logits(manifest: JsonObject, examples: Sequence[Example], victim: Victim) -> bool:
    """Checks the model by the logits of the first few texts, which format 1 kept."""
    if manifest["format_version"] != 1:
        return True
    earlier = np.array(manifest["answers"])
    now = victim.logits([model_input(example.columns) for example in examples[: len(earlier)]])
    return now.shape == earlier.shape and np.allclose(
        softmax(now, axis=1), softmax(earlier, axis=1), rtol=max(1e-3, victim.tolerance)
    )


def completed_rows(
    victim: Victim, goal: Goal, effort: str, upgraded: Iterable[JsonObject]
) -> Iterator[JsonObject]:
    """Asks the model for the margins that format 1 did not store. `effort` is the stored plan's."""
    rows, ahead = tee(upgraded)
    lacking = (Example(r["id"], r["columns"], r["label"]) for r in ahead if math.isnan(r["margin"]))
    originals = ask_originals(lacking, victim, goal, _TEXTS_AT_ONCE)
    for row in rows:
        if math.isnan(row["margin"]):
            row["margin"], row["progress"]["effort"] = next(originals).original.score, effort
            row.setdefault("cut", victim.reading.is_cut(model_input(row["columns"])))
        yield row


def _summary(folder: Path) -> JsonObject:
    try:
        return dict(json.loads((folder / "summary.json").read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _manifest_of_format_2(manifest: JsonObject, summary: JsonObject) -> JsonObject:
    settings = ("attacks", "preset", "preset_version", "query_budget", "seed", "compare")
    plan = {name: manifest[name] for name in settings}
    plan |= {"listed": manifest["attacks"], "in_rounds": False, "needs_gradients": False}
    # Format 1 wrote the versions only when a run ended.
    versions = summary.get("versions", {"textattack-bff": "0.1.0"})
    return manifest | {
        "plan": plan,
        "goal": Untargeted().identity(),
        "no_labels": False,
        "normalize": False,
        "versions": {name: [version] for name, version in versions.items()},
    }


def _row_from_format_1(row: JsonObject) -> JsonObject | None:
    # With three columns, its searches left out positions that the model reads.
    searched_too_few = len(row["columns"]) > 2 and row["status"] != "broken"
    if searched_too_few or row["replaceable_words"] == 0:
        return None
    queries = 1 + sum(outcome["queries"] - 1 for outcome in row["attacks"].values())
    return upgraded_example(row) | {"model_queries": queries, "progress": {"known": {}}}


def _row_from_format_2(row: JsonObject) -> JsonObject:
    progress = row["progress"]
    # It did not record how far the answers varied, so every miss is in doubt.
    progress["noise"] = 0.0 if progress.pop("steady") else math.inf
    progress["earlier_queries"] = progress.pop("repeats")
    verdicts = progress["known"]["verdicts"]
    # A refusal may have been an outage, and was never tried again.
    refused = [key for key, (_, score, _) in verdicts.items() if math.isnan(score)]
    for key in refused:
        del verdicts[key]
    progress["earlier_queries"] += len(refused)
    if refused or row["stop_reason"] == "unsteady":
        progress["effort"] = ""
    return upgraded_example(row)
