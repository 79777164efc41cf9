"""The time of one step of `online-fast`. It uses only the public API, so any release runs it."""

import argparse
import json
import random
import tempfile
import time
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import Any

import textattack_bff as bff

DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
FIRST_STEPS = 3
"""These fill caches, and are left out."""


class Finished(Exception):
    pass


def step_seconds(args: argparse.Namespace, rows: list[tuple[str, int]], folder: str) -> list[float]:
    """Returns the time from each batch's loss to the next one's, which holds a whole step."""
    marks: list[float] = []

    class Timed(bff.FastOnlineTrainer):
        def training_step(self, model: Any, tokenizer: Any, batch: Any) -> Any:
            marks.append(time.perf_counter())
            if len(marks) > FIRST_STEPS + args.steps:
                raise Finished
            return super().training_step(model, tokenizer, batch)

    settings = bff.RobustTrainingArgs(
        output_dir=folder, per_device_train_batch_size=args.batch_size, robust_eval_examples=0
    )
    attack = bff.BFFStrict.build(args.model, space=args.space)
    with suppress(Finished):
        Timed(args.model, "classification", attack, rows, rows[:8], settings).train()
    return [end - start for start, end in pairwise(marks[FIRST_STEPS:])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder with sst2/train.tsv")
    parser.add_argument("--model", default=DISTILBERT)
    parser.add_argument("--space", default="typos")
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--steps", type=int, default=20)
    args = parser.parse_args()
    lines = (args.data / "sst2/train.tsv").read_text().splitlines()[1:]
    cells = (line.rsplit("\t", 1) for line in random.Random(0).sample(lines, 3000))
    with tempfile.TemporaryDirectory() as folder:
        seconds = step_seconds(args, [(text, int(label)) for text, label in cells], folder)
    print(json.dumps({"steps": len(seconds), "seconds_a_step": round(fmean(seconds), 3)}))


if __name__ == "__main__":
    main()
