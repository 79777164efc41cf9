"""A model behind a shield or `normalize_text`, as it would be deployed."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from operator import attrgetter
from typing import TypeVar

import numpy as np
from cachetools import LRUCache
from more_itertools import first

from textattack_bff.defences.defence import Defence, text_hash
from textattack_bff.defences.flags import Head
from textattack_bff.defences.normalize import NORMALIZE_VERSION
from textattack_bff.defences.settings import ShieldSettings
from textattack_bff.digests import digest
from textattack_bff.errors import InputError, option
from textattack_bff.goals.choice import Classes
from textattack_bff.search.graph import (
    GradientQuery,
    Query,
    RepeatQuery,
    SpecialQuery,
    TextQuery,
    asked_alike,
    text_of,
)
from textattack_bff.space.space import ModelInput
from textattack_bff.victim.base import DefenceIdentity, Victim
from textattack_bff.victim.functions.answers import numbered_order
from textattack_bff.victim.functions.black_box import BlackBoxVictim
from textattack_bff.victim.parts import Account, Gradients, NoGradients
from textattack_bff.victim.shield.gradients import CleanedGradients, cleaned_in_pieces
from textattack_bff.victim.shield.reading import DefendedReading

Wrapper = TypeVar("Wrapper", bound=type)

_KEPT_PARTS = 100_000
_NORMALIZER = ShieldSettings(repair=False)


def _passes_on(*names: str) -> Callable[[Wrapper], Wrapper]:
    """Makes these members of a class those of its `inner`. List only ones that take no text."""

    def decorate(wrapper: Wrapper) -> Wrapper:
        for name in names:
            # Each is read anew, since a black box's first answers settle most of them.
            setattr(wrapper, name, property(attrgetter(f"inner.{name}")))
        return wrapper

    return decorate


@_passes_on(
    *("name", "multi_label", "labels_only", "positional_scores", "guessed_order"),
    *("read_columns", "read_labels", "tolerance", "weights_digest", "settings"),
    *("has_rough_logits", "module", "move_to", "limit_batches"),
)
class Defended(Victim):
    """A victim around a victim, which answers as the defence in front of `inner` does.

    Args:
        inner: the bare model. It charges for every text that reaches it.
        defence: the shield's core. None stands for `normalize_text` alone.
        follows_goal: whether the shield detects whatever classes the run does.
    """

    reading: DefendedReading

    def __init__(
        self, inner: Victim, defence: Defence | None = None, follows_goal: bool = False
    ) -> None:
        if isinstance(inner, Defended):
            raise InputError(
                f"the model is behind a defence already; leave out {option('shield')} and "
                f"{option('normalize')}"
            )
        self.inner, self.account = inner, _DefendedAccount(inner.account, self)
        self._is_shield, self._follows_goal = defence is not None, follows_goal
        self._classes: Classes | None = None
        self._known_parts: LRUCache[str, np.ndarray] = LRUCache(_KEPT_PARTS)
        self._use(defence or Defence(_NORMALIZER))

    def _use(self, defence: Defence) -> None:
        self.defence, self.reading = defence, DefendedReading(self.inner, defence)

    @property
    def label_names(self) -> Sequence[str] | None:  # type: ignore[override]
        return self.inner.label_names or self.defence.settings.label_names

    def classes(self, samples: Sequence[ModelInput]) -> Classes:
        read = [found[0] for found in map(self.reading.readings, samples) if found]
        self._classes = self.inner.classes(read or samples)
        if self.defence.is_guard:
            self.inner.read_detected(self._head(samples).detected)
        return self._classes._replace(names=self.label_names)

    def read_detected(self, classes: Sequence[int]) -> None:
        settings, wanted = self.defence.settings, tuple(sorted(classes))
        if self._follows_goal and wanted != settings.detect:
            self._use(Defence(settings.model_copy(update={"detect": wanted})))
        elif self._is_shield and wanted != (head := self._head(["a good film"])).detected:
            own, asked = ([head.names[at] for at in numbers] for numbers in (head.detected, wanted))
            raise InputError(
                f"the shield detects {own or 'no class'} and the run {asked or 'no class'}; give "
                f"the run the same {option('detect')} as the shield"
            )
        self.inner.read_detected(classes)

    def defence_identity(self) -> DefenceIdentity:
        if self._is_shield:
            return super().defence_identity() | {"shield": self.defence.digest()}
        return {"normalize": True, "normalize_version": NORMALIZE_VERSION, "shield": None}

    def fitted_on(self, texts: Iterable[ModelInput]) -> int:
        hashes = set(self.defence.settings.fitted_on)
        return sum(text_hash(text) in hashes for text in texts) if hashes else 0

    def untried_gradients(self) -> Gradients:
        if self._is_shield:
            raise NoGradients("the bare model's say little about what a shield answers")
        return CleanedGradients(self.inner.untried_gradients())

    def answers(self, queries: Sequence[Query]) -> Iterable[np.ndarray]:
        return self._judged(queries) if self.defence.is_guard else self._passed_on(queries)

    def first_queries(self, queries: Sequence[Query]) -> list[Query]:
        """Returns queries that `answers` will surely put to the inner victim."""
        if not self.defence.is_guard:
            return [read for read in map(self._as_read, queries) if read is not None]
        texts = [query for query in queries if not isinstance(query, GradientQuery | SpecialQuery)]
        judgements = (self.defence.begin(text, self.reading.readings(text)) for text in texts)
        parts = list(dict.fromkeys(part.text for found in judgements for part in found.parts))
        keyed = zip(self._keys(parts), parts, strict=True)
        return [text for key, text in keyed if key not in self._known_parts]

    def _logits(self, inputs: Sequence[ModelInput]) -> np.ndarray:
        return np.array(list(self.answers(inputs))) if inputs else self.inner.logits(inputs)

    def _charge(self, texts: int) -> None:
        """The inner victim charges for its own queries."""

    def _head(self, samples: Sequence[ModelInput]) -> Head:
        classes = self._classes or self.classes(samples)
        return head_of(classes, self.defence.settings)

    def _as_read(self, query: Query) -> Query | None:
        """Returns what a classifier is asked in place of this query, or None past a cap."""
        if isinstance(query, GradientQuery):
            return cleaned_in_pieces(query)
        if not (readings := self.reading.readings(text_of(query))):
            return None
        return asked_alike(query, readings[0])

    def _passed_on(self, queries: Sequence[Query]) -> Iterator[np.ndarray]:
        read = list(map(self._as_read, queries))
        answers = iter(self.inner.answers([query for query in read if query is not None]))
        for query in read:
            is_refused = query is None
            yield np.full(len(self._head(["a"]).names), np.nan) if is_refused else next(answers)

    def _judged(self, queries: Sequence[Query]) -> list[np.ndarray]:
        by_sort: dict[str, dict[int, TextQuery]] = defaultdict(dict)
        for at, query in enumerate(queries):
            if isinstance(query, GradientQuery):
                raise NoGradients("a guard's shield has none")
            by_sort[repr(asked_alike(query, ""))][at] = query
        logits: dict[int, np.ndarray] = {}
        for alike in by_sort.values():
            texts = list(map(text_of, alike.values()))
            head = self._head(texts[:1])
            begun = [self.defence.begin(text, self.reading.readings(text)) for text in texts]
            self.defence.complete(begun, partial(self._ask, first(alike.values())), head)
            logits |= {at: self.defence.logits(j, head) for at, j in zip(alike, begun, strict=True)}
        return [logits[at] for at in range(len(queries))]

    def _ask(self, like: TextQuery, parts: list[ModelInput]) -> np.ndarray:
        """Padding and unedited sentences recur all the time, so their answers are kept."""
        queries = [asked_alike(like, part) for part in parts]
        if isinstance(like, RepeatQuery):
            return np.array(list(self.inner.answers(queries)))
        sort = type(like).__name__ if isinstance(like, SpecialQuery) else ""
        keys = [sort + key for key in self._keys(parts)]
        answers = {key: self._known_parts.get(key) for key in keys}
        if new := {key: q for key, q in zip(keys, queries, strict=True) if answers[key] is None}:
            for key, answer in zip(new, self.inner.answers(list(new.values())), strict=True):
                answers[key] = answer
                if not np.isnan(answer).any():
                    self._known_parts[key] = answer.copy()
        return np.array([answers[key] for key in keys])

    def _keys(self, parts: list[ModelInput]) -> list[str]:
        """Parts that reach the model alike share a key, as do long texts that it cuts alike."""
        return [digest(repr(key))[:24] for key in self.inner.reading.keys(parts)]


@_passes_on("meter", "usage", "connections", "charge_to", "keep_answers_in", "facts")
class _DefendedAccount(Account):
    def __init__(self, inner: Account, victim: Defended) -> None:
        self.inner, self._victim = inner, victim

    def expect(self, queries: Sequence[Query]) -> None:
        if self.connections:
            self.inner.expect(self._victim.first_queries(queries))


def head_of(classes: Classes, settings: ShieldSettings) -> Head:
    names = _class_names(classes, settings.label_names)
    if classes.multi_label is None and settings.detect:
        raise InputError(
            "the model does not say whether each class has a sigmoid of its own or all share a "
            f"softmax, and a guard's shield depends on that; give a server {option('multi_label')}"
        )
    return Head.of(names, bool(classes.multi_label), settings.detect)


def _class_names(classes: Classes, given: Sequence[str] | None) -> Sequence[str]:
    """Returns the model's own names. The user's are for classes that have only numbers."""
    if given and (not classes.names or numbered_order(classes.names)):
        if len(given) != classes.size:
            raise InputError(f"label_names gives {len(given)} names for {classes.size} classes")
        return given
    return classes.shown()


def settle(victim: Victim, probes: Sequence[ModelInput], settings: ShieldSettings) -> Head:
    """Learns a shielded model's classes and scale from its answers for these texts."""
    if isinstance(victim, BlackBoxVictim):
        # A guard may flag none of the probes.
        victim.expected_labels = list(map(str, settings.detect))
    head = head_of(victim.classes(probes), settings)
    victim.read_detected(head.detected)
    return head
