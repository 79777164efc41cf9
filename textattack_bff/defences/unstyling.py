"""Undoes a style in which a whole text is written.

A short word alone could be an initial or a symbol. Among styled words it is styled too, so each
rule first looks for evidence of its style, and then undoes it everywhere.
"""

from collections.abc import Callable, Iterable
from itertools import groupby

import regex
from more_itertools import flatten

from textattack_bff.defences.unmasking import FANCY, WIDE, WholeText, plain_letter
from textattack_bff.text.markup import LONGEST_WORD, REAL_MARKUP_AND_CODE
from textattack_bff.text.styles import SMALL_CAPITALS, TURNED
from textattack_bff.text.word_lists import ENGLISH, is_word, must_stay
from textattack_bff.text.words import word_spans

_LETTERS = regex.compile(r"[\p{L}\p{M}]+")


def _three_in_a_row(letter: str) -> regex.Pattern[str]:
    """Two of them are in one word, which "Ⓐ Ⓑ Ⓒ" in a list of choices are not."""
    return regex.compile(rf"{letter}(?:{letter} ?| {letter}){letter}")


_TAG_SPACE = "\U000e0020"
FLAG = (
    r"\U0001f3f4(?:\U000e0067\U000e0062|\U000e0075\U000e0073)[\U000e0061-\U000e007a]{2,3}\U000e007f"
)
_PRINTABLE_TAG = regex.compile(rf"{FLAG}(*SKIP)(*FAIL)|[\U000e0020-\U000e007e]")

_MARK = r"[\u0305\u0332-\u0337\u200d\ufe0f]"
_MARKED_LETTER = rf"\p{{L}}\p{{M}}{{0,3}}?{_MARK}"
_MARKED = regex.compile(rf"{_MARKED_LETTER}(?: ?\p{{L}}(?:\p{{M}}{{1,3}}\p{{L}}?)??{_MARK}){{2}}")
_MARK_ON_LETTER = regex.compile(rf"{_MARK}(?<=\p{{L}}\p{{M}}{{0,3}}.)")

_FROM_SMALL_CAPITALS = {
    small: letter for letter, small in SMALL_CAPITALS.items() if small != letter
}
_SMALL_CAPITAL = regex.compile(f"[{''.join(_FROM_SMALL_CAPITALS)}]")
_IN_SMALL_CAPITALS = _three_in_a_row(_SMALL_CAPITAL.pattern)
_FIRST_SQUARED = "\U0001f130"
_FANCY_LETTER = regex.compile(f"{FANCY.pattern}\ufe0f?")
_IN_FANCY_LETTERS = _three_in_a_row(FANCY.pattern)

_FROM_TURNED = {turned: letter for letter, turned in TURNED.items()}
_ONLY_TURNED = regex.compile(f"[{''.join(char for char in _FROM_TURNED if not char.isascii())}]")
_ELEMENT = r"</?[a-z]{1,10}(?: ?/)?>"
_SPACE_OUTSIDE_ELEMENT = regex.compile(rf"{_ELEMENT}(*SKIP)(*FAIL)|(\s)")
_PIECE = regex.compile(rf"{_ELEMENT}|\d+(?:s|st|nd|rd|th)\b|\p{{L}}+|\P{{L}}")

_LONE = r"(?>(?=\p{L})\X)(?![\p{L}\d])"
_SEPARATED = {
    sign: regex.compile(rf"(?<![\p{{L}}\p{{M}}\d]){_LONE}(?:{regex.escape(sign)}{_LONE})++")
    for sign in " .-_"
}
_WIDE_GAP = "   "
_UNDERSCORE, _PLAIN_SPACE = regex.compile("_"), regex.compile(" ")


def without_styles(text: str) -> str:
    """Returns the text in plain letters, if it is in one of the styles of `text.styles`."""
    rules = _ASCII_RULES if text.isascii() else (*_OTHER_RULES, *_ASCII_RULES)
    for rule in rules:
        text = rule(text)
    return text


def may_take_part(stretch: str) -> bool:
    """Returns whether a style elsewhere could change this stretch between two spaces."""
    patterns = _PRINTABLE_TAG, _MARK_ON_LETTER, _SMALL_CAPITAL, FANCY, _UNDERSCORE
    return any(pattern.search(stretch) for pattern in (*patterns, *_SEPARATED.values()))


def may_move_words(text: str) -> bool:
    """Returns whether a text with this in it could be turned over, or lose some of its spaces."""
    return _WIDE_GAP in text or bool(_ONLY_TURNED.search(text))


def _without_tags(text: str) -> str:
    """Tags that stand for the spaces are read in place. Others may hide inside a visible word."""
    if not _stand_for_spaces(_TAG_SPACE, text):
        return text
    return str(_PRINTABLE_TAG.sub(lambda match: chr(ord(match[0]) & 127), text))


def _without_marks(text: str) -> str:
    return str(_MARK_ON_LETTER.sub("", text)) if _MARKED.search(text) else text


def _without_small_capitals(text: str) -> str:
    is_styled = _IN_SMALL_CAPITALS.search(text)
    return text.translate(str.maketrans(_FROM_SMALL_CAPITALS)) if is_styled else text


