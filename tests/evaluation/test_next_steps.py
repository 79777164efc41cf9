"""What a run says that it did not try, and that the commands which it suggests do run."""

import json
import os
import subprocess
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from guards import Guard, keyword_score, labelled
from stand_in import StandIn
from toys import read_jsonl

from textattack_bff import compare_runs, evaluate_robustness
from textattack_bff.space.named import SPACES

INSULTS = ["You are an idiot!", "What a moron you are!", "Such a loser, really!"]
ROWS = [*labelled(INSULTS), ("You are a fool", 1), ("The idiot box is on!", 0)]
GUARD = ["--model-from-file", "guard.py", "--detect", 1, "--dataset-from-file", "rows.csv"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(ROWS, columns=["text", "label"]).to_csv("rows.csv", index=False)
    Path("guard.py").write_text(
        "from guards import Guard, keyword_score, sturdy_score\n"
        "model = Guard(lambda text: keyword_score(text[:1500]))\n"
        "sturdy = Guard(sturdy_score)\n"
    )


@pytest.fixture
def paste(command):
    """Runs a line with the words that a real shell makes of it."""

    def run(line, **variables):
        script = f'textattack-bff() {{ printf "%s\\0" "$@"; }}\n{line}'
        words = subprocess.check_output(["bash", "-c", script], env=os.environ | variables)
        command(*map(os.fsdecode, words.split(b"\0")[:-1]))

    return run


def summary_in(folder):
    return json.loads(Path(folder, "summary.json").read_text())


def comparison():
    (path,) = Path("outputs").glob("compare-*/compare.json")
    return json.loads(path.read_text())


def test_a_guard_s_remedies_run_and_help(command, paste, capsys):
    command("robustness", *GUARD, "-q", 20, "--fail-under", 0, "--output-dir", "run")
    summary, printed = summary_in("run"), capsys.readouterr().out
    hardening, shielding, limiting = summary["next_steps"]
    assert hardening["threats"] == shielding["threats"]
    breaks = {name: part["statuses"]["broken"] for name, part in summary["spaces"].items()}
    assert set(shielding["threats"]) == {name for name in breaks if breaks[name]}
    assert breaks[summary["worst_threat"]] == max(breaks.values())
    assert f"{summary['headline']}.\nThe worst threat is {summary['worst_threat']}" in printed
    assert "1 missed: " in printed and "1 false alarm: " in printed
    page = Path("run/report.html").read_text()
    assert "misclassified" not in printed + page.partition("</style>")[2]
    for line in (*shielding["commands"], *limiting["commands"]):
        assert line in printed and line in page and "--fail-under" not in line
        paste(line)
    assert summary_in("run-limited")["spaces"]["overflow"]["statuses"]["broken"] == 0
    found = comparison()
    assert found["spaces"]["overflow"]["won_back"] == breaks["overflow"] == 3
    assert found["runs"]["b"]["shield"] and not found["runs"]["a"]["shield"]
    assert any(note.startswith("B: Every text went through a shield") for note in found["notes"])
    assert "put a shield" not in str(summary_in("run-shielded")["next_steps"])


def test_the_first_step_hardens_the_model_on_other_rows(command, paste):
    Path("own.json").write_text('{"idiot": ["fool"], "moron": ["fool"]}')
    rows = [(f"{word} {n}", y) for y, word in enumerate(["friend", "idiot"]) for n in range(30)]
    pd.DataFrame(rows, columns=["text", "label"]).to_csv("train.csv", index=False)
    flags = ["--space", "own.json", "-n", 8, "--normalize", "--fail-under", 0, "--compare"]
    command("robustness", *GUARD, *flags, "--output-dir", "run")
    (step,) = summary_in("run")["next_steps"]
    (line,) = step["commands"]
    assert step["threats"] == ["custom"] and "rows.csv" not in line
    with pytest.raises(subprocess.CalledProcessError):
        paste(line)
    paste(line, TRAIN_FILE="train.csv")
    bare = summary_in("run-harder")["stages"]["bare"]
    assert (bare["data"], bare["space"], bare["statuses"]["broken"]) == ("train.csv", "custom", 10)


@pytest.mark.parametrize("name", ["-it's $(here) `x` *", "tw\no \u202eb\u0430d\x1b"])
def test_a_stopped_run_goes_on_whatever_its_names(command, paste, capsys, name):
    Path("rows.csv").rename(f"{name}.csv")
    flags = [*GUARD[:4], f"--dataset-from-file={name}.csv", f"--output-dir={name}", "-q", 50]
    command("robustness", *flags, "--space", "typos", "--protect", "a b", "c", "--max-queries", 30)
    assert not summary_in(name)["complete"]
    while not (summary := summary_in(name))["complete"]:
        ((line,),) = (step["commands"] for step in summary["next_steps"])
        assert line in capsys.readouterr().out
        paste(line)
    assert summary["protect"] == ["a b", "c"]
    measuring, comparing = summary["next_steps"][1]["commands"]
    paste(measuring.replace("--max-queries 30", ""))
    paste(comparing)
    assert comparison()["examples"] == 4


def test_no_secret_is_repeated(command, paste, capsys):
    body = '{"user": "secret-body"}'
    with StandIn("vllm", lambda text: [0.0, keyword_score(text)]) as server:
        url = server.url.replace("//", "//me:secret-word@") + "?key=secret-query"
        model = ["--model-from-url", url, "--api", "vllm", "--extra-body", body, "--no-multi-label"]
        command("robustness", *model, *GUARD[2:], "--space", "typos", "--output-dir", "run")
        _, step = summary_in("run")["next_steps"]
        assert "Set MODEL_URL" in step["advice"] and "Set EXTRA_BODY" in step["advice"]
        assert "--no-multi-label" in step["commands"][0]
        for line in step["commands"]:
            paste(line, MODEL_URL=url, EXTRA_BODY=body)
    written = b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file())
    assert b"secret-" not in written and "secret-" not in "".join(capsys.readouterr())


