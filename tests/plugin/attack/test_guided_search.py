"""The surrogate and gradient searches."""

import random
import re

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from textattack import Attack
from textattack.attack_results import SuccessfulAttackResult
from textattack.constraints.pre_transformation import StopwordModification
from textattack.goal_functions import TargetedClassification
from textattack.models.wrappers import HuggingFaceModelWrapper
from toys import (
    DISTILBERT,
    WordWeights,
    read_jsonl,
    run_search,
    self_labelled,
    tiny_bert,
    toy_space,
)

import textattack_bff as bff
from textattack_bff.goals.base import lead
from textattack_bff.search.graph import GradientQuery
from textattack_bff.search.registry import SEARCHES
from textattack_bff.space.builder import SpaceBuilder
from textattack_bff.space.filters.models import LANGUAGE_MODEL
from textattack_bff.space.filters.perplexity import PerplexityFilter
from textattack_bff.space.options import SpaceOptions
from textattack_bff.victim.huggingface.classifier import ClassifierGradients, TransformerVictim

GUIDED = ["surrogate", "gradient"]


def additive(space, seed, slack):
    """Heavy-tailed effects, which reach the goal only within `slack` of their very best."""
    rng = random.Random(seed)
    effects = {
        (at, word): rng.gauss(0, weight)
        for at, position in enumerate(space.positions)
        for weight in [rng.lognormvariate(0, 1)]
        for word in position.replacements
    }
    by_position = [
        min(0, *(effects[at, word] for word in position.replacements))
        for at, position in enumerate(space.positions)
    ]
    needed = -(1 - slack) * sum(sorted(by_position)[: space.max_swaps])
    return lambda node: 0.5 + needed + sum(effects[swap] for swap in node)


def test_the_surrogate_finds_the_optimum_for_less_than_bff():
    space = toy_space([3] * 60, 12)
    scores = [additive(space, seed, slack=1e-6) for seed in range(4)]
    ours, theirs = (
        [run_search(SEARCHES[name], space, score, 1000)[0] for score in scores]
        for name in ("surrogate", "bff")
    )
    assert all(outcome.verdict.success for outcome in ours)
    assert 2 * sum(outcome.queries for outcome in ours) < sum(outcome.queries for outcome in theirs)


def test_true_gradients_need_one_step_and_false_ones_only_cost_queries():
    space = toy_space([3] * 40, 8)
    score = additive(space, 0, slack=0.01)
    outcome, _ = run_search(SEARCHES["gradient"], space, score, 500)
    assert (outcome.queries, outcome.by_gradient) == (1 + 2 + 1, True)
    for factor in (0, -1):
        outcome, _ = run_search(SEARCHES["gradient"], space, score, 500, gradient_factor=factor)
        assert (outcome.verdict.success, outcome.by_gradient) == (True, False)


@pytest.mark.parametrize("name", GUIDED)
@settings(max_examples=15)
@given(st.integers(0, 10**6))
def test_a_success_needs_every_swap_that_it_keeps(name, seed):
    space = toy_space([2] * 20, 8)
    score = additive(space, seed, slack=0.6)
    outcome, queried = run_search(SEARCHES[name], space, score, 2000, seed)
    assert outcome.verdict.score == score(outcome.node) < 0.5
    assert all(score([s for s in outcome.node if s != swap]) >= 0.5 for swap in outcome.node)
    # Undoing is not counted, so the same count as a budget still succeeds, and spends no more.
    tight, fewer = run_search(SEARCHES[name], space, score, outcome.queries, seed)
    assert tight.verdict.success
    assert len(fewer) < outcome.queries
    assert fewer == queried[: len(fewer)]


@pytest.mark.parametrize("tokenizer_name", [DISTILBERT, LANGUAGE_MODEL])
@pytest.mark.parametrize("others", [{}, {"question": "is it good ?"}, {"a": "so", "b": "well"}])
def test_effects_are_the_slopes_of_the_margin(tokenizer_name, others, space):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tokenizer_name)
    sizes = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "num_labels": 3}
    config = transformers.BertConfig(
        len(tokenizer), intermediate_size=8, initializer_range=0.5, **sizes
    )
    torch.manual_seed(0)
    model = transformers.BertForSequenceClassification(config).eval().double()
    table = model.get_input_embeddings().weight.data
    text_space = SpaceBuilder(SpaceOptions(**space)).space(
        {**others, "text": "Slow film, but a naïve and slow story"}, "text"
    )
    node = ((0, "Sluggish"), (3, "leisurely"))
    columns, sites = text_space.locate(node)
    victim = TransformerVictim(model, tokenizer)
    (by_gradient,) = victim.gradients.swap_effects(
        [GradientQuery(columns, sites, lambda logits: lead(logits, 1), blend=0)]
    )

    def ids_with(index, word):
        swaps = {**dict(node), index: word}
        rendered = text_space.render(tuple(sorted(swaps.items())))
        return victim.tokenizer([tuple(rendered.values())])[0]

    def margin(vectors, type_ids):
        logits = model(inputs_embeds=vectors[None], token_type_ids=type_ids).logits[0]
        return (logits[1] - logits[[0, 2]].max()).item()

    expected, lengths = [], set()
    for index, position in enumerate(text_space.positions):
        # A word's tokens are what is left between the tokens that all of its options share.
        rows = {word: ids_with(index, word) for word in (position.word, *position.replacements)}
        lists = [list(row.ids) for row in rows.values()]
        head = next(at for at, ids in enumerate(zip(*lists, strict=False)) if len(set(ids)) > 1)
        backwards = zip(*map(reversed, lists), strict=False)
        tail = next(at for at, ids in enumerate(backwards) if len(set(ids)) > 1)
        pieces = {word: row.ids[head : len(row.ids) - tail] for word, row in rows.items()}
        lengths |= set(map(len, pieces.values()))
        now = rows[dict(node).get(index, position.word)]
        type_ids = now.type_ids and torch.tensor([now.type_ids])
        for word in position.replacements:
            moved = table[now.ids]
            step = table[pieces[word]].mean(0) - table[pieces[position.word]].mean(0)
            moved[head : len(now.ids) - tail] += 1e-6 * step
            expected.append((margin(moved, type_ids) - margin(table[now.ids], type_ids)) / 1e-6)
    assert max(lengths) > 1 or tokenizer_name == DISTILBERT
    np.testing.assert_allclose(by_gradient, expected, rtol=1e-2, atol=1e-4)
    assert all(parameter.grad is None for parameter in model.parameters())


