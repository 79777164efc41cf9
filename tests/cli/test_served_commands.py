"""A served model in `attack`, `attack-resume` and `eval`, and as a TextAttack wrapper."""

import json
from pathlib import Path

import pandas as pd
import pytest
import textattack
import transformers
from stand_in import PROMPT, Reply, StandIn
from textattack.attack_results import SuccessfulAttackResult
from textattack.goal_functions import UntargetedClassification
from textattack.search_methods import GreedySearch
from toys import WordWeights, self_labelled, tiny_bert

import textattack_bff as bff
from textattack_bff.errors import InputError

ROWS = self_labelled(WordWeights())[:10]
DATA = ["--dataset-from-file", "data.csv", "-n", -1]


def logits(text):
    return WordWeights()([text])[0].tolist()


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(ROWS, columns=["text", "label"]).to_csv("data.csv", index=False)
    Path("prompt.txt").write_text(PROMPT)
    Path("model.py").write_text("from toys import WordWeights\nmodel = WordWeights()")


@pytest.fixture
def attack(space_flags):
    logs = ["--log-to-csv", "log.csv", "--log-summary-to-json", "summary.json"]
    return ["attack", "--attack-recipe", "bff-strict", "-q", 20, *DATA, *logs, *space_flags]


def results():
    return pd.read_csv("log.csv")[["perturbed_text", "result_type", "num_queries"]]


def test_an_attack_goes_on_after_a_cap_and_an_outage(attack, command, refusal, capsys):
    command(*attack, "--model-from-file", "model.py")
    expected = results()
    with StandIn("vllm", logits) as server:
        url = server.url.replace("//", "//me:secret-word@")
        model = ["--model-from-url", url, "--api", "vllm", "--retry-for", 0]
        command(*attack, *model, "--max-queries", 50, "--checkpoint-interval", 100)
        assert len(server.answered) <= 50 and 0 < len(results()) < len(expected)
        details = json.loads(Path("summary.json").read_text())["Attack Details"]
        assert details["Incomplete, stopped by:"] == "query limit"

        resume = ["attack-resume", "-f", "checkpoints/latest", "--model-from-url", url]
        server.fault = lambda _: Reply(503) if len(server.answered) > 85 else None
        assert "keeps failing" in refusal(*resume, "--max-queries", 1000)
        server.fault = lambda _: None
        command(*resume)
    pd.testing.assert_frame_equal(results(), expected)
    assert all(request.authorization.startswith("Basic") for request in server.requests)
    written = [path.read_bytes() for path in Path().rglob("*") if path.is_file()]
    assert all(b"secret-word" not in content for content in written)
    assert "secret-word" not in "".join(capsys.readouterr())


def test_eval_with_a_prompt_a_cap_and_the_normalizer(command, capsys):
    rows = [(text.replace("o", "\N{CYRILLIC SMALL LETTER O}"), label) for text, label in ROWS]
    pd.DataFrame(rows, columns=["text", "label"]).to_csv("data.csv", index=False)
    with StandIn("openai", logits) as server:
        model = ["--model-from-url", server.url, "--api", "openai", "--prompt", "prompt.txt"]
        names = ["--label-names", "negative", "positive"]
        command("eval", *model, *names, *DATA, "--normalize", "--max-queries", 16)
    assert len(server.answered) == 16 and all(text.isascii() for text in server.answered)
    shown = capsys.readouterr()
    right = sum(WordWeights()([text]).argmax() == label for text, label in ROWS[:6])
    assert f"Correct {right}/6" in shown.out and "left out the last 4" in shown.out
    assert "may send up to 16 queries" in shown.err


def test_the_wrapper_serves_textattack_s_own_pieces(space):
    def stock_attack(model):
        goal = UntargetedClassification(model)
        return textattack.Attack(goal, [], bff.WordSwapStrict(**space), GreedySearch())

    local = stock_attack(bff.ClassifierWrapper(WordWeights()))
    with StandIn("tei", logits) as server:
        served = stock_attack(bff.ServedModelWrapper(server.url, "tei"))
        results = [served.attack(*row) for row in ROWS]
        server.refuses = lambda text: text == "good"
        with pytest.raises(InputError, match="UntargetedLogits"):
            served.attack("good", 0)
    assert any(isinstance(result, SuccessfulAttackResult) for result in results)
    assert [result.perturbed_text() for result in results] == [
        local.attack(*row).perturbed_text() for row in ROWS
    ]


def test_a_language_model_in_the_wrapper_is_refused_at_once(space):
    config = transformers.GPT2Config(vocab_size=99, n_embd=8, n_layer=1, n_head=1)
    model = transformers.GPT2LMHeadModel(config)
    wrapper = textattack.models.wrappers.HuggingFaceModelWrapper(model, tiny_bert()[1])
    with pytest.raises(InputError, match="--prompt"):
        bff.BFFStrict.build(wrapper, **space).attack("a good film", 0)


@pytest.mark.parametrize("flags", [[], ["--normalize"]])
@pytest.mark.parametrize("search", ["exhaustive", "greedy"])
@pytest.mark.parametrize(("status", "held"), [(413, 100), (422, 0)])
def test_an_edit_refused_for_its_length_is_a_hold(status, held, search, flags, command, synonyms):
    """Every synonym of `bad` is longer, and would fool the model."""
    full, short = "bad and".ljust(50, "."), "bad"
    pd.DataFrame({"text": [full, short], "label": 0}).to_csv("data.csv", index=False)

    def fault(request):
        return Reply(status) if any(len(text) > 50 for text in request.texts) else None

    with StandIn("json", lambda text: [float("bad" in text), 0.5], fault=fault) as server:
        command(
            *("attack", "--model-from-url", server.url, "--api", "json", *DATA, *flags),
            *("--search-method", search, "--transformation", "word-swap-strict", "--constraints"),
            *("--synonyms", synonyms, "--space-filters", "none"),
            *("--log-summary-to-json", "summary.json"),
        )
    summary = json.loads(Path("summary.json").read_text())["Attack Results"]
    assert summary["Accuracy under attack:"] == held / 2
