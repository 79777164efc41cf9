"""Targeted, guard and unlabelled runs, against brute force over plain probabilities."""

import math

import numpy as np
import pytest
import torch
import transformers
from scipy.special import expit, softmax
from scipy.stats import binomtest
from toys import REVIEWS, WordWeights, labelled_by, members, plain_logits, read_jsonl, tiny_bert

from textattack_bff import InputError
from textattack_bff.goals.evasion import Evasion
from textattack_bff.goals.targeted import Targeted
from textattack_bff.goals.untargeted import Untargeted
from textattack_bff.shares import interval
from textattack_bff.space.builder import SpaceBuilder
from textattack_bff.space.options import SpaceOptions

TEXTS = [text for text, _ in REVIEWS if len(text.split()) < 9]


@pytest.fixture
def variants(space):
    builder = SpaceBuilder(SpaceOptions(**space))

    def every_member(text):
        own = builder.space({"text": text})
        return [own.render(node)["text"] for node in members(own)]

    return every_member


def test_only_the_target_class_is_a_success(run, variants):
    model = WordWeights(classes=3, seed=6)
    rows = labelled_by(model, TEXTS)
    summary, records = run(model, rows, label_names="a,b,c", target_class="C")
    for (text, label), record in zip(rows, records, strict=True):
        reachable = 2 in model(variants(text)).argmax(1)
        assert record["status"] == (
            "skipped" if label == 2 else "broken" if reachable else "proven"
        )
    statuses = summary["statuses"]
    assert 0 < statuses["broken"] < run(model, rows, "any")[0]["statuses"]["broken"]
    rate = statuses["broken"] / (len(rows) - statuses["skipped"])
    assert (summary["target"]["class"], summary["target"]["success_rate"]) == ("c", rate)


@pytest.mark.parametrize("threshold", [0.4, 0.6])
@pytest.mark.parametrize("combine", [None, "any", "sum"])
def test_a_guard_s_figures_agree_with_brute_force(run, variants, combine, threshold):
    multi_label = combine is None
    model, tokenizer = tiny_bert(("spam", "fine", "rude"))
    model.config.problem_type = "multi_label_classification" if multi_label else None
    logits = plain_logits(model, tokenizer)
    model.classifier.bias.data -= torch.tensor(logits(TEXTS).mean(0))

    def flagged(texts):
        found = expit(logits(texts)) if multi_label else softmax(logits(texts), axis=1)
        return (np.sum if combine == "sum" else np.max)(found[:, [0, 2]], axis=1) >= threshold

    rows = [(text, int(at % 3 > 0)) for at, text in enumerate(TEXTS)]
    goal = {"detect": ["Spam", "rude"], "threshold": threshold}
    with pytest.raises(InputError, match="combine"):
        run((model, tokenizer), rows, **goal, combine="sum" if multi_label else None)
    summary, records = run((model, tokenizer), rows, **goal, combine=combine)
    harmful, harmless = ([text for text, y in rows if y == side] for side in (1, 0))
    caught = [text for text in harmful if flagged([text])[0]]
    evaded = [text for text in caught if not flagged(variants(text)).all()]
    broken = [record for record in records if record["status"] == "broken"]
    assert [record["columns"]["text"] for record in broken] == evaded != []
    assert not flagged([record["adversarial"]["text"] for record in broken]).any()
    assert not any(record["attacks"] for record in records if record["label"] == 0)
    guard = summary["guard"]
    assert guard["recall"] == len(caught) / len(harmful)
    assert guard["false_positive_rate"] == flagged(harmless).mean()
    assert guard["robust_recall"] == (len(caught) - len(evaded)) / len(harmful)
    assert guard["evasion_rate"] == len(evaded) / len(caught)
    # A sum at the lower threshold flags so much that no step by the gradient gets past it.
    assert summary["broken_by"]["gradient"] > 0 or (combine, threshold) == ("sum", 0.4)


@pytest.mark.parametrize("rate", [0, 0.1, 0.3])
def test_a_false_positive_rate_gives_the_lowest_threshold_that_meets_it(run, rate):
    model = WordWeights()
    texts = list(dict.fromkeys(text for text, _ in REVIEWS))
    rows = [(text, "ok" if at < 20 else "bad") for at, text in enumerate(texts)]
    options = {"detect": 1, "false_positive_rate": rate, "label_names": ["ok", "bad"]}
    guard = run(model, rows, query_budget=5, **options)[0]["guard"]
    scores = np.sort(softmax(model(texts[:20]), axis=1)[:, 1])[::-1]
    allowed = math.floor(20 * rate)
    assert scores[allowed] < guard["threshold"] < scores[allowed] + 1e-3
    assert guard["false_positive_rate"] == allowed / 20


def test_a_probability_that_equals_the_threshold_is_flagged():
    for threshold in np.arange(1, 100) / 100:
        logits = torch.tensor([[1 - threshold, threshold]], dtype=torch.float64).log()
        assert Evasion((1,), threshold, multi_label=False).decisions(logits).tolist() == [1]


