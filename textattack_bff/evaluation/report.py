"""report.html: one file, with no script and no outside resource."""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from importlib import resources
from itertools import cycle
from typing import Any

import jinja2

from textattack_bff.evaluation import wording
from textattack_bff.evaluation.records import Record, text_pieces
from textattack_bff.evaluation.untested import CAUSES

EXAMPLES_PER_STATUS = 2000
_TOP_SWAPS = 15
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7f3c8d", "#666")
_DASHES = ("", "6 3", "2 3")


def render_report(
    summary: dict[str, Any], records: Callable[[], Iterable[Record]]
) -> Iterator[str]:
    source = resources.files("textattack_bff") / "resources" / "report.html"
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["percent"] = wording.percent
    return environment.from_string(source.read_text(encoding="utf-8")).generate(
        summary=summary,
        wording=wording,
        causes=CAUSES,
        marked=wording.shows_marks(summary),
        chart=_chart(summary),
        swaps=_damaging_swaps(records()),
        examples=_listed(records()),
        pieces=text_pieces,
        limit=EXAMPLES_PER_STATUS,
    )


def _chart(summary: dict[str, Any]) -> dict[str, Any]:
    """Success against budget, on a logarithmic axis, with both axes from 0 to 1."""
    budget = summary["query_budget"]

    def across(queries: int) -> float:
        return math.log(queries) / math.log(max(2, budget))

    ran = [(name, each) for name, each in summary["attacks"].items() if each["attacked"]]
    lines = [
        {
            "name": name,
            "colour": colour,
            "dash": dash,
            "points": [(across(int(q)), rate) for q, rate in each["success_by_budget"].items()],
        }
        for (name, each), colour, dash in zip(ran, cycle(_COLOURS), cycle(_DASHES))
    ]
    ticks = [10**power for power in range(9) if 10**power <= budget / 2] + [budget]
    return {"lines": lines, "ticks": [(across(tick), tick) for tick in ticks]}


def _damaging_swaps(records: Iterable[Record]) -> list[dict[str, Any]]:
    """Ranked by blame: each broken example is shared equally among its swaps."""
    blame: dict[tuple[str, str], float] = {}
    uses: Counter[tuple[str, str]] = Counter()
    for record in records:
        pairs = [(swap["word"].lower(), swap["replacement"].lower()) for swap in record["swaps"]]
        uses.update(set(pairs))
        for pair in pairs:
            blame[pair] = blame.get(pair, 0) + 1 / len(pairs)
    return [
        {"word": pair[0], "replacement": pair[1], "blame": blame[pair], "examples": uses[pair]}
        for pair in heapq.nlargest(_TOP_SWAPS, blame, key=blame.__getitem__)
    ]


def _listed(records: Iterable[Record]) -> Iterator[Record]:
    shown: Counter[str] = Counter()
    for record in records:
        shown[record["status"]] += 1
        if shown[record["status"]] <= EXAMPLES_PER_STATUS:
            yield record
