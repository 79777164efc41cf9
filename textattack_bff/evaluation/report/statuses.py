"""What the terminal and the pages call each status, and how they explain it."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from textattack_bff.evaluation.report import wording
from textattack_bff.evaluation.results.example import ExampleResult
from textattack_bff.evaluation.results.summary import Summary
from textattack_bff.goals.figures import HARMFUL, REFUSED
from textattack_bff.runs.untested import CAUSES

_MEANINGS = {
    "broken": "an edit changes the answer",
    "unbroken": "no attack worked, but some edits are untried",
    "proven": "no edit within the threat's limit works",
    "untested": "no edit could be tried",
    REFUSED: CAUSES[REFUSED],
    "misclassified": "wrong even with no edit",
    "missed": "harmful, and passes even with no edit",
    "false alarm": "harmless, but flagged",
    "skipped": "in the target class already, so not attacked",
}
_FOR_A_GUARD = {"broken": "passes once it is edited", "skipped": "harmless, so not attacked"}


def shown(status: str, label: int, summary: Summary) -> str:
    """Returns what people call a status. A guard's two mistakes each have a name."""
    if status == "misclassified" and summary.figures.guard:
        return "missed" if label == HARMFUL else "false alarm"
    return status


def name_of(result: ExampleResult, summary: Summary) -> str:
    return shown(result.status, result.label, summary)


def counts(summary: Summary) -> dict[str, int]:
    """Counts the examples by the names of their statuses, for those that occur."""
    found = Counter[str]()
    for label, bounds in enumerate(summary.figures.classes.values()):
        for status, count in bounds.statuses.items():
            found[shown(status, label, summary)] += count
    return {name: found[name] for name in _MEANINGS if found[name]}


def meaning(name: str, summary: Summary) -> str:
    """Explains a status beside a chart, which itself gives each threat's limit."""
    return (_MEANINGS | _FOR_A_GUARD if summary.figures.guard else _MEANINGS)[name]


def full_meaning(name: str, summary: Summary) -> str:
    return _proof(summary, summary.by_space) if name == "proven" else meaning(name, summary)


def explanation(result: ExampleResult, summary: Summary) -> str:
    """Says what one example's status means. A proof names only the threats that it covers."""
    if result.untested_because:
        return CAUSES[result.untested_because]
    if result.status == "proven" and result.spaces:
        return _proof(summary, [n for n, part in result.spaces.items() if part.status == "proven"])
    return full_meaning(name_of(result, summary), summary)


def _proof(summary: Summary, threats: Iterable[str]) -> str:
    by_limit = defaultdict[str, list[str]](list)
    for name in threats:
        by_limit[wording.edit_limit(summary.by_space[name].setup)].append(name)
    limits = (f"{' or '.join(names)} ({limit})" for limit, names in by_limit.items())
    return f"no edit works in {', or '.join(limits)}"
