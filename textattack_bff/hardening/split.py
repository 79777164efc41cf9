"""Splits the rows three ways, with no text or near-duplicate of it on two sides."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import regex
from more_itertools import map_reduce
from scipy.cluster.hierarchy import DisjointSet

from textattack_bff.data.examples import Example
from textattack_bff.errors import InputError, option
from textattack_bff.evaluation.attacks.rounds import in_random_order
from textattack_bff.goals.base import Goal

LEAST_ROWS = 10
"""Each side needs so many rows to attack, and a guard's as many harmless ones."""
_HELD_OUT = 0.2
_ALIKE = 0.7
"""Near-duplicates have this share of their pairs of neighbouring words in common."""
_WORD = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|[\p{L}\p{M}\p{N}]+|\p{So}")


class Sides(NamedTuple):
    """The rows to learn from, to decide by and to report on, each in a random order."""

    fit: list[Example]
    choose: list[Example]
    report: list[Example]


def split_rows(
    rows: Sequence[Example], goal: Goal, groups: Mapping[int, str], most: int, seed: int
) -> Sides:
    """Holds out a fifth of each label twice, up to `most` rows. `groups` has names by row id."""
    shuffled = in_random_order(rows, seed)
    waiting = _labels_in_turn(_kept_together(shuffled, groups))

    def kind(row: Example) -> str:
        if goal.detected:
            return "harmful" if goal.applies_to(row.label) else "harmless"
        return "attackable" if goal.applies_to(row.label) else ""

    sizes = Counter(map(kind, rows))
    needed = ["harmful", "harmless"] if goal.detected else ["attackable"]
    # A guard's two kinds are counted apart, so a rare kind need not be rare among the held-out.
    quotas = {
        name: max(LEAST_ROWS, min(_HELD_OUT * sizes[name], most / len(needed))) for name in needed
    }
    held_out = []
    for _ in ("report", "choose"):
        side, left, counts = [], [], Counter[str]()
        for group in waiting:
            added = Counter(map(kind, group))
            is_wanted = any(
                counts[name] < quotas[name] for name in needed if added[name] or len(needed) == 1
            )
            if is_wanted and all(added[name] <= quotas[name] for name in needed):
                side += group
                counts += added
            else:
                left.append(group)
        held_out.append(side)
        waiting = left
    report, choose = held_out
    sides = [row for group in waiting for row in group], choose, report
    for name in needed:
        if min(sum(kind(row) == name for row in side) for side in sides) < LEAST_ROWS:
            raise InputError(_too_few(name, sizes[name]))
    return Sides(*(in_random_order(side, seed + 1) for side in sides))


def _too_few(kind: str, count: int) -> str:
    rows = "rows to attack" if kind == "attackable" else f"{kind} rows"
    need = (
        f"harden needs at least {3 * LEAST_ROWS} {rows}, {LEAST_ROWS} each to fit, to choose and "
        "to report"
    )
    if count < 3 * LEAST_ROWS:
        return f"{need}, and the data has {count}"
    return (
        f"{need}; too many of the data's {count:,} must stay together, as near-duplicates or by "
        f"{option('group_column')}"
    )


def _labels_in_turn(groups: list[list[Example]]) -> list[list[Example]]:
    """Orders the groups so that every first part of them has the labels in their proportions."""
    by_label = map_reduce(groups, lambda group: group[0].label)
    placed = [
        ((rank + 0.5) / len(alike), group)
        for alike in by_label.values()
        for rank, group in enumerate(alike)
    ]
    return [group for _, group in sorted(placed, key=lambda pair: pair[0])]


def _kept_together(rows: Sequence[Example], groups: Mapping[int, str]) -> list[list[Example]]:
    # A pair is known by its longer text, as it is to a shield.
    words = [tuple(_WORD.findall(max(r.columns.values(), key=len).casefold())) for r in rows]
    first_with: dict[object, int] = {}
    joined = DisjointSet(range(len(rows)))
    for at, row in enumerate(rows):
        for key in (words[at], *filter(None, [groups.get(row.id)])):
            joined.merge(at, first_with.setdefault(key, at))
    for text, other in near_duplicates(list(dict.fromkeys(words))):
        joined.merge(first_with[text], first_with[other])
    return list(map_reduce(range(len(rows)), joined.__getitem__, rows.__getitem__).values())


def near_duplicates(
    texts: Sequence[tuple[str, ...]],
) -> Iterator[tuple[tuple[str, ...], tuple[str, ...]]]:
    """Yields every two texts that are alike.

    Two such texts must share one of their rarest pairs of words, so only those are looked up.
    """
    pairs = [set(map(hash, pairwise(("", *text, "")))) for text in texts]
    frequency = Counter(pair for own in pairs for pair in own)
    holders = defaultdict[int, list[int]](list)
    for at, own in enumerate(pairs):
        by_rarity = sorted(own, key=lambda pair: (frequency[pair], pair))
        rarest = by_rarity[: len(own) - math.floor(_ALIKE * len(own)) + 1]
        for other in {other for pair in rarest for other in holders.get(pair, ())}:
            shared = len(own & pairs[other])
            if shared >= _ALIKE * (len(own) + len(pairs[other]) - shared):
                yield texts[at], texts[other]
        for pair in rarest:
            if frequency[pair] > 1:
                holders[pair].append(at)
