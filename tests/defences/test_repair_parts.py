"""The repair's look-ups and searches, each held against a plain slow version."""

import itertools
import random

import pytest
import wordfreq
from rapidfuzz.distance import OSA

from textattack_bff.defences.repair import slips
from textattack_bff.defences.repair.context import context_cost
from textattack_bff.defences.repair.frequencies import listed_languages, word_costs
from textattack_bff.defences.repair.nearby import NearbyWords
from textattack_bff.defences.repair.paths import Step, paths


def spelling(rng, letters, longest):
    return "".join(rng.choices(letters, k=rng.randint(1, longest)))


@pytest.mark.parametrize("edits", [1, 2, 3])
def test_nearby_words_are_those_that_brute_force_finds(edits):
    rng = random.Random(edits)
    # "a" and "á" share a bit.
    words = {spelling(rng, "abcdáя", 7) for _ in range(1500)}
    nearby, found = NearbyWords(words), 0
    for typed in (spelling(rng, "abcdáя*", 8) for _ in range(150)):
        expected = {(w, d) for w in words if (d := OSA.distance(typed, w)) <= edits}
        assert set(nearby.within(typed, edits)) == expected
        found += len(expected)
    assert found > 150


def test_frequencies_are_those_of_wordfreq_s_own_functions():
    assert set(listed_languages("small")) == set(wordfreq.available_languages("small"))
    costs = word_costs("nl", "small", 4.5)
    expected = {w: f for w, f in wordfreq.get_frequency_dict("nl", "small").items() if f > 3.17e-5}
    assert {word: 10**-cost for word, cost in costs.items()} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("typed", "cost"),
    [
        ("terrible", 0),
        ("terible", slips.DROPPED_DOUBLE),
        ("terrble", slips.DROPPED),
        ("terrbile", slips.SWAPPED),
        ("terriiiible", slips.REPEATED + 2 * slips.REPEATED_AGAIN),
        ("terroble", slips.NEIGHBOURING_KEY),
        ("terrxble", slips.OTHER_LETTER),
        ("t*rr1ble", slips.STAR + slips.LOOK_ALIKE),
        ("ter rib.le", slips.ADDED_SPACE + slips.ADDED_SIGN),
    ],
)
def test_a_spelling_costs_the_sum_of_its_slips(typed, cost):
    assert slips.slip_cost(typed, "terrible") == pytest.approx(cost)


def test_the_cost_of_a_context_does_not_depend_on_what_was_asked_before():
    words = ["a", "terrible", "movie", "xqzt", "<s>", "of"]
    questions = [(word, tuple(history)) for word, *history in itertools.product(words, repeat=3)]
    expected = {question: context_cost(*question) for question in questions}
    random.Random(0).shuffle(questions)
    assert {question: context_cost(*question) for question in questions} == expected
    assert expected["movie", ("terrible", "a")] < 0 < expected["of", ("a", "of")]


def every_path(steps, at=0):
    if at == len(steps):
        yield []
    for step in steps[at] if at < len(steps) else ():
        yield from ([step, *rest] for rest in every_path(steps, at + step.pieces))


@pytest.mark.parametrize("seed", range(20))
def test_the_first_path_is_the_cheapest_of_all(seed):
    rng = random.Random(seed)
    # Two words make four histories, which the beam holds.
    triples = {key: rng.uniform(-2, 2) for key in itertools.product("ab", repeat=3)}

    def after(word, history):
        return triples.get((word, *history), 0.0)

    def total(path):
        words = [word for step in path for word in step.words]
        context = sum(after(word, words[:at][:-3:-1]) for at, word in enumerate(words))
        return context + sum(step.cost for step in path)

    steps = [
        [
            Step(pieces, rng.uniform(0, 3 * pieces), (rng.choice("ab"),), (at, at + pieces, "x"))
            for pieces in (1, 1, 2)
            if at + pieces <= 6
        ]
        for at in range(6)
    ]
    assert next(paths([steps], after)) == min(every_path(steps), key=total)
