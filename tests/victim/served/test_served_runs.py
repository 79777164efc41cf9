"""Whole runs that pay for their queries: caps, outages, restarts and refusals."""

import random
import shutil
from collections import Counter

import pytest
from stand_in import PROMPT, Reply, StandIn
from test_served import KEY, NAMES, logits, quick_retries  # noqa: F401
from toys import REVIEWS, WordWeights, read_jsonl, self_labelled

from textattack_bff import ServedModel, normalize_text
from textattack_bff.errors import InputError
from textattack_bff.victim.probes import PLAIN_PROBE_TEXTS
from textattack_bff.victim.served.options import KEY_VARIABLE

ROWS = self_labelled(WordWeights())[:12]
QUICK = {"query_budget": 40, "model_version": "1"}
CHECKED = 8 + 16
"""The most texts that a restart asks again: originals, and a sample of all."""


def served(server, **keywords):
    prompt = PROMPT if server.api == "openai" else None
    return ServedModel(server.url, server.api, None, prompt, NAMES, retry_for=0.02, **keywords)


def outcomes(records):
    return [(row["id"], row["status"], row["adversarial"], row["queries"]) for row in records]


@pytest.mark.parametrize(("api", "shape"), [("tei", "scores"), ("json", "label")])
def test_a_run_in_pieces_pays_what_a_whole_one_does(api, shape, run, tmp_path):
    with StandIn(api, logits, shape=shape) as server:
        _, whole = run(served(server), ROWS, "whole", **QUICK)
        paid, server.answered = Counter(server.answered), []
        server.requests.clear()

        capped, _ = run(served(server), ROWS, max_queries=40, **QUICK)
        assert (capped["complete"], capped["stopped_by"]) == (False, "query limit")
        assert 30 <= sum(len(request.texts) for request in server.requests) <= 40

        server.fault = lambda _: Reply(503) if len(server.answered) > 90 else None
        down, _ = run(served(server), ROWS, **QUICK)
        assert (down["complete"], down["stopped_by"]) == (False, "server failure")

        # As after a kill: no example's result was written, and the last answer is torn.
        shutil.rmtree(tmp_path / "run" / "progress")
        with next((tmp_path / "run" / "answers").glob("answers-*")).open("a") as journal:
            journal.write('["torn", [')
        server.fault = lambda _: None
        for _ in range(2):
            summary, records = run(served(server), ROWS, **QUICK)
    checks = Counter(server.answered) - paid
    assert outcomes(records) == outcomes(whole) and Counter(server.answered) == paid + checks
    assert checks.total() <= 3 * CHECKED and max(checks.values()) == 3
    assert summary["served"]["answers"] == paid.total()
    assert 16 <= summary["served"]["texts_sent"] <= CHECKED


def test_a_served_model_gives_a_function_s_results_within_what_it_announced(run, caplog):
    _, local = run(WordWeights(), ROWS, "local", **QUICK)
    with StandIn("openai", logits) as server:
        _, records = run(served(server), ROWS, **QUICK)
    assert outcomes(records) == outcomes(local)
    (notice,) = (record for record in caplog.records if "may send up to" in record.message)
    most = int(notice.message.split()[6].replace(",", ""))
    assert len(server.answered) <= most
    # A second opinion is not taken from the kept answers.
    broken = [row["adversarial"]["text"] for row in records if row["status"] == "broken"]
    assert broken and all(server.answered.count(text) > 1 for text in broken)


@pytest.mark.parametrize(
    ("api", "shape", "options"),
    [
        ("tei", "scores", {"detect": "positive", "false_positive_rate": 0.5, "normalize": True}),
        ("json", "label", {"no_labels": True, "normalize": True}),
        ("json", "label", {"detect": "positive"}),
        ("openai", "scores", {"target_class": "negative"}),
    ],
)
def test_several_spaces_in_pieces_give_a_function_s_results(api, shape, options, run):
    def function(texts):
        rows = WordWeights()(texts)
        return [NAMES[at] for at in rows.argmax(1)] if shape == "label" else rows

    options = {"space": "strict,disguise,appended", "query_budget": 12, **options}
    _, local = run(function, ROWS[:8], "local", label_names=NAMES, **options)
    with StandIn(api, logits, shape=shape) as server:
        first, _ = run(served(server, multi_label=False), ROWS[:8], max_queries=60, **options)
        summary, records = run(served(server, multi_label=False), ROWS[:8], **options)
    assert not first["complete"] and summary["complete"]
    assert outcomes(records) == outcomes(local)
    assert 16 <= len(server.answered) - summary["served"]["answers"] <= CHECKED
    disguised = {text for text in server.answered if normalize_text(text) != text}
    assert not (options.get("normalize") and disguised - set(PLAIN_PROBE_TEXTS))


