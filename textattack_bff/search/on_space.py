"""Joins the driver to a space, a goal and a victim's logits."""

import hashlib
import math
import random
from collections import Counter
from collections.abc import Hashable, MutableMapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

import numpy as np

from textattack_bff.goals.base import Goal
from textattack_bff.search.driver import ENDLESS, GRADIENT_COST, Outcome, Patience, drive
from textattack_bff.search.graph import (
    Asking,
    GradientAt,
    GradientQuery,
    Graph,
    Probe,
    RepeatQuery,
    Search,
    TextQuery,
    Verdict,
)
from textattack_bff.space.space import ROOT, ModelInput, Node, model_input

TOO_LONG = np.uint64(0x7FF8_0000_0000_0000 + 413).view(np.float64)
"""The NaN that fills the logits of a text which a server refused for its length.

Only its bits tell it from other NaNs. So any wrapper passes it on, and code that does not ask
`is_too_long` sees a text with no answer.
"""


class Reading(Protocol):
    """The part of a victim that tells which texts reach the model alike."""

    @property
    def mask_token(self) -> str: ...

    def keys(self, inputs: Sequence[ModelInput]) -> list[Hashable]: ...


class ModelTraits(Protocol):
    """The part of a victim that an oracle reads. Its answers come through `interleave`."""

    @property
    def reading(self) -> Reading: ...

    @property
    def tolerance(self) -> float: ...

    @property
    def labels_only(self) -> bool: ...


class TextGraph(Graph, Protocol):
    def render(self, node: Node, mask: str = ...) -> dict[str, str]: ...


def is_too_long(logits: np.ndarray) -> np.ndarray:
    """Returns for each row whether a server refused its text for its length."""
    bits = logits.astype(np.float64).view(np.uint64)
    return np.asarray((bits == TOO_LONG.view(np.uint64)).all(axis=1))


def verdicts(goal: Goal, logits: np.ndarray, label: int) -> list[Verdict]:
    """Returns a verdict on each row, with the decision as its detail. A NaN row scores NaN."""
    parts = goal.reached(logits, label), goal.margins(logits, label), goal.decisions(logits)
    return [
        Verdict(reached and not math.isnan(margin), margin, decision)
        for reached, margin, decision in zip(*(part.tolist() for part in parts), strict=True)
    ]


@dataclass
class KnownAnswers:
    """What a model has said about one example's texts, under hashes of what it read.

    A search is a function of its seed and its answers, so with these it can be run again, and
    further, without asking anything twice. Journals store it as JSON, under these field names.
    """

    verdicts: MutableMapping[str, Sequence[Any]] = field(default_factory=dict)
    gradients: dict[str, list[float]] = field(default_factory=dict)
    repeats: dict[str, list[Sequence[Any]]] = field(default_factory=dict)
    """The further verdicts on each text that was asked about again, in their order."""
    sample: list[Any] = field(default_factory=list)
    """The last edited text that got an answer, and its score. A restart checks the model by it."""

    @property
    def queries(self) -> int:
        repeats = sum(map(len, self.repeats.values()))
        return len(self.verdicts) + repeats + GRADIENT_COST * len(self.gradients)


class SpaceOracle:
    """Answers the driver's questions about one example under attack by one set of weights."""

    def __init__(
        self,
        space: TextGraph,
        label: int,
        root: Verdict,
        goal: Goal,
        model: ModelTraits,
        known: KnownAnswers | None = None,
    ) -> None:
        self.space = space
        self._repeats_used = Counter[str]()
        self._label, self._root, self._goal, self._model = label, root, goal, model
        self._known = KnownAnswers() if known is None else known
        self._known.verdicts.setdefault(self._keys([self._text(ROOT)])[0], root)

    @property
    def tolerance(self) -> float:
        return self._model.tolerance

    @property
    def labels_only(self) -> bool:
        return self._model.labels_only

    def attack(
        self,
        search: Search,
        budget: float,
        rng: random.Random,
        final: bool = True,
        patience: Patience = ENDLESS,
        confirmations: int = 1,
    ) -> Asking[Outcome]:
        """Yields queries for `Victim.answers`, and receives what it returns."""
        return drive(
            search, self.space, self, self._root, budget, rng, final, patience, confirmations
        )

    def verdicts(self, nodes: Sequence[Node | Probe]) -> Asking[list[Verdict]]:
        texts, known = [self._text(node) for node in nodes], self._known.verdicts
        keys = self._keys(texts)
        if unknown := {key: t for key, t in zip(keys, texts, strict=True) if key not in known}:
            answers = yield from self._ask(list(unknown.values()))
            known.update(zip(unknown, answers, strict=True))
            for text, verdict in zip(unknown.values(), answers, strict=True):
                if verdict is not self._root and not math.isnan(verdict.score):
                    self._known.sample[:] = text, verdict.score
        return [Verdict(*known[key]) for key in keys]

    def effects(self, request: GradientAt) -> Asking[Any]:
        columns, sites = request.located(self.space)
        key, known = _short_hash((columns, sites)), self._known.gradients
        if key not in known:
            margin = partial(self._goal.margins, label=self._label)
            (effects,) = yield [GradientQuery(columns, sites, margin)]
            known[key] = effects.tolist()
        return np.array(known[key])

    def ask_again(self, node: Node, times: int) -> Asking[list[Verdict]]:
        text = self._text(node)
        (key,) = self._keys([text])
        known, start = self._known.repeats.setdefault(key, []), self._repeats_used[key]
        self._repeats_used[key] = end = start + times
        if numbers := range(len(known) + 1, end + 1):
            known += yield from self._ask([RepeatQuery(text, number) for number in numbers])
        return [Verdict(*fields) for fields in known[start:end]]

    def _text(self, node: Node | Probe) -> ModelInput:
        if isinstance(node, Probe):
            return model_input(dict(node.columns))
        return model_input(self.space.render(node, self._model.reading.mask_token))

    def _keys(self, texts: list[ModelInput]) -> list[str]:
        return [_short_hash(key) for key in self._model.reading.keys(texts)]

    def _ask(self, texts: list[TextQuery]) -> Asking[list[Verdict]]:
        """A text that is refused for its length fools nobody, and gets the original's verdict."""
        logits = np.asarray((yield texts))
        answers = zip(verdicts(self._goal, logits, self._label), is_too_long(logits), strict=True)
        return [self._root if too_long else verdict for verdict, too_long in answers]


def _short_hash(value: object) -> str:
    return hashlib.blake2b(repr(value).encode(), digest_size=10).hexdigest()
