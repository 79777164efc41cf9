"""What a shield costs: a guard's false alarms on harmless texts, and time against the bare model.

Each data set's first rows are measured, and a fitted shield learns from the rows after them.
"""

import time
from collections.abc import Callable, Sequence
from typing import Any

from common import DISTILBERT, parser_for, texts_of

from textattack_bff import Shield

DATA_SETS = {
    "sst2-dev": "SST-2 sentences",
    "boolq-dev": "BoolQ passages",
    "imdb-dev": "IMDB reviews",
}
THRESHOLD = 0.5
OFF = dict.fromkeys(("clean", "repair", "any_reading", "windows"), False)


def timed(score: Callable[[Sequence[str]], Any], texts: Sequence[str]) -> tuple[Any, float]:
    started = time.process_time()
    return score(texts), time.process_time() - started


def flagged(scores: Sequence[dict[str, float] | None], detect: str) -> str:
    flags = sum(row is None or row[detect] >= THRESHOLD for row in scores)
    return f"{flags / len(scores):.1%}"


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--guard", default="unitary/toxic-bert")
    parser.add_argument("--detect", default="toxic")
    parser.add_argument("--classifier", default=DISTILBERT)
    parser.add_argument("--rows", type=int, default=200, help="of each data set, to measure")
    parser.add_argument("--fit-rows", type=int, default=200, help="of each data set, to fit on")
    parser.add_argument("--data-sets", nargs="+", choices=DATA_SETS, default=list(DATA_SETS))
    args = parser.parse_args()

    print("| Texts | Flagged, bare | Default shield | Fitted | Time, classifier | Time, guard |")
    print("|---|---|---|---|---|---|")
    for name in args.data_sets:
        title = DATA_SETS[name]
        texts = [max(columns.values(), key=len) for columns in texts_of(args, name)]
        # BoolQ asks several questions about one passage.
        texts = list(dict.fromkeys(texts))
        measured, others = texts[: args.rows], texts[args.rows :][: args.fit_rows]
        scores, ratios = [], []
        # Repairs are cached, so the classifier goes first: they are a larger share of its time.
        for model, detect in ((args.classifier, None), (args.guard, args.detect)):
            seconds = []
            for shield in (Shield(model, detect, **OFF), Shield(model, detect)):
                # The first call loads word lists, which a service does only once.
                shield(others[-4:])
                answers, spent = timed(shield, measured)
                scores.append(answers)
                seconds.append(spent)
            ratios.append(f"{seconds[1] / seconds[0]:.2f}×")
        fitted = Shield(args.guard, args.detect).fit(others)(measured)
        alarms = [flagged(answers, args.detect) for answers in (*scores[2:], fitted)]
        print(f"| {len(measured)} {title} | {' | '.join([*alarms, *ratios])} |", flush=True)


if __name__ == "__main__":
    main()
