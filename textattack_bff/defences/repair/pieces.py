"""Cuts a text into pieces, and tells what each costs if it is read as it is written.

A piece is a run of letters and digits. Spaces or marks may have split one word into several.
"""

from functools import cached_property
from itertools import accumulate

import regex

from textattack_bff.defences.repair.slips import looks_like
from textattack_bff.defences.repair.vocabulary import LONGEST_WORD, Vocabulary
from textattack_bff.defences.unmasking import WholeText
from textattack_bff.text.words import folded, without_accents

POSSESSIVE = 1.5
"""The cost of "'s" after a word."""

_PIECE = regex.compile(
    r"""((?<!\S)['’](?i:s|d|m|re|ve|ll)\b
        | [\p{L}\p{N}][\p{L}\p{M}\p{N}\p{Cf}]*+ (?:['’´`](?i:[stdm]|re|ve|ll)\b)?)""",
    regex.VERBOSE,
)
_OTHER_APOSTROPHES = str.maketrans("´`", "''")
_BEFORE_SPLIT_NOT = ("ca", "wo", "ai", "sha")
_INSIDE_A_WORD = regex.compile(r" |\*{1,8}|[!$@]{3,4}|(?!--|\.\.)[^\s—–…]{1,2}")
_MARK_BEFORE = regex.compile(r"\s(\*{1,3}|[^\s\"“„‘«(\[{<¿¡—–…\p{So}])\Z")
_MARK_AFTER = regex.compile(r"(\*{1,8}|[^\s.,;:!?\"”“’»)\]}>—–…\p{So}])[.,;:!?]?\s")
_SENTENCE_END = regex.compile(r"[.!?]\S?\s|\n")
_MAY_BE_MARKUP = regex.compile(r"[<&@/\\{\[`]|\w\.\w")
_DECADE = regex.compile(r"\d{2,}'?s")
_HANDLE = regex.compile(r"@\w+")
_CODE = regex.compile(r"\d+\p{L}{0,2}|\p{L}{1,2}\d+|(?:\D*+\d){4}.*")
_DIGITS_AT_AN_EDGE = regex.compile(r"^\d+|(?<!\d)\d++$")

# The costs of what ordinary text has beside words and spaces.
_GAP_COSTS = {"-": 0.3, "/": 1.5, "'": 1.5, "’": 1.5, "_": 1.5, ".": 2.0, ",": 2.2}
_ODD_GAP = 3.0
_EDGE_MARK = 2.3
_EDGE_DIGITS = 4.5
_ACCENTS = 4.0
_FRAGMENT = 1.0
_FURTHER_INITIAL = 2.2
_NAME = 3.0
_ACRONYM = 3.5
_LONGEST_ACRONYM = 4


def words_in(text: str) -> list[str]:
    """Returns a text's pieces, as they are looked up."""
    return list(map(_looked_up, _PIECE.findall(text)))


def _looked_up(piece: str) -> str:
    return folded(piece).translate(_OTHER_APOSTROPHES)


