"""Measures the repair of misspelled words with no model: every option of a word, and clean text.

    python benchmarks/repair.py --data FOLDER

An attack takes a word's worst edit, so "safe words", which have no wrongly read option, matters
more than the share of options. The rows are ones that no published figure of a model uses.
"""

import random
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

import regex
from common import parser_for, texts_of

from textattack_bff.defences.normalize import normalize_text
from textattack_bff.defences.repair.repairer import Repairer
from textattack_bff.space.builder import SpaceBuilder
from textattack_bff.space.options import SpaceOptions

Edits = tuple[str, list[tuple[str, str]]]

FIRST_ROW = 300
WORD = regex.compile(r"\w+")


def words_of(text: str) -> list[str]:
    """Returns the words alone: a mark that was put beside one is punctuation, and may stay."""
    return WORD.findall(text.lower().replace("_", " "))


def edited_words(space_name: str, texts: Sequence[str], options_a_word: int) -> Iterator[Edits]:
    """Yields, for three words of each text, the text and that word's edits with their kinds."""
    builder, rng = SpaceBuilder(SpaceOptions(space=space_name)), random.Random(0)
    for text in texts:
        positions = builder.space({"text": text}).positions
        words = [position for position in positions if position.word.strip()]
        for position in rng.sample(words, min(3, len(words))):
            options = list(position.replacements)
            before, after = text[: position.start], text[position.end :]
            yield (
                text,
                [
                    (before + option + after, builder.kind_of(position, option))
                    for option in rng.sample(options, min(options_a_word, len(options)))
                ],
            )


def measure_edits(repairer: Repairer, words: Iterator[Edits], most: int, show: bool) -> None:
    tried, first, among = Counter[str](), Counter[str](), Counter[str]()
    safe = []
    for text, edits in words:
        # What the repair changes in the unedited text is counted under clean text.
        meant = [words_of(text), words_of(repairer.readings(normalize_text(text))[0])]
        verdicts = []
        for edited, kind in edits:
            readings = repairer.readings(normalize_text(edited), most)
            right = [words_of(reading) in meant for reading in readings]
            verdicts.append((right[0], any(right)))
            tried.update([kind, "all"])
            first.update([kind, "all"] * right[0])
            among.update([kind, "all"] * any(right))
            if show and not right[0]:
                print("   ", any(right), differences(text, edited), differences(text, readings[0]))
        safe.append([all(column) for column in zip(*verdicts, strict=True)])
    for kind, count in tried.most_common():
        print(f"  {kind:28} {count:6} {first[kind] / count:7.1%} {among[kind] / count:7.1%}")
    shares = [sum(column) / len(safe) for column in zip(*safe, strict=True)]
    print(f"  {'safe words':28} {len(safe):6} {shares[0]:7.1%} {shares[1]:7.1%}")


def measure_clean(repairer: Repairer, texts: Sequence[str], most: int, show: bool) -> None:
    cleaned = list(map(normalize_text, texts))
    started = time.process_time()
    all_readings = [repairer.readings(text, most) for text in cleaned]
    seconds = time.process_time() - started
    words = sum(len(words_of(text)) for text in cleaned)
    changes = [
        change
        for text, readings in zip(cleaned, all_readings, strict=True)
        for change in differences(text, readings[0])
    ]
    print(
        f"  {len(changes) / words:.2%} of {words:,} words changed; "
        f"{sum(map(len, all_readings)) / len(texts):.2f} readings a text; "
        f"{1e6 * seconds / words:.1f} µs a word"
    )
    if show:
        print("   ", "; ".join(changes))


def differences(text: str, changed: str) -> list[str]:
    old, new = text.split(), changed.split()
    return [
        f"{' '.join(old[start:end])} > {' '.join(new[new_start:new_end])}"
        for kind, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes()
        if kind != "equal"
    ]


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--spaces", nargs="*", default=["typos", "disguise", "characters", "mixed"])
    parser.add_argument("--clean", nargs="*", default=["sst2-dev", "imdb-train", "boolq-dev"])
    parser.add_argument("-n", type=int, default=100, help="texts of each data set")
    parser.add_argument("--options", type=int, default=10_000, help="the most options of a word")
    parser.add_argument("--most", type=int, default=4, help="readings of a text")
    parser.add_argument("--show", action="store_true", help="print what is read wrongly")
    args = parser.parse_args()

    def texts(name: str) -> list[str]:
        rows = texts_of(args, name)[FIRST_ROW : FIRST_ROW + args.n]
        return [max(columns.values(), key=len) for columns in rows]

    repairer = Repairer()
    for name in args.spaces:
        print(f"{name}: options, read rightly at first, and within {args.most} readings")
        words = edited_words(name, texts("sst2-dev"), args.options)
        measure_edits(repairer, words, args.most, args.show)
    for name in args.clean:
        print(f"{name}, unedited")
        measure_clean(repairer, texts(name), args.most, args.show)


if __name__ == "__main__":
    main()
