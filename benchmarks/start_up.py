"""Times each way in, from the start of a fresh process to its first query, first attack and end.

A model's own cost is in the rows marked "alone", which load it and ask it once without us.
"""

import argparse
import compileall
import csv
import json
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from common import DISTILBERT
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from stand_in import StandIn

import textattack_bff

DATA = Path(__file__).parents[1] / "examples" / "reviews.csv"
LABELS = "negative,positive"
MOMENTS = ("first query", "first attack", "first text", "second text", "end")

MARKS = """
import atexit, json, sys, time

seen = {}

def mark(moment):
    seen.setdefault(moment, {"clock": time.monotonic(), "processor": time.process_time()})

def mark_after(owner, method, moment):
    plain = getattr(owner, method)
    def marked(*arguments, **keywords):
        result = plain(*arguments, **keywords)
        mark(moment)
        return result
    setattr(owner, method, marked)

def watch():
    from textattack_bff.search.on_space import SpaceOracle
    from textattack_bff.victim.base import Victim
    mark_after(Victim, "logits", "first query")
    mark_after(SpaceOracle, "attack", "first attack")

@atexit.register
def report():
    mark("end")
    print("\\n" + json.dumps(seen))
"""
FUNCTION = """
import sys
sys.path.append(".")
import marks
marks.watch()

def model(texts):
    return [[0.0, 1.0 - 2 * any(w in t for w in ("dull", "bad", "not"))] for t in texts]
"""


def programs(model: str, url: str) -> dict[str, list[str]]:
    """Returns the arguments of Python for each way in."""

    def script(*lines: str) -> list[str]:
        return ["-c", "\n".join(["import marks, pickle, textattack_bff as bff", *lines])]

    def evaluation(of: str, before: str = "marks.watch()") -> list[str]:
        options = f"label_names={LABELS!r}, num_examples=2, query_budget=20"
        return script(before, f"bff.evaluate_robustness({of}, {str(DATA)!r}, {options})")

    def texts(of: str, before: str = "marks.watch()") -> list[str]:
        calls = (
            f"bff.attack_text({of}, {text!r}, query_budget=20); marks.mark({moment!r})"
            for moment, text in (("first text", "a dull film"), ("second text", "a bad story"))
        )
        return script(before, *calls)

    flags = ["robustness", "--dataset-from-file", str(DATA), "--label-names", LABELS, "-n2", "-q20"]
    of_function = [*flags, "--model-from-file", "function.py"]
    own, stock = (str(Path(sys.executable).with_name(n)) for n in ("textattack-bff", "textattack"))
    command = "from textattack_bff.cli.main import main; main()"
    scikit = "pickle.load(open('../scikit.pickle', 'rb'))"
    return {
        "function, evaluate_robustness": evaluation("model", "from function import model"),
        "function, attack_text": texts("model", "from function import model"),
        "function, textattack-bff robustness": [own, *of_function],
        "function, textattack robustness": [stock, *of_function],
        "server": [
            *script("marks.watch()", command),
            *(*flags, "--model-from-url", url, "--api", "json"),
        ],
        "scikit-learn alone": script(f"{scikit}.predict(['a film'])", "marks.mark('first query')"),
        "scikit-learn": evaluation(scikit),
        "transformers alone": script(
            "from transformers import AutoModelForSequenceClassification, AutoTokenizer",
            f"model = AutoModelForSequenceClassification.from_pretrained({model!r})",
            f"model(**AutoTokenizer.from_pretrained({model!r})('a film', return_tensors='pt'))",
            "marks.mark('first query')",
        ),
        "transformers, evaluate_robustness": evaluation(repr(model)),
        "transformers, attack_text": texts(repr(model)),
    }


def moments_of(arguments: list[str], parent: Path, time_kind: str) -> dict[str, float]:
    """Runs one process in a new folder, and returns the seconds up to each of its moments."""
    folder = Path(tempfile.mkdtemp(dir=parent))
    (folder / "marks.py").write_text(MARKS)
    (folder / "function.py").write_text(FUNCTION)
    start = time.monotonic() if time_kind == "clock" else 0
    done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    seen = json.loads(done.stdout.splitlines()[-1])
    return {moment: times[time_kind] - start for moment, times in seen.items()}


def save_scikit_model(path: Path) -> None:
    with DATA.open(encoding="utf-8") as file:
        texts, labels = zip(*list(csv.reader(file))[1:], strict=True)
    model = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(texts, labels)
    path.write_bytes(pickle.dumps(model))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DISTILBERT, help="a hub name, or a folder")
    parser.add_argument("--processes", type=int, default=3, help="each time is their median")
    parser.add_argument("--only", default="", help="the rows whose names hold this")
    parser.add_argument("--time", choices=("clock", "processor"), default="clock")
    args = parser.parse_args()
    model = str(Path(args.model).resolve()) if Path(args.model).is_dir() else args.model
    # As pip does when it installs the package.
    compileall.compile_dir(textattack_bff.__path__[0], quiet=1)
    print(f"| Seconds to the | {' | '.join(MOMENTS)} |\n{'|---' * (1 + len(MOMENTS))}|")
    with (
        tempfile.TemporaryDirectory() as folder,
        StandIn("json", lambda text: [0.0, 1.0 - 2 * ("dull" in text)]) as server,
    ):
        save_scikit_model(Path(folder, "scikit.pickle"))
        for name, arguments in programs(model, server.url).items():
            if args.only not in name:
                continue
            runs = [moments_of(arguments, Path(folder), args.time) for _ in range(args.processes)]
            cells = (
                f"{median(run[moment] for run in runs):.2f}" if moment in runs[0] else ""
                for moment in MOMENTS
            )
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
