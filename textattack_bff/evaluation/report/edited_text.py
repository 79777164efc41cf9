"""A text with its swaps, for a page or a terminal, with nothing in it left unseen.

The elements are plain ones, so that they need no style sheet in a notebook.
"""

import re
import unicodedata
from collections.abc import Iterator

from markupsafe import Markup, escape
from more_itertools import sliced

from textattack_bff.evaluation.results.example import SwapSpan
from textattack_bff.text.unseen import is_invisible, printable, unseen

Swaps = list[SwapSpan]

_WORD_OR_SPACE = re.compile(r"[^ \n]+|[ \n]+")
_MOST_CODES = 2
"""So many code points follow a word. The others are in the marked characters' titles."""
_LONGEST = 160
_START = 48
"""Of a replacement that is longer than the longest, only so many characters are shown."""
_MOST_MARKS = 24
"""A replacement is also cut after so many unseen characters, which take much room each."""
_PIECE = 500
"""Fillers of different lengths begin alike, so they have most pieces of this size in common."""


def text_pieces(text: str, column: str, swaps: Swaps) -> Iterator[tuple[str, str | None]]:
    """Yields a column's text in pieces, each with its replacement if it has one."""
    cursor = 0
    for swap in swaps:
        if swap["column"] == column:
            yield text[cursor : swap["start"]], None
            yield swap["word"], swap["replacement"]
            cursor = swap["end"]
    yield text[cursor:], None


def is_whole_text(swap: SwapSpan, text: str) -> bool:
    """Whether an edit replaces a whole text, as a style or filler does, and not just one word."""
    return swap["word"] == text and (" " in text or swap["replacement"].count(" ") > 1)


def _shown_pieces(text: str, column: str, swaps: Swaps) -> Iterator[tuple[str, str | None]]:
    """Yields the pieces of `text_pieces`, but with filler as an addition to an unchanged text."""
    match [swap for swap in swaps if swap["column"] == column]:
        case [swap] if is_whole_text(swap, text) and text in swap["replacement"]:
            before, _, after = swap["replacement"].partition(text)
            pieces = ("", before), (text, None), ("", after)
            yield from (piece for piece in pieces if any(piece))
        case _:
            yield from text_pieces(text, column, swaps)


class ExactTexts:
    """Holds a page's edited texts for copying, as lists of pieces that are each stored once.

    Thousands of texts may have the same filler, of thousands of characters.
    """

    def __init__(self) -> None:
        self.pieces: dict[str, int] = {}

    def add(self, text: str, column: str, swaps: Swaps) -> str:
        """Returns the numbers of the pieces that make up the edited text."""
        numbers = []
        for old, new in _shown_pieces(text, column, swaps):
            for piece in sliced(old if new is None else new, _PIECE):
                numbers.append(self.pieces.setdefault(piece, len(self.pieces)))
        return " ".join(map(str, numbers))


def _abbreviated(replacement: str, word: str) -> tuple[str, str]:
    """Returns the part of a replacement that is shown, and a remark if that is not all."""
    start = replacement if len(replacement) <= _LONGEST else replacement[:_START]
    if marked := unseen(start, word)[_MOST_MARKS:]:
        start = start[: marked[0]]
    return start, "" if start == replacement else f"… ({len(replacement):,} characters)"


def _around(addition: str) -> tuple[str, str, str]:
    """Splits off the spaces at an addition's ends. A mark of punctuation may have none."""
    added = addition.strip(" ")
    return " " * addition.startswith(" "), added, " " * (addition.endswith(" ") and bool(added))


def edited_html(text: str, column: str, swaps: Swaps) -> Markup:
    return Markup().join(
        visible_html(piece) if new is None else swap_html(piece, new)
        for piece, new in _shown_pieces(text, column, swaps)
    )


def swap_html(word: str, replacement: str) -> Markup:
    if not word:
        before, added, after = _around(replacement)
        return before + _new_html(added, word) + after
    old = Markup("<del>{}</del>").format(visible_html(word))
    return old + " " + _new_html(replacement, word) if replacement else old


def _new_html(replacement: str, word: str) -> Markup:
    start, remark = _abbreviated(replacement, word)
    more = Markup("<small>{}</small>").format(remark) if remark else ""
    return Markup("<ins>{}{}</ins>").format(visible_html(start, word), more)


def visible_html(text: str, original: str = "") -> Markup:
    """Escapes a text, marks each unseen character, and gives its code point after the word."""
    offsets = set(unseen(text, original))
    if not offsets:
        return escape(text)
    pieces = []
    for word in _WORD_OR_SPACE.finditer(text):
        span = range(*word.span())
        pieces += [_marked(text[at]) if at in offsets else text[at] for at in span]
        if codes := list(dict.fromkeys(_code(text[at]) for at in span if at in offsets)):
            more = "…" if codes[_MOST_CODES:] else ""
            pieces.append(
                Markup('<sub dir="ltr">{}</sub>').format(" ".join(codes[:_MOST_CODES]) + more)
            )
    return Markup().join(pieces)


def _marked(char: str) -> Markup:
    title = f"{_code(char)} {unicodedata.name(char, 'control character').lower()}"
    return Markup('<mark title="{}">{}</mark>').format(title, "•" if is_invisible(char) else char)


def _code(char: str) -> str:
    return f"U+{ord(char):04X}"


def edited_line(text: str, column: str, swaps: Swaps) -> str:
    """Shows each change as [word → replacement], and each added word as [+ word]."""
    return "".join(
        printable(piece) if new is None else _swap_line(piece, new)
        for piece, new in _shown_pieces(text, column, swaps)
    )


def _swap_line(word: str, replacement: str) -> str:
    if not word:
        before, added, after = _around(replacement)
        return f"{before}[+ {_new_line(added, word)}]{after}"
    return f"[{'␣' if word == ' ' else printable(word)} → {_new_line(replacement, word)}]"


def _new_line(replacement: str, word: str) -> str:
    start, remark = _abbreviated(replacement, word)
    return printable(start, word) + remark
