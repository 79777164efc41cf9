"""The strict space as a TextAttack transformation."""

from collections.abc import Collection
from dataclasses import fields, replace
from typing import Unpack

from textattack.shared import AttackedText
from textattack.transformations import WordSwap

from textattack_bff.errors import check_keywords
from textattack_bff.plugin.texts import (
    Edit,
    column_offset,
    columns_of,
    edited,
    original_of,
    word_offsets,
    words_under,
)
from textattack_bff.space.builder import SpaceBuilder
from textattack_bff.space.candidates import Candidates
from textattack_bff.space.options import SpaceKeywords, SpaceOptions

SPACE_KEYWORDS = tuple(field.name for field in fields(SpaceOptions))


class WordSwapStrict(WordSwap):
    """Swaps a word for a synonym that the paper's filters accept (§5.2, A.2).

    Each swap is judged against the original text, no word changes twice, and at most
    ceil(max_rate * words) change. The keywords are the space options of the command line:
    `space`, `synonyms`, `space_filters`, `max_rate`, `encoder`, `attack_column` and `space_store`.
    `space="natural"` keeps only the swaps that also pass the natural space's rules.
    """

    def __init__(self, **options: Unpack[SpaceKeywords]) -> None:
        super().__init__()
        self.options = SpaceOptions()
        self.configure(**options)

    def configure(self, **options: Unpack[SpaceKeywords]) -> None:
        """Change some options and keep the rest."""
        check_keywords(options, SPACE_KEYWORDS)
        self.options = replace(self.options, **options)
        self._builder: SpaceBuilder | None = None
        self._latest: tuple[dict[str, str], Candidates] | None = None

    @property
    def builder(self) -> SpaceBuilder:
        # Made on first use: the command line may yet replace an attack file's dictionary.
        if self._builder is None:
            self._builder = SpaceBuilder(self.options)
        return self._builder

    def candidates_of(self, original: AttackedText) -> Candidates:
        columns = columns_of(original)
        if self._latest is None or self._latest[0] != columns:
            self._latest = columns, self.builder.candidates(columns)
        return self._latest[1]

    def _get_transformations(
        self, current_text: AttackedText, indices_to_modify: Collection[int]
    ) -> list[AttackedText]:
        original = original_of(current_text)
        space = self.candidates_of(original).whole
        if len(current_text.attack_attrs["modified_indices"]) >= space.max_swaps:
            return []
        origin = column_offset(original, space.column)
        index_map = current_text.attack_attrs["original_index_map"]
        candidates = []
        for start, end, word, synonyms in space.positions:
            was = words_under(original, origin + start, origin + end)
            now = int(index_map[was[0]]) if was else -1
            if now not in indices_to_modify or current_text.words[now] != original.words[was[0]]:
                continue
            at = origin + start + word_offsets(current_text)[now] - word_offsets(original)[was[0]]
            if current_text.text.startswith(word, at):
                edits = (Edit(at, at + len(word), synonym) for synonym in synonyms)
                candidates += [edited(current_text, [edit], self) for edit in edits]
        return candidates

    def extra_repr_keys(self) -> list[str]:
        return ["options"]
