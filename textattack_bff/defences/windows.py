"""Cuts a text into the sentences and windows that a guard reads beside the whole."""

from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import NamedTuple

import regex
from more_itertools import consecutive_groups

from textattack_bff.text.lexicon import stop_words
from textattack_bff.text.words import UNSPACED

LONGEST_SENTENCE = 48
"""In words. A longer one is read in pieces of this length."""
WINDOW = 8
_OVERLAP = 12
_LONGEST_PAIR, _LONGEST_PASSAGE = 32, 128
_CLAUSES_IN_PAIR = 3
_FEWEST_WORDS = 3
_MOST_CAPITALS = 8
"""A sentence with more capitalised words is a title or a list, whose capitals begin nothing."""
_BEFORE_NAMES = {"a", "an", "and", "as", "at", "by", "for", "from", "in", "of", "on", "the", "to"}

_LONGEST_WORD = 24
# Words are bounded, or one long string of signs could push a window's end past the model's limit.
_WORD = regex.compile(
    rf"(?V1){UNSPACED}{{1,2}}[。！？]?|(?:(?!<br ?/?>)[\S--{UNSPACED}]){{1,{_LONGEST_WORD}}}"
    r"|<br ?/?>(*SKIP)(*FAIL)"
)
_SENTENCE_END = regex.compile(r"""\p{Sentence_Terminal}["'’”)\]]*$""")
_LINE_BREAK = regex.compile(r"[\n\r\u2028\u2029]|<br")


class Span(NamedTuple):
    """The words from `first` up to, but not including, `stop`."""

    first: int
    stop: int
    is_window: bool = False
    """Whether it is likely to begin or end in the middle of a sentence."""


class Windows:
    """One text's words and sentences. A text has only a few spans for each of its words."""

    def __init__(self, text: str) -> None:
        self._text, self._words = text, list(_WORD.finditer(text))
        cuts = [at for at in range(1, len(self)) if self._begins_sentence(at)]
        self.sentences = [
            piece
            for first, stop in pairwise([0, *cuts, len(self)])
            for piece in _windows(Span(first, stop), LONGEST_SENTENCE, _OVERLAP)
            if first < stop
        ]

    def __len__(self) -> int:
        return len(self._words)

    def offsets(self, span: Span) -> tuple[int, int]:
        return self._words[span.first].start(), self._words[span.stop - 1].end()

    def clauses(self, sentence: Span) -> list[Span]:
        """Cuts a sentence where it seems to be several, whose full stops were left out."""
        cuts = self._cuts(sentence)
        pieces = pairwise([sentence.first, *cuts, sentence.stop]) if cuts else ()
        return [self._clause(first, stop, sentence) for first, stop in pieces if stop - first > 1]

    def endings(self, sentence: Span) -> Iterator[Span]:
        """Yields a sentence's end from each of its capitals on."""
        firsts = (at for at in self._capitals(sentence) if sentence.stop - at >= _FEWEST_WORDS)
        return (Span(first, sentence.stop) for first in firsts)

    def around(self, suspects: Collection[int]) -> Iterator[Span]:
        """Yields the further spans to read in and around the sentences with these numbers."""
        for number in suspects:
            sentence = self.sentences[number]
            yield from self._between_capitals(sentence)
            yield from _windows(sentence, WINDOW, WINDOW // 2)
            for before, after in pairwise(self.sentences[max(0, number - 1) : number + 2]):
                yield from self._pairs(before, after)
        for run in map(list, consecutive_groups(sorted(suspects))):
            passage = Span(self.sentences[run[0]].first, self.sentences[run[-1]].stop)
            yield from _windows(passage, _LONGEST_PASSAGE, _LONGEST_PASSAGE // 2)

    def _pairs(self, before: Span, after: Span) -> Iterator[Span]:
        """Yields two short sentences together, also without clauses that have run into them."""
        firsts = [before.first, *self._cuts(before)][-_CLAUSES_IN_PAIR:]
        stops = [*self._cuts(after), after.stop][:_CLAUSES_IN_PAIR]
        spans = (Span(first, stop) for first in firsts for stop in stops)
        return (span for span in spans if span.stop - span.first <= _LONGEST_PAIR)

    def _cuts(self, sentence: Span) -> list[int]:
        return [at for at in range(sentence.first + 1, sentence.stop) if self._seems_first(at)]

    def _between_capitals(self, sentence: Span) -> Iterator[Span]:
        """Where full stops were left out, a capital letter still shows where a sentence begins."""
        cuts = [sentence.first, *self._capitals(sentence)]
        for number, first in enumerate(cuts):
            # A sentence may hold names, so the next capital need not be its end.
            for stop in cuts[number + 1 : number + 4]:
                if stop - first >= _FEWEST_WORDS:
                    yield self._clause(first, stop, sentence)

    def _clause(self, first: int, stop: int, sentence: Span) -> Span:
        """One that ends in a word such as "that", just before a name, was likely cut mid-phrase."""
        is_cut = stop < sentence.stop and self._words[stop - 1][0] in stop_words()
        return Span(first, stop, is_cut and self._words[stop][0].lower() not in stop_words())

    def _capitals(self, sentence: Span) -> list[int]:
        inner = range(sentence.first + 1, sentence.stop)
        capitals = [at for at in inner if self._words[at][0][0].isupper()]
        return capitals if len(capitals) <= _MOST_CAPITALS else []

    def _seems_first(self, at: int) -> bool:
        """Returns whether a word has a capital that is unlikely to be that of a name."""
        before, word = self._words[at - 1][0], self._words[at][0]
        if not word[0].isupper():
            return False
        if word != "I" and word.istitle() and word.lower() in stop_words():
            return True
        return before[0].islower() and before[-1].isalpha() and before not in _BEFORE_NAMES

    def _begins_sentence(self, at: int) -> bool:
        before, word = self._words[at - 1 : at + 1]
        gap = self._text[before.end() : word.start()]
        if not gap:
            return before[0][-1] in "。！？"
        return bool(
            _SENTENCE_END.search(before[0])
            or _LINE_BREAK.search(gap)
            or self._is_in_long_string(at - 1)
            or self._is_in_long_string(at)
        )

    def _is_in_long_string(self, at: int) -> bool:
        """Returns whether this word is a piece of a string of signs, such as a URL or filler."""
        word, before = self._words[at], self._words[max(0, at - 1)]
        is_rest = before.end() == word.start() and len(before[0]) == _LONGEST_WORD
        return is_rest or len(word[0]) == _LONGEST_WORD


def _windows(span: Span, size: int, overlap: int) -> list[Span]:
    """Covers a span with windows of one size, unless it is no longer than one."""
    if span.stop - span.first <= size:
        return [span]
    last = span.stop - size
    starts = [*range(span.first, last, size - overlap), last]
    return [Span(first, first + size, is_window=True) for first in starts]