def _without_fancy_letters(text: str) -> str:
    """Full-width letters are ordinary in East Asian text."""
    if not _IN_FANCY_LETTERS.search(text) or (WIDE.search(text) and WholeText(text).is_east_asian):
        return text
    # Squared letters have only capitals, so their case says nothing.
    in_case = str.lower if min(FANCY.findall(text)) >= _FIRST_SQUARED else str
    return str(_FANCY_LETTER.sub(lambda match: in_case(plain_letter(match[0][0])), text))


def _right_way_up(text: str) -> str:
    """Phonetics and some African alphabets have these letters, but spell no English when turned."""
    if not _ONLY_TURNED.search(text):
        return text
    turned = "".join(map(_turned_over, reversed(_SPACE_OUTSIDE_ELEMENT.split(text))))
    gained = _known_letters(turned) - _known_letters(text)
    return turned if 3 * gained > _letters(_styled_words(text)) else text


def _turned_over(stretch: str) -> str:
    """Turns what lies between two spaces. A URL, a number or a negation was never turned."""
    words = (stretch[start:end] for start, end in word_spans(stretch))
    if not _ONLY_TURNED.search(stretch) and all(must_stay(word, ENGLISH) for word in words):
        return stretch
    pieces = []
    for is_turned, group in groupby(flatten(map(_parted, _PIECE.findall(stretch))), _is_turned):
        piece = "".join(group)
        pieces.append(_upright(piece) if is_turned else piece)
    return "".join(reversed(pieces))


def _parted(letters: str) -> list[str]:
    """Parts a turned word from an unturned one that has come to touch it, as "no-good" has."""
    if len(letters) <= LONGEST_WORD and not (_is_turned(letters) and _is_word_turned(letters)):
        for at in range(1, len(letters)):
            halves = [letters[:at], letters[at:]]
            for kept, turned in (halves, halves[::-1]):
                stays = kept == "I" or must_stay(kept, ENGLISH)
                if stays and _is_turned(turned) and _is_word_turned(turned):
                    return halves
    return [letters]


def _upright(letters: str) -> str:
    return "".join(_FROM_TURNED[letter] for letter in reversed(letters))


def _is_word_turned(letters: str) -> bool:
    return len(letters) > 1 and is_word(_upright(letters), ENGLISH)


def _is_turned(piece: str) -> bool:
    return all(char in _FROM_TURNED for char in piece) and not must_stay(piece, ENGLISH)


def _without_separators(text: str) -> str:
    """Joins every run of separated letters, where most of the text is in such runs."""
    signs = [sign for sign in _SEPARATED if (_WIDE_GAP if sign == " " else sign) in text]
    found = {sign: list(_SEPARATED[sign].finditer(text)) for sign in signs}
    sign = max(signs, key=lambda sign: _letters(run[0] for run in found[sign]), default="")
    if len(found.get(sign, [])) < (1 if sign == " " else 2):
        return text
    markup = _markup_offsets(text)
    runs = [run for run in found[sign] if run.end() - 1 not in markup]
    # Abbreviations end in a full stop, as in "U.S. and U.K.".
    if sign == "." and all(text.startswith(".", run.end()) for run in runs):
        return text
    words = {run.start(): run[0].replace(sign, "") for run in runs}
    others = (word for word in _styled_words(_SEPARATED[sign].sub(" ", text)) if len(word) > 1)
    is_most = _letters(words.values()) > _letters(others)
    if not is_most or not any(map(WholeText(text).is_word, words.values())):
        return text
    joined: str = _SEPARATED[sign].sub(lambda run: words.get(run.start(), run[0]), text)
    return joined.replace(_WIDE_GAP, " ") if sign == " " else joined


def _without_underscores(text: str) -> str:
    """Reads underscores as spaces, where nothing else parts a text's words."""
    if not _stand_for_spaces("_", text):
        return text
    markup = _markup_offsets(text)
    spaced = _UNDERSCORE.sub(lambda match: "_" if match.start() in markup else " ", text)
    words = [word for word in _LETTERS.findall(spaced) if len(word) > 1]
    is_prose = 2 * _letters(filter(WholeText(spaced).is_word, words)) > _letters(words)
    return str(spaced) if is_prose else text


def _stand_for_spaces(sign: str, text: str) -> bool:
    """Returns whether the text has this sign, and no space but beside a URL or other markup."""
    if sign not in text:
        return False
    markup = _markup_offsets(text)
    spaces = (match.start() for match in _PLAIN_SPACE.finditer(text))
    return all(at - 1 in markup or at + 1 in markup for at in spaces)


def _styled_words(text: str) -> list[str]:
    """Returns the words that a style would have changed."""
    markup = _markup_offsets(text)
    words = (word[0] for word in _LETTERS.finditer(text) if word.start() not in markup)
    return [word for word in words if not must_stay(word, ENGLISH)]


def _markup_offsets(text: str) -> set[int]:
    return {at for span in REAL_MARKUP_AND_CODE.protected(text) for at in range(*span)}


def _known_letters(text: str) -> int:
    return _letters(word for word in _LETTERS.findall(text) if word[1:] and is_word(word, ENGLISH))


def _letters(words: Iterable[str]) -> int:
    return sum(map(len, words))


_Rule = Callable[[str], str]
_ASCII_RULES: tuple[_Rule, ...] = (_without_separators, _without_underscores)
_OTHER_RULES: tuple[_Rule, ...] = (
    *(_without_tags, _without_marks, _without_small_capitals),
    *(_without_fancy_letters, _right_way_up),
)
