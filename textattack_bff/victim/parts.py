"""A victim's parts: how it reads text, what its queries cost, and its gradients."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import numpy as np

from textattack_bff.digests import digest
from textattack_bff.errors import InputError
from textattack_bff.files import Journal
from textattack_bff.search.graph import GradientQuery, Query
from textattack_bff.space.space import ModelInput, Position, Space
from textattack_bff.victim.meter import Meter


class Reading:
    """How a model reads text. This plain one serves a model that we cannot look into.

    Args:
        max_length: the number of tokens at which the model cuts a text, where that is known.
        mask_token: what a search puts in a word's place to hide the word from the model.
    """

    members_read_in_a_query = math.inf
    """Where `distinct` reads every member of a space, how many take as long as one query."""

    def __init__(self, max_length: int | None = None, mask_token: str | None = None) -> None:
        self.max_length, self.mask_token = max_length, mask_token or "[UNK]"

    def keys(self, inputs: Sequence[ModelInput]) -> list[Hashable]:
        """Returns a key for each input. Inputs with equal keys reach the model as the same one."""
        return list(inputs)

    def is_cut(self, text: ModelInput) -> bool:
        """Returns whether the model is known to read only a part of this input."""
        return False

    def visible(self, space: Space) -> Space:
        """Returns the space without the positions that the model can never read."""
        return space

    def distinct(self, space: Space) -> Space:
        """Returns the space without the edits that the model reads as another one, or as none."""
        return space

    def disturbing(self, space: Space, position: Position) -> Sequence[str]:
        """Returns the position's options that are worth asking about, the most promising first.

        It is only a guess, so no proof may rest on it.
        """
        return position.replacements


class Gradients(ABC):
    """Estimates what swaps would do to a text's margin, from one backward pass."""

    probe_columns: Sequence[str] = ("text",)
    """The names of the texts in a query that tries out whether the model has gradients."""

    @abstractmethod
    def swap_effects(self, queries: Sequence[GradientQuery]) -> list[np.ndarray]:
        """Returns for each query an estimate for every replacement at its sites.

        Raises:
            NoGradients: if this particular model turns out to give none.
        """


class NoGradients(InputError):
    """The gradient search cannot run on a model. `cause` says why."""

    def __init__(self, cause: str) -> None:
        self.cause = cause
        super().__init__(
            "the gradient search needs a Hugging Face classifier's gradients, and "
            f"{cause}; use the surrogate search instead"
        )


@dataclass
class Usage:
    """Running totals of what went through the model."""

    texts: int = 0
    tokens: int = 0
    padding: int = 0
    seconds: float = 0.0


class ServedFacts(TypedDict):
    """What a run's summary says about a server."""

    api: str
    url: str
    served_model: str | None
    answers: int
    texts_sent: int
    bounded_scores: int
    blocked: int
    refusals: int


class Facts(TypedDict, total=False):
    """What a run's summary says about its queries, for the kinds of model that it applies to."""

    refusals: int
    served: ServedFacts


class Account:
    """What a model's queries cost, and where its answers are kept. This plain one keeps none."""

    connections = 0
    """How many requests a served model takes at once. It is 0 for any other model."""

    def __init__(self) -> None:
        self.meter, self.usage = Meter(), Usage()

    def charge_to(self, meter: Meter) -> None:
        """Counts every later query on this meter before it is sent."""
        self.meter = meter

    def keep_answers_in(self, folder: Path | None) -> None:
        """Keeps answers that cost money in this folder, so that none is asked for twice."""

    def expect(self, queries: Sequence[Query]) -> None:
        """Lets a served model start on queries that will soon be passed to `Victim.answers`."""

    def facts(self) -> Facts:
        """Returns what a run's summary should say about this kind of model."""
        return {}


class RefusalAccount(Account):
    """The account of a model that may refuse a text. It counts each refused text once.

    Args:
        kind: a part of the name of the journal that lists those texts in a run's folder.
    """

    def __init__(self, kind: str) -> None:
        super().__init__()
        self._kind, self._refused = kind, Journal()

    def keep_answers_in(self, folder: Path | None) -> None:
        """Keeps only which texts were refused, so that their count covers the whole run."""
        self._refused = Journal(folder, f"refusals-{self._kind}")

    def count_refusals(self, texts: Iterable[ModelInput]) -> None:
        keys = (digest(text)[:20] for text in texts)
        self._refused.add({key: True for key in keys if key not in self._refused})

    def facts(self) -> Facts:
        self._refused.read_others()
        return {"refusals": len(self._refused)}
