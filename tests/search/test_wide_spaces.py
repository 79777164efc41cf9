"""The searches in spaces with hundreds of options a position, and behind a repair."""

import math
import random
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import WordWeights, labelled_by, read_jsonl, run_search, tiny_bert, toy_space

from textattack_bff import evaluate_robustness
from textattack_bff.goals.untargeted import Untargeted
from textattack_bff.search.algorithms.word_first.places import Traits
from textattack_bff.search.graph import GradientAt, GradientQuery, Probe, neighbours
from textattack_bff.search.interleave import run_alone
from textattack_bff.search.narrowing import narrowed
from textattack_bff.search.on_space import SpaceOracle, verdicts
from textattack_bff.search.registry import SEARCHES
from textattack_bff.space.builder import SpaceBuilder
from textattack_bff.space.options import SpaceOptions
from textattack_bff.space.space import MASK, Caps, Position, Space
from textattack_bff.victim.huggingface.tokens import Tokenizer
from textattack_bff.victim.kinds import victim_of

BLACK_BOX = [name for name, search in SEARCHES.items() if not search.needs_gradients]
SENTENCES = [f"line {number}{stop}" for number in range(100) for stop in (".", "")]


class Watched(Sequence):
    """A word's options, which note how many of them were read."""

    def __init__(self, word, count=300):
        self.options, self.read = [f"{word[0]}{n}{word[1:]}" for n in range(count)], 0

    def __len__(self):
        self.read = len(self.options)
        return self.read

    def __getitem__(self, index):
        self.read = max(self.read, index + 1)
        return self.options[index]


def wide_space(words, max_swaps, padding=0, **limits):
    text = " ".join(words)
    starts = np.cumsum([0, *(len(word) + 1 for word in words)]).tolist()
    edits = [Position(at, at + len(w), w, Watched(w)) for at, w in zip(starts, words, strict=False)]
    before = Position(0, 0, "", tuple(f"{sentence} " for sentence in SENTENCES))
    after = Position(len(text), len(text), "", tuple(f" {sentence}" for sentence in SENTENCES))
    positions = (*[before] * padding, *edits, *[after] * padding)
    return Space({"text": text}, "text", positions, len(words), max_swaps, is_wide=True, **limits)


def all_members(space):
    choices = product(*([None, *position.replacements] for position in space.positions))
    nodes = (tuple((at, new) for at, new in enumerate(c) if new is not None) for c in choices)
    return list(filter(space.contains, nodes))


def test_word_first_finds_the_few_edits_that_work_and_lists_few_words():
    space = wide_space([f"word{number}" for number in range(200)], 3)
    needed = {at: space.positions[at].replacements.options[40] for at in (7, 90, 150)}

    def score(node):
        return 9 - sum(3 if needed[at] == new else 1 for at, new in node if at in needed)

    outcome, _ = run_search(SEARCHES["word-first"], space, score, 1000)
    assert dict(outcome.node) == needed
    assert sum(position.replacements.read > 32 for position in space.positions) < 30


def test_word_first_starts_with_full_padding_and_repeats_the_best_sentence():
    space = wide_space(["text"], 4, padding=4, caps=Caps(0, 4))
    rng = random.Random(0)
    effects = {sentence: rng.uniform(0, 1) for sentence in SENTENCES}
    start = 0.49 + 4 * max(effects.values())
    outcome, queried = run_search(
        SEARCHES["word-first"], space, lambda n: start - sum(effects[s.strip()] for _, s in n), 400
    )
    assert [len(node) for node in queried[:4]] == [4] * 4
    assert [new.strip() for _, new in outcome.node] == [max(effects, key=effects.get)] * 4


def test_word_first_goes_the_same_way_under_a_higher_limit():
    space = wide_space([f"word{number}" for number in range(9)], 4, 2, caps=Caps(2, 2))

    def queried(budget):
        return run_search(
            SEARCHES["word-first"], space, lambda n: 1 + random.Random(repr(n)).random(), budget
        )[1]

    assert queried(400)[:127] == queried(128)


@pytest.mark.parametrize("name", BLACK_BOX)
def test_every_search_keeps_to_the_caps_and_the_length_limit(name):
    words = [f"word{number}" for number in range(6)]
    space = wide_space(words, 4, 2, caps=Caps(2, 2), max_length=len(" ".join(words)) + 20)

    def score(node):
        """Only what is no member fools this model."""
        return 1 + random.Random(repr(node)).random() if is_member(node) else 0

    def is_member(node):
        return not isinstance(node, Probe) and space.contains(node)

    outcome, queried = run_search(SEARCHES[name], space, score, 150)
    assert not outcome.verdict.success and outcome.stop_reason in ("budget", "finished")
    nodes = [n for n in queried if not isinstance(n, Probe) and MASK not in dict(n).values()]
    assert nodes and all(map(is_member, nodes))


