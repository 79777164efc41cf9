"""The rules of `normalize_text`. Each gives a word back as it is, unless it is surely disguised."""

import unicodedata
from collections import Counter
from functools import cache, cached_property
from itertools import pairwise

import regex

from textattack_bff.text.lexicon import Lexicon, stop_words
from textattack_bff.text.look_alikes import (
    ACCENTS,
    ALPHABETS,
    CYRILLIC_LEET,
    INNER_LEET,
    LEET,
    look_alike,
    script_of,
)
from textattack_bff.text.markup import REAL_MARKUP_AND_CODE
from textattack_bff.text.word_lists import ENGLISH, is_english, is_word, language_of
from textattack_bff.text.words import without_accents

SEPARATORS = r" .\-_*/|·"
ENCLOSED = "⒜-ⓩ\U0001f110-\U0001f129\U0001f130-\U0001f149\U0001f150-\U0001f169\U0001f170-\U0001f189"
"""Letters in a circle, a square or brackets. Unicode counts them as symbols."""

_SEPARATOR = regex.compile(f"[{SEPARATORS}]")
_PATH = regex.compile(
    r"""(?<![\w/\\.~-]) (?: (?:~|\.{0,2})/ [\w.-]{1,64} (?:/[\w.-]{1,64})++ | [~.]/ [\w.-]++
                          | (?:[A-Za-z]:|\\) (?:\\[\w.-]{1,64})++
                          | (?:[\w.-]{1,64}+[/\\]){1,16} [\w-]{2,64}+ \.[a-z][a-z0-9]{0,3}\b )""",
    regex.VERBOSE,
)
_PLAIN_WORD = regex.compile(r"\b\p{L}{2,}+\b")
_EAST_ASIAN = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}]")
WIDE = regex.compile("[Ａ-Ｚａ-ｚ]")
# The mathematical alphabets have gaps, which older symbols fill.
FANCY = regex.compile(f"[Ａ-Ｚａ-ｚ\U0001d400-\U0001d6a3ℂℊ-ℎℐ-ℒℕℙ-ℝℤℨℬℭℯ-ℱℳℴ{ENCLOSED}]")
_LETTER_NAME = regex.compile(r"LATIN (SMALL|CAPITAL) LETTER ([A-Z])$")
_TAG_BLOCK = 0xE0000 >> 7
_GREEK_SYMBOLS = frozenset("αινρυ")
"""Science writes them beside Latin letters, as in "TNFα"."""
_SCIENTIFIC_NAME = regex.compile(r"[αινρυ].|.[αινρυ]|[A-Z]++[αινρυ]s?|[αινρυ][A-Z]++")

_LATIN_LETTERS = {sign: letter for letter, sign in [*LEET.items(), *INNER_LEET.items()]}
_LEET_READINGS = [
    str.maketrans(_LATIN_LETTERS),
    str.maketrans(_LATIN_LETTERS | {"1": "l"}),
    str.maketrans({sign: letter for letter, sign in CYRILLIC_LEET.items()}),
]
_INNER_LEET = regex.compile(r"\p{L}[\d@$!]{1,2}\p{L}")
_LEET_EDGES = regex.compile(r"\d(\p{L}{3,})|(\p{L}{4,})\d")
_MODEL_NUMBER = regex.compile(r"(?!.17)(?:[A-Z][1-9]|[a-z]1)\d[a-z]")
"""Matches "S10e", and shortenings such as "a11y". The likelier reading of 17 is "it"."""
_ORDINARY = ("a.k.a", "f.y.i")
_ENDING = regex.compile("(?:e?s|ed|ing)$")
_LONGEST_SPLIT = 40
_LANGUAGES = ("de", "es", "fr", "it", "nl", "pt")
"""These count beside each script's commonest: odd text passes for any, and lists load slowly."""
_STRAY_ACCENTS = regex.compile(f"[a-z{''.join(ACCENTS)}]+")
_LOAN_ENDING = regex.compile("e\u0301[ds]?$")
"""Matches the endings of "naiveté" and "clichéd"."""
_LOAN_LANGUAGES = (ENGLISH, "fr", "es", "de")