def test_a_backward_pass_counts_as_two_queries(wrapper, space, monkeypatch):
    attack, passes = bff.GradientStrict.build(wrapper, query_budget=14, **space), []
    victim = attack.goal_function.victim
    logits, effects = victim.logits, ClassifierGradients.swap_effects
    victim.logits = lambda texts: passes.extend([1] * len(texts)) or logits(texts)

    def counted_effects(gradients, queries):
        passes.extend([2] * len(queries))
        return effects(gradients, queries)

    monkeypatch.setattr(ClassifierGradients, "swap_effects", counted_effects)
    # The first example also asks which classes the model has.
    attack.attack("a good film", 0)
    for text, label in self_labelled(wrapper):
        passes.clear()
        result = attack.attack(text, label)
        # A result is asked about again, free of the budget; so is a success before its undoing.
        again = {"success": (1, 2), "untested": (0,), None: (0,)}.get(result.stop_reason, (1,))
        assert result.num_queries <= 14
        assert sum(passes) - result.num_queries in again
    assert 2 in passes


def test_gradients_lead_to_a_target_class_under_a_user_s_constraint(space, monkeypatch):
    wrapper = HuggingFaceModelWrapper(*tiny_bert(("a", "b", "c")))
    rows = self_labelled(wrapper)[1:]

    def reached(search, target):
        goal = TargetedClassification(wrapper, target_class=target, query_budget=4)
        constraints = [StopwordModification(stopwords=["film"])]
        attack = Attack(goal, constraints, bff.WordSwapStrict(**space), search)
        results = [attack.attack(*row) for row in rows]
        assert all(
            r.perturbed_text().count("film") == r.original_text().count("film") for r in results
        )
        return sum(isinstance(result, SuccessfulAttackResult) for result in results)

    forwards = sum(reached(bff.GradientSearch(), target) for target in range(3))
    effects = ClassifierGradients.swap_effects
    monkeypatch.setattr(
        ClassifierGradients, "swap_effects", lambda *given: [-effect for effect in effects(*given)]
    )
    assert forwards > sum(reached(bff.GradientSearch(), target) for target in range(3))


def test_a_black_box_is_refused_by_name_and_passed_over_by_the_preset(space, tmp_path):
    model = WordWeights()
    rows = self_labelled(model)
    with pytest.raises(bff.InputError, match="gradients"):
        bff.GradientStrict.build(model, **space)
    with pytest.raises(bff.InputError, match="gradients"):
        bff.evaluate_robustness(model, rows, attacks="gradient", output_dir=tmp_path / "a", **space)
    assert not (tmp_path / "a").exists()
    attacks = bff.evaluate_robustness(model, rows, query_budget=12, **space)["attacks"]
    assert attacks["gradient"]["attacked"] == 0 < attacks["surrogate"]["attacked"]


def test_masked_gradients_are_reported(wrapper, space, tmp_path):
    rng = random.Random(1)
    words = ["good", "bad", "film", "story", "slow", "funny"]
    rows = self_labelled(wrapper, [" ".join(rng.choices(words, k=12)) for _ in range(30)])

    def run(folder):
        options = {"query_budget": 60, "output_dir": tmp_path / folder}
        summary = bff.evaluate_robustness(wrapper, rows, **options, **space)
        records = read_jsonl(tmp_path / folder / "examples.jsonl")
        assert sum(summary["broken_by"].values()) == sum(r["status"] == "broken" for r in records)
        return " ".join(summary["warnings"])

    assert "masked" not in run("sound")
    # The same answers, and no slope.
    wrapper.model.bert.embeddings.register_forward_hook(lambda _, __, out: out.detach() + 0 * out)
    assert "masked gradients" in run("masked")


@pytest.mark.parametrize("lean", [1, 100])
def test_a_guided_recipe_judges_a_long_text_on_demand(space, monkeypatch, lean):
    seen = []

    def refuses_half(_, swaps):
        seen.extend(swaps)
        return [swap.start % 2 == 0 for swap in swaps]

    def model(texts):
        logits = WordWeights()([text, *texts])
        return logits[1:] - logits[0] + np.array([0, lean])

    monkeypatch.setattr(PerplexityFilter, "accepts", refuses_half)
    options = {**space, "space_filters": "perplexity", "max_rate": 0.1}
    text = " ".join(random.Random(0).choices(["good", "bad", "film", "story", "slow"], k=70))
    result = bff.SurrogateStrict.build(model, query_budget=150, **options).attack(text)
    assert isinstance(result, SuccessfulAttackResult) == (lean == 1)
    on_demand = len(seen)
    whole = SpaceBuilder(SpaceOptions(**options)).space({"text": text})
    assert 2 * on_demand < len(seen)
    allowed = {
        (position.word, word, position.start)
        for position in whole.positions
        for word in position.replacements
    }
    starts = [match.start() for match in re.finditer(r"\S+", text)]
    words = zip(text.split(), result.perturbed_text().split(), starts, strict=True)
    assert {swap for swap in words if swap[0] != swap[1]} <= allowed
