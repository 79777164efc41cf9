"""Runs that stop, go on, grow, or meet a folder or a store that is already filled."""

import json
import os
import random
import shutil
import signal
import zlib

import numpy as np
import pytest
from toys import ROOT_FOLDER, WordWeights, labelled_by, members, self_labelled, tiny_bert

from textattack_bff import InputError
from textattack_bff.evaluation import stopping
from textattack_bff.evaluation.attacks.standard import is_hopeless
from textattack_bff.evaluation.folder import continuing
from textattack_bff.evaluation.folder.entries import Entry
from textattack_bff.evaluation.report.edited_text import text_pieces
from textattack_bff.runs import scheduler
from textattack_bff.search.algorithms.effects import EffectModel, Swaps
from textattack_bff.space.builder import SpaceBuilder
from textattack_bff.space.filters.part_of_speech import PartOfSpeechFilter
from textattack_bff.space.filters.perplexity import PerplexityFilter
from textattack_bff.space.graphs.on_demand import OnDemandSpace
from textattack_bff.space.options import SpaceOptions

RELEASED = ROOT_FOLDER / "tests/released/run_0_1_0"
WORDS = ["good", "bad", "film", "story", "slow", "funny", "very", "a", "the", "and"]


def texts_of(count, shortest, longest):
    rng = random.Random(count)
    return [" ".join(rng.choices(WORDS, k=rng.randint(shortest, longest))) for _ in range(count)]


class Stubborn(WordWeights):
    """Leans toward class 1, so that some examples outlast every round. It lists its questions."""

    def __init__(self, after_call=lambda calls: None, **settings):
        super().__init__(**settings)
        self.asked, self.after_call = [], after_call

    def __call__(self, texts):
        self.asked += texts
        logits = super().__call__(texts) + np.array([0, 6])
        self.after_call(self.calls)
        return logits


ROWS = self_labelled(Stubborn(), texts_of(24, 3, 14))


def statuses(records):
    return [record["status"] for record in records]


@pytest.fixture(autouse=True)
def short_steps(monkeypatch):
    monkeypatch.setattr(scheduler.Scheduler, "quota", lambda _: 40)


