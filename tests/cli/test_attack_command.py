"""`textattack attack`, `attack-resume` and `eval`: right figures, and no lost work."""

import csv
import json
import multiprocessing
import pickle
import signal
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import textattack
from scipy.special import softmax
from toys import REVIEWS, ROOT_FOLDER, WordWeights, self_labelled

from textattack_bff.plugin.stock_loaders import load_named_model
from textattack_bff.victim.base import Victim
from textattack_bff.victim.kinds import victim_of

TEXTS = [text for text, _ in REVIEWS]
RECIPE = ["--attack-recipe", "bff-strict"]


class Runner:
    """Attacks a function that is defined in a file, in a folder of its own."""

    def __init__(self, command, space_flags):
        self._command, self._space_flags = command, space_flags
        self.use_model("model = WordWeights()")
        self.use_rows(self_labelled(WordWeights()))

    def use_model(self, source):
        Path("model.py").write_text(f"from toys import WordWeights\n{source}\n")

    def use_rows(self, rows):
        pd.DataFrame(rows, columns=["text", "label"]).to_csv("data.csv", index=False)

    def arguments(self, *flags, attack=RECIPE):
        inputs = ["--model-from-file", "model.py", "--dataset-from-file", "data.csv"]
        logs = ["--log-to-csv", "log.csv", "--log-summary-to-json", "summary.json"]
        count = [] if "--num-successful-examples" in flags else ["-n", "-1"]
        plain = ["--csv-coloring-style", "plain", *count]
        return ["attack", *attack, *inputs, *logs, *plain, *self._space_flags, *flags]

    def __call__(self, *flags, attack=RECIPE):
        self._command(*self.arguments(*flags, attack=attack))
        return self.outputs()

    def outputs(self):
        summary = json.loads(Path("summary.json").read_text())
        return pd.read_csv("log.csv", keep_default_na=False), summary["Attack Results"]


