"""Several spaces in one run, and a model behind `normalize_text`."""

import json
import re
from unittest.mock import patch

import numpy as np
import pytest
from toys import REVIEWS, WordWeights, plain_logits, read_jsonl, self_labelled, tiny_bert

from textattack_bff import InputError, normalize_text
from textattack_bff.evaluation.attacks.rounds import Rounds
from textattack_bff.runs import scheduler
from textattack_bff.space import named

SPACES = ["strict", "typos", "disguise"]
SMALL = {"max_swaps": 1, "query_budget": 300}


class Listening(WordWeights):
    """Leans toward class 1, so that some examples hold. It lists its questions."""

    def __init__(self):
        super().__init__()
        self.asked = []

    def __call__(self, texts):
        self.asked += texts
        return super().__call__(texts) + np.array([0, 3])


ROWS = self_labelled(Listening(), list(dict.fromkeys(text for text, _ in REVIEWS)))


def outcomes(records):
    return [(each["status"], each["adversarial"], each["queries"]) for each in records]


def test_each_space_ends_as_it_does_alone_and_the_top_is_the_worst(run, tmp_path):
    summary, records = run(Listening(), ROWS, space=SPACES, **SMALL)
    alone = {name: run(Listening(), ROWS, name, space=name, **SMALL) for name in SPACES}
    assert list(summary["spaces"]) == SPACES
    for name, (own_summary, own_records) in alone.items():
        assert "spaces" not in own_summary and "spaces" not in own_records[0]
        assert outcomes(each["spaces"][name] for each in records) == outcomes(own_records)
        assert summary["spaces"][name]["statuses"] == own_summary["statuses"]
        stored = read_jsonl(tmp_path / "run" / "spaces" / name / "examples.jsonl")
        assert outcomes(stored) == outcomes(own_records)
    by_row = list(zip(*([r["status"] for r in own] for _, own in alone.values()), strict=True))
    holding = [not {"broken", "misclassified"} & set(row) for row in by_row]
    proven = [set(row) - {"untested"} == {"proven"} for row in by_row]
    assert summary["robust_accuracy"] == sum(holding) / len(ROWS)
    assert summary["proven_robust"] == sum(proven) / len(ROWS) > 0
    assert summary["robust_accuracy"] < max(own["robust_accuracy"] for own, _ in alone.values())
    for record in records:
        assert record["adversarial"] == record["spaces"][record["space"]]["adversarial"]


@pytest.mark.parametrize("failed", ["strict", ["strict", "appended"]])
@pytest.mark.parametrize("wanted", ["typos", ["typos", "disguise"], ["typos", "strict"]])
def test_a_run_that_failed_before_any_result_leaves_its_folder_free(run, failed, wanted, tmp_path):
    with patch.object(Rounds, "run", side_effect=OSError), pytest.raises(OSError):
        run(Listening(), ROWS, space=failed, query_budget=2000, random_seed=1)
    assert (tmp_path / "run" / "run.json").exists()
    _, records = run(Listening(), ROWS, space=wanted, **SMALL)
    assert outcomes(records) == outcomes(run(Listening(), ROWS, "new", space=wanted, **SMALL)[1])


def test_spaces_share_the_models_answers(run):
    def same_swaps(word, *_):
        return ["fine", "poor"]

    def others_too(word, *_):
        return ["fine", "poor", "tale"]

    small, large, both = Listening(), Listening(), Listening()
    options = {"attacks": "exhaustive", "compare": True, **SMALL}
    run(small, ROWS, "small", space=same_swaps, **options)
    run(large, ROWS, "large", space=others_too, **options)
    summary, records = run(both, ROWS, space=[others_too, same_swaps], **options)
    # All that the second space adds is to ask again about each result.
    assert both.calls <= large.calls + 4 * len(ROWS) < large.calls + small.calls
    assert summary["model_queries"] == sum(each["model_queries"] for each in records)
    assert 0 <= both.calls - summary["model_queries"] <= 16


def test_a_stopped_run_covers_all_spaces_alike_and_goes_on(run, monkeypatch):
    monkeypatch.setattr(scheduler.Scheduler, "quota", lambda _: 20)
    whole, expected = run(Listening(), ROWS, "whole", space=SPACES, **SMALL)
    cut, records = run(Listening(), ROWS, space=SPACES, max_queries=400, **SMALL)
    assert not cut["complete"] and 0 < cut["examples"] == len(records) < len(ROWS)
    assert all(list(each["spaces"]) == SPACES for each in records)
    summary, records = run(Listening(), ROWS, space=SPACES, **SMALL)
    assert outcomes(records) == outcomes(expected)
    assert summary["model_queries"] <= whole["model_queries"] + 3 * len(ROWS)


