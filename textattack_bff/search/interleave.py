"""Advances many examples' searches at once, so that their requests share model batches."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from textattack_bff.search.graph import Asking, Result

Answer = Callable[[list[Any]], Any]
"""Gives one answer for each question, in any iterable."""


def interleave(
    tasks: Iterable[Asking[Result]],
    answer: Answer,
    width: int,
    quota: Callable[[], float] = lambda: math.inf,
    between_steps: Callable[[], None] = lambda: None,
) -> Iterator[Result]:
    """Keep up to `width` tasks going, and yield each one's result as it ends.

    A call of `answer` gets about `quota()` questions, from the oldest tasks first.
    """
    waiting = iter(tasks)
    asking: deque[tuple[Asking[Result], list[Any]]] = deque()

    def advance(task: Asking[Result], reply: Any) -> Iterator[Result]:
        between_steps()
        try:
            asking.append((task, task.send(reply)))
        except StopIteration as end:
            yield end.value

    while True:
        while len(asking) < width and sum(len(asked) for _, asked in asking) < quota():
            if (task := next(waiting, None)) is None:
                break
            yield from advance(task, None)
        if not asking:
            return
        served, questions = [], list[Any]()
        while asking and len(questions) < quota():
            served.append(asking.popleft())
            questions += served[-1][1]
        answers, unserved = iter(answer(questions) if questions else ()), list(asking)
        asking.clear()
        for task, asked in served:
            yield from advance(task, list(islice(answers, len(asked))))
        asking.extend(unserved)


def run_alone(task: Asking[Result], answer: Answer) -> Result:
    return next(interleave([task], answer, 1))
