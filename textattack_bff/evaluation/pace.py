"""Sizes the model's steps by how fast it has been."""

import time
from typing import Any

from textattack_bff.victim.base import Victim

_STEP_SECONDS = 3.0
"""Longer steps fill their batches better. Shorter ones end sooner when the run is stopped."""
_FIRST_QUOTA = 32


class Pace:
    def __init__(self, victim: Victim) -> None:
        self._victim = victim
        self._queries, self._seconds = 0, 0.0

    def answers(self, queries: list[Any]) -> Any:
        started = time.perf_counter()
        answers = self._victim.answers(queries)
        self._seconds += time.perf_counter() - started
        self._queries += len(queries)
        return answers

    def seconds_for(self, queries: float) -> float:
        return queries * self._seconds / max(1, self._queries)

    def quota(self) -> float:
        """How many queries the next step should have."""
        return _STEP_SECONDS / self.seconds_for(1) if self._seconds else _FIRST_QUOTA