def test_a_space_can_join_a_run_and_nothing_is_redone(run, tmp_path):
    model = tiny_bert()
    rows = self_labelled(plain_logits(*model))
    run(model, rows, space=["typos", "strict"], **SMALL)
    journal = tmp_path / "run" / "spaces" / "typos" / "progress" / "process-0.jsonl"
    before = journal.read_bytes()
    _, records = run(model, rows, space=SPACES, **SMALL)
    assert journal.read_bytes() == before
    assert outcomes(records) == outcomes(run(model, rows, "new", space=SPACES, **SMALL)[1])
    with pytest.raises(InputError, match="differs in its seed"):
        run(model, rows, space=SPACES, random_seed=1, **SMALL)


def test_a_run_in_one_space_is_not_overwritten_by_several(run, tmp_path):
    run(Listening(), ROWS, space="typos", **SMALL)
    before = (tmp_path / "run" / "summary.json").read_bytes()
    with pytest.raises(InputError, match="holds a run in one space"):
        run(Listening(), ROWS, space=SPACES, **SMALL)
    assert (tmp_path / "run" / "summary.json").read_bytes() == before


def test_a_folder_takes_other_spaces_only_beside_its_own(run, tmp_path):
    first, _ = run(Listening(), ROWS, space=["typos", "strict"], **SMALL)
    with pytest.raises(InputError, match=r"other spaces \(strict, typos\)"):
        run(WordWeights(seed=2), ROWS, space=["disguise", "appended"], **SMALL)
    assert json.loads((tmp_path / "run" / "summary.json").read_text()) == first
    alone, _ = run(Listening(), ROWS, space="typos", **SMALL)
    assert alone.items() > first["spaces"]["typos"].items() and "strict" in alone["not_tested"]


def test_a_key_that_only_the_first_space_has_stays_under_its_name(run, monkeypatch):
    monkeypatch.setitem(named.SPACES, "natural", named.SPACES["strict"])
    summary, _ = run(Listening(), ROWS, space=["natural", "typos"], **SMALL)
    assert summary["space"] == "natural+typos"
    assert summary["spaces"]["natural"].keys() - summary.keys() == {"natural_space_version"}


def test_texts_that_leave_no_room_for_appended_words_do_not_end_the_run(run):
    model = tiny_bert()
    texts = ["a bad film", "good film story " * 20, "bad slow film " * 20, "good film"]
    rows = self_labelled(plain_logits(*model), texts)
    summary, records = run(model, rows, space=["typos", "appended"], **SMALL)
    causes = [each["spaces"]["appended"]["untested_because"] for each in records]
    assert causes == [None, "full", "full", None]
    assert summary["untested_because"] == {}


def test_a_stopped_run_s_lines_by_edits_count_the_same_examples(run):
    run(Listening(), ROWS, space=["typos", "strict"], **SMALL)
    summary, records = run(Listening(), ROWS, space=SPACES, max_queries=500, **SMALL)
    assert 0 < len(records) < summary["spaces"]["typos"]["examples"]
    falls = [each["spaces"]["typos"]["status"] in ("broken", "misclassified") for each in records]
    (shown,) = re.findall(r"typos, up to 1: ([\d.]+%)", summary.report)
    assert shown == f"{1 - np.mean(falls):.1%}"


def test_every_space_gets_the_terms_of_an_iterator(run):
    summary, _ = run(Listening(), ROWS, space=SPACES, protect=map(str.lower, ["Film"]), **SMALL)
    assert [part["protect"] for part in summary["spaces"].values()] == [["film"]] * 3


def test_a_refusal_names_its_space(run):
    rows = self_labelled(Listening(), ["nothing known here", "unknown words again", "other stuff"])
    with pytest.raises(InputError, match=r"in the space strict, .* untested"):
        run(Listening(), rows, space=["typos", "strict"])


def test_the_command_prints_a_table_by_threat(command, model_folder, data_file, tmp_path, capsys):
    command(
        *("robustness", "--model-from-huggingface", model_folder, "--dataset-from-file", data_file),
        *("--space", "typos", "appended", "-q", 20, "--normalize", "--output-dir", tmp_path / "o"),
    )
    summary = json.loads((tmp_path / "o" / "summary.json").read_text())
    lines = capsys.readouterr().out.splitlines()
    assert summary["normalize"] is True
    for name, part in summary["spaces"].items():
        assert any(name in line and f"{part['robust_accuracy']:.1%}" in line for line in lines)


@pytest.mark.parametrize("attacks", ["exhaustive", "standard"])
def test_normalize_measures_the_model_behind_the_cleaning(run, attacks):
    model = tiny_bert()
    plain = plain_logits(*model)

    def by_hand(texts):
        return plain([normalize_text(text) for text in texts])

    rows, options = self_labelled(plain), {"space": "disguise", **SMALL}
    summary, records = run(model, rows, normalize=True, attacks=attacks, **options)
    _, expected = run(by_hand, rows, "by hand", attacks="exhaustive", **options)
    bare, _ = run(model, rows, "bare", attacks=attacks, **options)
    assert [each["status"] for each in records] == [each["status"] for each in expected]
    assert summary["robust_accuracy"] > bare["robust_accuracy"]
    with pytest.raises(InputError, match="differs in its normalize"):
        run(model, rows, attacks=attacks, **options)
