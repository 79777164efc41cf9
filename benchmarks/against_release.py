"""`robustness` with default flags and an empty store, against release 0.1.0.

Each side runs in a process of its own on one thread, and is timed by the processor time that it
uses once its models are loaded. A side that has finished is not run again.
"""

import argparse
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import Any

from common import DATA_SETS, DISTILBERT, parser_for, synonyms

RELEASE = "a7e5d7a"
HERE = Path(__file__).resolve().parent
SIDES = ("released", "current")
HOLDING = ("proven", "unbroken", "untested")


def released_code(folder: Path) -> Path:
    if not folder.exists():
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=HERE.parent)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
    return folder


def measure(args: argparse.Namespace, side: str, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    code = released_code(args.output_dir / "released") if side == "released" else HERE.parent
    data = args.data / DATA_SETS[args.data_set][0]
    job = [args.model, data, args.num_examples, synonyms(args), folder]
    subprocess.run(
        [sys.executable, HERE / "timed_run.py", *map(str, job)],
        env=os.environ | {"PYTHONPATH": str(code.resolve()), "OMP_NUM_THREADS": "1"},
        check=True,
    )


def seconds_to_near_figure(timeline: list[list[Any]], rows: int) -> float:
    """Until every row has a status, and the robust accuracy is within 2 points of its last."""
    holds, figures = {}, []
    for seconds, row, status in timeline:
        holds[row] = status in HOLDING
        if len(holds) == rows:
            figures.append((seconds, sum(holds.values())))
    return next(seconds for seconds, count in figures if count <= figures[-1][1] + 0.02 * rows)


def figures_of(folder: Path) -> dict[str, Any]:
    timing = json.loads((folder / "timing.json").read_text())
    lines = (folder / "run" / "examples.jsonl").read_text().splitlines()
    records = [json.loads(line) for line in lines]
    statuses = [record["status"] for record in records]
    unbroken = [record for record in records if record["status"] == "unbroken"]
    return {
        "seconds": round(timing["seconds"]),
        "seconds to within 2 points": round(seconds_to_near_figure(timing["rows"], len(records))),
        "texts through the model": timing["texts"],
        "broken": statuses.count("broken"),
        "proven or untested": statuses.count("proven") + statuses.count("untested"),
        "unbroken": len(unbroken),
        "queries on those": sum(a["queries"] for r in unbroken for a in r["attacks"].values()),
    }


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("data_set", choices=DATA_SETS)
    parser.add_argument("--model", default=DISTILBERT)
    parser.add_argument("-n", "--num-examples", type=int, default=100)
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=SIDES)
    args = parser.parse_args()
    if not args.data:
        parser.error("this benchmark needs --data, so that both commits read the same file")
    name = f"{Path(args.model).name}-{args.data_set}-{args.num_examples}"
    folders = {side: args.output_dir / "against-release" / name / side for side in args.sides}
    for side, folder in folders.items():
        if not (folder / "timing.json").exists():
            measure(args, side, folder)
    columns = [figures_of(folder) for folder in folders.values()]
    print("|", " | ".join([name, *folders]), "|\n" + "|---" * (len(folders) + 1) + "|")
    for figure in columns[0]:
        print(f"| {figure} |", *(f"{column[figure]:,} |" for column in columns))


if __name__ == "__main__":
    main()
