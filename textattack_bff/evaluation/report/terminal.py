"""A run's summary in the terminal."""

from textattack_bff.evaluation.report import wording
from textattack_bff.evaluation.results.summary import Summary
from textattack_bff.text.unseen import print_table, printable


def print_summary(summary: Summary) -> None:
    print(printable(wording.subject(summary.setup)))
    incomplete = "" if summary.coverage.complete else " (incomplete)"
    counts = ", ".join(f"{count:,} {name}" for name, count in summary.figures.statuses.items())
    print(f"{summary.figures.examples:,} examples: {counts}")
    print_table(wording.attack_table(summary))
    if not summary.figures.guard:
        header, *rows = wording.class_table(summary)
        print_table([[header[0] + incomplete, *header[1:]], *rows])
    figures = wording.figures(summary)
    rows = [[name, wording.percent(value), note] for name, value, note in figures]
    print_table([[f"All examples{incomplete}", "", ""], *rows])
    if summary.spaces:
        print_table(wording.threat_table(summary))
    for line in (*wording.notes(summary), f"{wording.headline(summary)}."):
        print(printable(line))
