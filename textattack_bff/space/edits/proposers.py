"""Where a text's candidate swaps come from."""

from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property, lru_cache
from typing import Protocol

from textattack_bff.space.edits.dictionaries import (
    Dictionary,
    is_plain_swap,
    is_published,
    parse_dictionary,
    read_dictionary,
)
from textattack_bff.space.space import EditKind, Position
from textattack_bff.text.language import is_english_vocabulary
from textattack_bff.text.words import (
    SPLITTER,
    Phrases,
    SplitText,
    Swap,
    folded,
    in_case_of,
    word_spans,
)


class Proposer(Hashable, Protocol):
    """Offers one kind of edit for a text. The space's filters judge them afterwards."""

    @property
    def kind(self) -> EditKind: ...

    @property
    def english_only(self) -> bool:
        """Whether its swaps would be nonsense in a text of another language."""

    def identity(self) -> object:
        """Returns everything that decides its swaps, as a JSON value."""

    def propose(self, text: SplitText) -> Iterable[Swap]: ...


class Placer(Hashable, Protocol):
    """Offers whole positions, for edits that no filter judges and that are too many to group."""

    def identity(self) -> object:
        """Returns everything that decides its positions, as a JSON value."""

    def positions(self, text: SplitText) -> Iterable[Position]:
        """Yields positions that share no character, in any order."""

    def kind_of(self, position: Position, replacement: str) -> str | None:
        """Returns an edit's kind in plain words, or None if the edit is not one of its own."""


class SynonymProposer:
    """Offers the synonyms of each word or phrase from a dictionary, in its own case."""

    kind = EditKind.SYNONYM

    def __init__(self, dictionary: Dictionary) -> None:
        self.dictionary = dictionary
        # The published spaces have one word for another, whatever else their dictionaries list.
        entries = {} if is_published(dictionary) else dictionary
        self._phrases = [key for key in entries if word_spans(key) != [(0, len(key))]]
        self._finder = Phrases(self._phrases)
        self.has_respellings = not all(
            is_plain_swap(key, new) for key in entries for new in entries[key]
        )
        """Whether it lists swaps that no filter can judge, such as phrases or leetspeak."""

    @cached_property
    def english_only(self) -> bool:
        """Whether the dictionary's content is English, so that a copy of the paper's counts too."""
        return is_english_vocabulary(set(self.dictionary).union(*self.dictionary.values()))

    def identity(self) -> object:
        return [self.dictionary, "phrases"] if self._phrases else self.dictionary

    def propose(self, text: SplitText) -> Iterator[Swap]:
        spans = text.spans_in_any_view()
        words = [(start, end, folded(text.text[start:end])) for start, end in spans]
        phrases = sorted({phrase for view in text.views for phrase in self._phrases_in(view)})
        for start, end, key in [*words, *phrases]:
            for synonym in self.dictionary.get(key, ()):
                is_cased = synonym != synonym.lower()
                cased = synonym if is_cased else in_case_of(text.text[start:end], synonym)
                yield Swap(text, start, end, cased)

    def _phrases_in(self, text: str) -> list[tuple[int, int, str]]:
        """Returns where the dictionary's phrases occur without cutting a word, URL or tag."""
        if not (occurrences := list(self._finder.find(text))):
            return []
        inside = {at for match in SPLITTER.finditer(text) for at in range(*match.span())[1:]}
        return [phrase for phrase in occurrences if inside.isdisjoint(phrase[:2])]


def synonym_proposer(source: str) -> SynonymProposer:
    return _proposer_for(read_dictionary(source), source)


# By content, so that attacking one text after another parses a large dictionary only once.
@lru_cache(maxsize=2)
def _proposer_for(content: bytes, source: str) -> SynonymProposer:
    return SynonymProposer(parse_dictionary(content, source))