class WholeText:
    """What the rules may ask about the whole text. Most texts raise none of these questions."""

    def __init__(self, text: str) -> None:
        self._text = text

    def is_word(self, spelling: str) -> bool:
        return is_word(spelling, ENGLISH) or is_word(spelling, self._language)

    def is_markup(self, offset: int) -> bool:
        return offset in self._markup

    @cached_property
    def main_script(self) -> str:
        scripts: Counter[str] = Counter()
        for char, count in Counter(self._text).items():
            if char.isalpha():
                scripts[script_of(char)] += count
        return scripts.most_common(1)[0][0]

    @cached_property
    def written_scripts(self) -> set[str]:
        """The scripts with a letter here that could not stand in for one of the main script."""
        letters = filter(str.isalpha, set(self._text))
        return {script_of(letter) for letter in letters if not look_alike(letter, self.main_script)}

    @cached_property
    def is_east_asian(self) -> bool:
        return bool(_EAST_ASIAN.search(self._text))

    @cached_property
    def is_english(self) -> bool:
        plain = [word for word in self._words if word.isascii()]
        return 2 * len(plain) >= len(self._words) and is_english(plain)

    @cached_property
    def _words(self) -> list[str]:
        return list(_PLAIN_WORD.findall(self._text))

    @cached_property
    def _language(self) -> str:
        language = language_of(self._words)
        return language if language in _LANGUAGES else ENGLISH

    @cached_property
    def _markup(self) -> set[int]:
        paths = (match.span() for match in _PATH.finditer(self._text))
        spans = (*REAL_MARKUP_AND_CODE.protected(self._text), *paths)
        return {at for span in spans for at in range(*span)}


def with_tags_shown(word: str) -> str:
    """Spells out tag characters, which are invisible copies of ASCII that a model can read."""
    shown = "".join(char for char in word if ord(char) >> 7 != _TAG_BLOCK)
    hidden = "".join(chr(ord(char) & 127) for char in word if ord(char) >> 7 == _TAG_BLOCK)
    hidden = "".join(filter(str.isprintable, hidden))
    # They go after a word that they were put into, so that both can be read.
    return f"{shown} {hidden}" if shown and len(hidden) > 1 else shown or hidden


def in_plain_letters(word: str, whole: WholeText) -> str:
    """Replaces wide, bold and enclosed letters.

    Full-width letters are ordinary in East Asian text, and a bold one or two in formulas.
    """
    if not FANCY.search(word) or (WIDE.search(word) and whole.is_east_asian):
        return word
    plain: str = FANCY.sub(lambda match: plain_letter(match[0]), word).replace("\ufe0f", "")
    # One sign on a name, as in "AcmeⓇ", or on a unit.
    if len(FANCY.findall(word)) == 1 and word[-1] < "Ａ" and FANCY.match(word[-1]):
        return plain if len(plain) > 2 and whole.is_word(plain) else word
    return plain if len(plain) > 2 or (len(plain) == 2 and plain.islower()) else word


def plain_letter(letter: str) -> str:
    if named := _LETTER_NAME.search(unicodedata.name(letter, "")):
        return str(named[2].lower() if named[1] == "SMALL" else named[2])
    return unicodedata.normalize("NFKC", letter)


def in_one_alphabet(word: str, whole: WholeText) -> str:
    """Replaces the letters that were borrowed from another alphabet for their looks."""
    scripts = {script_of(char) for char in word if char.isalpha()}
    if not scripts or not scripts.issubset(ALPHABETS):
        return word
    main = whole.main_script
    if len(scripts) == 1:
        # A whole word of look-alikes, in a text that has no other use for their alphabet.
        if main in scripts or scripts & whole.written_scripts or len(word) < 3:
            return word
        plain = _in_script(word, main)
        return plain if plain and is_word(plain, ENGLISH) and not is_word(word, ENGLISH) else word
    if _SCIENTIFIC_NAME.fullmatch(word):
        return word
    ordered = sorted(scripts, key=lambda script: (script != main, script))
    readings = {script: plain for script in ordered if (plain := _in_script(word, script))}
    for script, plain in readings.items():
        # Another alphabet's list of words takes seconds to load.
        if script in (main, "LATIN", *whole.written_scripts) and whole.is_word(plain):
            return plain
    return readings.get(main, word) if _GREEK_SYMBOLS.isdisjoint(word) else word


def is_plainly_foreign(word: str) -> bool:
    """Returns whether a word is in one script, not Latin, and could not pass for a Latin word."""
    letters = set(filter(str.isalpha, word))
    scripts = set(map(script_of, letters))
    if FANCY.search(word) or "LATIN" in scripts or len(scripts.intersection(ALPHABETS)) > 1:
        return False
    return not all(look_alike(letter, "LATIN") for letter in letters)


def _in_script(word: str, script: str) -> str | None:
    letters = [
        char if script_of(char) == script or not char.isalpha() else look_alike(char, script) or ""
        for char in word
    ]
    return "".join(letters) if all(letters) else None


