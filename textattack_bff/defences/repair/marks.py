"""Takes out the marks that stand beside or between whole words, and sway a model all the same."""

import regex

from textattack_bff.defences.repair.vocabulary import Vocabulary
from textattack_bff.defences.unmasking import WholeText
from textattack_bff.text.lexicon import stop_words
from textattack_bff.text.words import folded

# Each of these stands right after the mark.
_BEFORE = r"(?<=(?<!\p{L})(?P<before>\p{L}{1,30}).)"
_AFTER = r"(?=(?P<after>\p{L}{1,30})(?!\p{L}))"
_AT_A_START = r"(?<!\S.)"
_AT_AN_END = r"(?=[.,!?]?(?!\S))"
_IN_A_PAIR = rf"(?<![-_./]\p{{L}}{{1,30}}.) (?!\p{{L}}++[-_./]\w) {_BEFORE} {_AFTER} (?P<pair>)"
"""Two words so joined are a compound or a name in code, unless one is a function word."""
_ALTERNATIVES = r"(?i:and/or|he/she|his/her|him/her|on/off|in/out|up/down)"

STRAY_MARKS = regex.compile(
    rf"""(?x) [*~^|+=] (?<=\p{{L}}{{2}}.) {_BEFORE} {_AFTER}
            | [*~^+_./] (?=\p{{Ll}}) (?<!(?={_ALTERNATIVES})\p{{L}}{{2,3}}.) {_IN_A_PAIR}
            | [\#$%&=^|@~/+] (?<=\b\p{{Ll}}{{3,30}}.) {_BEFORE} {_AT_AN_END}
            | [,;:%&=^|+~/$!] {_AT_A_START} {_AFTER}"""
)
"""Matches the marks that have no use where they stand in prose."""

UNUSUAL_MARKS = regex.compile(
    rf"""(?x) [\p{{P}}\p{{Sm}}\p{{Sk}}\p{{Sc}}] (?:
                (?<!['’—–…-]) {_BEFORE} {_AFTER}
              | (?<=-) {_IN_A_PAIR}
              | (?<=[.!;:]) {_BEFORE} (?=[ ]\p{{Ll}})
              | (?<=[,;:]) {_BEFORE} (?=[.!?])
              | (?<![.,;:!?"”“’»)\]}}>—–…]) {_BEFORE} {_AT_AN_END}
              | (?<!["“„‘«(\[{{<¿¡—–…`]) {_AT_A_START} {_AFTER} )"""
)
"""Matches the marks that may have a use where they stand, but seldom do."""


def without_marks(marks: regex.Pattern[str], text: str, vocabulary: Vocabulary) -> str:
    """Returns the text without those marks, where they touch only words and are in no markup."""
    whole = WholeText(text)

    def replacement(mark: regex.Match[str]) -> str:
        words = [folded(word) for word in mark.group("before", "after") if word]
        is_compound = mark["pair"] is not None and stop_words().isdisjoint(words)
        if is_compound or not vocabulary.sound.issuperset(words) or whole.is_markup(mark.start()):
            return str(mark[0])
        return " " * (len(words) - 1)

    return str(marks.sub(replacement, text))