def test_group_testing_finds_the_words_and_the_padding_that_a_guard_needs():
    words = [f"word{number}" for number in range(12)]
    space = wide_space(words, 4, 2, caps=Caps(2, 2))

    def score(node):
        text = (dict(node.columns) if isinstance(node, Probe) else space.render(node))["text"]
        return float("line" not in text or bool({"word3", "word8"} & set(text.split())))

    outcome, _ = run_search(SEARCHES["group-testing"], space, score, 200)
    assert outcome.verdict.success and len(outcome.node) == 3


@pytest.mark.parametrize("name", BLACK_BOX)
def test_a_view_with_fewer_options_gives_no_proof(name):
    space = toy_space([3, 3], 1)
    search = SEARCHES[name].for_model(lambda _, position: position.replacements[:1], False)
    outcome, queried = run_search(search, space, lambda node: 1.0, 100)
    asked = {new for node in queried if not isinstance(node, Probe) for _, new in node} - {MASK}
    if name == "exhaustive":
        assert (outcome.stop_reason, asked) == ("exhausted", {"s0", "s1", "s2"})
    else:
        assert outcome.stop_reason != "exhausted" and queried and asked <= {"s0"}


def test_a_narrowed_space_has_only_members_of_the_whole_and_reads_no_further():
    space = wide_space(["one", "two"], 3, 1, caps=Caps(1, 2))
    view = narrowed(space, 3)
    assert [position.replacements.read for position in space.positions[1:3]] == [3, 3]
    assert view.size() == 7 * 4 * 4 and all(map(space.contains, all_members(view)))


def test_exhaustive_asks_about_long_options_one_at_a_time_and_in_order():
    options = tuple("filler " * 200 * times + "text" for times in range(1, 6))
    space = Space({"text": "text"}, "text", (Position(0, 4, "text", options),), 1, 1)
    outcome, queried = run_search(SEARCHES["exhaustive"], space, lambda n: 1 - len(repr(n)) / 5000)
    assert queried == [((0, option),) for option in options[:2]] and outcome.verdict.success


def test_a_gradient_about_some_options_is_that_part_of_the_whole():
    victim, goal = victim_of(tiny_bert()), Untargeted()
    words, options = ["good", "slow", "film"], ("bad", "very funny", "leisurely", "a")
    positions = tuple(Position(5 * at, 5 * at + 4, word, options) for at, word in enumerate(words))
    space = Space({"text": " ".join(words)}, "text", positions, 3, 2)
    (root,) = verdicts(goal, victim.logits([space.columns["text"]]), 0)
    oracle, node = SpaceOracle(space, 0, root, goal, victim), ((0, "very funny"),)

    def answer(queries):
        # Halfway to the options, the gradient itself would depend on which are asked about.
        return victim.answers([query._replace(blend=0) for query in queries])

    whole = run_alone(oracle.effects(GradientAt(node)), answer).reshape(3, 4)
    part = GradientAt(node, {0: options[2:], 2: options[:1]})
    estimates = run_alone(oracle.effects(part), answer)
    np.testing.assert_allclose(estimates, [*whole[0, 2:], whole[2, 0]], atol=1e-6)


@pytest.mark.parametrize("has_gradients", [True, False])
@pytest.mark.parametrize("name", ["word-first", "gradient"])
def test_gradients_are_asked_about_few_options_and_only_where_there_are_any(name, has_gradients):
    victim, goal, asked = victim_of(tiny_bert()), Untargeted(), []
    victim.model.classifier.bias.data[0] += 100
    space = wide_space(["good", "slow", "film", "story"] * 6, 2)
    (root,) = verdicts(goal, victim.logits([space.columns["text"]]), 0)

    def answer(queries):
        asked.extend(query.sites for query in queries if isinstance(query, GradientQuery))
        return victim.answers(queries)

    search = SEARCHES[name].for_model(victim.reading.disturbing, has_gradients)
    run_alone(
        SpaceOracle(space, 0, root, goal, victim).attack(search, 60, random.Random(0)), answer
    )
    assert bool(asked) == (has_gradients or name == "gradient")
    assert all(sum(len(site.words) for site in sites) < 1300 for sites in asked)


@pytest.mark.parametrize("space", ["characters", "padding", "mixed"])
def test_standard_leads_with_word_first(space, tmp_path):
    model = WordWeights()
    rows = labelled_by(model, ["a very funny story and a very slow film", "the good story"])
    evaluate_robustness(model, rows, space=space, query_budget=200, output_dir=tmp_path)
    for record in read_jsonl(tmp_path / "examples.jsonl"):
        assert record["attack"] == "word-first"
        assert model([record["adversarial"]["text"]]).argmax() != record["label"]


