"""The spaces' rules as TextAttack constraints, for any word-swap transformation."""

import re
from abc import abstractmethod
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Any

from textattack.constraints import Constraint
from textattack.shared import AttackedText
from textattack.shared.validators import transformation_consists_of_word_swaps

from textattack_bff.plugin.attack.texts import Edit, columns_of, spliced
from textattack_bff.space.builder import column_of
from textattack_bff.space.filters.base import Filter
from textattack_bff.space.filters.models import DEFAULT_ENCODER, LANGUAGE_MODEL
from textattack_bff.space.filters.part_of_speech import PartOfSpeechFilter
from textattack_bff.space.filters.perplexity import PerplexityFilter
from textattack_bff.space.filters.question_words import content_words
from textattack_bff.space.filters.similarity import SimilarityFilter
from textattack_bff.space.named import share_of_words
from textattack_bff.space.natural.articles import joined_with_articles
from textattack_bff.space.natural.context import ContextFilter
from textattack_bff.space.natural.parts import NATURAL_RULES
from textattack_bff.space.options import SpaceOptions
from textattack_bff.space.space import Limit
from textattack_bff.text.words import SplitText, Swap, folded, word_spans

_split = lru_cache(16)(SplitText)
_content_words = lru_cache(16)(content_words)
_clause_spans = lru_cache(1024)(word_spans)
_CLAUSE_END = re.compile(r"(?<=[.,] )")

Changes = dict[str, list[Swap]]
"""The swaps in each column that changed."""


class SwapConstraint(Constraint):
    """Judges a candidate's swaps against the original text, whatever else has been swapped."""

    def __init__(self) -> None:
        super().__init__(compare_against_original=True)

    @abstractmethod
    def _accepts(self, original: dict[str, str], candidates: list[Changes]) -> list[bool]: ...

    def _check_constraint_many(
        self, transformed_texts: list[AttackedText], reference_text: AttackedText
    ) -> list[AttackedText]:
        original = columns_of(reference_text)
        texts, candidates = [], []
        for text in transformed_texts:
            changes = {
                name: swaps_between(original[name], content)
                for name, content in columns_of(text).items()
                if content != original[name]
            }
            if None not in changes.values():
                texts.append(text)
                candidates.append({name: swaps or [] for name, swaps in changes.items()})
        verdicts = self._accepts(original, candidates)
        return [text for text, accepted in zip(texts, verdicts, strict=True) if accepted]

    def _check_constraint(
        self, transformed_text: AttackedText, reference_text: AttackedText
    ) -> bool:
        return bool(self._check_constraint_many([transformed_text], reference_text))

    def check_compatibility(self, transformation: Any) -> bool:
        return bool(transformation_consists_of_word_swaps(transformation))


class FilterConstraint(SwapConstraint):
    """Applies one of a space's filters, and remembers its verdicts for the current text."""

    def __init__(self, rule: Filter) -> None:
        super().__init__()
        self.rule = rule
        self._original: dict[str, str] = {}
        self._verdicts: dict[tuple[str, int, int, str], bool] = {}

    def _accepts(self, original: dict[str, str], candidates: list[Changes]) -> list[bool]:
        if original != self._original:
            self._original, self._verdicts = original, {}
        keyed = [
            {
                (name, swap.start, swap.end, swap.replacement): swap
                for name in changes
                for swap in changes[name]
            }
            for changes in candidates
        ]
        fresh = {
            key: swap for swaps in keyed for key, swap in swaps.items() if key not in self._verdicts
        }
        self._verdicts.update(zip(fresh, self.rule.accepts(list(fresh.values())), strict=True))
        return [all(self._verdicts[key] for key in swaps) for swaps in keyed]

    def extra_repr_keys(self) -> list[str]:
        return ["rule"]


class SamePartOfSpeech(FilterConstraint):
    """Allows a swap if spaCy gives the word and its replacement the same coarse tag.

    Args:
        window: the size, in words, of the context that is tagged.
    """

    def __init__(self, *, window: int = PartOfSpeechFilter.window) -> None:
        super().__init__(PartOfSpeechFilter(window))


class WindowSimilarity(FilterConstraint):
    """Allows a swap if a sentence encoder finds the words around it close to the original's.

    Args:
        encoder: a sentence-transformers model, or "use" for the Universal Sentence Encoder.
        min_cosine: the lowest similarity that passes.
        window: the size, in words, of the context that is compared.
    """

    def __init__(
        self,
        *,
        encoder: str = DEFAULT_ENCODER,
        min_cosine: float = SimilarityFilter.min_cosine,
        window: int = SimilarityFilter.window,
    ) -> None:
        super().__init__(SimilarityFilter(encoder, min_cosine, window))


