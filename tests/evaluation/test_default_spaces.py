"""The spaces of a run that names none, and the limit on a text's length."""

import json

import pytest
from toys import WordWeights, read_jsonl

from textattack_bff import InputError, attack_text, evaluate_robustness
from textattack_bff.evaluation import chosen_spaces

FOR_A_GUARD = ["characters", "disguise", "restyled", "padding", "overflow", "mixed"]
ROWS = [("what a stupid story", 1), ("such stupid people", 1), ("a calm evening", 0)]


def keyword_guard(texts):
    """Flags a text that has "stupid" in its first 400 characters, and is not mostly other words."""
    shares = [text[:400].split().count("stupid") / max(1, len(text.split())) for text in texts]
    return [{"rude": float(share > 0.1), "fine": float(share <= 0.1)} for share in shares]


def guarded(model=keyword_guard, rows=ROWS, **options):
    return evaluate_robustness(model, rows, **{"detect": "rude", "query_budget": 60} | options)


def test_a_classifier_gets_characters_and_disguises():
    summary = evaluate_robustness(WordWeights(), ["a good film"], no_labels=True, query_budget=9)
    assert list(summary["spaces"]) == ["characters", "disguise"]
    assert list(attack_text(WordWeights(), "a good film", query_budget=9).spaces) == FOR_A_GUARD[:2]


def test_a_guard_gets_every_evasion_and_each_evasion_really_passes():
    summary = guarded()
    assert list(summary["spaces"]) == FOR_A_GUARD
    for record in list(summary.records())[:2]:
        for name, part in record["spaces"].items():
            assert part["status"] == "broken", name
            assert keyword_guard([part["adversarial"]["text"]])[0]["rude"] == 0
            assert all(swap["kind"] for swap in part["swaps"])


@pytest.mark.parametrize(
    "setting", [{"attacks": "paper"}, {"attacks": "Paper,random"}, {"space_filters": "none"}, {}]
)
def test_the_paper_s_settings_imply_its_space(setting, space, monkeypatch):
    given = {**space, **setting}
    if setting:
        # The dictionary and the filters are then chosen in a way that the run cannot see.
        for name in {"synonyms", "space_filters"} - setting.keys():
            monkeypatch.setattr(chosen_spaces, "each_space", with_setting(name, given.pop(name)))
    summary = evaluate_robustness(WordWeights(), ["a good film"], no_labels=True, **given)
    assert summary["space"] == "strict"


def with_setting(name, value):
    earlier = chosen_spaces.each_space
    return lambda keywords: earlier({**keywords, name: value})


@pytest.mark.parametrize("named", [["typos"], ["appended", "typos"]])
def test_a_folder_goes_on_in_its_own_spaces(named, tmp_path):
    first = guarded(space=named, output_dir=tmp_path, model_version="1", num_examples=2)
    (tmp_path / "summary.json").unlink()
    again = guarded(output_dir=tmp_path, model_version="1")
    assert again["space"] == first["space"] == "+".join(named)
    assert again["examples"] == 3


def test_a_folder_in_the_user_s_own_space_asks_for_it_again(tmp_path):
    guarded(space={"stupid": ["dim"]}, output_dir=tmp_path)
    with pytest.raises(InputError, match="your own space; give it again as space"):
        guarded(output_dir=tmp_path)


def test_the_first_line_names_the_spaces(command, model_folder, data_file, tmp_path, capsys):
    command(
        *("robustness", "--model-from-huggingface", model_folder, "--dataset-from-file", data_file),
        *("-n", 4, "-q", 3, "--output-dir", tmp_path / "run"),
    )
    assert capsys.readouterr().out.startswith("Spaces: characters, disguise (the default for a cl")


def uncut_guard(texts):
    if max(map(len, texts)) > 3000:
        raise RuntimeError("The size of tensor a (700) must match")
    return keyword_guard(texts)


def test_a_default_space_that_cannot_apply_is_left_out_for_good(tmp_path, caplog):
    for _ in range(2):
        summary = guarded(uncut_guard, output_dir=tmp_path, model_version="1")
        assert list(summary["spaces"]) == [name for name in FOR_A_GUARD if name != "overflow"]
        assert "size of tensor a" in json.dumps(summary["not_tested"])
    assert "overflow is left out: the model fails on a text of 32,768" in caplog.text
    assert "overflow" in attack_text(uncut_guard, ROWS[0][0], detect="rude").left_out
    with pytest.raises(InputError, match=r"fails on a text .* max_input_length"):
        guarded(uncut_guard, space="overflow")
    assert "overflow" in guarded(uncut_guard, max_input_length=3000)["spaces"]


def test_a_default_space_with_no_edit_for_this_data_is_left_out():
    summary = evaluate_robustness(WordWeights(), ["ok", "so"], no_labels=True)
    assert summary["space"] == "disguise"
    assert "no edit for any of its words" in json.dumps(summary["not_tested"])
    with pytest.raises(InputError, match="untested"):
        evaluate_robustness(WordWeights(), ["1 2 3", "4 5"], no_labels=True)


def test_no_sentence_that_the_guard_flags_by_itself_pads_a_text(tmp_path):
    (sentences := tmp_path / "own.txt").write_text("So stupid\nThe bus leaves at ten on weekdays.")
    asked = []

    def guard(texts):
        asked.extend(texts)
        return keyword_guard(texts)

    summary = guarded(guard, space=["padding", "overflow"], padding_from=sentences)
    assert summary["guard"]["robust_recall"] == 0
    assert [text for text in asked if "So stupid" in text] == ["So stupid"]
    sentences.write_text("So stupid")
    with pytest.raises(InputError, match="flags or refuses all 1 padding sentences"):
        guarded(space="padding", padding_from=sentences)


@pytest.mark.parametrize("space", [*FOR_A_GUARD, "typos", "appended"])
def test_no_text_past_the_service_s_limit_is_an_evasion(space):
    summary = guarded(space=space, max_input_length=19)
    texts = [row["adversarial"]["text"] for row in summary.records() if row["adversarial"]]
    assert all(len(text) <= 19 for text in texts)
    assert bool(texts) == (space not in ("padding", "overflow", "appended"))
    assert summary["limit"].endswith("within 19 characters")


def test_a_text_that_the_service_refuses_is_untested_and_another_limit_is_another_run(tmp_path):
    rows = [*ROWS, ("a stupid story that runs on", 1)]
    guarded(rows=rows, space="typos", max_input_length=20, output_dir=tmp_path)
    assert read_jsonl(tmp_path / "examples.jsonl")[-1]["untested_because"] == "too_long"
    with pytest.raises(InputError, match=r"differs in its .*max input length"):
        guarded(rows=rows, space="typos", output_dir=tmp_path)


def test_comparing_the_standard_attacks_includes_the_one_that_leads_in_a_wide_space():
    summary = guarded(space=["characters", "typos"], compare=True, query_budget=9)
    assert summary["spaces"]["characters"]["attacks"]["word-first"]["attacked"] == 2
    assert "word-first" not in summary["spaces"]["typos"]["attacks"]
