"""Refuses two runs that differ in more than the model.

The model includes its tokenizer, whether it stands behind `normalize_text` or a shield, and a
threshold that a false-positive rate set for it. The seed may differ too.
"""

from collections.abc import Iterator, Sequence

from textattack_bff.errors import InputError, option
from textattack_bff.evaluation.compare.stored_run import StoredRun
from textattack_bff.evaluation.report.wording import edit_limit
from textattack_bff.evaluation.results.summary import Setup, Summary
from textattack_bff.goals.figures import GuardFigures

_PLAIN_LISTS = {("standard", 2), ("paper", 1)}
"""These versions of presets do just what the list of their searches does."""


def in_common_spaces(a: StoredRun, b: StoredRun) -> tuple[StoredRun, StoredRun]:
    """Takes out of each run the default spaces that could not apply in the other."""
    left_out = a.summary.setup.left_out | b.summary.setup.left_out
    in_a, in_b = ([name for name in run.summary.by_space if name not in left_out] for run in (a, b))
    return (a.only_in(in_a), b.only_in(in_b)) if in_a and in_b else (a, b)


def check_comparable(a: StoredRun, b: StoredRun) -> None:
    for letter, run in (("A", a), ("B", b)):
        if not run.summary.coverage.complete:
            raise InputError(
                f"run {letter} is incomplete: it was stopped before its end; "
                "run its command again in the same folder"
            )
        if run.may_be_too_good:
            raise InputError(
                f"run {letter} is from an earlier release, whose figure can be too high where a "
                "model refuses texts or varies; run its command again in the same folder"
            )
    lengths = (run.summary.setup.max_input_length or "none" for run in (a, b))
    # That length bounds every space, so each of them would be named as well.
    differences = [
        *(
            list(_differing(option("max_input_length"), *lengths))
            or _space_differences(a.summary, b.summary)
        ),
        *_attack_differences(a.summary, b.summary),
    ]
    # Labels are in the goal's terms, so they can be compared only under one goal.
    differences += list(_goal_differences(a.summary, b.summary)) or _row_differences(a, b)
    if differences:
        listed = "; ".join(differences)
        raise InputError(f"the runs cannot be compared: they differ in their {listed}")


def differently_labelled(a: StoredRun, b: StoredRun) -> list[int]:
    """Returns the ids of the rows whose labels name different classes in the two runs."""
    in_a, in_b = _class_keys(a.summary.setup, b.summary.setup)
    return [id_ for id_, r in a.examples.items() if in_a[r.label] != in_b[b.examples[id_].label]]


def _class_keys(a: Setup, b: Setup) -> tuple[Sequence[object], Sequence[object]]:
    """Returns what each class index stands for, in each run.

    Two models may list the same classes in another order. If their names differ, the order counts.
    """
    in_a, in_b = ([name.casefold() for name in setup.label_names] for setup in (a, b))
    return (in_a, in_b) if sorted(in_a) == sorted(in_b) else (range(len(in_a)), range(len(in_b)))


def used_gradients(summary: Summary) -> bool:
    ran = {name for name, figures in summary.figures.attacks.items() if figures.attacked}
    return "gradient" in ran or ("word-first" in ran and summary.setup.has_gradients)


def _differing(name: str, in_a: object, in_b: object) -> Iterator[str]:
    if in_a != in_b:
        yield f"{name} ({in_a} in A, {in_b} in B)"


def _space_differences(a: Summary, b: Summary) -> Iterator[str]:
    in_a, in_b = a.by_space, b.by_space
    if in_a.keys() != in_b.keys():
        shared = sorted(in_a.keys() & in_b.keys())
        advice = f", though the folder spaces/{shared[0]} can be compared" if shared else ""
        yield f"space ({a.setup.space} in A, {b.setup.space} in B){advice}"
        return
    for name in in_a:
        where = f" in {name}" if len(in_a) > 1 else ""
        yield from _one_space_differences(in_a[name].setup, in_b[name].setup, where)


