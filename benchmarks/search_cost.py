"""What the searches cost beside the model, in a real run and as the text grows.

The first table is of whole `robustness` runs on SST-2's dev sentences. All but the model's forward
and backward passes is our own time: spaces, searches, tokens, the run's folder and its report.
Imports and word lists are loaded beforehand, on other sentences.

In the second, the model is a sum of random effects that never reaches the goal, and its own time is
left out. It answers a label-only probe with the toss of a coin.
"""

import argparse
import random
import time
from functools import partial
from typing import Any

import numpy as np
from common import DISTILBERT, data_set, parser_for, timed

from textattack_bff import evaluate_robustness
from textattack_bff.data.selection import Selection
from textattack_bff.goals.options import GoalOptions
from textattack_bff.runs.task import set_task
from textattack_bff.search.driver import drive
from textattack_bff.search.graph import Asking, GradientAt, Probe, Verdict
from textattack_bff.search.interleave import run_alone
from textattack_bff.search.registry import SEARCHES
from textattack_bff.space.space import Node, Position, Space
from textattack_bff.text.language import likeliest_language
from textattack_bff.victim.kinds import victim_of

QUERIES = 1000
SPACES = ("typos", "disguise", "characters")
WARM_UP_SENTENCES = 4


def cost_of_a_run(args: argparse.Namespace, space: str) -> str:
    """Returns one space's line of the first table."""
    victim = victim_of(args.model)
    task = set_task(victim, data_set(args, "sst2-dev"), GoalOptions(), Selection())
    rows = [(*example.columns.values(), example.label) for example in task.examples.usable]
    run = partial(evaluate_robustness, victim, space=space)
    run(rows[-WARM_UP_SENTENCES:])
    # A run loads the language identifier only at its first sentence of rare words.
    likeliest_language(rows[0][0].split())
    before = victim.account.usage.seconds
    result, seconds = timed(run, rows[args.offset : args.offset + args.rows])
    queries, in_model = result["model_queries"], victim.account.usage.seconds - before
    model, ours = (1e6 * part / queries for part in (in_model, seconds - in_model))
    return f"| `{space}` | {queries:,} | {model:,.0f} | {ours:,.0f} |"


class AddingOracle:
    """Passes its questions on as they are."""

    tolerance, labels_only = 0.0, False

    def verdicts(self, nodes: list[Node]) -> Asking[list[Verdict]]:
        return (yield nodes)

    def effects(self, node: Node) -> Asking[np.ndarray]:
        return (yield [GradientAt(node)])[0]

    def ask_again(self, node: Node, times: int) -> Asking[list[Verdict]]:
        return (yield [node] * times)


def seconds_a_query(name: str, words: int, options: int) -> float:
    # As in IMDB's strict space, about two words in five can change.
    positions = tuple(
        Position(0, 0, f"word{at}", tuple(f"option{at}-{n}" for n in range(options)))
        for at in range(words * 2 // 5)
    )
    space = Space({"text": ""}, "text", positions, words, words // 10)
    slopes, noise = np.random.default_rng(0).standard_normal((2, len(positions) * options))
    swaps = ((at, word) for at, place in enumerate(positions) for word in place.replacements)
    effects = dict(zip(swaps, slopes.tolist(), strict=True))
    in_model = 0.0

    coin = random.Random(1)

    def answer_one(question: Any) -> Any:
        if isinstance(question, GradientAt):
            return slopes + noise
        if isinstance(question, Probe):
            return Verdict(coin.random() < 0.5, 0)
        return Verdict(False, sum(map(effects.get, question)))

    def answer(questions: list[Any]) -> list[Any]:
        nonlocal in_model
        in_model -= time.process_time()
        answers = list(map(answer_one, questions))
        in_model += time.process_time()
        return answers

    started = time.process_time()
    root, rng = Verdict(False, 0), random.Random(0)
    run_alone(drive(SEARCHES[name], space, AddingOracle(), root, QUERIES, rng), answer)
    return (time.process_time() - started - in_model) / QUERIES


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--model", default=DISTILBERT)
    parser.add_argument("--rows", type=int, default=200, help="of SST-2's dev sentences")
    parser.add_argument("--offset", type=int, default=0)
    args = parser.parse_args()
    lines = [cost_of_a_run(args, space) for space in SPACES]
    print("| Space | Queries | In the model, µs a query | Outside it, µs a query |")
    print("|---" * 4 + "|", *lines, "", sep="\n")
    sizes = ((160, 3), (640, 3), (2560, 3), (160, 50))
    print("| Milliseconds a query |", *(f"{n:,} words, {k} options each |" for n, k in sizes))
    print("|---" * (len(sizes) + 1) + "|")
    for name in ("surrogate", "gradient", "label-only"):
        print(f"| `{name}` |", *(f"{1e3 * seconds_a_query(name, *s):.2f} |" for s in sizes))


if __name__ == "__main__":
    main()
