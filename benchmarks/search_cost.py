"""What the gradient and surrogate searches compute themselves, as the text grows.

The model is a sum of random effects that never reaches the goal, and its own time is left out.
"""

import random
import time
from typing import Any

import numpy as np

from textattack_bff.search.driver import drive
from textattack_bff.search.graph import Asking, GradientAt, Verdict
from textattack_bff.search.interleave import run_alone
from textattack_bff.search.registry import SEARCHES
from textattack_bff.space.space import Node, Position, Space

QUERIES = 1000
SYNONYMS = ("a", "b", "c")


class AddingOracle:
    """Passes its questions on as they are."""

    tolerance, labels_only = 0.0, False

    def verdicts(self, nodes: list[Node]) -> Asking[list[Verdict]]:
        return (yield nodes)

    def effects(self, node: Node) -> Asking[np.ndarray]:
        return (yield [GradientAt(node)])[0]

    def ask_again(self, node: Node, times: int) -> Asking[list[Verdict]]:
        return (yield [node] * times)


def seconds_a_query(name: str, words: int) -> float:
    # As in IMDB's strict space, about two words in five can change.
    positions = tuple(Position(0, 0, "", SYNONYMS) for _ in range(words * 2 // 5))
    space = Space({"text": ""}, "text", positions, words, words // 10)
    slopes, noise = np.random.default_rng(0).standard_normal((2, len(positions) * len(SYNONYMS)))
    swaps = ((at, word) for at in range(len(positions)) for word in SYNONYMS)
    effects = dict(zip(swaps, slopes.tolist(), strict=True))
    in_model = 0.0

    def answer(questions: list[Any]) -> list[Any]:
        nonlocal in_model
        in_model -= time.process_time()
        answers = [
            slopes + noise
            if isinstance(each, GradientAt)
            else Verdict(False, sum(map(effects.get, each)))
            for each in questions
        ]
        in_model += time.process_time()
        return answers

    started = time.process_time()
    root, rng = Verdict(False, 0), random.Random(0)
    run_alone(drive(SEARCHES[name], space, AddingOracle(), root, QUERIES, rng), answer)
    return (time.process_time() - started - in_model) / QUERIES


if __name__ == "__main__":
    lengths = (160, 640, 2560)
    print("| Milliseconds a query |", *(f"{words:,} words |" for words in lengths))
    print("|---" * (len(lengths) + 1) + "|")
    for name in ("surrogate", "gradient"):
        print(f"| `{name}` |", *(f"{1e3 * seconds_a_query(name, n):.2f} |" for n in lengths))
