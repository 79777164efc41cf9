"""The label-only search, and `standard` on a model that gives only labels."""

import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import truncnorm
from toys import WordWeights, labelled_by, members, self_labelled, toy_space

from textattack_bff import attack_text
from textattack_bff.evaluation.attacks.plan import make_plan
from textattack_bff.goals.evasion import Evasion
from textattack_bff.goals.targeted import Targeted
from textattack_bff.goals.untargeted import Untargeted
from textattack_bff.search.algorithms.effects import Swaps
from textattack_bff.search.algorithms.label_only import word_weights
from textattack_bff.search.algorithms.label_only.bags import Vocabulary
from textattack_bff.search.graph import text_of
from textattack_bff.search.interleave import run_alone
from textattack_bff.search.on_space import SpaceOracle, verdicts
from textattack_bff.search.registry import SEARCHES
from textattack_bff.space.space import Position, Space, model_input
from textattack_bff.victim.kinds import victim_of


def worded_space(words, options, max_swaps):
    """Of words that all differ, as do their options."""
    names = [f"w{at:04}" for at in range(words)]
    positions = tuple(
        Position(6 * at, 6 * at + 5, name, tuple(f"{name}-{n}" for n in range(options)))
        for at, name in enumerate(names)
    )
    return Space({"text": " ".join(names)}, "text", positions, words, max_swaps)


def attack(model, space, budget, goal=None, label=0, name="label-only", seed=0):
    """The outcome, and every text that the model was asked about."""
    goal, asked = goal or Untargeted(), []

    def answer(queries):
        asked.extend(map(text_of, queries))
        return model([text_of(query) for query in queries])

    (root,) = verdicts(goal, model([model_input(space.columns)]), label)
    oracle = SpaceOracle(space, label, root, goal, victim_of(model))
    return run_alone(oracle.attack(SEARCHES[name], budget, random.Random(seed)), answer), asked


def linear_model(space, seed, share):
    """Class 0 leads by `share` of the most that the swaps can take, through the text's end."""
    rng = random.Random(seed)
    words = [
        word for position in space.positions for word in (position.word, *position.replacements)
    ]
    weights = {word: rng.gauss(0, 1) for word in words}
    gains = sorted(
        min(weights[w] for w in p.replacements) - weights[p.word] for p in space.positions
    )
    surplus = -share * sum(gains[: space.max_swaps]) - sum(weights[p.word] for p in space.positions)
    ending = [f"end{n}" for n in range(20)]
    weights |= dict.fromkeys(ending, surplus / len(ending))
    longer = replace(space, columns={"text": " ".join([space.columns["text"], *ending])})
    return longer, lambda texts: np.array([[sum(map(weights.get, t.split())), 0.0] for t in texts])


@pytest.mark.parametrize("seed", range(3))
def test_it_breaks_what_random_sampling_cannot_and_needs_every_swap(seed):
    space, model = linear_model(worded_space(30, 3, 6), seed, share=0.8)
    outcome, _ = attack(model, space, 600)
    assert space.contains(outcome.node) and outcome.verdict.success
    fewer = [tuple(other for other in outcome.node if other != swap) for swap in outcome.node]
    texts = [space.render(node)["text"] for node in (outcome.node, *fewer)]
    assert model(texts).argmax(1).tolist() == [1] + [0] * len(fewer)
    assert not attack(model, space, 2000, name="random")[0].verdict.success


def test_it_goes_through_more_options_than_it_tracks():
    space, model = linear_model(worded_space(12, 200, 3), 0, share=0.8)
    outcome, _ = attack(model, space, 1500)
    assert outcome.verdict.success
    assert len(Vocabulary(Swaps(space)).words) > 5 * word_weights.TRACKED
    assert not attack(model, space, 1500, name="random")[0].verdict.success


def test_scores_change_nothing_that_it_asks_and_a_budget_only_cuts_it_short():
    space, model = linear_model(worded_space(30, 3, 6), 0, share=0.5)

    def scrambled(texts):
        return model(texts) * [[random.Random(text).lognormvariate(0, 3)] for text in texts]

    outcome, asked = attack(model, space, 400)
    other, asked_too = attack(scrambled, space, 400)
    assert outcome.verdict.success and (outcome.node, asked) == (other.node, asked_too)
    assert attack(model, space, 20)[1][:19] == asked[:19]


