"""A comparison in words, the same in the terminal and on the page."""

from textattack_bff.evaluation.compare.changes import Change, Changes
from textattack_bff.evaluation.compare.comparable import used_gradients
from textattack_bff.evaluation.compare.stored_run import StoredRun
from textattack_bff.evaluation.report import wording
from textattack_bff.evaluation.report.wording import Table, percent
from textattack_bff.evaluation.results.summary import Summary
from textattack_bff.goals.figures import title_of
from textattack_bff.shares import SIGNIFICANCE

_SMALLEST_P_SHOWN = 0.0001


def main_name(changes: Changes) -> str:
    if changes.figure == "robust_recall" and changes.answers_changed is not None:
        return "Stability of the flags"
    return title_of(changes.figure)


def named_changes(changes: Changes) -> dict[str, Change]:
    """Returns every figure that is tested, with the main one last."""
    name = main_name(changes)
    return {
        **{
            title_of(key): change
            for key, change in changes.figures.items()
            if key != changes.figure
        },
        **{f"{name} ({space})": change for space, change in changes.spaces.items()},
        f"{name} ({wording.WORST_CASE})" if changes.spaces else name: changes.main,
    }


def figures_where(changes: Changes, verdict: str) -> list[str]:
    """Returns the names of the figures in which B is `better`, or `worse`."""
    named = named_changes(changes).items()
    return [name[0].lower() + name[1:] for name, change in named if change.verdict == verdict]


def points(share: float) -> str:
    return f"{100 * share:+.1f}" if share else "0.0"


def p_value(value: float) -> str:
    return f"<{_SMALLEST_P_SHOWN}" if value < _SMALLEST_P_SHOWN else f"{value:.3g}"


def interval(change: Change) -> str:
    return " to ".join(map(points, change.change_ci))


def change_table(changes: Changes) -> Table:
    rows = [["Figure", "A", "B", "Change", "95% interval", "Won", "Lost", "p", "Verdict"]]
    for name, change in named_changes(changes).items():
        shares = percent(change.a), percent(change.b), points(change.change)
        counts = f"{change.gained:,}", f"{change.lost:,}", p_value(change.p_value)
        rows.append([name, *shares, interval(change), *counts, change.verdict])
    return rows


def headline(changes: Changes) -> str:
    main = changes.main
    opening = "No significant change" if main.verdict == "unclear" else f"B is {main.verdict}"
    sentence = f"{opening} in {main_name(changes).lower()}: {percent(main.a)} → {percent(main.b)}"
    if changes.spaces:
        sentence += f" in the {wording.WORST_CASE}"
    for other in ("worse", "better"):
        if other != main.verdict and (names := figures_where(changes, other)):
            sentence += f". B is {other} in {' and in '.join(names)}"
    return sentence


def subject(run: StoredRun) -> str:
    setup, guard = run.summary.setup, run.summary.figures.guard
    model = wording.model_name(setup) if setup.model_name else None
    rule = f"flagging {guard.rule} from {guard.threshold}" if guard else None
    return " · ".join(filter(None, [run.folder, model, rule]))


def notes(changes: Changes, a: Summary, b: Summary) -> list[str]:
    """Says what to know before trusting the comparison."""
    lines = [_won_back(changes)] if changes.main.broken_in_a else []
    if changes.spaces:
        level = SIGNIFICANCE / len(changes.spaces)
        lines.append(f"Since several threats are tested, one alone needs p below {level:.2g}.")
    if changed := changes.answers_changed:
        consequence = (
            "Only texts that both flag are counted"
            if a.figures.guard
            else "Each is held to its own answer, so neither is known to be right"
        )
        lines.append(f"A and B answer {changed:,} original texts differently. {consequence}.")
    for letter, run, other in (("A", a, b), ("B", b, a)):
        remarks = [*wording.model_notes(run.setup), *run.warnings]
        for name, reason in run.setup.left_out.items():
            remarks.append(f"The threat {name} is not compared, since it was left out: {reason}.")
        if used_gradients(other) and not used_gradients(run):
            remarks.append("No attack used its gradients, so it was attacked less hard.")
        if (untested := _untested(run)) > _untested(other):
            remarks.append(f"{untested:,} untested. Those that broke in the other run do not hold.")
        lines += [f"{letter}: {remark}" for remark in remarks]
    return lines


def _won_back(changes: Changes) -> str:
    main = changes.main
    by_space = ", ".join(
        f"{name} {change.won_back:,} of {change.broken_in_a:,}"
        for name, change in changes.spaces.items()
    )
    return (
        f"B wins back {main.won_back:,} of {main.broken_in_a:,} examples that were broken in A "
        f"({percent(main.won_back_share)}).{by_space and f' By threat: {by_space}.'}"
    )


def _untested(summary: Summary) -> int:
    return summary.figures.statuses.get("untested", 0)