def test_where_nothing_broke_the_next_runs_are_wider_and_harder(command, paste):
    sturdy = ["--model-from-file", "guard.py^sturdy", *GUARD[2:]]
    command("robustness", *sturdy, "--space", "typos", "-q", 2, "--output-dir", "run")
    summary = summary_in("run")
    assert summary["worst_threat"] is None and summary["statuses"]["unbroken"] == 3
    wider, harder = summary["next_steps"]
    paste(*wider["commands"])
    assert set(summary_in("run-wider")["not_tested"]) == {"strict", "natural", "appended"}
    paste(*harder["commands"])
    assert summary_in("run")["query_budget"] > 2


def test_a_model_with_no_edit_left_to_try_gets_a_gate_that_it_passes(command, paste):
    rows = [("the cat 7", 0), ("the dog 7", 0), ("the cat 8", 1)]
    pd.DataFrame(rows, columns=["text", "label"]).to_csv("rows.csv", index=False)
    Path("model.py").write_text(
        "model = lambda texts: [[0, 2.5 if t.endswith(' 8') else -2.5] for t in texts]"
    )
    command("robustness", "--model-from-file", "model.py", *GUARD[4:], "--output-dir", "run")
    (step,) = summary_in("run")["next_steps"]
    assert "--fail-under" in step["commands"][0]
    paste(*step["commands"])


def test_python_gets_the_keywords_that_change():
    call = {"model": Guard(keyword_score), "dataset": ROWS, "detect": 1, "space": "typos"}
    result = evaluate_robustness(**call)
    names = {
        "result": result,
        "compare_runs": compare_runs,
        "evaluate_robustness": lambda _, **changes: evaluate_robustness(**call | changes),
    }
    hardening, shielding = result["next_steps"]
    assert hardening["commands"] == ["harder = harden(..., space=['typos'], detect=['1'])"]
    measuring, comparing = shielding["commands"]
    exec(measuring, names)
    assert eval(comparing, names)["won_back"] > 0


def test_what_was_not_tried_is_listed_with_its_reason(command, capsys):
    Path("guard.py").write_text(
        "from guards import Guard, keyword_score\n"
        "model = Guard(lambda text: keyword_score(text) if len(text) < 30 else 4)"
    )
    Path("padding.txt").write_text("This sentence is long enough to be flagged by itself.")
    command("robustness", *GUARD, "-q", 5, "--padding-from", "padding.txt", "--output-dir", "run")
    summary, printed = summary_in("run"), capsys.readouterr().out
    assert summary["not_tested"].keys() == SPACES.keys() - summary["spaces"].keys()
    assert summary["not_tested"]["padding"]["reason"] == summary["left_out"]["padding"]
    assert summary["not_tested"]["typos"] == {"meaning": SPACES["typos"].meaning, "reason": None}
    for name, threat in summary["not_tested"].items():
        assert f"  {name}: {threat['meaning']}" in printed
        assert f"<dt>{name}</dt>" in Path("run/report.html").read_text()
    assert all("not_tested" not in part for part in summary["spaces"].values())


def test_breaks_are_counted_by_kind_of_edit(command, capsys):
    command("robustness", *GUARD, "-q", 20, "--output-dir", "run")
    summary, printed = summary_in("run"), capsys.readouterr().out
    parts = [record["spaces"] for record in read_jsonl("run/examples.jsonl")]

    def counted(names):
        kinds = [{s["kind"] for n in names for s in part[n]["swaps"]} for part in parts]
        return Counter(kind for used in kinds for kind in used)

    assert summary["broken_by_kind"] == counted(summary["spaces"])
    assert len(summary["broken_by_kind"]) > 3
    for name, part in summary["spaces"].items():
        assert part["broken_by_kind"] == counted([name])
        for kind, count in part["broken_by_kind"].items():
            assert f"{kind}: {count}" in printed
            assert f"{kind}: {count}" in Path("run/report.html").read_text()


def test_a_proof_comes_with_its_space_and_limit(command, capsys):
    sturdy = ["--model-from-file", "guard.py^sturdy", *GUARD[2:]]
    command("robustness", *sturdy, "--space", "typos", "--output-dir", "run")
    scope = "up to 10% of the words, rounded up"
    lines = [line for line in capsys.readouterr().out.splitlines() if "proven" in line.lower()]
    assert len(lines) == 2 and all("typos" in line and scope in line for line in lines)
    page = Path("run/report.html").read_text()
    assert page.count(f"<b>proven</b>: no edit works in typos ({scope})") == 3