class PerplexityRatio(FilterConstraint):
    """Allows a swap if a language model finds the words around it about as fluent as before.

    Args:
        model: the language model, as a hub name or a folder.
        min_ratio: the lowest PPL(original) / PPL(swapped) that passes.
        window: the size, in words, of the context that is scored.
    """

    def __init__(
        self,
        *,
        model: str = LANGUAGE_MODEL,
        min_ratio: float = PerplexityFilter.min_ratio,
        window: int = PerplexityFilter.window,
    ) -> None:
        super().__init__(PerplexityFilter(model, min_ratio, window))


class _NaturalConstraint(FilterConstraint):
    """An `a` or `an` that changes with its word is judged as a part of that word's swap."""

    def _accepts(self, original: dict[str, str], candidates: list[Changes]) -> list[bool]:
        joined = [
            {name: joined_with_articles(swaps) for name, swaps in changes.items()}
            for changes in candidates
        ]
        return super()._accepts(original, joined)


class _NaturalRule(_NaturalConstraint):
    name: str

    def __init__(self) -> None:
        super().__init__(NATURAL_RULES[self.name])


class SameFacts(_NaturalRule):
    """Refuses to change or bring in a name, number, date, pronoun, negation or quantifier."""

    name = "facts"


class EnglishWord(_NaturalRule):
    """Allows only a replacement that is an English word, and spelled right."""

    name = "english"


class NoAntonym(_NaturalRule):
    """Refuses a replacement that is an antonym of the word, or flips a negative affix."""

    name = "antonyms"


class SameInflection(_NaturalRule):
    """Allows only another word in the same form, which suits an `a` or `an` before it."""

    name = "inflection"


class FitsSentence(_NaturalConstraint):
    """Allows only a replacement that fits its own sentence and the word's sense there.

    Args:
        min_probability: the lowest estimated probability of a fit that passes.
    """

    def __init__(self, *, min_probability: float = ContextFilter.min_probability) -> None:
        super().__init__(ContextFilter(min_probability))


class QuestionWords(SwapConstraint):
    """Lets only one column of a pair change, and never a content word that the other has too.

    Args:
        attack_column: the column that may change; by default the longer one.
    """

    def __init__(self, *, attack_column: str | None = None) -> None:
        super().__init__()
        self.attack_column = attack_column

    def _accepts(self, original: dict[str, str], candidates: list[Changes]) -> list[bool]:
        if len(original) == 1:
            return [True] * len(candidates)
        column = column_of(original, self.attack_column)
        protected = _content_words(tuple(original[name] for name in original if name != column))
        return [
            changes.keys() <= {column}
            and not any(folded(swap.word) in protected for swap in changes.get(column, ()))
            for changes in candidates
        ]

    def extra_repr_keys(self) -> list[str]:
        return ["attack_column"]


class SwapLimit(SwapConstraint):
    """Limits how many of a column's words change. With no argument, a tenth of them may.

    Args:
        max_rate: at most ceil(max_rate * words) change.
        max_swaps: at most this many change.
    """

    def __init__(self, *, max_rate: float | None = None, max_swaps: int | None = None) -> None:
        super().__init__()
        limit = share_of_words(SpaceOptions(max_rate=max_rate, max_swaps=max_swaps))
        self.max_rate, self.max_swaps = limit.max_rate, limit.max_swaps

    def _accepts(self, original: dict[str, str], candidates: list[Changes]) -> list[bool]:
        limit = Limit(self.max_rate, self.max_swaps)
        limits = {name: limit.for_words(len(_split(original[name]))) for name in original}
        return [
            all(len(swaps) <= limits[name] for name, swaps in changes.items())
            for changes in candidates
        ]

    def extra_repr_keys(self) -> list[str]:
        return [name for name in ("max_rate", "max_swaps") if vars(self)[name] is not None]


def swaps_between(original: str, changed: str) -> list[Swap] | None:
    """Returns the swaps of whole words, or None if more changed, such as markup."""
    before, spans = _split(original), spans_by_clause(changed)
    old, new = before.words(), [changed[start:end] for start, end in spans]
    if len(old) == len(new):
        blocks = [(at, at + 1, at, at + 1) for at in range(len(old)) if old[at] != new[at]]
    else:
        opcodes = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
        blocks = [(a, b, c, d) for kind, a, b, c, d in opcodes if kind == "replace"]
    edits = [
        Edit(before.spans[a][0], before.spans[b - 1][1], changed[spans[c][0] : spans[d - 1][1]])
        for a, b, c, d in blocks
    ]
    return [Swap(before, *edit) for edit in edits] if spliced(original, edits) == changed else None


def spans_by_clause(text: str) -> list[tuple[int, int]]:
    """Returns `word_spans(text)`, and splits no clause anew that another candidate had too."""
    # Only a tag with attributes can reach past the end of a clause.
    if "=" in text:
        return word_spans(text)
    spans, offset = [], 0
    for clause in _CLAUSE_END.split(text):
        spans += [(offset + start, offset + end) for start, end in _clause_spans(clause)]
        offset += len(clause)
    return spans
