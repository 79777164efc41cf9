"""The model under attack, as the searches see it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

import numpy as np
from more_itertools import chunked, map_reduce

from textattack_bff.defences.flags import SMALLEST_PROBABILITY
from textattack_bff.devices import is_placed
from textattack_bff.digests import digest
from textattack_bff.errors import InputError
from textattack_bff.goals.choice import Classes
from textattack_bff.search.driver import GRADIENT_COST
from textattack_bff.search.graph import AloneQuery, GradientQuery, Query, RoughQuery, text_of
from textattack_bff.space.space import ModelInput, Site
from textattack_bff.victim.parts import Account, Gradients, NoGradients, Reading
from textattack_bff.victim.probes import PROBE_TEXTS
from textattack_bff.victim.rounding import FULL_PRECISION

if TYPE_CHECKING:
    import torch


class DefenceIdentity(TypedDict):
    """What stands in front of a model, as a run's identity and summary record it."""

    normalize: bool
    normalize_version: int | None
    shield: str | None
    """A hash of the shield's settings."""


class Victim(ABC):
    """A model's answers and its identity. A subclass needs only `_logits`.

    All else is in three parts: `reading`, `account` and `gradients`.

    Args:
        name: what reports call the model.
    """

    reading = Reading()
    """How the model reads text."""
    label_names: Sequence[str] | None = None
    """The names of the classes in order, where the model has any."""
    multi_label = False
    """Whether each class has a sigmoid of its own. Otherwise they share a softmax."""
    labels_only = False
    """Whether every answer so far was a label or a vote, which shows no gradual change."""
    positional_scores = False
    """Whether the columns come unnamed from a user's code, so that nothing vouches for them."""
    guessed_order = False
    """Whether the classes came by name in no fixed order, and were sorted by name."""
    module: "torch.nn.Module | None" = None
    movable = True
    """False where something else, such as a pipeline, decides the module's device."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.account = Account()
        """What the model's queries cost, and where its answers are kept."""

    def logits(self, inputs: Sequence[ModelInput]) -> np.ndarray:
        """Returns one row of float64 for each input, with a column for each class.

        A row is finite, or all NaN where the model gave no answer.
        """
        self._charge(len(inputs))
        logits = self._logits(inputs)
        return logits if np.isfinite(logits).all() else _mended(logits, self.multi_label)

    @abstractmethod
    def _logits(self, inputs: Sequence[ModelInput]) -> np.ndarray: ...

    def _charge(self, texts: int) -> None:
        """A kind that sends other texts than it is asked about charges those instead."""
        self.account.meter.spend(texts)

    def answers(self, queries: Sequence[Query]) -> Iterable[np.ndarray]:
        """Returns for each query a text's logits, or the effects that a gradient query asks for."""
        by_sort = map_reduce(queries, _sort_of)
        self.account.meter.spend(GRADIENT_COST * len(by_sort.get(GradientQuery, ())))
        answers = {sort: iter(self._answers_of(sort, asked)) for sort, asked in by_sort.items()}
        return [next(answers[_sort_of(query)]) for query in queries]

    def _answers_of(self, sort: type | None, queries: list[Any]) -> Iterable[np.ndarray]:
        if sort is GradientQuery:
            return self.untried_gradients().swap_effects(queries)
        texts = list(map(text_of, queries))
        if sort is AloneQuery:
            return [self.logits([text])[0] for text in texts]
        return self._rough_logits(texts) if sort is RoughQuery else self.logits(texts)

    @property
    def has_rough_logits(self) -> bool:
        """Whether the model answers a `RoughQuery` faster than the plain text."""
        return False

    def _rough_logits(self, inputs: Sequence[ModelInput]) -> np.ndarray:
        return self.logits(inputs)

    def classes(self, samples: Sequence[ModelInput]) -> Classes:
        """Asks the model about as many of these texts as it takes to know its classes."""
        size = self.logits(samples[:1]).shape[1]
        return Classes(size, self.label_names, self.multi_label)

    @property
    def tolerance(self) -> float:
        """How far rounding can move a text's logits, as a share of the largest."""
        return FULL_PRECISION

    def weights_digest(self) -> str | None:
        """Returns a hash of the weights, vocabulary and length limit, or None for a black box."""
        return None

    def settings(self) -> dict[str, str | None]:
        """Returns hashes of what decides the answers beside the weights, or None where unknown.

        `tokenizer` covers all that turns a text into token ids, and `model_config` the rest.
        """
        return {"tokenizer": None, "model_config": None}

    def defence_identity(self) -> DefenceIdentity:
        """Says which defence the answers come through. Call it after `read_detected`."""
        return {"normalize": False, "normalize_version": None, "shield": None}

    def fitted_on(self, texts: Iterable[ModelInput]) -> int:
        """Returns how many of these texts the model's shield was fitted on."""
        return 0

    @property
    def gradients(self) -> Gradients | None:
        """The model's gradients, or None where a first try shows that it has none."""
        return None if self._why_no_gradients else self.untried_gradients()

    def check_gradients(self) -> None:
        """Raises `NoGradients`, with the cause, where `gradients` is None."""
        if self._why_no_gradients:
            raise NoGradients(self._why_no_gradients)

    def untried_gradients(self) -> Gradients:
        """Returns the gradients of this kind of model, which may yet raise `NoGradients`."""
        raise NoGradients("this model is only called, as a black box")

    @cached_property
    def _why_no_gradients(self) -> str | None:
        try:
            gradients = self.untried_gradients()
            columns = dict.fromkeys(gradients.probe_columns, PROBE_TEXTS[0])
            site = Site(gradients.probe_columns[0], 0, 1, ("a", "the"))
            gradients.swap_effects([GradientQuery(columns, [site], _last_logit)])
        except NoGradients as error:
            return error.cause
        return None

    def read_columns(self, names: Sequence[str]) -> None:  # noqa: B027
        """Learns what the data calls the parts of an input."""

    def read_labels(self, labels: Sequence[object]) -> None:  # noqa: B027
        """Learns the data's different labels, for a model that has no list of its classes."""

    def read_detected(self, classes: Sequence[int]) -> None:  # noqa: B027
        """Learns which classes a guard flags, so that a provider's block can count as a catch."""

    def limit_batches(self, texts: int) -> None:
        """Gives the model at most this many texts at once from now on."""
        if texts < 1:
            raise InputError(f"the batch size must be at least 1, not {texts}")

    def move_to(self, device: "torch.device") -> None:
        """Moves the model as TextAttack's `Attacker` does, unless it was placed on its devices."""
        if self.module is None or device.type == "cpu" or not self.movable:
            return
        was_placed = getattr(self.module, "hf_device_map", None) or is_placed(self.module)
        if not was_placed and not is_quantized(self.module):
            self.module.to(device)


