import json
import random
from html.parser import HTMLParser

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from toys import REVIEWS, WordWeights, launch_two, members, read_jsonl, self_labelled

from textattack_bff import InputError, evaluate_robustness
from textattack_bff.evaluation.informedness import Answers, informedness
from textattack_bff.evaluation.summary import interval
from textattack_bff.search.registry import SEARCHES
from textattack_bff.space.builder import SpaceBuilder
from textattack_bff.space.options import SpaceOptions


@pytest.fixture
def run(space, tmp_path):
    def evaluate(model, rows, folder="run", **options):
        summary = evaluate_robustness(model, rows, output_dir=tmp_path / folder, **space | options)
        assert summary == json.loads((tmp_path / folder / "summary.json").read_text())
        return summary, read_jsonl(tmp_path / folder / "examples.jsonl")

    return evaluate


def test_statuses_and_bounds_agree_with_brute_force(run, space):
    model, builder = WordWeights(), SpaceBuilder(SpaceOptions(**space))
    rows = self_labelled(model, [text for text, _ in REVIEWS if len(text.split()) < 9])
    summary, records = run(model, rows, query_budget=8)
    robust = 0
    for (text, label), record in zip(rows, records, strict=True):
        own = builder.space({"text": text})
        texts = [own.render(node)["text"] for node in members(own)]
        fooling = {t for t, y in zip(texts, model(texts).argmax(1), strict=True) if y != label}
        robust += not fooling
        assert (record["status"] == "misclassified") == (text in fooling)
        assert record["status"] != "proven" or not fooling
        assert record["status"] != "unbroken" or len(texts) > 8
        if record["status"] == "broken":
            assert record["adversarial"]["text"] in fooling
            assert all(text[s["start"] : s["end"]] == s["word"] for s in record["swaps"])
    assert all(summary["statuses"].values())
    assert summary["proven_robust"] <= robust / len(rows) <= summary["robust_accuracy"]
    assert summary["accuracy"] == (len(rows) - 1) / len(rows)


def test_wilson_interval():
    assert interval(81, 263) == pytest.approx([0.2553, 0.3662], abs=1e-4)


def test_informedness_is_adjusted_balanced_accuracy():
    rng = random.Random(0)
    for classes in (2, 3, 7):
        labels = [min(rng.randrange(classes), rng.randrange(classes)) for _ in range(400)]
        given = [rng.choice([label, rng.randrange(classes)]) for label in labels]
        expected = balanced_accuracy_score(labels, given, adjusted=True)
        assert informedness(Answers(zip(labels, given, strict=True))) == pytest.approx(expected)
        assert informedness(Answers((label, 0) for label in labels)) == pytest.approx(0)
    assert informedness(Answers([(1, 1), (1, 0)])) is None


def test_later_attacks_see_only_survivors_unless_compared(run):
    rows, options = self_labelled(WordWeights()), {"attacks": "paper", "query_budget": 12}
    cascade, _ = run(WordWeights(), rows, **options)
    compared, _ = run(WordWeights(), rows, "compared", compare=True, **options)
    first, second = cascade["attacks"].values()
    assert 0 < second["attacked"] <= first["attacked"] - first["broken"]
    assert [each["attacked"] for each in compared["attacks"].values()] == [len(rows) - 1] * 2
    assert compared["robust_accuracy"] == cascade["robust_accuracy"]


@pytest.mark.parametrize("classes", [2, 4])
def test_scaling_the_logits_changes_nothing(run, classes):
    rows = self_labelled(WordWeights(classes))
    options = {"attacks": sorted({*SEARCHES} - {"gradient"}), "compare": True, "query_budget": 60}
    _, plain = run(WordWeights(classes), rows, **options)
    assert run(WordWeights(classes, scale=128), rows, "scaled", **options)[1] == plain


def test_scaling_a_transformer_s_logits_changes_nothing(run, wrapper):
    rows, options = self_labelled(wrapper), {"attacks": "gradient", "query_budget": 40}
    _, plain = run(wrapper, rows, **options)
    for parameter in wrapper.model.classifier.parameters():
        parameter.data *= 128
    assert run(wrapper, rows, "scaled", **options)[1] == plain


