"""A model behind a shield, as a training attack can afford to see it.

The model is asked only about a text's likeliest reading, whole. A guard's shield scores that too,
with no discount, so whatever the model learns to flag here is flagged behind the real one.
"""

import random
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from cachetools import LRUCache

from textattack_bff.defences.defence import Defence, columns_of
from textattack_bff.search.graph import GradientQuery
from textattack_bff.space.space import EditKind, ModelInput, Position, Site, Space, model_input
from textattack_bff.training.methods.trainable_edits import QUICK_OPTIONS, TrainableEdits, sampled
from textattack_bff.victim.base import Victim
from textattack_bff.victim.parts import Gradients

_KEPT_CHARACTERS = 30_000_000


class BehindShield(Victim, Gradients):
    """Answers and gives gradients as `bare` does for what the shield hands it."""

    def __init__(self, bare: Victim, defence: Defence) -> None:
        super().__init__(bare.name)
        self.bare, self._defence = bare, defence
        self._known: LRUCache[ModelInput, tuple[ModelInput, ...]]
        self._known = LRUCache(_KEPT_CHARACTERS, lambda readings: 200 + len(repr(readings)))

    def handed(self, text: ModelInput) -> ModelInput:
        """Returns the text as the shield hands it to the model."""
        return self._readings(text)[0]

    def getting_through(self, space: Space, rng: random.Random) -> Space:
        """Returns a narrow space without the edits that the shield undoes in a word by itself.

        Words recur, so this costs far less than to read each edit in its text.
        """
        text = space.columns[space.column]
        edits = [at for at in space.positions if at.kind is not EditKind.ADDITION]
        # Windows take the padding off again, and leave the model with the edited sentence.
        positions = edits if edits and self._defence.reads_windows else space.positions
        screened = (at._replace(replacements=self._kept(text, at, rng)) for at in positions)
        return replace(space, positions=tuple(at for at in screened if at.replacements))

    def _kept(self, text: str, position: Position, rng: random.Random) -> tuple[str, ...]:
        options, before, after = position.replacements, "", ""
        if position.kind is EditKind.ADDITION:
            return tuple(options)
        if position.word.isspace():
            # A join is read with its two words, which seldom recur, so only one is tried.
            options = [rng.choice(options)]
            before = text[: position.start].rpartition(" ")[2]
            after = text[position.end :].partition(" ")[0]
        original = self.handed(before + position.word + after)
        readings = {option: self._readings(before + option + after) for option in options}
        misread = {found[0]: option for option, found in readings.items() if original not in found}
        return tuple(misread.values())

    def _readings(self, text: ModelInput) -> tuple[ModelInput, ...]:
        if (readings := self._known.get(text)) is None:
            # Past a cap the shield reads nothing, and the text is learned as it is.
            readings = self._known[text] = self._defence.readings(text) or (text,)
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
    """Chooses among the edits that get through a shield."""

    def __init__(self, shield: BehindShield, space_name: str) -> None:
        super().__init__(shield.bare, space_name)
        self._shield = shield

    def to_search(self, space: Space, rng: random.Random, budget: int = 0) -> Space:
        drawn = sampled(space, QUICK_OPTIONS, rng) if space.is_wide else space
        return self._shield.getting_through(super().to_search(drawn, rng), rng)

    def is_read(
        self, original: Mapping[str, str], edited: Mapping[str, str], is_padded: bool
    ) -> bool:
        def handed(columns: Mapping[str, str]) -> dict[str, str]:
            texts = columns_of(self._shield.handed(model_input(columns)))
            return dict(zip(columns, texts, strict=True))

        return super().is_read(handed(original), handed(edited), is_padded)
