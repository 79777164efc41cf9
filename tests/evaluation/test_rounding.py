"""Neither bfloat16's rounding nor a batch's may decide a verdict."""

import numpy as np
import pytest
from tiny_models import OnTheBoundary
from toys import REVIEWS, WordWeights, self_labelled

from textattack_bff.victim.base import Victim


class Exact(Victim):
    """Adds up word weights. Class 1 leads by `lead` more, so that some examples hold."""

    def __init__(self, lead=3):
        super().__init__("exact")
        self.weights, self.lead = WordWeights(), lead

    def _logits(self, inputs):
        return np.asarray(self.weights(list(inputs)), dtype=float) + np.array([0, self.lead])

    def weights_digest(self):
        return "unchanged"


class Rough(Exact):
    has_rough_logits = True

    def __init__(self, error):
        super().__init__()
        self.error, self.asked_roughly = error, 0

    def _rough_logits(self, inputs):
        self.asked_roughly += len(inputs)
        return self.logits(inputs) + np.array([self.error, 0])


TEXTS = list(dict.fromkeys(text for text, _ in REVIEWS))
ROWS = self_labelled(Exact().logits, TEXTS)


@pytest.mark.parametrize("error", [-3, 0.2, 3])
@pytest.mark.parametrize("defence", [{}, {"normalize": True}, {"shield": True, "detect": 1}])
def test_rough_logits_decide_no_break_and_no_proof(error, defence, run):
    model, options = Rough(error), {"space": "typos", "query_budget": 40, **defence}
    rows = [*ROWS[:4], ("bad", 0), ("good", 1)]
    _, expected = run(Exact(), rows, "exact", **options)
    _, found = run(model, rows, **options)
    assert model.asked_roughly and {"broken", "unbroken"} & {row["status"] for row in found}
    for result, exact in zip(found, expected, strict=True):
        assert (result["status"] == "proven") == (exact["status"] == "proven")
        assert result["stop_reason"] != "unsteady"
        if result["status"] == "broken" and not defence:
            assert model.logits([result["adversarial"]["text"]]).argmax() != result["label"]


def test_a_run_with_rough_logits_goes_on_as_an_unbroken_one(run):
    def statuses(name, budget):
        _, records = run(Rough(0.2), ROWS, name, space="typos", query_budget=budget)
        return [row["status"] for row in records]

    statuses("extended", 8)
    assert statuses("extended", 40) == statuses("whole", 40)


def test_the_paper_s_searches_get_no_rough_logits(run):
    model = Rough(1)
    run(model, ROWS, space="typos", query_budget=20, attacks="paper")
    assert not model.asked_roughly


def test_a_text_within_rounding_of_the_boundary_is_judged_alone(run):
    def respell(word, *_):
        return [word.upper(), word.title()]

    rows = [("a good film", 1), ("that film", 1), ("a good story", 1), ("a bad story", 0)]
    _, records = run(OnTheBoundary("edge"), rows, space=respell, max_swaps=1)
    assert [row["status"] for row in records] == ["proven", "broken", "broken", "proven"]