class Pieces:
    """One text's pieces, with the gap before each and a last gap after them."""

    def __init__(self, text: str, vocabulary: Vocabulary) -> None:
        self.text, self._vocabulary = text, vocabulary
        self._parts: list[str] = _PIECE.split(text)
        self.gaps, self.written = self._parts[::2], self._parts[1::2]
        is_plain = text.isascii() and "`" not in text
        self.words = list(map(str.lower if is_plain else _looked_up, self.written))

    def offsets(self, span: range) -> tuple[int, int]:
        return self._offsets[2 * span.start + 1], self._offsets[2 * span.stop]

    def joined(self, span: range) -> str:
        return "".join(self.words[span.start : span.stop])

    def is_spelled_out(self, span: range) -> bool:
        """Returns whether a span is several lone characters."""
        return len(self.joined(span)) == len(span) > 1

    def is_known(self, at: int) -> bool:
        """Returns whether a piece is a word, with or without a possessive ending."""
        return self._vocabulary.is_known(self.words[at].removesuffix("'s"))

    def is_open(self, at: int) -> bool:
        """Returns whether a piece may change at all."""
        word, alphabet = self.words[at], self._vocabulary.alphabet
        # Some data sets write "it 's" and "ca n't".
        is_before_not = word in _BEFORE_SPLIT_NOT and self.words[at + 1 : at + 2] == ["n't"]
        if word[0] == "'" or word == "n't" or is_before_not or _DECADE.fullmatch(word):
            return False
        if not alphabet.isdisjoint(word) or word.isdecimal():
            return True
        # A word of another alphabet is a disguise only where it could pass for one of ours.
        around = self.words[max(0, at - 1) : at] + self.words[at + 1 : at + 2]
        is_alone = bool(around) and not any(map(alphabet.isdisjoint, around))
        return is_alone and not any(alphabet.isdisjoint(looks_like(char)) for char in word)

    def may_link(self, at: int) -> bool:
        """Returns whether the gap before a piece may be inside a word."""
        if not (0 < at < len(self.words) and _INSIDE_A_WORD.fullmatch(self.gaps[at])):
            return False
        return self.is_open(at - 1) and self.is_open(at)

    def is_glued(self, at: int) -> bool:
        """Returns whether only a mark or two part a piece from the one before."""
        return self.gaps[at] != " " and self.may_link(at)

    def is_further_initial(self, at: int) -> bool:
        """Returns whether a piece and the one before are lone characters, as in "U.S."."""
        are_lone = [len(word) for word in self.words[at - 1 : at + 1]] == [1, 1]
        return are_lone and self.may_link(at)

    def opens_sentence(self, at: int) -> bool:
        return at == 0 or (self.gaps[at] != " " and bool(_SENTENCE_END.search(self.gaps[at])))

    def closes_sentence(self, at: int) -> bool:
        return self.gaps[at + 1] != " " and bool(_SENTENCE_END.search(self.gaps[at + 1] + " "))

    def mark_before(self, at: int) -> str:
        """Returns the mark that touches a piece's start, unless it is a bracket or the like."""
        gap = self.gaps[at]
        found = gap != " " and _MARK_BEFORE.search(" " * (at == 0) + gap[-4:])
        return found[1] if found else ""

    def mark_after(self, at: int) -> str:
        """Returns the mark that touches a piece's end, unless it is ordinary punctuation."""
        gap = self.gaps[at + 1]
        found = gap != " " and _MARK_AFTER.match(gap[:10] + " " * (at + 1 == len(self.words)))
        return found[1] if found else ""

    def gap_cost(self, at: int) -> float:
        return _GAP_COSTS.get(self.gaps[at], _ODD_GAP) if self.is_glued(at) else 0.0

    def cost_as_written(self, at: int) -> float:
        """Returns the cost of a piece with the gap before it and the marks that touch it."""
        word = self.words[at]
        if self.is_further_initial(at):
            return _FURTHER_INITIAL
        around = self.gap_cost(at) + marks_cost(self.mark_before(at), self.mark_after(at))
        if word in self._vocabulary.sound:
            return around + self._vocabulary.cost(word)
        return around + self._odd_word_cost(word) - self._name_discount(at)

    def is_markup(self, span: range) -> bool:
        """Returns whether a span reaches into a tag, an address, a path or code, but no handle."""
        if self._markup is None:
            return False
        starts = (self._offsets[2 * at + 1] for at in span)
        return any(self._markup.is_markup(at) and at not in self._in_handles for at in starts)

    @cached_property
    def has_markup_with_spaces(self) -> bool:
        """Such markup, as a block of code, can hold any sentence."""
        spaces = (at for at, char in enumerate(self.text) if char == " ")
        return any(map(self._markup.is_markup, spaces)) if self._markup else False

    def _odd_word_cost(self, word: str) -> float:
        vocabulary = self._vocabulary
        cost = vocabulary.cost(word)
        if not word.isascii() and len(word) <= LONGEST_WORD:
            cost = min(cost, vocabulary.cost(without_accents(word)) + _ACCENTS)
        if word.isalpha():
            return cost + _FRAGMENT * (word in vocabulary.known)
        if word.endswith("'s"):
            return min(cost, vocabulary.cost(word[:-2]) + POSSESSIVE)
        if _CODE.fullmatch(word):
            return min(cost, 2.5 + len(word))
        letters = _DIGITS_AT_AN_EDGE.sub("", word)
        return min(cost, vocabulary.cost(letters) + _EDGE_DIGITS)

    def _name_discount(self, at: int) -> float:
        """Capitals speak for a name, but less where they are due or the neighbours have them."""
        written = self.written[at]
        if written == written.lower():
            return 0.0
        around = self.written[max(0, at - 1) : at] + self.written[at + 1 : at + 2]
        if written.isupper():
            is_acronym = 1 < len(written) <= _LONGEST_ACRONYM and not all(map(str.isupper, around))
            return _ACRONYM if is_acronym else _NAME / 2
        return _NAME / 2 if self.opens_sentence(at) else _NAME

    @cached_property
    def _markup(self) -> WholeText | None:
        return WholeText(self.text) if _MAY_BE_MARKUP.search(self.text) else None

    @cached_property
    def _in_handles(self) -> set[int]:
        """The "@" of a handle may as well stand for a letter, as in "st@pid"."""
        return {
            at
            for handle in _HANDLE.finditer(self.text)
            if self._markup and not self._markup.is_markup(handle.start() - 1)
            for at in range(*handle.span())
        }

    @cached_property
    def _offsets(self) -> list[int]:
        return [0, *accumulate(map(len, self._parts))]


def marks_cost(before: str, after: str) -> float:
    """Returns the cost of keeping these marks at a word's start and end."""
    return _EDGE_MARK * len(before + after)
