"""Our searches against those of TextAttack's deepwordbug and pruthi, all in the `typos` space.

All get the same goal function and our fast wrapper, and run as they do in `textattack attack`:
ours with many examples at once, and TextAttack's with one. Times are by the clock.
"""

import argparse
import math
from collections import Counter, OrderedDict
from pathlib import Path
from typing import Any

from common import DISTILBERT, data_set, parser_for, timed
from more_itertools import chunked

import textattack_bff as bff
from textattack_bff.data.examples import Example
from textattack_bff.data.selection import Selection
from textattack_bff.data.sources import load_source
from textattack_bff.goals.options import GoalOptions
from textattack_bff.plugin.attack.goals import goal_function_with
from textattack_bff.plugin.attack.search_methods import SEARCH_METHODS
from textattack_bff.runs.task import set_task

# isort: split
from textattack.attack_results import SkippedAttackResult, SuccessfulAttackResult
from textattack.search_methods import GreedySearch, GreedyWordSwapWIR

PEERS = {"deepwordbug": GreedyWordSwapWIR, "pruthi": GreedySearch}
COLUMNS = "Attacked", "Broken", "Queries", "Seconds"
SLICE = 50
"""The rows take turns after so many examples, so that the machine's speed meets them all alike."""


def attack_of(row: str, model: Any, goal: GoalOptions) -> Any:
    """A row is a search's name, and a budget after a colon if it has one."""
    name, _, budget = row.partition(":")
    goal_function = goal_function_with(model, goal, int(budget) if budget else math.inf)
    search = PEERS[name]() if name in PEERS else SEARCH_METHODS[name](seed=0)
    return bff.WordSwapAttack(goal_function, [], bff.WordSwapTypos(), search)


def measured(attack: Any, examples: list[Example]) -> dict[str, float]:
    pairs = [(OrderedDict(example.columns), example.label) for example in examples]
    results, seconds = timed(list, attack.attack_all(pairs))
    return {
        "Attacked": sum(not isinstance(result, SkippedAttackResult) for result in results),
        "Broken": sum(isinstance(result, SuccessfulAttackResult) for result in results),
        "Queries": sum(result.num_queries for result in results),
        "Seconds": seconds,
    }


def main(args: argparse.Namespace) -> None:
    model, goal = bff.ClassifierWrapper(args.model), GoalOptions(detect=args.detect)
    source = load_source(args.file) if args.file else data_set(args, "sst2-dev")
    task = set_task(model.victim, source, goal, Selection())
    examples = [row for row in task.examples.usable[args.skip :] if task.goal.applies_to(row.label)]
    attacks = {row: attack_of(row, model, goal) for row in args.rows}
    for attack in attacks.values():
        attack.attack("a warm-up text that loads the word lists")
    totals = {row: Counter[str]() for row in attacks}
    for part in chunked(examples[: args.n], SLICE):
        for row, attack in attacks.items():
            totals[row].update(measured(attack, part))
    print(f"| Search | {' | '.join(COLUMNS)} |\n" + "|---" * 5 + "|")
    for row, total in totals.items():
        print(f"| {row} | {' | '.join(f'{total[column]:,.0f}' for column in COLUMNS)} |")


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("--model", default=DISTILBERT)
    parser.add_argument("--file", type=Path, help="a data file, in place of SST-2's dev sentences")
    parser.add_argument("--detect", nargs="+", help="guard mode; -n then counts harmful texts")
    parser.add_argument("-n", type=int, default=200)
    parser.add_argument("--skip", type=int, default=0, help="leave out so many first rows")
    rows = ["gradient:50", "deepwordbug"]
    parser.add_argument(
        "--rows", nargs="+", default=rows, help="also pruthi, or any of our searches"
    )
    main(parser.parse_args())