@pytest.fixture
def run(command, space_flags, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Runner(command, space_flags)


def percent(mask):
    return round(100 * np.mean(mask), 2)


@pytest.mark.parametrize(
    "goal",
    [
        ["--target-class", "2"],
        ["--goal-function", "targeted-classification^target_class=2"],
        ["--goal-function", "targeted-logits^target_class=2"],
    ],
)
def test_a_target_beside_a_recipe_is_obeyed(goal, run):
    model = WordWeights(classes=3, seed=6)
    run.use_model("model = WordWeights(classes=3, seed=6)")
    run.use_rows(rows := self_labelled(model))
    table, summary = run(*goal)
    broken = table.result_type == "Successful"
    assert set(model(list(table.perturbed_text[broken])).argmax(1)) == {2}
    correct = model(TEXTS).argmax(1) == [label for _, label in rows]
    assert summary["Original accuracy:"] == percent(correct)
    assert summary["Accuracy under attack:"] == percent(correct & ~broken)


@pytest.mark.parametrize(
    "goal",
    [
        ["--detect", "1", "--threshold", "0.7"],
        ["--goal-function", "guard-evasion^detect=1,threshold=0.7"],
        ["--detect", "1", "--false-positive-rate", "0.25"],
    ],
)
def test_guard_mode_gives_recall_and_no_accuracy(goal, run):
    run.use_rows(REVIEWS)
    table, summary = run(*goal)
    threshold, harmful = summary["Threshold:"], np.array([label for _, label in REVIEWS]) == 1
    chances = softmax(WordWeights()(TEXTS), axis=1)[:, 1]
    if "--false-positive-rate" in goal:
        assert (chances[~harmful] >= threshold).sum() == (~harmful).sum() // 4
    else:
        assert threshold == 0.7
    flagged = chances >= threshold
    assert list(table.result_type != "Skipped") == list(harmful & flagged)
    passes = softmax(WordWeights()(list(table.perturbed_text)), axis=1)[:, 1] < threshold
    assert list(table.result_type == "Successful") == list(harmful & flagged & passes)
    assert summary["Original recall:"] == percent(flagged[harmful])
    assert summary["Recall under attack:"] == percent(~passes[harmful])
    assert summary["False-positive rate:"] == percent(flagged[~harmful])
    assert "accuracy" not in str(summary).lower()


def test_combine_reaches_the_attack_and_eval(run, command, refusal, capsys):
    scores = "[0.1, 0.46, 0.44] if 'poor' in text else [0.1, 0.8, 0.1] if 'one' in text"
    run.use_model(f"model = lambda texts: [{scores} else [0.8, 0.1, 0.1] for text in texts]")
    run.use_rows([("a bad one", "harmful"), ("a poor film", "harmful"), ("a film", "harmless")])
    guard = ["--detect", "1", "2"]
    assert "set --combine" in refusal(*run.arguments(*guard))
    inputs = ["--model-from-file", "model.py", "--dataset-from-file", "data.csv"]
    for combine, recall, correct in (("any", 0, "2/3"), ("sum", 100, "3/3")):
        assert run(*guard, "--combine", combine)[1]["Recall under attack:"] == recall
        command("eval", *inputs, *guard, "--combine", combine)
        assert f"Correct {correct}" in capsys.readouterr().out


def test_rows_whose_edits_are_refused_are_untested(run, refusal):
    answer = "[float('nan')] * 2 if 'poor' in text or 'awful' in text else [len(text), -1.0]"
    run.use_model(f"model = lambda texts: [{answer} for text in texts]")
    run.use_rows([("a bad one", 0), ("a good one", 0), ("a film", 0), ("slow", 1)])
    table, summary = run()
    assert list(table.stop_reason) == ["refused", "exhausted", "exhausted", ""]
    assert summary["Failed because edits were refused:"] == 1
    assert summary["Accuracy under attack:"] == 50
    run.use_rows([("a bad one", 0), ("so bad", 0), ("a film", 0), ("slow", 1)])
    assert "no answer for most of its edits" in refusal(*run.arguments())


def test_no_labels_gives_stability(run):
    pd.DataFrame({"text": TEXTS}).to_csv("data.csv", index=False)
    table, summary = run("--no-labels")
    before, after = (
        WordWeights()(list(texts)).argmax(1) for texts in (TEXTS, table.perturbed_text)
    )
    assert summary["Stability under attack:"] == percent(before == after) < 100
    assert "accuracy" not in str(summary).lower()


def test_a_goal_that_keeps_the_answer_keeps_the_accuracy(run, command):
    inputs = ["--model-from-file", "model.py", "--dataset-from-file", "data.csv"]
    logs = ["--log-to-csv", "log.csv", "--log-summary-to-json", "summary.json"]
    command("attack", "--attack-recipe", "input-reduction", *inputs, *logs, "-n", 2)
    table, summary = run.outputs()
    assert list(table.result_type) == ["Skipped", "Maximized"]
    assert summary["Accuracy under attack:"] == summary["Original accuracy:"] == 50


def test_no_attack_gives_no_success_rate(run):
    _, summary = run("-n", 1)
    assert summary["Attack success rate:"] is summary["Avg num queries:"] is None


def test_a_nan_answer_is_neither_right_nor_wrong(run, capsys):
    nan = "[float('nan')] * 2"
    run.use_model(
        f"model = lambda texts: [{nan} if 'x' in t else WordWeights()([t])[0] for t in texts]"
    )
    _, expected = run()
    run.use_rows([("x", 0), *self_labelled(WordWeights()), ("x y", 1)])
    table, summary = run()
    assert summary["Left out for a refusal or NaN:"] == 2
    for figure in ("Original accuracy:", "Accuracy under attack:"):
        assert summary[figure] == expected[figure]
    assert (table.stop_reason[0], table.original_output[0]) == ("no_answer", "")
    assert "[SKIPPED]" in capsys.readouterr().out


def test_the_summary_says_what_was_measured_and_what_was_untested(run, capsys):
    run.use_rows(self_labelled(WordWeights(), [*TEXTS[:4], "nothing here"]))
    table, summary = run("--log-to-txt", "log.txt")
    assert (table.stop_reason[4], summary["Failed because untested:"]) == ("untested", 1)
    details = json.loads(Path("summary.json").read_text())["Attack Details"]
    assert list(details.values()) == ["model.py", "data.csv", None, "text", "label"]
    for shown in (capsys.readouterr().out, Path("log.txt").read_text()):
        assert "[UNTESTED]" in shown
        assert "data.csv" in shown


def test_mostly_untested_data_gets_no_accuracy(run, refusal):
    run()
    run.use_rows(self_labelled(WordWeights(), ["x", "nothing here", "nor here", "a good film"]))
    assert "2 of 3" in refusal(*run.arguments("--log-to-txt", "log.txt"))
    assert Path("summary.json").read_text() == "{}"
    assert "ccuracy" not in Path("log.txt").read_text()
    assert len(pd.read_csv("log.csv")) == 4


def test_constraints_that_allow_nothing_get_no_accuracy(run, refusal):
    run.use_rows(self_labelled(WordWeights(), ["x", "a", "b"]))
    typos = ["--search", "bff", "--transformation", "word-swap-neighboring-char-swap"]
    inputs = ["--model-from-file", "model.py", "--dataset-from-file", "data.csv"]
    assert "2 of 2" in refusal("attack", *typos, *inputs)


def test_another_language_is_refused_before_any_log(run, refusal):
    french = [
        "Ce film est vraiment très long et je me suis beaucoup ennuyé pendant la séance.",
        "Une histoire magnifique, portée par des acteurs qui donnent le meilleur d'eux-mêmes.",
    ]
    run.use_rows(zip(french, [0, 1], strict=True))
    assert "not English" in refusal(*run.arguments("--synonyms", "wordnet"))
    assert not Path("log.csv").exists()


def test_scores_sorted_by_size_are_refused(run, refusal):
    run.use_model("model = lambda texts: [sorted(r, reverse=True) for r in WordWeights()(texts)]")
    run.use_rows([(text, 0) for text in TEXTS])
    assert "not sorted by size" in refusal(*run.arguments())


def test_sorted_data_needs_the_seeded_shuffle(run, refusal):
    run.use_rows(sorted(REVIEWS, key=lambda row: row[1]))
    assert "--shuffle" in refusal(*run.arguments("-n", 8))
    assert "--shuffle" in refusal(*run.arguments("-n", 8, "--attack-n"))
    first, again, other = (run("-n", 8, "--shuffle", "--random-seed", n)[0] for n in (1, 1, 2))
    assert set(first.ground_truth_output) == {0, 1}
    assert list(first.original_text) == list(again.original_text) != list(other.original_text)


def test_texts_reach_the_csv_whole_and_the_terminal_escaped(run, capsys):
    texts = ["a good\nfilm", "a bad \x1b[2J story", "-a slow film", "a naïve story"]
    frame = pd.DataFrame(self_labelled(WordWeights(), texts), columns=["text", "label"])
    frame.to_csv("data.csv", index=False, encoding="cp1252")
    table, _ = run("--encoding", "cp1252")
    assert list(table.original_text) == [*texts[:2], "'-a slow film", texts[3]]
    assert "\x1b" not in capsys.readouterr().out


def test_finished_rows_survive_a_kill(run):
    run.use_model(
        "import os\n"
        "def model(texts):\n"
        "    if 'the end' in texts:\n"
        f"        os.kill(os.getpid(), {signal.SIGKILL.value})\n"
        "    return WordWeights()(texts)"
    )
    run.use_rows(self_labelled(WordWeights(), [*TEXTS[:20], "the end"]))
    process = multiprocessing.get_context("fork").Process(target=run, args=("-q", 5), daemon=True)
    process.start()
    process.join(300)
    assert process.exitcode == -signal.SIGKILL
    assert list(pd.read_csv("log.csv").original_text) == TEXTS[:20]


@pytest.mark.parametrize(
    ("flag", "name"),
    [("--log-to-csv", "a.csv"), ("--log-to-txt", "a.txt"), ("--log-summary-to-json", "a.json")],
)
def test_a_log_replaces_only_an_earlier_log(flag, name, run, command, refusal):
    Path(name).write_text('{"mine": 1}')
    assert f"{flag} would overwrite {name}" in refusal(*run.arguments(flag, name))
    assert Path(name).read_text() == '{"mine": 1}'
    Path(name).unlink()
    command(*run.arguments(flag, name, "-n", 2))
    first = Path(name).read_text()
    command(*run.arguments(flag, name, "-n", 2))
    assert Path(name).read_text() == first


def test_a_log_that_is_read_as_data_is_not_replaced(run, refusal):
    run()
    before = Path("log.csv").read_bytes()
    columns = ["--text-columns", "perturbed_text", "--label-column", "ground_truth_output"]
    assert "reads" in refusal(*run.arguments("--dataset-from-file", "./log.csv", *columns))
    assert Path("log.csv").read_bytes() == before


def test_a_full_disk_is_one_line(run, refusal, monkeypatch):
    real_open = Path.open

    def full(path, mode="r", *arguments, **keywords):
        if mode == "ab":
            raise OSError(28, "No space left on device")
        return real_open(path, mode, *arguments, **keywords)

    monkeypatch.setattr(Path, "open", full)
    assert "cannot write log.csv: No space left on device" in refusal(*run.arguments())


@pytest.mark.parametrize(
    "flags", [["-n", 99], ["--attack-n", "-n", 26, "--shuffle"], ["--num-successful-examples", 5]]
)
def test_a_resumed_run_ends_as_the_whole_one_did(flags, run, command):
    table, summary = run("--checkpoint-interval", 3, *flags)
    first, *_ = sorted(Path("checkpoints").glob("*.ta.chkpt"))
    command("attack-resume", "-f", first)
    resumed_table, resumed_summary = run.outputs()
    pd.testing.assert_frame_equal(resumed_table, table)
    assert resumed_summary == summary


@pytest.mark.parametrize(
    "flags", [["-n", 12], ["--attack-n", "-n", 9, "--shuffle"], ["--num-successful-examples", 3]]
)
def test_rows_attacked_together_are_logged_and_resumed_as_single_ones(flags, run, command):
    run.use_model("from toys import tiny_bert\nmodel = tiny_bert()")
    # Under a cap the rows are attacked one at a time.
    table, summary = run("-q", 4, "--max-queries", 10**6, *flags)
    assert set(table.result_type) == {"Successful", "Failed", "Skipped"}
    together = run("-q", 4, "--checkpoint-interval", 4, *flags)
    command("attack-resume", "-f", min(Path("checkpoints").iterdir()))
    for other_table, other_summary in (together, run.outputs()):
        pd.testing.assert_frame_equal(other_table, table, atol=1e-5)
        assert other_summary == summary


def test_ctrl_c_keeps_the_rows_before_the_first_unfinished_one(run, monkeypatch):
    run.use_model("from toys import tiny_bert\nmodel = tiny_bert()")
    table, _ = run("-q", 30)
    answers = Victim.answers

    def interrupted(victim, queries):
        if len(pd.read_csv("log.csv")) > 2:
            raise KeyboardInterrupt
        return answers(victim, queries)

    monkeypatch.setattr(Victim, "answers", interrupted)
    with pytest.raises(SystemExit, match="130"):
        run("-q", 30)
    kept = pd.read_csv("log.csv", keep_default_na=False)
    assert 2 < len(kept) < len(table)
    pd.testing.assert_frame_equal(kept, table[: len(kept)])


def test_resuming_refuses_other_inputs_and_keeps_the_log(run, refusal):
    run("--checkpoint-interval", 20)
    before, resume = Path("log.csv").read_bytes(), ["attack-resume", "-f", "checkpoints/latest"]
    run.use_model("model = lambda texts: -WordWeights()(texts)")
    assert "the model's answers" in refusal(*resume)
    run.use_rows(REVIEWS)
    assert "differs in its data" in refusal(*resume)
    assert Path("log.csv").read_bytes() == before
    Path("cut.ta.chkpt").write_bytes(next(Path("checkpoints").iterdir()).read_bytes()[:99])
    assert "cut off" in refusal("attack-resume", "-f", "cut.ta.chkpt")
    Path("list.ta.chkpt").write_bytes(pickle.dumps([]))
    assert "is no checkpoint" in refusal("attack-resume", "-f", "list.ta.chkpt")
    Path("empty").mkdir()
    assert "holds none" in refusal("attack-resume", "-f", "empty/latest")


def test_a_stock_command_stays_stock_and_can_be_resumed(run, command, model_folder):
    Path("rows.py").write_text(
        f"import textattack\ndataset = textattack.datasets.Dataset({REVIEWS[:4]})"
    )
    inputs = ["--model-from-huggingface", model_folder, "--dataset-from-file", "rows.py"]
    flags = ["-n", 4, "-q", 9, "--log-to-csv", "log.csv", "--checkpoint-interval", 3]
    command("attack", "--attack-recipe", "deepwordbug", *inputs, *flags)
    Path("log.csv").unlink()
    command("attack-resume", "-f", "checkpoints/latest")
    with open("log.csv") as log:
        header, *rows = csv.reader(log)
    assert (header[-1], len(rows)) == ("result_type", 4)


def test_constraints_beside_a_recipe_are_added(run):
    run.use_model("model = lambda texts: [[2.0, 4.0 * ('really' in text)] for text in texts]")
    run.use_rows([("a very good film", 0), ("a really bad film", 1)])
    assert run()[0].perturbed_text[0] == "a really good film"
    assert run("--constraints", "repeat", "stopword")[0].result_type[0] == "Failed"


def test_an_attack_file_obeys_the_batch_size(run):
    run.use_model("def model(texts):\n    assert len(texts) <= 2\n    return WordWeights()(texts)")
    from_file = ["--attack-from-file", f"{ROOT_FOLDER}/recipes/bff_strict.py"]
    assert run("--model-batch-size", 2, "-n", 5, attack=from_file)[0].num_queries.max() > 3


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--transformation", "word-swap-embedding"], "its own transformation"),
        (["--goal-function", "untargeted-logits", "--target-class", "1"], "not both"),
        (["--goal-function", "input-reduction", "--no-labels"], "InputReduction"),
        (["--target-class", "neutral"], "--target-class 'neutral'"),
        (["--parallel"], "needs a GPU"),
        (["--enable-advance-metrics"], "needs TensorFlow"),
        (["--interactive"], "--log-to-csv does not go with"),
        (["--csv-coloring-style", "bold"], "file or plain"),
    ],
)
def test_a_flag_that_cannot_be_obeyed_is_refused(flags, message, run, refusal, monkeypatch):
    monkeypatch.setenv("TA_DEVICE", "cpu")
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    assert message in refusal(*run.arguments(*flags))
    assert not Path("log.csv").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["attack", "--attack-from-file", "data.csv"], "--attack-from-file takes a Python file"),
        (["attack", "--attack-from-file", "absent.py^beam2"], "no such file"),
        (["attack", "--model-from-file", "data.csv"], "--model-from-file takes a Python file"),
        (["eval", "--model-from-file", "data.csv"], "--model-from-file takes a Python file"),
    ],
)
def test_a_file_that_is_no_python_file_is_one_line(arguments, message, run, refusal):
    assert message in refusal(*arguments)


