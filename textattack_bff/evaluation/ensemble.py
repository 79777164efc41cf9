"""Runs a plan's attacks on examples, and gives each example its status."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from typing import Any

from more_itertools import chunked

from textattack_bff.data.examples import Example
from textattack_bff.evaluation.plan import Plan
from textattack_bff.search.driver import Outcome, example_rng
from textattack_bff.search.graph import Verdict, needs_gradients
from textattack_bff.search.interleave import interleave
from textattack_bff.search.on_space import Query, Target, verdicts
from textattack_bff.search.registry import SEARCHES
from textattack_bff.space.builder import SpaceBuilder
from textattack_bff.space.space import Space, model_input
from textattack_bff.victim.base import Victim
from textattack_bff.victim.batching import searches_at_once

Record = dict[str, Any]
"""One row of examples.jsonl."""

STATUSES = ("misclassified", "broken", "proven", "unbroken")

_Task = Generator[list[Query], Any, Record]


def assess(
    examples: Sequence[Example], victim: Victim, builder: SpaceBuilder, column: str, plan: Plan
) -> Iterator[Record]:
    """Each example's record, as it is finished."""
    if not examples:
        return iter(())
    width = searches_at_once(example.columns for example in examples)
    if plan.white_box and not victim.has_gradients():
        plan = replace(plan, attacks=tuple(n for n in plan.attacks if n not in plan.white_box))

    def tasks() -> Iterator[_Task]:
        for chunk in chunked(examples, width):
            logits = victim.logits([model_input(example.columns) for example in chunk])
            roots = [verdicts(logits[[at]], each.label)[0] for at, each in enumerate(chunk)]
            pairs = list(zip(chunk, roots, strict=True))
            # A misclassified example needs no space, which is the costly part.
            spaces = builder.spaces((e.columns for e, root in pairs if not root.success), column)
            for example, root in pairs:
                yield _assess(example, root, None if root.success else next(spaces), victim, plan)

    return interleave(tasks(), victim.answers, width)


def _assess(
    example: Example, root: Verdict, space: Space | None, victim: Victim, plan: Plan
) -> _Task:
    record: Record = {
        "id": example.id,
        "label": example.label,
        "status": "misclassified",
        "columns": example.columns,
        "adversarial": None,
        "swaps": [],
        "attack": None,
        "queries": 1,
        "stop_reason": "misclassified",
        "prediction": root.detail,
        "adversarial_prediction": None,
        "replaceable_words": None,
        "attacks": {},
    }
    if space is None:
        return record
    target = Target(victim.visible(space), example.label, root, victim.mask_token)
    enumerable = target.space.size(at_most=plan.query_budget + 1) <= plan.query_budget
    outcomes: dict[str, Outcome] = {}
    for name in plan.attacks:
        if name == "exhaustive" and not enumerable and len(plan.attacks) > 1:
            continue
        rng = example_rng(plan.seed, *example.columns.values())
        outcomes[name] = yield from target.attack(SEARCHES[name], plan.query_budget, rng)
        if outcomes[name].stop_reason in ("success", "exhausted") and not plan.compare:
            break
    name, outcome = max(outcomes.items(), key=lambda item: _decisiveness(item[1]))
    status = {"success": "broken", "exhausted": "proven"}.get(outcome.stop_reason, "unbroken")
    record |= {
        "status": status,
        "attack": None if status == "unbroken" else name,
        "queries": outcome.queries,
        "stop_reason": outcome.stop_reason,
        "replaceable_words": len(target.space.positions),
        "attacks": {name: _figures(name, each) for name, each in outcomes.items()},
    }
    if status == "broken":
        record |= {
            "adversarial": space.render(outcome.node),
            "swaps": space.describe_swaps(outcome.node),
            "adversarial_prediction": outcome.verdict.detail,
        }
    return record


def _figures(name: str, outcome: Outcome) -> dict[str, Any]:
    figures: dict[str, Any] = {"queries": outcome.queries, "stop_reason": outcome.stop_reason}
    return (
        figures
        | ({"by_gradient": outcome.by_gradient} if needs_gradients(SEARCHES[name]) else {})
        | ({"swaps": len(outcome.node)} if outcome.verdict.success else {})
    )


def _decisiveness(outcome: Outcome) -> tuple[int, int]:
    """The first success speaks for an example, or else the first proof, or the longest search."""
    rank = {"success": 2, "exhausted": 1}.get(outcome.stop_reason, 0)
    return rank, 0 if rank else outcome.queries
