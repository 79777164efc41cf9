"""The whole text in one style. What typos leave alone stays as it is."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from textattack_bff.space.edits.respelling import changeable_runs, words_outside_code
from textattack_bff.space.positions import offsets_under
from textattack_bff.space.space import EditKind, Position
from textattack_bff.text import word_lists
from textattack_bff.text.markup import CODE, REAL_MARKUP_AND_CODE, Span
from textattack_bff.text.styles import STYLES, Style
from textattack_bff.text.words import Phrases, SplitText

VERSION = 1
"""Raise this with any change of code that can change the styles."""


@dataclass(frozen=True)
class Restyler:
    protected: Phrases

    def identity(self) -> object:
        return [VERSION, list(STYLES), CODE.pattern, word_lists.identity()]

    def positions(self, text: SplitText) -> Iterator[Position]:
        if options := tuple(self._styles_by_text(text)):
            yield Position(0, len(text.text), text.text, options, EditKind.RESPELLING)

    def kind_of(self, position: Position, replacement: str) -> str | None:
        text = SplitText(position.word, REAL_MARKUP_AND_CODE.plain_view(position.word))
        return f"{self._styles_by_text(text)[replacement]} style"

    def _styles_by_text(self, text: SplitText) -> dict[str, str]:
        """Returns the text in each style that has its letters, with that style's name."""
        pieces = _Pieces(text, offsets_under(self.protected, text))
        return {pieces.styled(style): name for name, style in STYLES.items() if pieces.takes(style)}


class _Pieces:
    """A text cut into the runs of letters that take a style, its spaces, and all that stays."""

    def __init__(self, text: SplitText, protected: set[int]) -> None:
        self._text, language = text.text, word_lists.language_of(text.words())
        markup = REAL_MARKUP_AND_CODE.protected(self._text)
        self._kept = protected.union(at for span in markup for at in range(*span))
        self._runs = {
            (start + run.start(), start + run.end())
            for start, end, word in words_outside_code(text)
            if self._kept.isdisjoint(range(start, end))
            for run in changeable_runs(word, language)
        }
        spaces = (at for at, sign in enumerate(self._text) if sign == " " and at not in self._kept)
        self._spaces = {(at, at + 1) for at in spaces}
        cuts = {0, len(self._text)}.union(*self._runs, *self._spaces)
        self._spans = list(pairwise(sorted(cuts)))

    def takes(self, style: Style) -> bool:
        """A style for A to Z does nothing for Russian, and could only turn its words' order."""
        runs = [self._text[start:end] for start, end in self._runs]
        if style.backward:
            return bool(runs) and all(map(str.isascii, runs))
        if style.word is str:
            return bool(runs) and self.styled(style) != self._text
        return any(style.word(run) != run for run in runs)

    def styled(self, style: Style) -> str:
        spans = reversed(self._spans) if style.backward else self._spans
        return "".join(self._piece(span, style) for span in spans)

    def _piece(self, span: Span, style: Style) -> str:
        start, end = span
        if span in self._runs:
            return style.word(self._text[start:end])
        # A URL would swallow whatever stood in place of the space after it.
        if span in self._spaces and self._kept.isdisjoint((start - 1, end)):
            return style.space
        return self._text[start:end]