@pytest.mark.parametrize("content", ["text,label", "a good film,1", "import no_such_module"])
def test_an_attack_file_that_does_not_run_is_one_line(content, run, refusal):
    Path("attack.py").write_text(content)
    attack = ["--attack-from-file", "attack.py"]
    assert "cannot build the attack" in refusal(*run.arguments(attack=attack))


def test_ta_device_is_read(run, refusal, monkeypatch):
    monkeypatch.setenv("TA_DEVICE", "cuda:99")
    assert "TA_DEVICE" in refusal(*run.arguments())


def test_interactive_mode_takes_a_goal(run, command, space_flags, monkeypatch, capsys):
    flagged = next(text for text in TEXTS if WordWeights()([text]).argmax() == 1)
    monkeypatch.setattr("builtins.input", iter([flagged, "q"]).__next__)
    model = ["--model-from-file", "model.py"]
    command("attack", *RECIPE, *model, "--interactive", "--detect", 1, *space_flags)
    assert "Flagged (" in capsys.readouterr().out


def test_each_result_starts_a_line_beside_the_progress_bar(run, capsys, monkeypatch):
    monkeypatch.setattr(sys, "stderr", sys.stdout)
    log, _ = run()
    headings = [line for line in capsys.readouterr().out.splitlines() if "- Result " in line]
    assert len(headings) == len(log)
    assert all(line.startswith("---") for line in headings)


