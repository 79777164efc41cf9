"""Our classes inside TextAttack, and TextAttack's beside ours."""

import pickle
from collections import OrderedDict
from itertools import product

import numpy as np
import pytest
import textattack
from hypothesis import given
from hypothesis import strategies as st
from textattack import Attack
from textattack.attack_results import SuccessfulAttackResult
from textattack.constraints import Constraint
from textattack.constraints.pre_transformation import RepeatModification, StopwordModification
from textattack.goal_functions import TargetedClassification, UntargetedClassification
from textattack.search_methods import BeamSearch, GreedySearch, GreedyWordSwapWIR
from textattack.shared import AttackedText
from textattack.transformations import WordSwap
from toys import AWKWARD_TEXTS, DICTIONARY, REVIEWS, WordWeights, members, read_jsonl, self_labelled

import textattack_bff as bff
from textattack_bff.plugin.attack.constraints import spans_by_clause
from textattack_bff.plugin.attack.search_methods import SEARCH_METHODS
from textattack_bff.plugin.attack.texts import columns_of
from textattack_bff.text.words import word_spans


class DictionarySwap(WordSwap):
    def _get_replacement_words(self, word):
        return DICTIONARY.get(word, [])


class Forbid(Constraint):
    def __init__(self, word):
        super().__init__(compare_against_original=True)
        self.word = word

    def _check_constraint(self, transformed_text, reference_text):
        return self.word not in transformed_text.words


def outcomes(attack, rows):
    results = [attack.attack(text, label) for text, label in rows]
    return [
        (
            result.perturbed_text() if isinstance(result, SuccessfulAttackResult) else None,
            result.num_queries,
        )
        for result in results
    ]


@pytest.mark.parametrize(
    "name", ["bff", "textfooler", "random", "genetic", "plain-greedy", "surrogate", "gradient"]
)
def test_textattack_s_path_and_the_batched_driver_agree(name, wrapper, space, tmp_path):
    rows = self_labelled(wrapper)
    goal, search = bff.UntargetedLogits(wrapper, query_budget=30), SEARCH_METHODS[name](seed=3)
    attacked = outcomes(Attack(goal, [], bff.WordSwapStrict(**space), search), rows)
    options = {"attacks": name.removeprefix("plain-"), "query_budget": 30, "random_seed": 3}
    bff.evaluate_robustness(wrapper, rows, output_dir=tmp_path / "run", **options, **space)
    records = read_jsonl(tmp_path / "run" / "examples.jsonl")
    for (text, queries), record in zip(attacked, records, strict=True):
        assert text == (record["adversarial"] and record["adversarial"]["text"])
        # TextAttack's count also has the queries that undid swaps.
        undid = text and name in ("surrogate", "gradient")
        assert queries >= record["queries"] if undid else queries == record["queries"]
    assert len({text is None for text, _ in attacked}) == 2


@pytest.mark.parametrize("probe", ["synonym", "mask"])
def test_the_generic_graph_walks_as_the_stored_space_does(probe, space):
    model = WordWeights()
    rows = self_labelled(model)

    def attack(constraints, transformation):
        goal = UntargetedClassification(model, query_budget=25)
        return outcomes(
            Attack(goal, constraints, transformation, bff.BFF(seed=0, probe=probe)), rows
        )

    direct = attack([], bff.WordSwapStrict(**space))
    assert max(queries for _, queries in direct) == 25
    assert attack([Forbid("absent")], bff.WordSwapStrict(**space)) == direct
    if probe == "synonym":
        attacked = attack([bff.SwapLimit(max_rate=0.3)], DictionarySwap())
        assert [text for text, _ in attacked if text] == [text for text, _ in direct if text]


@pytest.mark.parametrize("name", sorted({*SEARCH_METHODS} - {"gradient"}))
def test_every_black_box_search_honours_a_user_s_constraint(name, space):
    model, seen = WordWeights(), []

    class Spy(WordWeights):
        def __call__(self, texts):
            seen.extend(texts)
            return model(texts)

    constraints = [Forbid("movie"), StopwordModification()]
    goal = UntargetedClassification(Spy(), query_budget=40)
    attack = Attack(goal, constraints, bff.WordSwapStrict(**space), SEARCH_METHODS[name](seed=0))
    assert all(queries <= 40 for _, queries in outcomes(attack, self_labelled(model)[:8]))
    words = set(" ".join(seen).split())
    assert "picture" in words
    assert not words & {"movie", "really"}


def test_a_targeted_goal_is_met_whenever_brute_force_can(space):
    model, transformation, met = WordWeights(classes=3), bff.WordSwapStrict(**space), 0
    for (text, label), target in product(self_labelled(model)[1:], range(3)):
        if label != target and len(text.split()) < 7:
            goal = TargetedClassification(model, target_class=target, query_budget=10**4)
            attack = Attack(goal, [], transformation, bff.BFF(seed=0))
            text_space = transformation.builder.space({"text": text})
            possible = target in model(
                [text_space.render(node)["text"] for node in members(text_space)]
            ).argmax(1)
            assert isinstance(attack.attack(text, label), SuccessfulAttackResult) == possible
            met += possible
    assert met


