import random
from collections import Counter
from itertools import combinations, pairwise

import pytest

from textattack_bff.data.examples import Example
from textattack_bff.data.sources import load_source
from textattack_bff.errors import InputError
from textattack_bff.goals.evasion import Evasion
from textattack_bff.goals.untargeted import Untargeted
from textattack_bff.hardening.job import read_groups
from textattack_bff.hardening.split import near_duplicates, split_rows

GUARD = Evasion((1,), 0.5, False)


def sentence(rng, length=12):
    return " ".join(f"w{rng.randrange(500)}" for _ in range(length))


def rows_of(labels):
    rng = random.Random(0)
    return [Example(id_, {"text": sentence(rng)}, label) for id_, label in enumerate(labels)]


def side_by_id(sides):
    return {row.id: name for name, rows in sides._asdict().items() for row in rows}


def test_near_duplicates_are_those_of_brute_force():
    rng = random.Random(1)
    texts = list({(*rng.choices("abcd", k=rng.randint(0, 14)),) for _ in range(300)})

    def is_alike(*two):
        first, second = (set(pairwise(("", *text, ""))) for text in two)
        return len(first & second) >= 0.7 * len(first | second)

    expected = {frozenset(two) for two in combinations(texts, 2) if is_alike(*two)}
    assert len(expected) > 20
    assert set(map(frozenset, near_duplicates(texts))) == expected


def test_the_split_is_seeded_whole_and_by_label():
    rows = rows_of([0] * 300 + [1] * 150 + [2] * 50)
    sides = split_rows(rows, Untargeted(), {}, 1000, seed=3)
    assert sorted(row.id for side in sides for row in side) == list(range(500))
    for side in (sides.choose, sides.report):
        assert Counter(row.label for row in side) == {0: 60, 1: 30, 2: 10}
    assert sides == split_rows(rows[::-1], Untargeted(), {}, 1000, seed=3)
    assert sides != split_rows(rows, Untargeted(), {}, 1000, seed=4)


def test_a_guard_s_rare_harmful_rows_reach_every_side():
    sides = split_rows(rows_of([0] * 900 + [1] * 30), GUARD, {}, 100, seed=0)
    assert [sum(row.label for row in side) for side in sides] == [10, 10, 10]
    assert len(sides.report) == 60


def test_copies_and_groups_stay_on_one_side():
    rows = rows_of([0, 1] * 60)
    changes = (str.upper, "{} !".format, "{} indeed".format, lambda t: f"x {t.partition(' ')[2]}")
    copies = [
        Example(120 + id_, {"text": changes[id_ % 4](columns["text"])}, 0)
        for id_, columns, _ in rows
    ]
    groups = {row.id: f"template {row.id // 3}" for row in rows}
    side = side_by_id(split_rows([*rows, *copies], Untargeted(), groups, 1000, seed=0))
    assert len(set(side.values())) == 3
    assert all(side[id_] == side[120 + id_] == side[id_ - id_ % 3] for id_ in range(120))


@pytest.mark.parametrize(
    ("labels", "goal", "groups", "message"),
    [
        ([0, 1] * 14, Untargeted(), {}, "at least 30 rows to attack.* has 28"),
        ([0] * 99 + [1] * 29, GUARD, {}, "at least 30 harmful rows.* has 29"),
        ([1] * 99, GUARD, {}, "at least 30 harmless rows.* has 0"),
        ([0, 1] * 50, Untargeted(), dict.fromkeys(range(90), "one"), "must stay together"),
    ],
)
def test_too_few_rows_are_refused(labels, goal, groups, message):
    with pytest.raises(InputError, match=message):
        split_rows(rows_of(labels), goal, groups, 1000, seed=0)


def test_a_group_s_name_may_be_written_in_any_case():
    names = ["Ann", "ANN ", "ａｎｎ", "NA"]
    rows = [{"text": f"text {number}", "author": name} for number, name in enumerate(names)]
    groups = read_groups("author", lambda columns: load_source(rows, columns, labelled=False))
    assert list(groups.values()) == ["ann", "ann", "ann", "na"]