def joined(spelled: str, whole: WholeText) -> str:
    """Joins separated letters, but for abbreviations, lists and short runs of one-letter words."""
    body, stop = spelled.removesuffix("."), "." * spelled.endswith(".")
    word: str = _SEPARATOR.sub("", body)
    is_stutter = len(set(word.lower())) == 1
    is_formula = len(word) < 4 and not set(body).isdisjoint("*/|·")
    if is_stutter or is_formula:
        return spelled
    is_abbreviation = "." in body and (word.isupper() or (stop and len(word) == 3))
    is_list = all(ord(b) == ord(a) + 1 for a, b in pairwise(word)) or set(word) <= set("ABCDEFG")
    if is_abbreviation or is_list or body in _ORDINARY or (len(word) < 4 and not word.isascii()):
        return spelled
    if " " in body and _begins_with_own_word(word):
        return f"{word[0]} {word[1:]}{stop}"
    if whole.is_word(word) and (word[1:].islower() or word.isupper()):
        return word + stop
    if " " in body and (words := _as_words(word)):
        return " ".join(words) + stop
    return word + stop if len(set(word)) > 5 and word[1:].islower() else spelled


def _begins_with_own_word(letters: str) -> bool:
    """The lists have "agood" and "alack", but nobody means them. "away" stays one word."""
    if letters[0] not in "aAiI" or len(letters) < 4 or not _is_everyday_word(letters[1:]):
        return False
    stems = (
        (letters, letters[:-1], _ENDING.sub("", letters)) if _ENDING.search(letters) else [letters]
    )
    return not any(map(_is_everyday_word, stems))


def joined_before_article(spelled: str, whole: WholeText) -> str:
    """In "a r e a plague", the last of the lone letters was a word all along."""
    word = spelled.replace(" ", "")
    return word if word.lower() in stop_words() else spelled


def _as_words(letters: str) -> list[str] | None:
    """Returns the fewest English words that the letters spell, as in "a b a d f i l m"."""
    if len(letters) > _LONGEST_SPLIT:
        return None
    fewest: dict[int, list[str]] = {0: []}
    for end in range(1, len(letters) + 1):
        splits = [
            [*words, last]
            for start, words in fewest.items()
            if (last := letters[start:end]) in ("a", "A", "I")
            or (len(last) > 2 and is_word(last, ENGLISH))
        ]
        if splits:
            fewest[end] = min(splits, key=len)
    best = fewest.get(len(letters))
    return best if best and max(map(len, best)) > 2 else None


def without_leetspeak(word: str, whole: WholeText) -> str:
    """Reads digits and signs as letters. Codes such as "mp3", "5am", "top5" and "K1A" stay."""
    if word.isupper() or _MODEL_NUMBER.fullmatch(word):
        return word
    if not _INNER_LEET.search(word):
        edges = _LEET_EDGES.fullmatch(word)
        if not edges or whole.is_word(edges[1] or edges[2]):
            return word
    readings = (word.translate(table) for table in _LEET_READINGS)
    words = (reading for reading in readings if reading.isalpha() and whole.is_word(reading))
    if len(word) == 3 and word.isascii() and word[1].isdigit():
        # The English list has so many rare short words that codes such as "m4a" spell one.
        words = (
            plain for plain in words if _is_everyday_word(plain) or not is_word(plain, ENGLISH)
        )
    return next(words, word)


def _is_everyday_word(word: str) -> bool:
    return word.lower() in stop_words() or word.lower() in _wordnet_lemmas()


@cache
def _wordnet_lemmas() -> set[str]:
    return Lexicon().all_lemmas()


def in_even_case(word: str, whole: WholeText) -> str:
    """Lowers a word in alternating case.

    Names such as "PhD" and "LaTeX" alternate too, but are short and begin with a capital.
    """
    shortest = 6 if word[0].isupper() else 4
    return word.lower() if len(word) >= shortest and whole.is_word(word) else word


def without_stray_accents(word: str, whole: WholeText) -> str:
    """Removes accents, in English text only. Names and loans such as "Zoë" and "café" stay."""
    spelled_out = unicodedata.normalize("NFD", word)
    if not _STRAY_ACCENTS.fullmatch(spelled_out) or _LOAN_ENDING.search(spelled_out):
        return word
    plain = without_accents(word)
    if len(plain) < 3 or not is_word(plain, ENGLISH) or not whole.is_english:
        return word
    return word if any(is_word(word, language) for language in _LOAN_LANGUAGES) else plain
