"""A run's summary in the terminal. It opens with the finding, and ends with what to do."""

from collections.abc import Iterable, Iterator

from textattack_bff.errors import option
from textattack_bff.evaluation.report import statuses, wording
from textattack_bff.evaluation.results.summary import Advice, Summary
from textattack_bff.text.unseen import print_table, printable


def print_summary(summary: Summary) -> None:
    _print_lines(_opening(summary))
    incomplete = "" if summary.coverage.complete else " (incomplete)"
    print_table(wording.attack_table(summary))
    if not summary.figures.guard:
        header, *rows = wording.class_table(summary)
        print_table([[header[0] + incomplete, *header[1:]], *rows])
        _print_lines([f"Proven only for {wording.proof_scope(summary)}."])
    figures = wording.figures(summary)
    rows = [[name, wording.percent(value), note] for name, value, note in figures]
    print_table([[f"All examples{incomplete}", "", ""], *rows])
    if summary.spaces:
        print_table(wording.threat_table(summary))
    _print_lines(wording.notes(summary))
    _print_lines(_kinds_of_edit(summary))
    if summary.advice:
        _print_lines(_not_tested(summary.advice))
        _print_lines(_next_steps(summary.advice))


def _print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line))


def _opening(summary: Summary) -> Iterator[str]:
    yield f"{wording.headline(summary)}."
    if worst := wording.worst_threat(summary):
        yield worst
    yield f"\n{wording.subject(summary.setup)}"
    yield f"{summary.figures.examples:,} examples:"
    for name, count in statuses.counts(summary).items():
        yield f"  {count:,} {name}: {statuses.full_meaning(name, summary)}"


def _kinds_of_edit(summary: Summary) -> Iterator[str]:
    if summary.figures.broken_by_kind:
        yield "\nBreaks by kind of edit (one may use several):"
    for name, part in summary.by_space.items():
        if kinds := wording.kinds_of_edit(part):
            yield f"  {name} · {kinds}"


def _not_tested(advice: Advice) -> Iterator[str]:
    if advice.not_tested:
        yield f"\nNot tested (name one in {option('space')} to try it):"
    for name, threat in advice.not_tested.items():
        yield f"  {name}: {threat.meaning}{f' ({threat.reason})' if threat.reason else ''}"


def _next_steps(advice: Advice) -> Iterator[str]:
    yield "\nWhat to do next:"
    for number, step in enumerate(advice.next_steps, 1):
        against = f"Against {', '.join(step.threats)}: " if step.threats else ""
        yield f"{number}. {against}{step.advice}"
        yield from (f"     {command}" for command in step.commands)
    yield ""
