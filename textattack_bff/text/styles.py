"""The styles in which a whole text can be written, and still be read."""

import string
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from textattack_bff.text.words import graphemes

_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_TAG_BLOCK = 0xE0000

TURNED = dict(zip(string.ascii_lowercase, "ɐqɔpǝɟƃɥᴉɾʞlɯuodbɹsʇnʌʍxʎz", strict=True))
SMALL_CAPITALS = dict(zip(string.ascii_lowercase, "ᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘꞯʀꜱᴛᴜᴠᴡxʏᴢ", strict=True))


class Style(NamedTuple):
    """How one style writes a text. What it leaves alone, such as a URL, stays between its words."""

    word: Callable[[str], str]
    """Gives a run of letters in this style."""
    space: str = " "
    """Stands for each space between words."""
    backward: bool = False
    """Whether the words come in reverse order."""


def _between_letters(separator: str) -> Callable[[str], str]:
    return lambda word: separator.join(graphemes(word))


def _after_letters(mark: str) -> Callable[[str], str]:
    return lambda word: "".join(letter + mark for letter in graphemes(word))


def _respelled(table: Mapping[str, str]) -> Callable[[str], str]:
    numbered = str.maketrans(dict(table))
    return lambda word: word.translate(numbered)


def _alphabet(capital_a: str, small_a: str) -> Callable[[str], str]:
    """Returns the spelling in a block of Unicode that has A to Z in their order."""
    styled: Sequence[str] = [chr(ord(a) + at) for a in (capital_a, small_a) for at in range(26)]
    return _respelled(dict(zip(_LETTERS, styled, strict=True)))


def _upside_down(word: str) -> str:
    if not word.isascii():
        return word
    return "".join(TURNED.get(letter, letter) for letter in reversed(word.lower()))


def _small_capitals(word: str) -> str:
    return "".join(SMALL_CAPITALS.get(letter, letter) for letter in word)


STYLES: Mapping[str, Style] = {
    "spaced": Style(_between_letters(" "), space="   "),
    "dotted": Style(_between_letters(".")),
    "hyphenated": Style(_between_letters("-")),
    "underscored letters": Style(_between_letters("_")),
    "underscored": Style(str, space="_"),
    "full-width": Style(_alphabet("Ａ", "ａ")),
    "circled": Style(_alphabet("Ⓐ", "ⓐ")),
    "squared": Style(_alphabet("\U0001f130", "\U0001f130")),
    "bold": Style(_alphabet("\U0001d400", "\U0001d41a")),
    "cursive": Style(_alphabet("\U0001d4d0", "\U0001d4ea")),
    "small capitals": Style(_small_capitals),
    "underlined": Style(_after_letters("\u0332")),
    "struck through": Style(_after_letters("\u0336")),
    "upside down": Style(_upside_down, backward=True),
    "joiners": Style(_after_letters("\u200d")),
    "variation selectors": Style(_after_letters("\ufe0f")),
    "tag characters": Style(
        _alphabet(chr(_TAG_BLOCK + ord("A")), chr(_TAG_BLOCK + ord("a"))),
        space=chr(_TAG_BLOCK + ord(" ")),
    ),
}
