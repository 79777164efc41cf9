"""Building the strict space: against the plain version, at 10 times the size, and stored.

The part `rounding` holds the filters' margins against what bfloat16 really misses.
"""

import argparse
import math
import random
import tempfile
from pathlib import Path

import numpy as np
import plain
from common import parser_for, peak_gigabytes, synonyms, texts_of, timed

from textattack_bff.space.builder import SpaceBuilder
from textattack_bff.space.edits.dictionaries import load_dictionary
from textattack_bff.space.filters import perplexity, similarity
from textattack_bff.space.filters.models import load_encoder, load_language_model
from textattack_bff.space.filters.rough_encoder import load_rough_encoder
from textattack_bff.space.filters.token_trees import Branch, Tree, TreeScorer, tokenized
from textattack_bff.space.options import SpaceOptions
from textattack_bff.text.words import SplitText, Swap, word_spans

WARM_UP = (
    "This long and rather good film tells a simple story that most people will like very much."
)


def build(args: argparse.Namespace, texts: list[str]) -> tuple[list, float, float]:
    """The spaces, the time to build them in an empty store, and the time to load them again."""
    with tempfile.TemporaryDirectory() as folder:
        builder = SpaceBuilder(SpaceOptions(synonyms(args), space_store=Path(folder) / "store"))
        builder.space({"text": WARM_UP})
        spaces, building = timed(list, builder.spaces({"text": text} for text in texts))
        _, loading = timed(list, builder.spaces({"text": text} for text in texts))
    return spaces, building, loading


def single_texts(args: argparse.Namespace, name: str) -> list[str]:
    return [text for columns in texts_of(args, name) for text in columns.values()]


def against_plain(args: argparse.Namespace, name: str) -> None:
    dictionary = load_dictionary(synonyms(args))
    texts, count = [], 0
    for text in single_texts(args, name):
        if count < args.candidates:
            texts.append(text)
            count += len(list(plain.candidates(text, dictionary)))
    spaces, fast, loading = build(args, texts)
    expected, slow = timed(lambda: [plain.decisions(text, dictionary) for text in texts])
    different = reached = 0
    for space, verdicts in zip(spaces, expected, strict=True):
        kept = {(p.start, p.end, synonym) for p in space.positions for synonym in p.replacements}
        different += len(kept ^ {candidate for candidate, each in verdicts.items() if all(each)})
        reached += sum(all(each[:2]) for each in verdicts.values())
    print(
        f"{name}: {len(texts)} texts, {count} candidates ({reached} reach the perplexity filter)\n"
        f"  plain {slow:.1f} s, ours {fast:.1f} s: {slow / fast:.1f} times faster\n"
        f"  same decision on {1 - different / count:.2%} ({different} differ)\n"
        f"  loading {1000 * loading:.1f} ms: 1/{fast / loading:,.0f} of building",
        flush=True,
    )


def report_cost(args: argparse.Namespace, title: str, texts: list[str]) -> None:
    spaces, seconds, _ = build(args, texts)
    count = sum(
        sum(space.removed.values()) + sum(len(each.replacements) for each in space.positions)
        for space in spaces
    )
    print(
        f"{title}: {seconds:.1f} s, {1000 * seconds / count:.1f} ms a candidate, "
        f"peak memory {peak_gigabytes():.2f} GB",
        flush=True,
    )


def long_text(args: argparse.Namespace, words: int) -> str:
    joined = " ".join(single_texts(args, "imdb-train")[:100])
    return joined[: word_spans(joined)[words - 1][1]]


def neighbouring_swaps(args: argparse.Namespace) -> list[list[Swap]]:
    """Runs of 40 candidates, from training reviews and phrases in turn."""
    dictionary, rng, runs = load_dictionary(synonyms(args)), random.Random(0), []
    phrases = [text for text in single_texts(args, "sst2-train") if len(text.split()) >= 15]
    for pair in zip(single_texts(args, "imdb-train"), phrases, strict=False):
        for text in pair:
            split = SplitText(text)
            swaps = [Swap(split, *candidate) for candidate in plain.candidates(text, dictionary)]
            runs.append(swaps[rng.randrange(max(1, len(swaps) - 40)) :][:40])
        if sum(map(len, runs)) >= args.candidates:
            break
    return list(filter(None, runs))


def cosine_errors(swaps: list[Swap]) -> np.ndarray:
    """Only a cosine near the threshold can be rounded across it."""
    rule = similarity.SimilarityFilter()
    exact = np.array(rule.cosines(swaps, load_encoder()))
    errors = rule.cosines(swaps, load_rough_encoder()) - exact
    return errors[abs(exact - rule.min_cosine) < 0.03]


def added_losses(scorer: TreeScorer, swaps: list[Swap]) -> np.ndarray:
    """What each swap adds at each stage, over the root of the tokens scored. Fewer go far."""
    first = swaps[len(swaps) // 2].text.window_start(swaps[len(swaps) // 2].start, 101)
    windows = [swap.window(101, first) for swap in swaps]
    trunk, *edits = tokenized(
        load_language_model()[1], [windows[0].original, *(window.swapped for window in windows)]
    )
    tree, added = Tree(trunk, [Branch(key, trunk, edit) for key, edit in enumerate(edits)]), []
    for lookahead, going_on in ((1, 40), (2, 40), (4, 10), (8, 4), (16, 2), (32, 1), (128, 1)):
        del tree.branches[going_on:]
        scorer.advance([tree], lookahead)
        for branch in tree.branches:
            stop = branch.stop(lookahead)
            added.append(tree.added_loss(branch, stop) / math.sqrt(stop - branch.fork))
    return np.array(added)


def report_rounding(args: argparse.Namespace) -> None:
    runs = neighbouring_swaps(args)
    exact, rough = (TreeScorer(load_language_model()[0], rough) for rough in (False, True))
    print(f"{sum(map(len, runs))} candidates of {len(runs)} texts", flush=True)
    for name, errors_of, margin in (
        ("cosine", cosine_errors, similarity.ROUGH_MARGIN),
        (
            "nats",
            lambda swaps: added_losses(rough, swaps) - added_losses(exact, swaps),
            perplexity.ROUGH_MARGIN,
        ),
    ):
        errors = np.concatenate([errors_of(swaps) for swaps in runs])
        print(
            f"{name}: {len(errors)} figures miss by {errors.std():.2g} (standard deviation), "
            f"and at most {abs(errors).max():.2g}; the margin is {margin}",
            flush=True,
        )


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("part", choices=["sst2-dev", "imdb-dev", "scaling", "memory", "rounding"])
    parser.add_argument("--candidates", type=int, default=2000)
    args = parser.parse_args()
    if args.part == "scaling":
        for words in (165, 1650):
            report_cost(args, f"{words} words", [long_text(args, words)])
        for count in (15, 150):
            report_cost(args, f"{count} phrases", single_texts(args, "sst2-train")[:count])
    elif args.part == "rounding":
        report_rounding(args)
    elif args.part == "memory":
        report_cost(args, "5,000 words", [long_text(args, 5000)])
    else:
        against_plain(args, args.part)


if __name__ == "__main__":
    main()
