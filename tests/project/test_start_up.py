"""Which slow libraries each way in imports, in a fresh process."""

import gc
import json
import subprocess
import sys
from pathlib import Path

import pytest
from stand_in import StandIn

from textattack_bff.slow_imports import paused_garbage_collection

FRAMEWORKS = {"accelerate", "datasets", "spacy", "textattack", "torch", "transformers"}
SLOW = {*FRAMEWORKS, "pandas", "pyarrow", "scipy.stats"}

REPORTING = """
import atexit, json, sys
atexit.register(lambda: print(json.dumps(list(sys.modules))))
"""
FUNCTION = """
def model(texts):
    return [[0.0, 2.0 if "idiot" in text else -2.0] for text in texts]
"""
COMMAND = f"{REPORTING}from textattack_bff.cli.main import main; main()"
ROWS = [("You idiot, go home.", 1), ("Good morning to you.", 0)]
RUN = ("robustness", "--dataset-from-file", "rows.csv", "-q", "5")


@pytest.fixture
def imported_by(tmp_path):
    (tmp_path / "rows.csv").write_text("text,label\n" + "".join(f'"{t}",{y}\n' for t, y in ROWS))

    def run(*arguments):
        command = [sys.executable, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return set(json.loads(done.stdout.splitlines()[-1]))

    return run


def test_a_function_needs_no_slow_library(imported_by):
    calls = f"""
from textattack_bff import Shield, attack_text, evaluate_robustness
evaluate_robustness(model, {ROWS}, query_budget=5, detect=1, false_positive_rate=0.1)
assert attack_text(model, "You idiot.").status == "broken"
guard = Shield(lambda texts: ["rude" if "idiot" in t else "fine" for t in texts], "rude")
assert guard.fit(["Good morning."])(["You idoit. Bye."])[0]["rude"] == 1
"""
    assert imported_by("-c", REPORTING + FUNCTION + calls) & SLOW == set()


def test_a_scikit_learn_model_needs_no_framework(imported_by):
    calls = f"""
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from textattack_bff import evaluate_robustness
model = make_pipeline(CountVectorizer(), MultinomialNB()).fit(*zip(*{ROWS}))
evaluate_robustness(model, {ROWS}, query_budget=5)
"""
    assert imported_by("-c", REPORTING + calls) & FRAMEWORKS == set()


def test_a_server_needs_no_slow_library(imported_by, tmp_path):
    (tmp_path / "config.json").write_text('{"problem_type": "multi_label_classification"}')
    with StandIn("tei", lambda text: [-1, 4 * ("idiot" in text) - 2], model=str(tmp_path)) as tei:
        # `--detect` is refused unless the model's config was read.
        served = "--model-from-url", tei.url, "--api", "tei", "--detect", "1", "--space", "typos"
        assert imported_by("-c", COMMAND, *RUN, *served) & SLOW == set()


def test_the_stock_command_runs_ours_without_a_slow_library(imported_by, tmp_path):
    (tmp_path / "model.py").write_text(REPORTING + FUNCTION)
    stock = Path(sys.executable).with_name("textattack")
    run = *RUN, "--model-from-file", "model.py", "--output-dir", "run"
    assert imported_by(stock, *run) & SLOW == set()
    assert imported_by("-c", COMMAND, "compare", "run", "run") & SLOW == set()


def test_a_pause_leaves_the_collector_as_it_was():
    with pytest.raises(ImportError), paused_garbage_collection():
        assert not gc.isenabled()
        raise ImportError
    assert gc.isenabled() and not gc.get_freeze_count()
    gc.disable()
    gc.freeze()
    try:
        with paused_garbage_collection():
            pass
        assert not gc.isenabled() and gc.get_freeze_count()
    finally:
        gc.unfreeze()
        gc.enable()
