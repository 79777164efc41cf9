"""Runs searches side by side, in steps that are sized by the model's speed and by its cap."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from statistics import fmean
from typing import Any

from textattack_bff.search.graph import Asking, Result
from textattack_bff.search.interleave import interleave
from textattack_bff.victim.base import Victim


def searches_at_once(texts: Iterable[Mapping[str, str]], connections: int = 0) -> int:
    """Returns enough to fill batches. Short texts need more. A kill loses those in flight."""
    if connections:
        # A search's first requests are a text or two, and each connection needs some waiting.
        return max(128, 8 * connections)
    # A model that runs on a GPU has imported torch.
    if (torch := sys.modules.get("torch")) and torch.cuda.is_available():
        return 256
    characters = fmean(sum(map(len, columns.values())) + 1 for columns in texts)
    return max(16, min(128, round(12_000 / characters)))


_STEP_SECONDS = 4.0
"""Longer steps fill their batches better. Shorter ones show results, and heed a stop, sooner."""
_LEAST_QUOTA = 16
_QUERIES_TO_FINISH = 64
"""Under a cap, a search is started only for every so many queries left, so that some end."""


class Scheduler:
    """Gives `interleave` steps of a few seconds each, and learns how fast the model is."""

    def __init__(self, victim: Victim) -> None:
        self._victim = victim
        self._queries, self._model_seconds = 0, 0.0
        self._least_quota = max(_LEAST_QUOTA, 4 * victim.account.connections)
        self._quota: float = self._least_quota
        self._last_answered = time.perf_counter()

    def width(self, texts: Iterable[Mapping[str, str]]) -> int:
        """How many searches run side by side."""
        wanted = searches_at_once(texts, self._victim.account.connections)
        return int(min(wanted, 1 + self._victim.account.meter.left / _QUERIES_TO_FINISH))

    def run(
        self, tasks: Iterable[Asking[Result]], width: int, between_steps: Callable[[], None]
    ) -> Iterator[Result]:
        """Yields each task's result as it ends."""
        announcing = map(self._announcing, tasks)
        return interleave(announcing, self._answers, width, self.quota, between_steps)

    def _announcing(self, task: Asking[Result]) -> Asking[Result]:
        """Lets a served model start on the task's queries without waiting for a step."""
        reply = None
        while True:
            try:
                queries = task.send(reply)
            except StopIteration as end:
                result: Result = end.value
                return result
            self._victim.account.expect(queries)
            reply = yield queries

    def _answers(self, queries: list[Any]) -> Iterator[Any]:
        started = time.perf_counter()
        for number, answer in enumerate(self._victim.answers(queries), 1):
            self._model_seconds += time.perf_counter() - started
            self._queries += 1
            if number == len(queries):
                self._end_step(number)
            yield answer
            started = time.perf_counter()

    def _end_step(self, queries: int) -> None:
        # The whole step, since the filters can take longer than the model.
        now = time.perf_counter()
        fitting = queries * _STEP_SECONDS / max(now - self._last_answered, 1e-6)
        self._quota = max(self._least_quota, min(fitting, 2 * self._quota, 2**16))
        self._last_answered = now

    def seconds_for(self, queries: float) -> float:
        """Estimates how long the model takes for so many queries."""
        return queries * self._model_seconds / max(1, self._queries)

    def quota(self) -> float:
        """How many queries the next step should have. A step that would pass a cap is not sent."""
        return min(self._quota, 1 + self._victim.account.meter.left / 2)
