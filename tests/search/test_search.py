import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import members, run_search, toy_space

from textattack_bff.search.algorithms.bff import BestFirst
from textattack_bff.search.graph import GradientAt, Search
from textattack_bff.search.interleave import interleave
from textattack_bff.search.registry import SEARCHES
from textattack_bff.space.space import MASK, Position, Space

spaces = st.builds(toy_space, st.lists(st.integers(1, 3), max_size=5), st.integers(0, 4))
seeds = st.integers(0, 10**6)
BY_SCORES = {name: search for name, search in SEARCHES.items() if not search.labels_only}
EVERY_SEARCH = {**BY_SCORES, "bff-mask": Search(BestFirst(probe="mask"))}


def landscape(seed, lowest):
    return lambda node: random.Random(repr((seed, node))).uniform(lowest, 1) if node else 1.0


def test_figure_3_needs_backtracking():
    # The best first swap (0.6) is a dead end; both adversarial examples follow the second (0.65).
    amazing, movie, such = (0, "s0"), (1, "s0"), (2, "s0")
    scores = {
        (): 0.9,
        (amazing,): 0.6,
        (movie,): 0.65,
        (such,): 0.8,
        (amazing, movie): 0.7,
        (amazing, such): 0.62,
        (movie, such): 0.4,
    }
    space = toy_space([1, 1, 1], 2)
    outcome, _ = run_search(SEARCHES["bff"], space, scores.get)
    assert (outcome.node, outcome.stop_reason) == ((movie, such), "success")
    for search in (SEARCHES["bff-no-backtracking"], SEARCHES["greedy"]):
        outcome, _ = run_search(search, space, scores.get)
        assert (outcome.node, outcome.stop_reason) == ((amazing,), "finished")


@pytest.mark.parametrize(
    "name", ["bff", "bff-beam2", "bff-mask", "exhaustive", "surrogate", "gradient", "word-first"]
)
@given(spaces, seeds)
def test_complete_searches_agree_with_brute_force(name, space, seed):
    score = landscape(seed, 0.49)
    lowest = min(map(score, members(space)))
    outcome, _ = run_search(EVERY_SEARCH[name], space, score, seed=seed)
    assert outcome.verdict.success == (lowest < 0.5)
    if lowest >= 0.5:
        reason = "exhausted" if len(members(space)) > 1 else "untested"
        assert (outcome.stop_reason, outcome.verdict.score) == (reason, lowest)


@pytest.mark.parametrize("name", EVERY_SEARCH)
@given(spaces, seeds, st.integers(1, 80))
def test_searches_keep_to_the_budget_and_the_space(name, space, seed, budget):
    score, allowed = landscape(seed, 0.48), set(members(space))
    outcome, queried = run_search(EVERY_SEARCH[name], space, score, budget, seed)
    assert outcome.queries <= len(queried) + 1 <= budget
    undid = outcome.verdict.success and EVERY_SEARCH[name].guided
    assert undid or outcome.queries == len(queried) + 1
    queried = [node for node in queried if not isinstance(node, GradientAt)]
    assert len(set(queried)) == len(queried)
    real = {(), *(node for node in queried if MASK not in dict(node).values())}
    assert real <= allowed
    assert outcome.node in real
    assert outcome.verdict.score == (score(outcome.node) if undid else min(map(score, real)))
    all_hold = real == allowed and score(outcome.node) >= 0.5
    assert (outcome.stop_reason == "exhausted") == (all_hold and len(allowed) > 1)


@given(spaces, st.integers(1, 50))
def test_size_counts_the_members(space, cap):
    assert space.size() == len(members(space))
    assert space.size(at_most=cap) == min(cap, len(members(space)))


def additive(effects):
    return lambda node: 10 + sum(effects.get(swap, 0) for swap in node)


def test_bff_probes_each_position_once_then_expands_the_best():
    effects = {(1, f"s{n}"): -1 - n for n in range(3)}
    _, queried = run_search(SEARCHES["bff"], toy_space([3, 3, 3], 2), additive(effects))
    assert [node[0][0] for node in queried[:5]] == [0, 1, 2, 1, 1]
    assert all((1, "s2") in node and len(node) == 2 for node in queried[5:7])