def test_an_interrupted_run_ends_with_the_same_results(run, tmp_path):
    whole = WordWeights()
    rows = self_labelled(WordWeights())
    expected = run(whole, rows, "whole")

    class Interrupted(WordWeights):
        def __call__(self, texts):
            if self.calls > 0.7 * whole.calls:
                raise KeyboardInterrupt
            return super().__call__(texts)

    with pytest.raises(KeyboardInterrupt):
        run(Interrupted(), rows)
    with (tmp_path / "run/progress/process-0.jsonl").open("a") as journal:
        journal.write('{"id": 25, "lab')
    resumed = WordWeights()
    assert run(resumed, rows) == expected
    assert resumed.calls < whole.calls


def test_a_folder_from_another_run_is_refused_untouched(run, tmp_path, wrapper):
    rows = self_labelled(WordWeights())
    run(WordWeights(), rows)
    run(wrapper, rows, "transformer", query_budget=2)
    wrapper.model.bert.embeddings.word_embeddings.weight.data[-1] += 1

    def files():
        return {path: path.read_bytes() for path in tmp_path.glob("*/**/*.*")}

    before = files()
    for cause, model, data, options in [
        ("model", WordWeights(seed=2), rows, {}),
        ("model", wrapper, rows, {"folder": "transformer", "query_budget": 2}),
        ("data set", WordWeights(), rows[:-1], {}),
        ("seed", WordWeights(), rows, {"random_seed": 1}),
        ("max rate", WordWeights(), rows, {"max_rate": 0.5}),
    ]:
        with pytest.raises(InputError, match=f"differs in its {cause}"):
            run(model, data, **options)
    assert files() == before


def test_it_says_when_its_number_cannot_be_trusted(run):
    model = WordWeights()
    rows = self_labelled(model)

    def warnings(name, victim, data):
        return " ".join(run(victim, data, name, query_budget=5)[0]["warnings"])

    assert not warnings("sound", model, rows)
    assert "vary" in warnings(
        "noisy", lambda texts: np.add(model(texts), [random.random(), 0]), rows
    )
    constant = [(text, at % 2) for at, (text, _) in enumerate(rows[:10])]
    assert "barely" in warnings("constant", lambda texts: [[0, 1]] * len(texts), constant)
    assert "below chance" in warnings("swapped", model, [(text, 1 - y) for text, y in rows])
    assert "empty" in warnings("foreign", model, self_labelled(model, ["gut", "sehr gut", "ja"]))


def test_unusable_rows_are_counted(run):
    rows = self_labelled(WordWeights())
    summary, records = run(WordWeights(), [(None, 1), ("good", None), ("good", "maybe"), *rows])
    assert [row["id"] for row in summary["unusable_rows"]] == [0, 1, 2]
    assert (summary["unusable"], summary["examples"], records[0]["id"]) == (3, len(rows), 3)


def test_a_scikit_learn_pipeline_with_named_classes(run):
    texts = ["good film", "good story", "bad film", "fine story", "bad story"]
    labels = ["up", "up", "down", "down", "down"]
    pipeline = make_pipeline(CountVectorizer(), LogisticRegression(C=100)).fit(texts, labels)
    _, (broken, proven) = run(pipeline, [("good story", "UP"), ("bad story", "down")])
    assert pipeline.predict([broken["adversarial"]["text"]]) == ["down"]
    assert proven["status"] == "proven"


def test_users_text_stays_text_in_the_report(run, tmp_path):
    nasty = "good <script>alert(1)</script> {{ 7 * 7 }} <img src=x>"
    names = ["<object>", "</style><iframe>"]
    summary, _ = run(
        lambda texts: np.array([[0, 1 if "good" in text else -1] for text in texts]),
        [({"<embed>": nasty}, 1), ({"<embed>": "good"}, 1), ({"<embed>": "bad"}, 0)],
        label_names=names,
    )
    tags, words = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append(tag)
    parser.handle_data = words.append
    parser.feed((tmp_path / "run" / "report.html").read_text())
    assert not {"script", "img", "object", "iframe", "embed", "link"} & set(tags)
    assert nasty.removeprefix("good") in words
    assert tags.count("ins") == summary["statuses"]["broken"] == 2


def test_two_processes_give_the_same_files(command, model_folder, data_file, space_flags, tmp_path):
    arguments = ["robustness", "--model-from-huggingface", model_folder, "-q", 40, *space_flags]
    arguments += ["--dataset-from-file", data_file, "--output-dir"]
    launch_two("-m", "textattack", *arguments, tmp_path / "two")
    command(*arguments, tmp_path / "one")
    assert len(list((tmp_path / "two" / "progress").iterdir())) == 2
    for name in ("examples.jsonl", "summary.json", "report.html"):
        assert (tmp_path / "two" / name).read_text() == (tmp_path / "one" / name).read_text()