@pytest.mark.parametrize("search", [GreedySearch, GreedyWordSwapWIR, BeamSearch])
def test_stock_searches_stay_inside_our_space(search, space):
    model, transformation = WordWeights(), bff.WordSwapStrict(**space)
    attack = Attack(UntargetedClassification(model), [], transformation, search())
    broken = 0
    for text, label in self_labelled(model)[:10]:
        result = attack.attack(text, label)
        text_space = transformation.builder.space({"text": text})
        pairs = zip(text.split(), result.perturbed_text().split(), strict=True)
        changed = [(old, new) for old, new in pairs if old != new]
        assert len(changed) <= text_space.max_swaps
        assert all(new in DICTIONARY[old] for old, new in changed)
        broken += isinstance(result, SuccessfulAttackResult)
    assert broken


@pytest.mark.parametrize(
    "text", [*AWKWARD_TEXTS, ("x", "", "a good film")], ids=lambda t: str(t)[:12]
)
def test_awkward_texts_change_in_whole_words_and_can_be_logged(text, wrapper, space):
    columns = OrderedDict(zip("abc", [text] if isinstance(text, str) else text, strict=False))
    attack = bff.BFFStrict.build(wrapper, **space)
    text_space = attack.transformation.builder.space(columns)
    singles = [text_space.render(node) for node in members(text_space) if len(node) == 1]
    assert "oops" not in str(singles).lower()
    proposed = [columns_of(child) for child in attack.transformation(AttackedText(columns))]
    assert sorted(proposed, key=str) == sorted(singles, key=str)
    for label in (np.int64(0), True):
        result = attack.attack(columns, label)
        final = columns_of(result.perturbed_result.attacked_text)
        assert final in [text_space.render(node) for node in members(text_space)]
        assert result.diff_color("file")[0].count("[[") >= (final != columns)
        assert "<SPLIT>" not in result.diff_color("html")[0]


def test_the_constraints_together_make_the_strict_space(space):
    text = AttackedText(
        OrderedDict(
            question="is the story slow",
            passage="The story is slow at first, but in the end it is a very good and funny film.",
        )
    )

    def candidates(constraints, transformation):
        attack = Attack(
            UntargetedClassification(WordWeights()), constraints, transformation, bff.BFF()
        )
        return [child.text for child in attack.get_transformations(text, text)]

    rules = [
        bff.QuestionWords(),
        bff.SamePartOfSpeech(),
        bff.WindowSimilarity(),
        bff.PerplexityRatio(),
    ]
    strict = candidates(
        [], bff.WordSwapStrict(**{**space, "space_filters": "pos,similarity,perplexity"})
    )
    assert candidates([RepeatModification(), *rules], DictionarySwap()) == strict
    assert 0 < len(strict) < len(candidates(rules[:1], DictionarySwap()))


def test_constraints_refuse_a_change_to_markup():
    text = AttackedText("good<br />")
    passed = bff.SwapLimit().call_many(DictionarySwap()(text), text)
    assert [child.text for child in passed] == ["fine<br />", "decent<br />", "nice<br />"]


_PIECES = [
    *("good", " ", ". ", ", ", ".", ",", "\n", "ca", " n't", "'s", "U.S", "3"),
    *("<br />", "<a b, c=d. e>", "<a ", ">", "www.", ".com", "@", "&", ";"),
]


@given(st.lists(st.sampled_from(_PIECES), min_size=20, max_size=80).map("".join))
def test_splitting_by_clause_finds_the_words_of_the_whole_text(text):
    for variant in (text, text.replace("=", "")):
        assert spans_by_clause(variant) == word_spans(variant)


def test_the_recipe_survives_pickling_and_follows_the_attacker_s_budget(wrapper, space):
    attack = bff.BFFStrict.build(wrapper, **space)
    assert attack.goal_function.query_budget == 2000
    rows = self_labelled(wrapper)
    attack.attack(*rows[1])
    args = textattack.AttackArgs(num_examples=-1, query_budget=5, silent=True, disable_stdout=True)
    attacker = textattack.Attacker(
        pickle.loads(pickle.dumps(attack)), textattack.datasets.Dataset(rows), args
    )
    assert max(result.num_queries for result in attacker.attack_dataset()) == 5


def test_the_dynamic_padding_wrapper_answers_as_the_stock_one(wrapper):
    texts = [text for text, _ in REVIEWS]
    ours = bff.DynamicPaddingWrapper(wrapper.model, wrapper.tokenizer)
    np.testing.assert_allclose(ours(texts), wrapper(texts), atol=1e-4)