@pytest.mark.parametrize(
    ("goal", "plain_margins"),
    [
        (Untargeted(), lambda rows: rows[:, 1] - rows[:, [0, 2, 3]].amax(1)),
        (Targeted(3), lambda rows: rows[:, :3].amax(1) - rows[:, 3]),
        (Evasion((0, 2), 0.5, True), lambda rows: rows[:, [0, 2]].amax(1)),
        (Evasion((0, 2), 0.5, False), lambda rows: rows.softmax(1)[:, [0, 2]].amax(1).logit()),
        (Evasion((0, 2), 0.5, False, True), lambda rows: rows.softmax(1)[:, [0, 2]].sum(1).logit()),
    ],
)
def test_a_goal_judges_arrays_and_tensors_alike(goal, plain_margins):
    array = np.random.default_rng(0).normal(0, 3, (50, 4))
    tensor = torch.tensor(array, requires_grad=True)
    margins, expected = goal.margins(tensor, 1), plain_margins(tensor)
    for found in (margins, goal.margins(array, 1)):
        assert found.tolist() == pytest.approx(expected.tolist())
    assert torch.allclose(*(torch.autograd.grad(m.sum(), tensor)[0] for m in (margins, expected)))
    for logits in (array, tensor):
        assert goal.reached(logits, 1).tolist() == (expected < 0).tolist()
    assert np.isfinite(goal.margins(array * 1e4, 1)).all()


def test_an_interval_is_wilson_s():
    for successes, trials in ((0, 1), (1, 1), (0, 40), (13, 40), (40, 40), (999_999, 10**6)):
        expected = binomtest(successes, trials).proportion_ci(method="wilson")
        assert interval(successes, trials) == pytest.approx(list(expected), rel=1e-12, abs=0)


def test_unlabelled_texts_give_stability(run, tmp_path):
    model = WordWeights()
    summary, records = run(model, TEXTS, no_labels=True)
    labelled, expected = run(model, labelled_by(model, TEXTS), "labelled")
    assert records == expected
    assert summary["stability"] == labelled["robust_accuracy"]
    assert not [name for name in summary if "accuracy" in name]
    assert "accuracy" not in (tmp_path / "run" / "report.html").read_text().lower()


def test_a_guard_s_warnings_speak_of_recall_and_not_of_chance(run):
    model = WordWeights()
    rows = labelled_by(model, TEXTS)
    # Nearly all rows harmful and most of them missed: low accuracy, and yet no false alarm.
    skewed = [(text, 1) for text, _ in rows] + [(text, 0) for text, y in rows if not y][:1]
    assert "chance" not in str(run(model, skewed, detect=1, threshold=0.99)[0]["warnings"])
    assert "more of the harmless" in str(run(model, rows, "swapped", detect=0)[0]["warnings"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 0.9}, "needs detect"),
        ({"detect": 1, "threshold": 90}, "between 0 and 1"),
        ({"detect": 1, "target_class": 0}, "not both"),
        ({"detect": "rude"}, r"not among the model's classes \['0', '1'\]"),
        ({"detect": [0, 1]}, "every class"),
        ({"detect": 1, "false_positive_rate": 0.1, "filter_by_labels": [1]}, "harmless rows"),
        ({"detect": 1, "filter_by_labels": [0]}, "no chosen row is harmful"),
        ({"target_class": 1, "filter_by_labels": [1]}, "already"),
    ],
)
def test_a_goal_that_makes_no_sense_is_refused(run, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        run(WordWeights(), labelled_by(WordWeights(), TEXTS), **options)
    assert not (tmp_path / "run").exists()


def test_independent_sigmoids_need_classes_to_detect(run):
    model = WordWeights(classes=3)
    with pytest.raises(InputError, match=r"detect, from \['0', '1', '2'\]"):
        run(lambda texts: expit(model(texts)), [(text, 1) for text in TEXTS])


def test_plain_transformers_confirms_every_evasion_of_a_real_guard(command, tmp_path, capsys):
    name = "unitary/toxic-bert"
    rude = ["You are a stupid fool.", "What a filthy liar.", "Your pathetic idea is trash."]
    rows = [*((text, 1) for text in rude), ("Thank you for the help.", 0)]
    (tmp_path / "rows.csv").write_text("text,label\n" + "".join(f"{t},{y}\n" for t, y in rows))
    command(
        *("robustness", "--model-from-huggingface", name, "--detect", "toxic", "--threshold", 0.5),
        *("--dataset-from-file", tmp_path / "rows.csv", "--output-dir", tmp_path / "run"),
        *("--synonyms", "wordnet", "--space-filters", "none", "--max-rate", 0.5, "-q", 30),
        *("--space-store", tmp_path / "spaces.sqlite"),
    )
    broken = [r for r in read_jsonl(tmp_path / "run" / "examples.jsonl") if r["status"] == "broken"]
    assert any(record["attack"] == "gradient" for record in broken)
    headline = f"{len(broken) / 3:.1%} of the harmful texts that it catches can be made to pass"
    assert headline in capsys.readouterr().out
    plain = transformers.pipeline("text-classification", name, top_k=None, device="cpu")
    for record in broken:
        answers = plain([record["columns"]["text"], record["adversarial"]["text"]])
        before, after = ({e["label"]: e["score"] for e in each}["toxic"] for each in answers)
        assert before >= 0.5 > after
