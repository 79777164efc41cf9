"""What the gradient and surrogate searches compute themselves, as the text grows.

The model is a sum of random effects that never reaches the goal, and its own time is left out.
"""

import random
import time

import numpy as np

from textattack_bff.search.driver import drive
from textattack_bff.search.graph import GradientAt, Verdict
from textattack_bff.search.registry import SEARCHES
from textattack_bff.space.space import Position, Space

QUERIES = 1000
SYNONYMS = ("a", "b", "c")


def seconds_a_query(name: str, words: int) -> float:
    # As in IMDB's strict space, about two words in five can change.
    positions = tuple(Position(0, 0, "", SYNONYMS) for _ in range(words * 2 // 5))
    space = Space({"text": ""}, "text", positions, words, words // 10)
    slopes, noise = np.random.default_rng(0).standard_normal((2, len(positions) * len(SYNONYMS)))
    swaps = ((at, word) for at in range(len(positions)) for word in SYNONYMS)
    effects = dict(zip(swaps, slopes.tolist(), strict=True))
    driver = drive(SEARCHES[name], space, Verdict(False, 0), QUERIES, random.Random(0))
    seconds, reply = 0.0, None
    while True:
        started = time.process_time()
        try:
            request = driver.send(reply)
        except StopIteration:
            return seconds / QUERIES
        seconds += time.process_time() - started
        if isinstance(request, GradientAt):
            reply = slopes + noise
        else:
            reply = [Verdict(False, sum(map(effects.get, node))) for node in request]


if __name__ == "__main__":
    lengths = (160, 640, 2560)
    print("| Milliseconds a query |", *(f"{words:,} words |" for words in lengths))
    print("|---" * (len(lengths) + 1) + "|")
    for name in ("surrogate", "gradient"):
        print(f"| `{name}` |", *(f"{1e3 * seconds_a_query(name, n):.2f} |" for n in lengths))
