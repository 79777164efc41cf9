"""How many swaps of each space are grammatical and keep the meaning.

draw   writes a shuffled sheet of swaps to label, which does not show their space, and its key.
score  gives the figures from a key whose `votes` say how many of three labellings found it valid.
time   compares the time to build the two spaces.
"""

import argparse
import random
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from common import data_set, parser_for, synonyms, texts_of, timed
from more_itertools import consume

from textattack_bff.evaluation.summary import interval
from textattack_bff.space.builder import SpaceBuilder, choose_column
from textattack_bff.space.natural.sentences import in_sentence
from textattack_bff.space.options import SPACE_NAMES, SpaceOptions
from textattack_bff.space.words import SplitText, Swap

LABELS = Path(__file__).parent / "labels"
TEST_ROWS = {"sst2-dev": range(100), "imdb-dev": range(50, 100), "boolq-dev": range(50, 100)}
SWAP = ["data_set", "row", "start", "word", "replacement"]


def longest_column(texts: list[dict[str, str]]) -> str:
    return choose_column({name: sum(len(each[name]) for each in texts) for name in texts[0]}, None)


def builder_for(args: argparse.Namespace, space: str, store: Path | None = None) -> SpaceBuilder:
    return SpaceBuilder(SpaceOptions(synonyms=synonyms(args), space=space, space_store=store))


def swaps_of(args: argparse.Namespace, table: pd.DataFrame) -> Iterator[Swap]:
    texts = {name: texts_of(args, name) for name in table.data_set.unique()}
    columns = {name: longest_column(each) for name, each in texts.items()}
    split = cache(SplitText)
    for name, row, start, word, replacement in table[SWAP].itertuples(index=False):
        swap = Swap(split(texts[name][row][columns[name]]), start, start + len(word), replacement)
        if swap.word != word:
            raise SystemExit(f"the labels are for other rows than this {name} has")
        yield swap


def draw(args: argparse.Namespace) -> None:
    rng, drawn = random.Random(0), []
    for name, rows in TEST_ROWS.items():
        every = texts_of(args, name)
        texts, column = [every[row] for row in rows], longest_column(every)
        for space in SPACE_NAMES:
            swaps = [
                (name, row, at.start, at.word, replacement)
                for row, each in zip(
                    rows, builder_for(args, space).spaces(texts, column), strict=True
                )
                for at in each.positions
                for replacement in at.synonyms
            ]
            drawn += [(*each, space, len(swaps)) for each in rng.sample(swaps, args.swaps)]
    rng.shuffle(drawn)
    key = pd.DataFrame(drawn, columns=[*SWAP, "space", "drawn_from"])
    args.output_dir.mkdir(parents=True, exist_ok=True)
    key.assign(votes="").to_csv(args.output_dir / "key.csv", index_label="id")
    with (args.output_dir / "sheet.txt").open("w", encoding="utf-8") as sheet:
        for number, swap in enumerate(swaps_of(args, key)):
            before, word, after = in_sentence(swap)
            line = " ".join(f"{before}[{word} => {swap.replacement}]{after}".split())
            print(number, line, sep="\t", file=sheet)


def kept(table: pd.DataFrame) -> float:
    """Natural's valid swaps over strict's, with the data sets weighing the same in strict."""
    groups = table.groupby(["space", "data_set"])
    sizes = groups.drawn_from.first()
    valid = groups.valid.mean() * sizes
    return float((valid["natural"] / sizes["strict"]).sum() / (valid / sizes)["strict"].sum())


def pairs(table: pd.DataFrame) -> pd.Series:
    return (table.word + " " + table.replacement).str.lower()


def score(args: argparse.Namespace) -> None:
    table = pd.read_csv(args.labels or LABELS / "test.csv", keep_default_na=False)
    table["valid"] = table.votes >= 2
    print("| Data set | Valid in strict | Valid in natural | Swaps kept | Valid swaps kept |")
    print("|---" * 5 + "|")
    for name, part in [*table.groupby("data_set"), ("all", table)]:
        cells = []
        for space in SPACE_NAMES:
            valid = part.valid[part.space == space]
            low, high = interval(int(valid.sum()), len(valid))
            cells.append(f"{valid.mean():.1%} of {len(valid)} ({low:.0%} to {high:.0%})")
        groups = part.groupby(["space", "data_set"])
        resampled = [kept(groups.sample(frac=1, replace=True, random_state=n)) for n in range(400)]
        low, high = np.quantile(resampled, [0.025, 0.975])
        cells += [
            f"{kept(part.assign(valid=1)):.0%}",
            f"{kept(part):.0%} ({low:.0%} to {high:.0%})",
        ]
        print(f"| {name} |", " | ".join(cells), "|")
    natural = table[table.space == "natural"]
    seen = pairs(natural).isin(pairs(pd.read_csv(LABELS / "tuning.csv", keep_default_na=False)))
    new = natural.valid[~seen]
    print(f"All three labellings agree on {table.votes.isin([0, 3]).mean():.1%} of the swaps.")
    print(f"By one labelling alone, {natural.votes.mean() / 3:.1%} of natural is valid.")
    print(f"Of its {len(new)} swaps whose pair has no tuning label, {new.mean():.1%} are valid.")


def time_building(args: argparse.Namespace) -> None:
    for name, count in {"sst2-dev": 20, "imdb-dev": 6}.items():
        warm_up, *texts = data_set(args, name).first_texts(count + 1)
        with tempfile.TemporaryDirectory() as folder:
            strict, natural = (builder_for(args, s, Path(folder) / "store") for s in SPACE_NAMES)
            natural.space({"text": next(iter(warm_up.values()))[:200]})
            # The natural space is built from the strict one, which the first call has stored.
            (_, first), (_, more) = (timed(consume, b.spaces(texts)) for b in (strict, natural))
        print(f"{count} of {name}: strict {first:.1f} s, natural {1 + more / first:.2f} times that")


def main() -> None:
    parts = {"draw": draw, "score": score, "time": time_building}
    parser = parser_for(__doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("part", choices=parts)
    parser.add_argument("--swaps", type=int, default=250, help="from each space and data set")
    parser.add_argument("--labels", type=Path, help="by default, the file in benchmarks/labels")
    args = parser.parse_args()
    parts[args.part](args)


if __name__ == "__main__":
    main()
