"""Many examples at once end exactly as they do one at a time."""

import itertools
from collections import OrderedDict

import numpy as np
import pytest
import textattack
from stand_in import StandIn
from textattack.constraints.pre_transformation import StopwordModification
from textattack.search_methods import GreedySearch
from tiny_models import OnTheBoundary
from toys import REVIEWS, WordWeights, self_labelled, tiny_bert

import textattack_bff as bff
from textattack_bff.plugin.attack.search_methods import SEARCH_METHODS

TEXTS = [text for text, _ in REVIEWS]


@pytest.fixture
def model():
    return bff.DynamicPaddingWrapper(*tiny_bert())


@pytest.fixture
def calls(model, monkeypatch):
    """Lists the queries of each call of the model."""
    seen, answers = [], model.victim.answers
    monkeypatch.setattr(model.victim, "answers", lambda asked: seen.append(asked) or answers(asked))
    return seen


def facts(result):
    closest = result.perturbed_result
    return (
        *(type(result), result.stop_reason, result.untested_cause, result.num_queries),
        *(result.diff_color("file"), closest.output, closest.ground_truth_output),
        pytest.approx(closest.score, abs=1e-5),
    )


def assert_as_one_at_a_time(attack, rows):
    together = list(attack.attack_all(rows))
    assert list(map(facts, together)) == [facts(attack.attack(*row)) for row in rows]
    return together


@pytest.mark.parametrize("name", SEARCH_METHODS)
def test_every_search_ends_as_it_does_alone(name, model, space):
    goal = bff.UntargetedLogits(model, query_budget=20)
    attack = bff.WordSwapAttack(goal, [], bff.WordSwapStrict(**space), SEARCH_METHODS[name](seed=1))
    results = assert_as_one_at_a_time(attack, self_labelled(model, [*TEXTS[:9], "nothing here"]))
    assert {None, "untested"} < {result.stop_reason for result in results}


@pytest.mark.parametrize(
    ("space", "goal"),
    [("overflow", {"target_class": 1}), ("characters", {"detect": 1, "threshold": 0.3})],
)
def test_a_result_is_what_the_goal_function_says_of_its_text(goal, space, model):
    attack = bff.BFFStrict.build(model, space=space, query_budget=20, seed=0, **goal)
    results = assert_as_one_at_a_time(attack, [(text, None) for text in TEXTS[:8]])
    assert any(result.num_queries > 1 for result in results)
    for original, closest in ((r.original_result, r.perturbed_result) for r in results):
        attack.goal_function.init_attack_example(original.attacked_text, original.output)
        expected, _ = attack.goal_function.get_result(closest.attacked_text)
        assert (type(closest), closest.output) == (type(expected), expected.output)
        np.testing.assert_allclose(closest.raw_output, expected.raw_output, atol=1e-5)


def test_a_data_set_s_names_and_mixed_columns_are_understood(space):
    model = bff.DynamicPaddingWrapper(*tiny_bert(("LABEL_0", "LABEL_1")))
    attack = bff.BFFStrict.build(model, query_budget=9, **space)
    named = textattack.datasets.Dataset([(TEXTS[0], "up")], label_names=["down", "up"])
    (result,) = attack.attack_all(named)
    assert result.original_result.ground_truth_output == 1
    pair = OrderedDict(question="a film", passage=TEXTS[1])
    assert_as_one_at_a_time(attack, [(TEXTS[0], np.int64(0)), (pair, None), (TEXTS[2], True)])
    assert not list(attack.attack_all([]))


def test_examples_share_the_model_s_calls_and_are_read_as_needed(model, calls, space):
    attack, rows = bff.BFFStrict.build(model, query_budget=20, **space), self_labelled(model)
    for row in rows:
        attack.attack(*row)
    alone = [*calls]
    calls.clear()
    list(attack.attack_all(rows))
    assert sorted(itertools.chain(*calls)) == sorted(itertools.chain(*alone))
    assert len(calls) < len(alone) / 5
    assert next(attack.attack_all(itertools.cycle(rows))).original_text() == TEXTS[0]


def test_a_served_model_s_refusals_end_as_they_do_alone(space):
    rows = [("x", 0), *self_labelled(WordWeights())[:6]]
    with StandIn("tei", lambda text: WordWeights()([text])[0].tolist()) as server:
        server.refuses = lambda text: text == "x" or "movie" in text
        attack = bff.BFFStrict.build(bff.ServedModel(server.url, "tei"), query_budget=9, **space)
        together = [facts(result)[:5] for result in attack.attack_all(rows)]
        assert together == [facts(attack.attack(*row))[:5] for row in rows]
    assert together[0][1] == "no_answer"


@pytest.mark.parametrize("part", ["attack", "goal", "search", "stock", "rule", "edits", "cap"])
def test_an_attack_with_another_s_part_takes_one_example_at_a_time(part, model, calls, space):
    def chosen(kind, name):
        return type("Own", (kind,), {}) if part == name else kind

    if part == "cap":
        model.victim.account.meter.cap(1000)
    attack = chosen(bff.WordSwapAttack, "attack")(
        chosen(bff.UntargetedLogits, "goal")(model, query_budget=9),
        [StopwordModification()] if part == "rule" else [],
        chosen(bff.WordSwapStrict, "edits")(**space),
        GreedySearch() if part == "stock" else chosen(bff.BFF, "search")(),
    )
    next(attack.attack_all([(TEXTS[0], None), ("the end", None)]))
    assert calls
    assert "the end" not in itertools.chain(*calls)


def test_a_function_that_draws_at_random_gets_each_example_s_own_seed(space):
    def noisy(texts):
        noise = [np.random.normal(size=2) * (text not in TEXTS) for text in texts]
        return WordWeights()(texts) + noise

    attack = bff.BFFStrict.build(noisy, query_budget=9, seed=0, **space)
    assert_as_one_at_a_time(attack, self_labelled(WordWeights())[:6])


def test_no_batch_decides_a_text_on_the_boundary():
    goal = bff.UntargetedLogits(OnTheBoundary("edge"), query_budget=200)
    attack = bff.WordSwapAttack(goal, [], bff.WordSwapTypos(max_swaps=1), bff.ExhaustiveSearch())
    results = attack.attack_all([("a good film", 1), ("that film", 1)])
    assert [result.stop_reason for result in results] == ["exhausted", "success"]
