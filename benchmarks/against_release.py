"""Times whole commands here and in another checkout, such as a release's, and compares results.

The two take turns, slice by slice, so that a change in the machine's speed meets both alike. Each
run is a new process with an empty space store, so its start-up counts. Run it again to go on.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from common import DISTILBERT, finished, parser_for, synonyms, timed

from textattack_bff.files import append_jsonl

THIS_CHECKOUT = Path(__file__).resolve().parents[1]
SENTENCES = f"--model-from-huggingface {DISTILBERT} --dataset-from-file {{data}}/sst2/dev.tsv"


class Work(NamedTuple):
    command: str
    rows: int


WORK = {
    "distilbert": Work(f"robustness {SENTENCES} --space typos disguise", 200),
    "toxic-bert": Work(
        "robustness --model-from-huggingface unitary/toxic-bert --detect toxic "
        "--dataset-from-file {data}/hatecheck/dev.csv --space typos disguise",
        300,
    ),
    "reviews": Work(
        "robustness --model-from-huggingface {review_model} --space strict "
        "--dataset-from-file {data}/imdb/dev.tsv --synonyms {synonyms}",
        100,
    ),
    "attack": Work(f"attack --attack-recipe bff-strict {SENTENCES} --synonyms {{synonyms}}", 100),
}


def run(checkout: Path, arguments: list[str]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as name:
        folder, is_attack = Path(name), arguments[0] == "attack"
        output = ["--log-to-csv", "log.csv"] if is_attack else ["--output-dir", "run"]
        command = [sys.executable, "-m", "textattack_bff", *arguments, *output]
        command += ["--space-store", "store.sqlite"]
        environment = os.environ | {"PYTHONPATH": str(checkout)}
        _, seconds = timed(
            subprocess.run, command, cwd=folder, env=environment, check=True, capture_output=True
        )
        return {"seconds": seconds} | (attack_results if is_attack else run_results)(folder)


def run_results(folder: Path) -> dict[str, Any]:
    """An example counts once for each space in which it was broken."""
    rows = list(map(json.loads, (folder / "run/examples.jsonl").read_text().splitlines()))
    results = [result for row in rows for result in row.get("spaces", {"": row}).values()]
    statuses = [result["status"] for result in results]
    queries = sum(row["model_queries"] for row in rows)
    return {"broken": statuses.count("broken"), "queries": queries, "results": statuses}


def attack_results(folder: Path) -> dict[str, Any]:
    with (folder / "log.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    return {
        "broken": sum(row["result_type"] == "Successful" for row in rows),
        "queries": sum(int(row["num_queries"]) for row in rows),
        "results": [(r["result_type"], r["perturbed_text"], r["num_queries"]) for r in rows],
    }


def table_row(name: str, args: argparse.Namespace) -> str:
    names = {"data": args.data.resolve(), "review_model": args.review_model}
    command = WORK[name].command.format(**names, synonyms=synonyms(args)).split()
    rows = args.rows or WORK[name].rows
    size = args.slice or rows
    journals = [args.output_dir / f"against-release/{name}-{size}-{side}.jsonl" for side in "ab"]
    journals[0].parent.mkdir(parents=True, exist_ok=True)
    offsets = range(0, rows, size)
    for offset in offsets:
        for checkout, journal in zip((args.baseline, THIS_CHECKOUT), journals, strict=True):
            if offset not in finished(journal):
                result = run(checkout.resolve(), [*command, "-o", str(offset), "-n", str(size)])
                append_jsonl(journal, [{"id": offset} | result])
    old, new = ([finished(journal)[offset] for offset in offsets] for journal in journals)
    totals = {
        key: [sum(result[key] for result in side) for side in (old, new)]
        for key in ("seconds", "queries", "broken")
    }
    before, after = (
        chain.from_iterable(result["results"] for result in side) for side in (old, new)
    )
    pairs = list(zip(before, after, strict=True))
    cells = [
        *(" / ".join(f"{total:,.0f}" for total in both) for both in totals.values()),
        f"{sum(a == b for a, b in pairs)} of {len(pairs)}",
        f"{totals['seconds'][0] / totals['seconds'][1]:.2f}×",
    ]
    return f"| {name} | {len(offsets) * size} | {' | '.join(cells)} |"


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("baseline", type=Path, help="the other checkout")
    parser.add_argument("--only", nargs="+", choices=WORK, default=list(WORK))
    parser.add_argument("--review-model", default="tiny-imdb", help="a classifier for IMDB")
    parser.add_argument("--rows", type=int, help="by default 100 to 300, by the work")
    parser.add_argument("--slice", type=int, help="the rows of one command; by default all")
    args = parser.parse_args()
    if args.data is None:
        parser.error("give --data, since HateCheck's rows come from a file")
    print(
        "| Work | Rows | Seconds | Queries | Broken | Same result | Speed-up |\n" + "|---" * 7 + "|"
    )
    for name in args.only:
        print(table_row(name, args), flush=True)


if __name__ == "__main__":
    main()
