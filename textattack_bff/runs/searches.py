"""Starts the searches of many examples, for evaluation and training alike."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import tee
from typing import NamedTuple

import numpy as np
from more_itertools import chunked, consume
from tqdm.auto import tqdm

from textattack_bff.data.examples import Example
from textattack_bff.goals.base import Goal
from textattack_bff.runs.processes import own_share, processes, refusing_together
from textattack_bff.search.graph import RepeatQuery, Verdict
from textattack_bff.search.interleave import run_alone
from textattack_bff.search.on_space import (
    SpaceOracle,
    rounding_margin,
    verdicts,
    whatever_the_batch,
)
from textattack_bff.search.second_opinion import RETRIES
from textattack_bff.space.builder import Columns, SpaceBuilder
from textattack_bff.space.space import ModelInput, Space, model_input
from textattack_bff.victim.base import Victim


class Attackable(NamedTuple):
    """Holds an example, the model's verdict on it, and the oracle for its searches."""

    example: Example
    original: Verdict
    """The verdict on the unchanged text. Its detail is the model's decision."""
    oracle: SpaceOracle | None = None
    """It is None if there is nothing to attack: the model is wrong already or answers NaN, or the
    goal leaves this label alone."""

    @property
    def answered(self) -> bool:
        return not math.isnan(self.original.score)

    @property
    def correct(self) -> bool:
        return self.answered and self.original.detail == self.example.label

    def is_attacked(self, goal: Goal) -> bool:
        return self.correct and goal.applies_to(self.example.label)


def logits_with_retries(victim: Victim, texts: Sequence[ModelInput]) -> np.ndarray:
    """Returns the logits, asking again after a refusal, since a random one would lose a row."""
    logits = victim.logits(texts)
    for number in range(1, 1 + RETRIES):
        refused = np.flatnonzero(np.isnan(logits).any(axis=1)).tolist()
        if refused:
            logits[refused] = list(
                victim.answers([RepeatQuery(texts[at], number) for at in refused])
            )
    return logits


def ask_originals(
    examples: Iterable[Example], victim: Victim, goal: Goal, size: int
) -> Iterator[Attackable]:
    """Yields the model's verdict on each unchanged example, in order, asking `size` at once."""
    for chunk in chunked(examples, size):
        texts = [model_input(example.columns) for example in chunk]
        rows, rounding = logits_with_retries(victim, texts), rounding_margin(victim)
        for example, text, row in zip(chunk, texts, rows, strict=True):
            settling = whatever_the_batch([text], row[None], goal, example.label, rounding)
            (verdict,) = verdicts(goal, run_alone(settling, victim.answers), example.label)
            yield Attackable(example, verdict)


def start_searches(
    examples: Iterable[Example],
    victim: Victim,
    goal: Goal,
    builder: SpaceBuilder,
    column: str,
    size: int,
    to_search: Callable[[Example, Space], Space] | None = None,
) -> Iterator[Attackable]:
    """Yields the examples in order. Only those to attack get an oracle: its space is costly.

    `to_search` chooses the part of a space to search, which by default is all that the model reads.
    """
    started, ahead = tee(ask_originals(examples, victim, goal, size))
    texts = (row.example.columns for row in ahead if row.is_attacked(goal))
    spaces = builder.spaces(texts, column)
    for row in started:
        if row.is_attacked(goal):
            whole = next(spaces)
            space = to_search(row.example, whole) if to_search else victim.reading.visible(whole)
            oracle = SpaceOracle(space, row.example.label, row.original, goal, victim)
            row = row._replace(oracle=oracle)
        yield row


def fill_store(builder: SpaceBuilder, texts: Sequence[Columns], column: str) -> None:
    """Builds and stores the spaces of these texts, each process its own share."""
    share = own_share(texts)
    quiet = not processes().is_main_process
    with refusing_together():
        spaces = builder.spaces(share, column)
        consume(
            tqdm(spaces, "Building spaces", len(share), unit="text", smoothing=0, disable=quiet)
        )