def _one_space_differences(a: Setup, b: Setup, where: str) -> Iterator[str]:
    def differing(*names: str) -> list[str]:
        return [option(name) for name in names if getattr(a, name) != getattr(b, name)]

    if limits := differing("max_rate", "max_swaps"):
        name = f"space's limit{where}, {' and '.join(limits)}"
        yield f"{name} ({edit_limit(a)} in A, {edit_limit(b)} in B)"
    elif a.space_fingerprint != b.space_fingerprint:
        cause = ", ".join(differing("synonyms", "space_filters", "protect"))
        yield f"space{where} ({cause or 'its dictionary, or the release that built it'})"


def _attack_differences(a: Summary, b: Summary) -> list[str]:
    differences = [
        *_differing("query budget", a.setup.query_budget, b.setup.query_budget),
        *_differing("attacks", _attacks(a, b), _attacks(b, a)),
    ]
    # A preset that is mixed with searches has no name, so only this hash of the plan tells.
    efforts = {setup.effort for setup in (a.setup, b.setup) if setup.effort and not setup.preset}
    return differences or (["attacks"] if len(efforts) > 1 else [])


def _attacks(summary: Summary, other: Summary) -> str:
    """Names a preset by its searches where those do the same, so that a user can repeat it."""
    setup = summary.setup
    preset, version = setup.preset, setup.preset_version
    if preset and not setup.compare and (preset, version) not in _PLAIN_LISTS:
        use = " for a model that gives only labels" if setup.labels_only else ""
        return f"version {version} of the preset {preset}{use}"
    # A preset passes over the gradient search for a black box, where a list must leave it out.
    passed_over = preset and not used_gradients(summary) and "gradient" not in other.figures.attacks
    names = [name for name in summary.figures.attacks if not (passed_over and name == "gradient")]
    return f"{option('attacks')} {' '.join(names)}"


def _goal_differences(a: Summary, b: Summary) -> Iterator[str]:
    if _goal(a) != _goal(b):
        yield from _differing("goal", _goal(a), _goal(b))
    elif a.figures.guard and b.figures.guard:
        yield from _guard_differences(a.figures.guard, b.figures.guard)
    elif a.figures.target and b.figures.target:
        in_a, in_b = _class_keys(a.setup, b.setup)
        if in_a[a.setup.goal["target"]] != in_b[b.setup.goal["target"]]:
            names = a.figures.target.name, b.figures.target.name
            yield "goal's target class ({} in A, {} in B)".format(*names)


def _goal(summary: Summary) -> str:
    figures = summary.figures
    kind = "a guard" if figures.guard else "targeted" if figures.target else "untargeted"
    return f"{kind} with no labels" if summary.setup.no_labels else kind


def _guard_differences(a: GuardFigures, b: GuardFigures) -> Iterator[str]:
    """Two guards with different classes may each have their own name for harm."""
    if sorted(a.classes) == sorted(b.classes):
        yield from _differing("goal's detected classes", a.rule, b.rule)
    if a.false_positive_target is None or a.false_positive_target != b.false_positive_target:
        for difference in _differing("goal's threshold", a.threshold, b.threshold):
            yield f"{difference}, which no shared {option('false_positive_rate')} set"


def _row_differences(a: StoredRun, b: StoredRun) -> list[str]:
    if unpaired := a.examples.keys() ^ b.examples.keys():
        first = min(unpaired)
        has, lacks, other = ("A", "B", b) if first in a.examples else ("B", "A", a)
        unusable = any(row.id == first for row in other.summary.coverage.unusable_rows)
        where = f"unusable in {lacks}" if unusable else f"only in {has}"
        return [f"rows ({len(a.examples):,} in A, {len(b.examples):,} in B; id {first} is {where})"]
    if ids := [id_ for id_ in a.examples if _texts(a, id_) != _texts(b, id_)]:
        columns = (run.summary.setup.attack_column for run in (a, b))
        return list(_differing("rows or attack column", *columns)) or [_count("rows' texts", ids)]
    # With no labels, each model's own answers stand in for them.
    if a.summary.setup.no_labels:
        return []
    ids = differently_labelled(a, b)
    return [_count("labels", ids)] if ids else []


def _texts(run: StoredRun, id_: int) -> list[tuple[bool, str]]:
    """Returns a row's texts, with which one is attacked. The columns' names do not matter."""
    column = run.summary.setup.attack_column
    return [(name == column, text) for name, text in run.examples[id_].columns.items()]


def _count(name: str, ids: list[int]) -> str:
    return f"{name} (in {len(ids):,} of the rows, first at id {min(ids)})"