@pytest.fixture
def ctrl_c():
    """A shell starts a background job with SIGINT ignored."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


@pytest.fixture
def judged(monkeypatch):
    """Makes `pos` refuse a third of the swaps and `perplexity` a fifth, and lists what they see."""
    seen = []

    def toy_filter(name, one_in):
        def accepts(_, swaps):
            keys = [(name, swap.text.text, swap.start, swap.replacement) for swap in swaps]
            seen.extend(keys)
            return [zlib.crc32(repr(key).encode()) % one_in > 0 for key in keys]

        return accepts

    monkeypatch.setattr(PartOfSpeechFilter, "accepts", toy_filter("pos", 3))
    monkeypatch.setattr(PerplexityFilter, "accepts", toy_filter("perplexity", 5))
    return seen


@pytest.mark.parametrize("lengths", [(3, 9), (60, 70)])
def test_judging_on_demand_stays_inside_the_same_space(run, space, judged, lengths):
    model = WordWeights()
    # Long enough to be judged on demand. Some have so few swaps that they can be proven.
    rows = labelled_by(
        model, [text + " and" * (60 - lengths[0]) for text in texts_of(12, *lengths)]
    )
    filtered = {"space_filters": "pos,perplexity", "max_rate": 0.2}
    options = {**filtered, "query_budget": 300}
    _, records = run(model, rows, **options)
    on_demand = len(judged)
    assert len(set(judged)) == on_demand
    builder = SpaceBuilder(SpaceOptions(**space | filtered))
    for (text, label), record in zip(rows, records, strict=True):
        whole = builder.space({"text": text})
        index_of = {position.start: at for at, position in enumerate(whole.positions)}
        node = tuple((index_of[swap["start"]], swap["replacement"]) for swap in record["swaps"])
        assert whole.contains(node)
        if whole.size() <= 300:
            answers = model([whole.render(each)["text"] for each in members(whole)]).argmax(1)
            holding = "proven" if whole.positions else "untested"
            assert record["status"] == ("broken" if (answers != label).any() else holding)
    assert ("proven" if lengths == (3, 9) else "broken") in statuses(records)
    # Finishing the spaces judged what was left, and nothing again.
    assert len(set(judged)) == len(judged)
    assert len(judged) > on_demand or lengths == (3, 9)
    # A full store changes no result, and needs no filter.
    judged.clear()
    assert run(model, rows, "stored", **options)[1] == records
    assert not judged


@pytest.mark.usefixtures("judged")
def test_a_refused_success_does_not_stay_the_search_s_centre(space):
    builder = SpaceBuilder(SpaceOptions(**space | {"space_filters": "perplexity"}))
    candidates = builder.candidates({"text": texts_of(1, 60, 60)[0]})
    graph = OnDemandSpace(candidates, candidates.unjudged)
    model = EffectModel(Swaps(graph), 1.0)
    nodes = [graph.assemble([swap]) for swap in model.swaps.listed]
    refused, member = (
        next(n for n in nodes if graph.contains(n) == each) for each in (False, True)
    )
    model.observe([member, refused], [0.5, -0.1])
    assert model.best == member
    assert graph.assemble([*refused, *member]) == member


def test_texts_with_the_same_tokens_are_asked_once(run, tmp_path):
    unknown = {"good": ["xa", "xb", "xc"], "film": ["xd", "xe"]}
    (tmp_path / "unknown.json").write_text(json.dumps(unknown))
    model, tokenizer = tiny_bert()
    model.classifier.bias.data[1] = 100
    options = {"synonyms": tmp_path / "unknown.json", "max_rate": 1}
    summary, (record,) = run((model, tokenizer), [("good film", 1)], **options)
    assert (record["status"], record["queries"]) == ("proven", 4)
    # The twelve members give four token sequences. The nearest miss is asked once more.
    assert summary["model_queries"] == 4 + 1


def test_standard_breaks_what_whole_budgets_break_for_far_fewer_queries(run):
    version_2 = ["exhaustive", "surrogate", "bff", "textfooler"]
    rows = labelled_by(Stubborn(), texts_of(6, 25, 35))
    _, old = run(Stubborn(), rows, "old", attacks=version_2, max_rate=0.1)
    _, new = run(Stubborn(), rows, max_rate=0.1)
    assert statuses(new) == statuses(old)
    spent = [
        sum(r["model_queries"] for r in each if r["status"] == "unbroken") for each in (old, new)
    ]
    assert 0 < 3 * spent[1] < spent[0]


def test_a_larger_budget_never_gives_up_sooner():
    rng = np.random.default_rng(0)
    for _ in range(200):
        best = (1 - np.cumsum(rng.random(3000) < 0.003) * rng.random() / 10).tolist()
        verdicts = [is_hopeless(best, budget) for budget in (300, 2000, 5000, 50_000)]
        assert verdicts == sorted(verdicts, reverse=True)
    assert is_hopeless([1.0] + [0.9] * 300, 2000)
    assert not is_hopeless([1.0] * 300, 2000)
    assert not is_hopeless([1.0] + [0.1] * 300, 2000)


def test_a_success_of_the_first_look_needs_every_swap_that_it_keeps(run):
    model = WordWeights()
    _, records = run(model, labelled_by(model, texts_of(12, 60, 70)))
    early = [r for r in records if r["status"] == "broken" and r["queries"] <= 16]
    assert early
    for record in early:
        text, swaps = record["columns"]["text"], record["swaps"]
        for left_out in swaps:
            rest = [each for each in swaps if each is not left_out]
            smaller = "".join(new or old for old, new in text_pieces(text, "text", rest))
            assert model([smaller]).argmax() == record["label"]


@pytest.mark.usefixtures("ctrl_c")
@pytest.mark.parametrize("attacks", ["standard", "paper"])
@pytest.mark.parametrize("share", [0.03, 0.2, 0.7])
def test_a_stopped_run_is_an_upper_bound_and_ends_with_the_same_results(
    run, tmp_path, attacks, share
):
    whole, options = Stubborn(), {"attacks": attacks, "query_budget": 400}
    expected = run(whole, ROWS, "whole", **options)

    def interrupt(calls):
        if calls > share * whole.calls and signal.getsignal(signal.SIGINT) != earlier_handler:
            os.kill(os.getpid(), signal.SIGINT)

    earlier_handler, stopped = signal.getsignal(signal.SIGINT), Stubborn(interrupt)
    with pytest.raises(KeyboardInterrupt):
        run(stopped, ROWS, **options)
    summary = json.loads((tmp_path / "run" / "summary.json").read_text())
    lines = (tmp_path / "run" / "examples.jsonl").read_text().splitlines()
    assert (summary["complete"], summary["stopped_by"]) == (False, "Ctrl-C")
    assert summary["examples"] == len(lines)
    assert "incomplete" in (tmp_path / "run" / "report.html").read_text()
    for record in map(json.loads, lines):
        assert record["status"] in (expected[1][record["id"]]["status"], "unbroken")
    with (tmp_path / "run/progress/process-0.jsonl").open("a") as journal:
        journal.write('{"id": 25, "lab')
    resumed = Stubborn()
    assert run(resumed, ROWS, **options) == expected
    # Going on costs the last step, and asking about what is stored.
    assert stopped.calls + resumed.calls < whole.calls + 80 + 4 * len(ROWS)


def test_a_first_round_that_is_cut_short_is_a_fair_sample(run, monkeypatch):
    # Sorted, with the rows that need no attack, and so end at once, all in the first half.
    rows = labelled_by(Stubborn(), texts_of(400, 8, 10))
    rows = [(text, label if at >= 200 else 1 - label) for at, (text, label) in enumerate(rows)]
    model = Stubborn()
    monkeypatch.setattr(stopping.time, "monotonic", lambda: model.calls)
    summary, _ = run(model, rows, time_limit=1200)
    assert (summary["complete"], summary["stopped_by"]) == (False, "time limit")
    assert 40 < summary["examples"] < 300
    assert 0.35 < summary["accuracy"] < 0.65


@pytest.mark.parametrize(("stop", "code"), [(["--time-limit", 1e-9], 1), ([], 143)])
def test_the_command_says_how_to_go_on(
    command, data_file, space_flags, tmp_path, capsys, stop, code
):
    (tmp_path / "model.py").write_text(
        "import os, signal\nfrom toys import WordWeights\nweights = WordWeights()\n"
        "def model(texts):\n"
        "    if weights.calls > 60 and callable(signal.getsignal(signal.SIGTERM)):\n"
        "        os.kill(os.getpid(), signal.SIGTERM)\n"
        "    return weights(texts)\n"
    )
    arguments = ["robustness", "--model-from-file", tmp_path / "model.py", *space_flags, *stop]
    arguments += ["--dataset-from-file", data_file, "--output-dir", tmp_path / "run"]
    with pytest.raises(SystemExit) as ended:
        command(*arguments, "--fail-under", 0)
    assert ended.value.code == code
    printed = capsys.readouterr().out
    assert "(incomplete run)" in printed
    advice, command_line = printed.split("What to do next:\n")[1].splitlines()[:2]
    assert advice.startswith("1. Finish this run")
    assert command_line.endswith(f"--output-dir {tmp_path / 'run'}")
    assert {"summary.json", "examples.jsonl", "report.html"} <= set(os.listdir(tmp_path / "run"))


@pytest.mark.parametrize(
    ("first", "then"),
    [
        ({"num_examples": 10}, {}),
        ({"query_budget": 20}, {}),
        ({"query_budget": 20, "attacks": "paper"}, {"attacks": "paper"}),
        ({"attacks": "textfooler"}, {"attacks": "textfooler,standard,random"}),
        ({"attacks": "textfooler", "compare": True}, {"attacks": "paper", "compare": True}),
    ],
)
def test_an_extended_run_ends_as_one_started_that_way(run, first, then):
    fresh, extending, usual = Stubborn(), Stubborn(), {"query_budget": 300, "model_version": "1"}
    _, expected = run(fresh, ROWS, "fresh", **usual | then)
    _, before = run(Stubborn(), ROWS, **usual | first)
    summary, records = run(extending, ROWS, **usual | then)
    assert summary["complete"]
    assert statuses(records) == statuses(expected) != statuses(before)
    if then.get("compare"):
        assert [r["attacks"] for r in records] == [r["attacks"] for r in expected]
    else:
        assert all(record in records for record in before if record["status"] != "unbroken")
    assert len(set(extending.asked)) < len(set(fresh.asked))


def test_a_folder_from_another_run_is_refused_untouched(run, tmp_path):
    pair, cased, reconfigured, retrained = (tiny_bert() for _ in range(4))
    cased[1].backend_tokenizer.normalizer.lowercase = False
    reconfigured[0].config.layer_norm_eps = 0.1
    retrained[0].bert.embeddings.word_embeddings.weight.data[-1] += 1
    _, records = run(Stubborn(), ROWS, query_budget=50)
    run(pair, ROWS, "transformer", query_budget=2)
    last_break = [r for r in records if r["status"] == "broken"][-1]

    class Patched(Stubborn):
        """Differs on one adversarial example alone."""

        def __call__(self, texts):
            fixed = {last_break["adversarial"]["text"]: last_break["columns"]["text"]}
            return super().__call__([fixed.get(text, text) for text in texts])

    def files():
        return {path: path.read_bytes() for path in tmp_path.glob("*/**/*.*")}

    before, transformer = files(), {"folder": "transformer", "query_budget": 2}
    for cause, model, data, options in [
        ("model", Stubborn(seed=2), ROWS, {}),
        ("model", Patched(), ROWS, {}),
        ("model", retrained, ROWS, transformer),
        ("tokenizer", cased, ROWS, transformer),
        ("model config", reconfigured, ROWS, transformer),
        ("data set", Stubborn(), ROWS[:-1], {}),
        ("data set", Stubborn(), [*ROWS[:-1], ("a good film", 1)], {}),
        ("goal", Stubborn(), ROWS, {"detect": 1}),
        ("seed", Stubborn(), ROWS, {"random_seed": 1}),
        ("max rate", Stubborn(), ROWS, {"max_rate": 0.5}),
        ("query budget", Stubborn(), ROWS, {"query_budget": 49}),
        ("attacks", Stubborn(), ROWS, {"attacks": "paper"}),
    ]:
        with pytest.raises(InputError, match=f"differs in its {cause}"):
            run(model, data, **{"query_budget": 50} | options)
    assert files() == before


def test_a_finished_folder_s_rows_are_parsed_once(run, monkeypatch):
    def again():
        return run(WordWeights(), ROWS, model_version="1")

    expected, parsed, parse = again(), [], Entry.from_json
    monkeypatch.setattr(Entry, "from_json", lambda row: parsed.append(row["id"]) or parse(row))
    assert again() == expected
    assert sorted(parsed) == list(range(len(ROWS)))


def test_the_summary_names_the_versions_that_did_the_work(run, monkeypatch):
    def versions(torch, **options):
        monkeypatch.setattr(continuing, "package_versions", lambda: {"torch": torch})
        return run(Stubborn(), ROWS, query_budget=5, model_version="1", **options)[0]["versions"][
            "torch"
        ]

    assert versions("1", num_examples=10) == "1"
    assert versions("2", num_examples=10) == "1"
    assert versions("3") == "1, 3"


@pytest.mark.parametrize("lines_lost", [0, 5])
def test_a_folder_that_release_0_1_0_wrote_opens_whole(run, tmp_path, lines_lost):
    """It was written for these rows and this model, with a budget of 12."""
    rows = self_labelled(WordWeights(), [*texts_of(14, 3, 9), "and the"])
    folder = shutil.copytree(RELEASED, tmp_path / "run")
    journal = folder / "progress" / "process-0.jsonl"
    lines = journal.read_text().splitlines(keepends=True)
    journal.write_text("".join(lines[: len(lines) - lines_lost]))
    with pytest.raises(InputError, match="differs in its model"):
        run(WordWeights(seed=2), rows, query_budget=12)
    model = WordWeights()
    summary, records = run(model, rows, query_budget=12)
    released = sorted(map(json.loads, lines), key=lambda record: record["id"])
    assert {"broken", "proven", "unbroken"} < set(statuses(released))
    assert (released[-1]["status"], records[-1]["status"]) == ("proven", "untested")
    assert statuses(records[:-1]) == statuses(released[:-1])
    # Nobody has vouched for this function, so its survivors were attacked again. So were the rows
    # whose lines were lost, and today's search may break those with another text.
    lost = {json.loads(line)["id"] for line in lines[len(lines) - lines_lost :]}
    for old, new in zip(released[:-1], records[:-1], strict=True):
        if old["id"] in lost:
            continue
        del old["replaceable_words"]
        for swap in new["swaps"]:
            swap.pop("kind", None)
        assert old["status"] in ("proven", "unbroken") or old == {name: new[name] for name in old}
    assert summary["complete"]
    grown = run(model, rows, query_budget=200)[1]
    assert statuses(grown) == statuses(run(model, rows, "fresh", query_budget=200)[1])