class KnownLogits(dict[str, list[float]]):
    """A model's answers by a hash of the text, so that it is asked about no text twice."""

    @staticmethod
    def key(text: ModelInput) -> str:
        return digest(text)[:20]

    def rows(
        self,
        texts: Sequence[ModelInput],
        ask: Callable[[list[ModelInput]], np.ndarray],
        at_once: int | None,
    ) -> np.ndarray:
        """Returns the texts' logits. `ask` gets only the new texts, at most `at_once` at a time."""
        keys = [self.key(text) for text in texts]
        new = {key: text for key, text in zip(keys, texts, strict=True) if key not in self}
        for chunk in chunked(new, at_once):
            self.update(zip(chunk, ask([new[key] for key in chunk]).tolist(), strict=True))
        return np.array([self[key] for key in keys], dtype=np.float64)


class VictimOptions(NamedTuple):
    """What `victim_of` passes to each kind of model."""

    batch_size: int | None = None
    label_names: Sequence[str] | None = None


class HoldsVictim:
    """Marks our own wrappers, whose calls only pass texts on to a victim."""

    victim: Victim


def is_quantized(module: "torch.nn.Module") -> bool:
    """Returns whether torch itself quantized it, so that it needs a CPU and has no gradients."""
    return any(type(layer).__module__.startswith("torch.ao.") for layer in module.modules())


def _sort_of(query: Query) -> type | None:
    """A repeat shares its batch with the plain texts."""
    return type(query) if isinstance(query, GradientQuery | RoughQuery | AloneQuery) else None


def _last_logit(logits: "torch.Tensor") -> "torch.Tensor":
    return logits[:, -1]


def _mended(logits: np.ndarray, multi_label: bool) -> np.ndarray:
    """Puts minus infinity, a probability of 0, far below its row. A broken row becomes NaN."""
    impossible = np.isneginf(logits)
    lowest = logits.min(axis=1, keepdims=True, where=np.isfinite(logits), initial=0)
    mended = np.where(impossible, lowest + np.log(SMALLEST_PROBABILITY), logits)
    no_class_left = impossible.all(axis=1) & (not multi_label)
    mended[~np.isfinite(mended).all(axis=1) | no_class_left] = np.nan
    return mended