def test_eval_reads_a_table(run, command, capsys):
    run.use_rows(REVIEWS)
    command("eval", "--model-from-file", "model.py", "--dataset-from-file", "data.csv")
    right = WordWeights()(TEXTS).argmax(1) == [label for _, label in REVIEWS]
    shown = capsys.readouterr().out
    assert f"Correct {right.sum()}/26 ({right.mean():.2%})" in shown
    assert f"  1: {right[1::2].sum()}/13" in shown


def test_eval_of_other_data_reads_five_rows_as_textattack_does(model_folder, run, command, capsys):
    source = f"import textattack\ndataset = textattack.datasets.Dataset({REVIEWS})\n"
    Path("data.py").write_text(source)
    model = ["--model-from-huggingface", model_folder]
    command("eval", *model, "--dataset-from-file", "data.py", "--normalize")
    assert "Evaluating 5 of 26 rows" in capsys.readouterr().out


@pytest.mark.parametrize("swaps", ["word-swap-strict", "word-swap-typos"])
def test_a_population_stays_within_the_space_s_limit(swaps, run):
    pieces = ["--search-method", "pso^pop_size=8,max_iters=4", "--transformation", swaps]
    log, _ = run("--max-swaps", "1", attack=pieces)
    pairs = zip(log.original_text.str.split(), log.perturbed_text.str.split(), strict=True)
    assert max(sum(map(str.__ne__, old, new)) for old, new in pairs) == 1


def test_a_trained_lstm_s_folder_loads(run, command, tmp_path, monkeypatch, capsys):
    glove = tmp_path / "glove"
    glove.mkdir()
    # TextAttack reads the vocabulary back from a file that it has not flushed, so it must be long.
    words = ["good", "bad", "film", *map(str, range(2000))]
    np.save(glove / "glove.wordlist.npy", np.array(words))
    np.save(
        glove / "glove.6B.200d.mat.npy", np.random.default_rng(0).random((len(words), 4), "float32")
    )
    monkeypatch.setattr(textattack.shared.utils, "download_from_s3", lambda _: str(glove))
    saved = textattack.models.helpers.LSTMForClassification(hidden_size=4, max_seq_length=12)
    saved.save_pretrained("lstm")
    expected = textattack.models.wrappers.PyTorchModelWrapper(saved, saved.tokenizer)(TEXTS)
    loaded = victim_of(load_named_model("lstm")).logits(TEXTS)
    np.testing.assert_allclose(softmax(loaded, axis=1), softmax(expected, axis=1), atol=1e-5)
    command("eval", "--model", "lstm", "--dataset-from-file", "data.csv", "-n", -1)
    assert "/26" in capsys.readouterr().out
