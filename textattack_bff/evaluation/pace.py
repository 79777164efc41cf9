"""Sizes a run's steps by how fast it has been."""

import time
from typing import Any

from textattack_bff.victim.base import Victim

_STEP_SECONDS = 4.0
"""Longer steps fill their batches better. Shorter ones show results, and heed a stop, sooner."""
_LEAST_QUOTA = 16


class Pace:
    def __init__(self, victim: Victim) -> None:
        self._victim = victim
        self._queries, self._model_seconds = 0, 0.0
        self._quota: float = _LEAST_QUOTA
        self._last_answered = time.perf_counter()

    def answers(self, queries: list[Any]) -> Any:
        started = time.perf_counter()
        answers = self._victim.answers(queries)
        now = time.perf_counter()
        self._model_seconds += now - started
        self._queries += len(queries)
        # The whole step, since the filters can take longer than the model.
        fitting = len(queries) * _STEP_SECONDS / max(now - self._last_answered, 1e-6)
        self._quota = max(_LEAST_QUOTA, min(fitting, 2 * self._quota, 2**16))
        self._last_answered = now
        return answers

    def seconds_for(self, queries: float) -> float:
        """In the model."""
        return queries * self._model_seconds / max(1, self._queries)

    def quota(self) -> float:
        """How many queries the next step should have."""
        return self._quota
