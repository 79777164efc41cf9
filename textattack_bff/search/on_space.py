"""Joins the driver to a stored space and to a victim's logits."""

import random
from collections.abc import Generator, Sequence
from typing import Any, NamedTuple

import numpy as np

from textattack_bff.search.driver import Outcome, drive
from textattack_bff.search.graph import GradientAt, Search, Verdict
from textattack_bff.space.space import ROOT, ModelInput, Node, Site, Space, model_input


class GradientQuery(NamedTuple):
    """What each site's options add to the label's margin, to first order, at these columns."""

    columns: dict[str, str]
    sites: Sequence[Site]
    label: int


Query = ModelInput | GradientQuery


def margins(logits: np.ndarray, label: int) -> np.ndarray:
    """How far a class's logit lies above the best of the others.

    With two classes this is the class's log-odds. Unlike a probability it never saturates, and
    scaling the logits leaves its order as it is, with any number of classes.
    """
    lead: np.ndarray = logits[:, label] - np.delete(logits, label, axis=1).max(axis=1)
    return lead


def verdicts(logits: np.ndarray, label: int) -> list[Verdict]:
    """For an untargeted attack. A verdict's detail is the predicted class."""
    rows = zip(logits.argmax(axis=1).tolist(), margins(logits, label).tolist(), strict=True)
    return [Verdict(predicted != label, margin, predicted) for predicted, margin in rows]


class Target:
    """One example under attack by one set of weights. Its searches share the model's answers."""

    def __init__(self, space: Space, label: int, root: Verdict, mask_token: str) -> None:
        self.space = space
        self._label = label
        self._mask_token = mask_token
        self._known: dict[Node, Verdict] = {ROOT: root}

    def attack(
        self, search: Search, budget: float, rng: random.Random, undo: bool = True
    ) -> Generator[list[Query], Any, Outcome]:
        """Yields queries for `Victim.answers`, and receives what it returns."""
        driver = drive(search, self.space, self._known[ROOT], budget, rng, undo)
        try:
            request = next(driver)
            while True:
                if isinstance(request, GradientAt):
                    (effects,) = yield [
                        GradientQuery(*self.space.locate(request.node), self._label)
                    ]
                    request = driver.send(effects)
                    continue
                if unknown := [node for node in request if node not in self._known]:
                    rendered = (self.space.render(node, self._mask_token) for node in unknown)
                    logits = np.asarray((yield [model_input(columns) for columns in rendered]))
                    self._known.update(zip(unknown, verdicts(logits, self._label), strict=True))
                request = driver.send([self._known[node] for node in request])
        except StopIteration as end:
            outcome: Outcome = end.value
            return outcome
