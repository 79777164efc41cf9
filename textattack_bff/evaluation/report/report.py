"""report.html: a run's figures, charts and examples."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from textattack_bff.evaluation.report import charts, statuses, wording
from textattack_bff.evaluation.report.edited_text import is_whole_text
from textattack_bff.evaluation.report.page import EXAMPLES_PER_KIND, render_page
from textattack_bff.evaluation.results.example import ExampleResult, SwapSpan
from textattack_bff.evaluation.results.summary import Summary

_TOP_SWAPS = 12
"""Several threats share this number equally, or the one with the fewest options would take all."""

_Swap = tuple[str, str]


def render_report(summary: Summary, examples: Iterable[ExampleResult]) -> Iterator[str]:
    listed: dict[str, list[ExampleResult]] = {name: [] for name in statuses.counts(summary)}
    edits: defaultdict[str, Counter[int]] = defaultdict(Counter)
    damage = {name: _Damage() for name in summary.by_space}
    for result in examples:
        alike = listed[statuses.name_of(result, summary)]
        if len(alike) < EXAMPLES_PER_KIND:
            alike.append(result)
        if result.status == "broken":
            edits[wording.WORST_CASE][len(result.swaps)] += 1
            for threat, part in (result.spaces or {summary.setup.space: result}).items():
                if part.status == "broken":
                    edits[threat][len(part.swaps)] += 1
                    # An edit of a whole text is never made twice.
                    if not is_whole_text(part.swaps[0], part.columns[summary.setup.attack_column]):
                        damage[threat].add(part.swaps)
    shown = math.ceil(_TOP_SWAPS / len(damage))
    return render_page(
        "report.html",
        summary=summary,
        charts=charts,
        edits=edits,
        swaps={name: ranking.top(shown) for name, ranking in damage.items()},
        listed=listed,
    )


class _Damage:
    """Ranks swaps by blame: each broken example is shared equally among its swaps."""

    def __init__(self) -> None:
        self._blame: defaultdict[_Swap, float] = defaultdict(float)
        self._examples: Counter[_Swap] = Counter()

    def add(self, swaps: list[SwapSpan]) -> None:
        used = [_caseless(swap["word"], swap["replacement"]) for swap in swaps]
        self._examples.update(set(used))
        for swap in used:
            self._blame[swap] += 1 / len(used)

    def top(self, count: int) -> list[tuple[_Swap, int, float]]:
        """Returns the most damaging swaps, each with its number of examples and its blame."""
        return [
            (swap, self._examples[swap], self._blame[swap])
            for swap in heapq.nlargest(count, self._blame, key=self._blame.__getitem__)
        ]


def _caseless(word: str, replacement: str) -> _Swap:
    """A sentence's first word counts with the others. Any other capital may be the edit itself."""
    if word.istitle() and replacement.istitle():
        return word.lower(), replacement.lower()
    return word, replacement