@settings(max_examples=25)
@given(
    st.lists(st.integers(1, 3), min_size=1, max_size=4),
    st.integers(1, 3),
    st.integers(0, 99),
    st.sampled_from([Untargeted(), Targeted(2), Evasion((1, 2), 0.5, multi_label=True)]),
)
def test_it_agrees_with_brute_force_for_every_goal(options, max_swaps, seed, goal):
    space, model = toy_space(options, max_swaps), WordWeights(classes=3, seed=seed)
    logits = model([space.render(node)["text"] for node in members(space)])
    label = 1 if isinstance(goal, Evasion) else int(logits[0].argmax())
    fooled = [verdict.success for verdict in verdicts(goal, logits, label)]
    outcome, _ = attack(model, space, 10**4, goal, label)
    assert outcome.stop_reason == ("success" if any(fooled) else "exhausted")
    assert outcome.verdict.success == fooled[members(space).index(outcome.node)]


def test_a_probe_that_fools_the_model_is_no_result():
    def by_length(texts):
        return np.array([[len(text.split()) - 29.5, 0] for text in texts])

    outcome, asked = attack(by_length, worded_space(30, 3, 3), 50)
    assert by_length(asked).argmax(1).any()
    assert (outcome.stop_reason, outcome.node, outcome.queries) == ("budget", (), 50)


def test_bags_follow_insertions_and_deletions_and_a_probe_keeps_the_other_column():
    positions = (
        Position(2, 5, "bad", ("poor", "")),
        Position(10, 13, "bad", ("poor",)),
        Position(14, 14, "", (" also", " a")),
    )
    space = Space({"question": "is it?", "text": "a bad and bad."}, "text", positions, 4, 3)
    vocabulary = Vocabulary(Swaps(space))
    for node in members(space):
        words = space.render(node)["text"].replace(".", " ").split()
        assert vocabulary.bag(node).tolist() == [1, *map(words.count, vocabulary.words[1:])]
    probe = vocabulary.probe(map(vocabulary.words.index, ["also", "", "poor", "a"]))
    assert dict(probe.columns) == {"question": "is it?", "text": "a poor also"}


def test_an_answer_gives_the_moments_of_a_truncated_normal():
    vocabulary = Vocabulary(Swaps(worded_space(2, 1, 1)))
    weights, bag = word_weights.WordWeights(vocabulary), np.array([1.0, 1, 0, 2, 1])
    weights.track(np.arange(5))
    weights.observe(np.array([1.0, 0, 1, 1, 0]), 1)
    weights.noise[:] = 0
    mean, spread = bag @ weights.means, np.sqrt(bag @ weights.covariance @ bag)
    weights.observe(bag, -1)
    expected = truncnorm(-np.inf, -mean / spread, mean, spread).stats()
    np.testing.assert_allclose([bag @ weights.means, bag @ weights.covariance @ bag], expected)


def as_labels(model):
    return lambda texts: np.eye(2)[model(texts).argmax(1)]


def test_standard_turns_to_it_for_labels_and_says_so(run):
    model = WordWeights()
    rows = self_labelled(model)
    with_scores, scored = run(model, rows, "scores", query_budget=150)
    summary, records = run(as_labels(model), rows, query_budget=150)
    assert (with_scores["preset_version"], summary["preset_version"]) == (7, 6)
    assert list(summary["attacks"]) == ["exhaustive", "label-only", "group-testing"]
    assert summary["labels_only"] and not with_scores["labels_only"]
    assert any(record["attack"] == "label-only" for record in records)
    assert [r["status"] == "broken" for r in records] == [r["status"] == "broken" for r in scored]
    run(as_labels(model), rows, "grown", query_budget=10, model_version="1")
    grown = run(as_labels(model), rows, "grown", query_budget=150, model_version="1")[1]
    assert [r["status"] for r in grown] == [r["status"] for r in records]


def test_only_standard_changes_for_labels():
    def attacks(names, compare=False):
        return make_plan(names, 100, 0, compare).for_model(labels_only=True).attacks

    assert attacks("paper") == ("bff", "textfooler")
    assert attacks("standard,random") == ("exhaustive", "label-only", "group-testing", "random")
    assert attacks("standard", compare=True)[-3:] == ("textfooler", "label-only", "group-testing")


@pytest.mark.parametrize("name", ["typos", "disguise", "appended"])
def test_it_breaks_one_text_in_each_space(name, tmp_path):
    model, store = WordWeights(), tmp_path / "spaces.sqlite"
    ((text, label),) = labelled_by(model, ["a very funny story and a very slow film"])
    options = {"space": name, "max_swaps": 3, "space_store": store}
    result = attack_text(as_labels(model), text, label, attacks="label-only", **options)
    assert result.status == "broken" and model([result.adversarial]).argmax() != label
