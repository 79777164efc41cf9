"""A model behind a shield, as a training attack can afford to see it.

The model is asked only about a text's likeliest reading, whole. A guard's shield scores that too,
with no discount, so whatever the model learns to flag here is flagged behind the real one.
"""

import random
import string
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
from cachetools import LRUCache
from torch import Tensor

from textattack_bff.defences.defence import Defence, columns_of
from textattack_bff.goals.base import Goal
from textattack_bff.search.graph import GradientQuery
from textattack_bff.space.space import (
    ROOT,
    EditKind,
    ModelInput,
    Position,
    Site,
    Space,
    model_input,
)
from textattack_bff.training.methods.trainable_edits import TrainableEdits
from textattack_bff.victim.base import Victim
from textattack_bff.victim.parts import Gradients
from textattack_bff.victim.shield.reading import neighbours_of

_KEPT_CHARACTERS = 30_000_000
_MARKS = string.punctuation + " "
_LISTED, _MOST_READ, _ENOUGH = 192, 96, 6
"""Of a word's first options, so many at most are read, to find so many that get through."""


class BehindShield(Victim, Gradients):
    """Answers and gives gradients as `bare` does for what the shield hands it."""

    def __init__(self, bare: Victim, defence: Defence) -> None:
        super().__init__(bare.name)
        self.bare, self.defence = bare, defence
        self._known: LRUCache[ModelInput, tuple[ModelInput, ...]]
        self._known = LRUCache(_KEPT_CHARACTERS, lambda readings: 200 + len(repr(readings)))

    def handed(self, text: ModelInput) -> ModelInput:
        """Returns the text as the shield hands it to the model."""
        return self._readings(text)[0]

    def undoes(self, edited: str, original: str) -> bool:
        """Returns whether the edited text is read as the original, but for marks at its ends."""
        readings = {str(reading).strip(_MARKS) for reading in self._readings(edited)}
        return str(self.handed(original)).strip(_MARKS) in readings

    def _readings(self, text: ModelInput) -> tuple[ModelInput, ...]:
        if (readings := self._known.get(text)) is None:
            # Past a cap the shield reads nothing, and the text is learned as it is.
            readings = self._known[text] = self.defence.readings(text) or (text,)
        return readings

    def _logits(self, inputs: Sequence[ModelInput]) -> np.ndarray:
        return self.bare.logits(list(map(self.handed, inputs)))

    def untried_gradients(self) -> Gradients:
        return self

    def swap_effects(self, queries: Sequence[GradientQuery]) -> list[np.ndarray]:
        return self.bare.untried_gradients().swap_effects(list(map(self._by_word, queries)))

    def _by_word(self, query: GradientQuery) -> GradientQuery:
        """Reads each site by itself, to keep its place. The query only guides the search."""
        columns, growth, sites = dict(query.columns), 0, []
        for column, start, end, words in query.sites:
            text, start, end = columns[column], start + growth, end + growth
            current, *options = (
                str(self.handed(word)) if words[0].strip() else word
                for word in (text[start:end], *words)
            )
            columns[column] = text[:start] + current + text[end:]
            growth += len(current) - (end - start)
            sites.append(Site(column, start, start + len(current), tuple(options)))
        return query._replace(columns=columns, sites=sites)


class ShieldedEdits(TrainableEdits):
    """Chooses among the edits that get through a shield.

    Few do, and each takes a millisecond to read. So they are sought only in the words that the
    model leans on, which are the ones that an attacker would work on.
    """

    def __init__(self, shield: BehindShield, goal: Goal, space_name: str) -> None:
        super().__init__(shield.bare, space_name)
        self._shield, self._goal = shield, goal

    def to_search(self, space: Space, rng: random.Random, budget: int = 0) -> Space:
        drawn, text = super().to_search(space, rng, budget), space.columns[space.column]
        edits = [at for at in drawn.positions if at.word.strip()]
        positions = [at for at in drawn.positions if at.kind is EditKind.ADDITION]
        if edits and self._shield.defence.reads_windows:
            # Windows take the padding off again, and leave the model with the edited sentence.
            positions = []
        whole = {at.start: at for at in space.positions if at.word and space.is_wide}
        wanted = min(drawn.max_swaps, drawn.caps.edits) + 1
        for position in self._by_weight(drawn, edits)[: int(wanted)]:
            if options := self._getting_through(text, whole.get(position.start, position), rng):
                positions.append(position._replace(replacements=options))
        return replace(drawn, positions=tuple(sorted(positions, key=lambda at: at[:2])))

    def _by_weight(self, space: Space, positions: list[Position]) -> list[Position]:
        """Puts first the positions whose edits, left as they are, would move the model the most."""
        if len(positions) < 3:
            return positions

        def margin(logits: Tensor) -> Tensor:
            return self._goal.margins(logits, int(self._goal.decisions(logits)))

        columns, sites = replace(space, positions=tuple(positions)).locate(ROOT)
        (effects,) = self._victim.answers([GradientQuery(columns, sites, margin)])
        ends = np.cumsum([len(position.replacements) for position in positions])
        weights = [-abs(part.mean()) for part in np.split(effects, ends[:-1])]
        return [positions[at] for at in np.argsort(weights, kind="stable")]

    def _getting_through(
        self, text: str, position: Position, rng: random.Random
    ) -> tuple[str, ...]:
        """Reads each option by itself first, since words recur and their readings are kept."""
        word, options = position.word, position.replacements
        before, after = neighbours_of(position, text)
        listed, undoes = list(islice(options, _LISTED)), self._shield.undoes
        misread = (
            option
            for option in rng.sample(listed, min(len(listed), _MOST_READ))
            if not (undoes(option, word) or undoes(before + option + after, before + word + after))
        )
        return tuple(islice(misread, _ENOUGH))

    def is_read(
        self, original: Mapping[str, str], edited: Mapping[str, str], is_padded: bool
    ) -> bool:
        def handed(columns: Mapping[str, str]) -> dict[str, str]:
            texts = columns_of(self._shield.handed(model_input(columns)))
            return dict(zip(columns, texts, strict=True))

        return super().is_read(handed(original), handed(edited), is_padded)
