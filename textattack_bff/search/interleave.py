"""Advances many examples' searches at once, so that their requests share model batches."""

from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import islice
from typing import Any, TypeVar

Question = TypeVar("Question")
Result = TypeVar("Result")


def interleave(
    tasks: Iterable[Generator[list[Question], Any, Result]],
    answer: Callable[[list[Question]], Any],
    width: int,
) -> Iterator[Result]:
    """Keep `width` tasks going, and yield each one's result as it ends.

    `answer` gives one answer for each question, in anything that can be sliced.
    """
    waiting = iter(tasks)
    replies: list[tuple[Generator[list[Question], Any, Result], Any]] = []
    while replies := replies + [(task, None) for task in islice(waiting, width - len(replies))]:
        asking = []
        for task, reply in replies:
            try:
                asking.append((task, task.send(reply)))
            except StopIteration as end:
                yield end.value
        questions = [question for _, asked in asking for question in asked]
        answers = answer(questions) if questions else []
        replies, first = [], 0
        for task, asked in asking:
            replies.append((task, answers[first : first + len(asked)]))
            first += len(asked)