def test_behind_a_shield_few_queries_come_as_far_as_brute_force():
    victim, goal = victim_of(WordWeights(), shield=True), Untargeted()
    options = SpaceOptions(space="characters", max_swaps=1, max_rate=None)
    space = SpaceBuilder(options).space({"text": "a cold and slow film"})
    texts = [space.render(node)["text"] for node in [(), *neighbours(space, ())]]
    logits = victim.logits(texts)
    label = int(logits[0].argmax())
    root, *edited = verdicts(goal, logits, label)

    def never_fooled(texts):
        return np.array(list(victim.answers(texts))) + 50 * (np.arange(2) == label)

    lowest, budget = min(verdict.score for verdict in edited), len(texts) // 5
    assert lowest < root.score
    for name in ("word-first", "surrogate", "bff"):
        oracle = SpaceOracle(space, label, root._replace(score=root.score + 50), goal, victim)
        search = SEARCHES[name].for_model(victim.reading.disturbing, False)
        outcome = run_alone(oracle.attack(search, budget, random.Random(0)), never_fooled)
        assert outcome.verdict.score == pytest.approx(lowest + 50), name


@pytest.mark.parametrize("space", ["restyled", "overflow"])
def test_standard_tries_whole_text_options_with_no_other_search(space, tmp_path):
    def by_length(texts):
        return [[0.8, 0.2] if len(text) > 20 else [0.3, 0.7] for text in texts]

    rows = [("a very funny story and a slow film", 0), ("a story", 1)]
    evaluate_robustness(by_length, rows, space=space, output_dir=tmp_path)
    first, _ = read_jsonl(tmp_path / "examples.jsonl")
    assert (first["status"], list(first["attacks"])) == ("proven", ["exhaustive"])


@pytest.fixture(scope="module", params=["wordpiece", "bpe"])
def tokenizer(request):
    import transformers

    is_bpe = request.param == "bpe"
    source = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2") if is_bpe else None
    return Tokenizer(source or tiny_bert()[1], 6)


@given(
    st.lists(st.sampled_from(["good", "leisurely", "a,a,a", "film"]), min_size=2, max_size=7),
    st.integers(),
    st.booleans(),
    st.sampled_from([math.inf, 0, 3]),
)
def test_joins_and_additions_lose_no_input_of_the_model(tokenizer, words, seed, is_wide, room):
    rng, text, start = random.Random(seed), " ".join(words), 0
    candidates = [Position(0, 0, "", ("leisure", "bad "))] * 2
    for word in words:
        end = start + len(word)
        candidates += [Position(start, end, word, ("zzzzzzz", "ly", "q"))]
        candidates += [Position(end, end + 1, " ", ("", "-"))] * (end < len(text))
        start = end + 1
    chosen = sorted(rng.sample(range(len(candidates)), 4))
    space = Space({"text": text}, "text", tuple(candidates[at] for at in chosen), len(words), 3)
    space = replace(space, is_wide=is_wide, max_length=len(text) + room)

    def inputs(space):
        texts = [space.render(node)["text"] for node in all_members(space)]
        return set(map(tuple, tokenizer.source(texts, truncation=True, max_length=6).input_ids))

    assert inputs(tokenizer.distinct(tokenizer.visible(space))) == inputs(space)


def test_neither_wide_nor_whole_text_options_are_tokenized(tokenizer):
    wide = wide_space(["good", "film"] * 9, 2)
    text = wide.columns["text"]
    whole = replace(wide, positions=(Position(0, len(text), text, ("x_" * 9,)),), is_wide=False)
    tokenizer._cached_ids.clear()
    assert 0 < len(tokenizer.distinct(tokenizer.visible(wide)).positions) < 18
    assert tokenizer.distinct(tokenizer.visible(whole)) == whole
    tokenizer.keys(["x_" * 1000])
    assert {chunk.strip() for chunk in tokenizer._cached_ids} <= {"good", "film", ""}


def test_a_small_bound_on_the_size_lists_only_the_first_options():
    space = wide_space(["good", "film"], 2)
    assert space.size(at_most=500) == 500
    assert max(position.replacements.read for position in space.positions) <= 32
    assert (space.size(at_most=5000), space.size(at_most=10**6)) == (5000, 301**2)


@given(st.text("ab.", min_size=1, max_size=4), st.lists(st.text("ab. ", max_size=6), max_size=9))
def test_edits_share_a_trait_where_they_keep_or_put_in_the_same(word, options):
    def traits(option):
        start = max(n for n in range(len(word) + 1) if option.startswith(word[:n]))
        rest = word[start:]
        end = max(n for n in range(len(rest) + 1) if option[start:].endswith(rest[len(rest) - n :]))
        signs = option[start : len(option) - end]
        return ("start", start, signs.isalpha()), ("end", end, signs.isalpha()), signs

    plain = [trait for option in options for trait in traits(option)]
    numbers = Traits().numbered(word, options).T.ravel().tolist()
    assert len(set(zip(plain, numbers, strict=True))) == len(set(plain)) == len(set(numbers))