def test_refusals_under_an_abandoned_setting_are_not_counted(run):
    with StandIn("openai", logits, refuses=lambda text: text == ROWS[0][0]) as server:
        with pytest.raises(InputError, match="not among the model's classes"):
            run(served(server, extra_body={"seed": 1}), ROWS, target_class="typo", **QUICK)
        server.refuses = lambda _: False
        assert run(served(server), ROWS, **QUICK)[0]["refusals"] == 0


def test_a_server_must_still_hold_the_same_model(run):
    order = [0, 1]
    with StandIn("json", lambda text: [logits(text)[at] for at in order]) as server:
        run(served(server), ROWS, **QUICK)
        with StandIn("json", logits) as moved:
            assert run(served(moved), ROWS, **QUICK)[0]["complete"]
        assert 16 <= len(moved.answered) <= CHECKED
        order.reverse()
        for _ in range(2):
            with pytest.raises(InputError, match="another model"):
                run(served(server), ROWS, **QUICK)


def test_a_random_server_is_not_taken_for_another_model(run):
    rng = random.Random(0)
    with StandIn(
        "json", lambda text: [score + rng.gauss(0, 1) for score in logits(text)]
    ) as server:
        options = QUICK | {"query_budget": 2}
        run(served(server, concurrency=1), ROWS, **options)
        assert run(served(server, concurrency=1), ROWS, **options)[0]["complete"]


def test_a_model_with_only_labels_has_no_threshold_to_set(run):
    refusal = pytest.raises(InputError, match="gives only labels")
    with StandIn("json", logits, shape="label") as server, refusal:
        run(served(server), ROWS, detect="positive", false_positive_rate=0.5)


@pytest.mark.parametrize(("api", "cause"), [("tei", "model config"), ("vllm", "now has '/new'")])
def test_a_server_that_names_another_model_is_refused(api, cause, run):
    with StandIn(api, logits) as server:
        run(served(server), ROWS, max_queries=40, **QUICK)
        server.model = "/new"
        with pytest.raises(InputError, match=cause):
            run(served(server), ROWS, **QUICK)


def test_a_refusal_is_no_success_and_no_proof_and_spares_the_other_attacks(run):
    def refuses(text):
        return any(word in text.split() for word in ("movie", "poor", "tale"))

    with StandIn("openai", logits) as server:
        _, sound = run(served(server), ROWS, "sound", attacks="exhaustive")
        server.refuses, server.answered = refuses, []
        summary, records = run(served(server), ROWS, attacks="exhaustive")
    assert summary["refusals"] == len(set(filter(refuses, server.answered))) > 0
    assert summary["unusable"] == 0 and summary["statuses"]["broken"] > 0
    for record, before in zip(records, sound, strict=True):
        text = record["columns"]["text"].split()
        assert not refuses((record["adversarial"] or {"text": ""})["text"])
        if before["status"] == "proven":
            touched = {"film", "bad", "story"} & set(text)
            assert record["status"] == ("unbroken" if touched else "proven")


def test_the_cap_holds_for_a_local_model(run):
    model = WordWeights()
    summary, _ = run(model, ROWS, max_queries=90, **QUICK)
    assert summary["stopped_by"] == "query limit" and 60 <= model.calls <= 90
    assert outcomes(run(model, ROWS, **QUICK)[1]) == outcomes(run(model, ROWS, "b", **QUICK)[1])


def test_the_command_ends_cleanly_when_the_server_stays_down(
    command, refusal, data_file, space_flags, tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    folder = tmp_path / "run"
    with StandIn("tei", logits) as server:
        model = ["--model-from-url", server.url, "--api", "TEI", "--retry-for", 0.02]
        words = ["robustness", *model, "--dataset-from-file", data_file, *space_flags, "-q", 20]
        server.fault = lambda r: Reply(502, r.authorization) if len(server.answered) > 60 else None
        assert "keeps failing: it answered 502" in refusal(*words, "--output-dir", folder)
        assert (folder / "report.html").exists()
        server.fault = lambda _: None
        command(*words, "--output-dir", folder)
    assert len(read_jsonl(folder / "examples.jsonl")) == len(REVIEWS)
    files = [path.read_text() for path in folder.rglob("*") if path.is_file()]
    assert all("secret" not in text for text in (*files, *capsys.readouterr()))
    assert "only to --model-from-url" in refusal("robustness", "--api", "tei", *words[7:])
