"""Are the edits of real attacks read as the original?

`draw` takes edits at random from each space of the given robustness runs, and writes a sheet to
judge by labels/edits_guide.txt. `score` counts the labels in labels/attack_edits.csv, by space and
by kind. That file holds each edit's word and replacement, and no sentence.
"""

import argparse
import json
import random
from collections import defaultdict
from pathlib import Path

import pandas as pd

from textattack_bff.shares import interval

LABELS = Path(__file__).parent / "labels" / "attack_edits.csv"
CONTEXT_CHARACTERS = 60
EXEMPT = "tag characters style"
"""No person reads it. It smuggles a text to a language model behind the guard."""


def edits_by_space(runs: list[Path]) -> dict[str, list[dict[str, str]]]:
    edits = defaultdict(list)
    for run in runs:
        for row in map(json.loads, (run / "examples.jsonl").read_text("utf-8").splitlines()):
            for space, result in row["spaces"].items():
                for swap in result["swaps"]:
                    edits[space].append({**swap, "text": row["columns"][swap["column"]]})
    return edits


def draw(args: argparse.Namespace) -> None:
    rng, drawn = random.Random(args.seed), []
    for space, edits in edits_by_space(args.runs).items():
        judged = [edit for edit in edits if edit["kind"] != EXEMPT]
        chosen = rng.sample(judged, min(args.edits, len(judged)))
        drawn += [{**edit, "space": space} for edit in chosen]
    rng.shuffle(drawn)
    args.output_dir.mkdir(parents=True, exist_ok=True)
    sheet = "".join(f"{number}\t{shown(edit)}\n" for number, edit in enumerate(drawn))
    (args.output_dir / "attack_edits_sheet.txt").write_text(sheet, "utf-8")
    table = pd.DataFrame(drawn)[["space", "kind", "word", "replacement"]].assign(valid="")
    # A style replaces a whole sentence of the data set, which is not ours to publish.
    table.loc[table["space"] == "restyled", ["word", "replacement"]] = ""
    table.to_csv(args.output_dir / LABELS.name, index=False)
    print(f"Judge the sheet in {args.output_dir}, and fill in {LABELS.name} line by line.")


def shown(edit: dict) -> str:
    text, start, end = edit["text"], edit["start"], edit["end"]
    before, after = text[max(0, start - CONTEXT_CHARACTERS) : start], text[end:]
    return f"{before}[{edit['word']} => {edit['replacement']}]{after[:CONTEXT_CHARACTERS]}"


def score(args: argparse.Namespace) -> None:
    labels = pd.read_csv(LABELS, keep_default_na=False)
    for column in ("space", "kind"):
        print(f"\n| {column.capitalize()} | Edits | Read as the original |\n|---|---|---|")
        for name, valid in labels.groupby(column)["valid"]:
            low, high = interval(valid.sum(), len(valid))
            print(f"| {name} | {len(valid)} | {valid.mean():.1%} ({low:.1%} to {high:.1%}) |")


def main() -> None:
    tasks = {"draw": draw, "score": score}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("runs", nargs="*", type=Path, help="folders of runs in several spaces")
    parser.add_argument("--edits", type=int, default=200, help="for each space")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--output-dir", type=Path, default=Path("results"))
    args = parser.parse_args()
    tasks[args.task](args)


if __name__ == "__main__":
    main()