def test_textfooler_ranks_once_and_keeps_only_swaps_that_help():
    effects = {(2, MASK): -3, (0, MASK): -2, (2, "s0"): 1, (0, "s1"): -1, (1, "s0"): -1}
    outcome, queried = run_search(
        SEARCHES["textfooler"], toy_space([2, 1, 1], 2), additive(effects)
    )
    assert queried[3:] == [((2, "s0"),), ((0, "s0"),), ((0, "s1"),), ((0, "s1"), (1, "s0"))]
    assert outcome.node == queried[-1]


def test_optimistic_follows_the_single_swaps_ranking():
    effects = {(0, "s1"): -1, (1, "s0"): -2, (2, "s1"): -3}
    _, queried = run_search(SEARCHES["optimistic"], toy_space([2, 2, 2, 2], 3), additive(effects))
    assert queried[8:] == [((1, "s0"), (2, "s1")), ((0, "s1"), (1, "s0"), (2, "s1"))]


def test_genetic_finds_what_random_sampling_cannot():
    space, score = toy_space([3] * 30, 5), additive({(at, "s1"): -2 for at in range(0, 30, 5)})
    assert run_search(SEARCHES["genetic"], space, score, 2000)[0].verdict.success
    assert not run_search(SEARCHES["random"], space, score, 2000)[0].verdict.success


@pytest.mark.parametrize("score", [0.0, 1.0])
def test_a_text_outside_the_space_neither_breaks_nor_proves(score):
    def stray(graph, rng):
        yield [((0, "s0"), (1, "s0")), ((0, "other"),)]

    outcome, _ = run_search(Search(stray), toy_space([1, 1], 1), lambda n: score if n else 1.0)
    assert (outcome.stop_reason, outcome.node, outcome.queries) == ("finished", (), 3)


@pytest.mark.parametrize("name", EVERY_SEARCH)
def test_a_refused_candidate_is_no_success_and_spoils_a_proof(name):
    space, refused, real = toy_space([2, 2], 1), ((0, "s0"),), ((1, "s1"),)
    outcome, _ = run_search(EVERY_SEARCH[name], space, lambda n: math.nan if n == refused else 1.0)
    assert (outcome.stop_reason, outcome.node) == ("finished", ())
    scores = {refused: math.nan, real: 0.0}
    outcome, _ = run_search(SEARCHES["exhaustive"], space, lambda node: scores.get(node, 1.0))
    assert (outcome.stop_reason, outcome.node) == ("success", real)


def test_a_lucky_success_is_not_recorded_and_the_search_goes_on():
    lucky, real, asked = ((0, "s0"),), ((39, "s0"),), []

    def score(node):
        asked.append(node)
        return 0.0 if node == real or (node == lucky and asked.count(node) == 1) else 1.0

    outcome, _ = run_search(SEARCHES["exhaustive"], toy_space([1] * 40, 1), score)
    assert (outcome.node, outcome.stop_reason, outcome.steady) == (real, "success", False)
    asked.clear()
    outcome, _ = run_search(SEARCHES["exhaustive"], toy_space([1] * 3, 1), score)
    assert (outcome.verdict.success, outcome.stop_reason) == (False, "unsteady")


@given(
    st.lists(st.lists(st.integers(), max_size=4), max_size=9), st.integers(1, 4), st.integers(1, 9)
)
def test_interleaved_tasks_get_their_own_answers(jobs, width, quota):
    def task(number, questions):
        answers = []
        for question in questions:
            answers += yield [question, question]
        return number, answers

    tasks = (task(*job) for job in enumerate(jobs))
    results = dict(
        interleave(tasks, lambda asked: [-number for number in asked], width, lambda: quota)
    )
    assert results == {n: [-q for q in job for _ in range(2)] for n, job in enumerate(jobs)}


@pytest.mark.parametrize("seed", range(3))
def test_surrogate_goes_on_where_two_swaps_explain_every_score(seed):
    positions = tuple(Position(2 * at, 2 * at + 1, "a", ("b", "c")) for at in range(18))
    space = Space({"text": "a " * 18}, "text", positions, 18, 3)

    def score(node):
        raises, lowers = (3, "b") in node, (5, "b") in node
        return 5 + raises - 0.1 * lowers + 0.01 * (raises and lowers)

    outcome, _ = run_search(SEARCHES["surrogate"], space, score, budget=300, seed=seed)
    assert (outcome.stop_reason, outcome.verdict.score) == ("budget", pytest.approx(4.9))
