"""Cuts a text into pieces, and lists the ways to read those that are in doubt.

A piece is a run of letters and digits. A word may have been split into several by spaces or marks.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import accumulate

import regex

from textattack_bff.defences.repair.context import SENTENCE_END, SENTENCE_START
from textattack_bff.defences.repair.foreign import foreign_words
from textattack_bff.defences.repair.guesses import Guess, Guesser
from textattack_bff.defences.repair.paths import PLAUSIBLE, Step
from textattack_bff.defences.repair.vocabulary import LONGEST_WORD, Vocabulary
from textattack_bff.defences.unmasking import WholeText
from textattack_bff.errors import InputError
from textattack_bff.text.words import folded

MAX_DOUBTFUL_WORDS = 5000
"""The most doubtful words in one text. A long one counts once for every ten characters."""

# The halves of a split contraction, as in "ca n't" and "it 's", are no slips.
_PIECE = regex.compile(
    r"""((?<!\S)['’](?:s|d|m|re|ve|ll)\b
        | [\p{L}\p{N}][\p{L}\p{M}\p{N}\p{Cf}]*+ (?:['’](?:[stdm]|re|ve|ll)\b)?)""",
    regex.VERBOSE | regex.IGNORECASE,
)
_CONTRACTION_HALF = regex.compile(r"n?'\w+")
_INSIDE_A_WORD = regex.compile(r" |\*{1,8}|(?!--|\.\.)[^\s—–…]{1,2}")
_MARK_BEFORE = regex.compile(r"(?:^|\s)(\*{1,3}|[^\s\"“„‘«(\[{<¿¡—–…\p{So}])$")
_MARK_AFTER = regex.compile(r"(\*{1,8}|[^\s.,;:!?\"”“’»)\]}>—–…\p{So}])[.,;:!?]?(?:\s|$)")
_STRAY_BEFORE = frozenset(",;:!%&=^|+~")
_STRAY_AFTER = frozenset("#$%&=^|@")
_SENTENCE_END = regex.compile(r"[.!?]\S?\s|\n")
_MAY_BE_MARKUP = regex.compile(r"[<&@/\\{\[`]|\w\.\w")
_NUMBER_OR_CODE = regex.compile(r"\d+\p{L}{0,2}|\p{L}\d+|(?:\D*+\d){4}.*|\p{L}\p{L}\d\d+")
_DIGITS_AT_AN_EDGE = regex.compile(r"^\d+|\d+$")

_GAP_COSTS = {"-": 0.5, "/": 1.5, "'": 2.0, "’": 2.0, ".": 2.0, ",": 2.2, "_": 2.0}
_ODD_GAP = 3.0
_EDGE_MARK = 2.0
_STRAY_MARK = 4.0
_FRAGMENT = 1.0
_NAME = 2.0
_EDGE_DIGITS = 3.5
_SOUND_WORDS = 1.0
"""Pieces that are all words are joined less readily."""
_CONTEXT_REACH = 2.0
"""The most that neighbours are expected to do for a guess."""
_MOST_PIECES_WITH_A_SLIP = 3


class TooManyDoubtfulWordsError(InputError):
    """A text has more doubtful words than `MAX_DOUBTFUL_WORDS`."""


def words_in(text: str) -> list[str]:
    """Returns a text's pieces, as they are looked up."""
    return [folded(piece) for piece in _PIECE.findall(text)]


class Pieces:
    """One text's pieces, with the gap before each and a last gap after them."""

    def __init__(self, text: str, vocabulary: Vocabulary, guesser: Guesser) -> None:
        self._text, self._vocabulary, self._guesser = text, vocabulary, guesser
        self._parts: list[str] = _PIECE.split(text)
        self._gaps, self._written = self._parts[::2], self._parts[1::2]
        self._words = list(map(str.lower if text.isascii() else folded, self._written))

    def doubtful_stretches(self) -> Iterator[list[list[Step]]]:
        """Yields the steps at each piece of each stretch that has a change to offer."""
        changes: dict[int, list[Step]] = {}
        for first, last in self._doubtful_spans():
            if steps := list(self._changes(first, last)):
                changes.setdefault(first, []).extend(steps)
        # A word is weighed with the two on each side.
        reach = {
            at
            for first, steps in changes.items()
            for at in range(first - 2, first + max(step.pieces for step in steps) + 2)
        }
        stretch: list[list[Step]] = []
        for at in sorted(reach):
            if 0 <= at < len(self._words):
                stretch.append([self._kept(at), *changes.get(at, ())])
            if at + 1 not in reach:
                yield stretch
                stretch = []

    def _doubtful_spans(self) -> list[tuple[int, int]]:
        """Returns the first and last piece of all that may be one misspelled word."""
        words, gaps, vocabulary = self._words, self._gaps, self._vocabulary
        sound, targets = vocabulary.sound, vocabulary.targets
        weak = {at for at, word in enumerate(words) if word not in sound and self._is_open(at)}
        marked = {at for at, gap in enumerate(gaps) if gap not in (" ", "", ", ", " , ", ". ")}
        spans = {(at, at) for at in weak if not self._is_known(words[at])}
        for at in marked:
            spans.update((near, near) for near in (at - 1, at) if any(self._edge_marks(near, near)))
        links = {at for at in range(1, len(words)) if words[at - 1] + words[at] in targets}
        links = set(filter(self._may_link, links.union(marked, weak, (at + 1 for at in weak))))
        work = len(links) / 2 + sum(1 + len(words[at]) // 10 for at, _ in spans)
        if work > MAX_DOUBTFUL_WORDS:
            raise TooManyDoubtfulWordsError(
                f"the text has about {work:,.0f} doubtful words; "
                f"the repair works on at most {MAX_DOUBTFUL_WORDS:,}"
            )
        for link in links:
            last, joined = link, words[link - 1]
            while last in links and len(joined := joined + words[last]) <= LONGEST_WORD + 2:
                if joined in targets or self._may_hide_a_slip(link - 1, last, weak):
                    spans.add((link - 1, last))
                last += 1
        return sorted(span for span in spans if self._is_open(span[0]))

    def _is_known(self, word: str) -> bool:
        vocabulary = self._vocabulary
        return vocabulary.is_known(word.removesuffix("'s") or word)

    def _is_open(self, at: int) -> bool:
        """Returns whether a piece may change at all."""
        word = self._words[at]
        if _CONTRACTION_HALF.fullmatch(word) or self._words[at + 1 : at + 2] == ["n't"]:
            return word not in self._vocabulary.known and "'" not in word
        letters = sum(map(str.isalpha, word))
        own = sum(map(self._vocabulary.alphabet.__contains__, word))
        return 3 * own >= letters or own > 1

    def _may_link(self, at: int) -> bool:
        """Returns whether the gap before a piece may be inside a word."""
        if not (0 < at < len(self._words) and _INSIDE_A_WORD.fullmatch(self._gaps[at])):
            return False
        return self._is_open(at - 1) and self._is_open(at)

    def _may_hide_a_slip(self, first: int, last: int, weak: set[int]) -> bool:
        """Returns whether pieces that make no word together are worth a fuzzy look-up."""
        gaps, span = self._gaps[first + 1 : last + 1], range(first, last + 1)
        if " " not in gaps:
            is_whole = not (self._is_glued(first) or self._is_glued(last + 1))
            return is_whole or len(span) <= _MOST_PIECES_WITH_A_SLIP
        needed = 1 if len(span) == 2 else 2
        return len(span) <= _MOST_PIECES_WITH_A_SLIP and len(weak.intersection(span)) >= needed

    def _is_glued(self, at: int) -> bool:
        return self._gaps[at] != " " and self._may_link(at)

    def _edge_marks(self, first: int, last: int) -> tuple[str, str]:
        """Returns the marks that touch these pieces, and are no ordinary punctuation there."""
        if first < 0 or last >= len(self._words):
            return "", ""
        before = _MARK_BEFORE.search("x" * (first > 0) + self._gaps[first][-4:])
        after = _MARK_AFTER.match(self._gaps[last + 1] + "x" * (last + 1 < len(self._words)))
        return before[1] if before else "", after[1] if after else ""

    def _kept(self, at: int) -> Step:
        word, written = self._words[at], self._written[at]
        cost = self._cost_as_written(word)
        if word not in self._vocabulary.sound and self._is_name(at):
            cost -= _NAME if written[1:].islower() and not self._opens_sentence(at) else _NAME / 2
        before, after = self._edge_marks(at, at)
        cost += _mark_cost(before, _STRAY_BEFORE) + _mark_cost(after, _STRAY_AFTER)
        return self._step(at, at, cost, (word,))

    def _cost_as_written(self, word: str) -> float:
        vocabulary = self._vocabulary
        if word in vocabulary.sound:
            return vocabulary.cost(word)
        if _NUMBER_OR_CODE.fullmatch(word):
            return min(vocabulary.cost(word), 3.0 + len(word))
        cost = vocabulary.cost(word) + _FRAGMENT * (word in vocabulary.known)
        if word.endswith("'s"):
            return min(cost, vocabulary.cost(word[:-2]) + 1.5)
        if not word.isalpha():
            return min(cost, vocabulary.cost(_DIGITS_AT_AN_EDGE.sub("", word)) + _EDGE_DIGITS)
        return cost

    def _is_name(self, at: int) -> bool:
        return self._written[at] != self._written[at].lower()

    def _opens_sentence(self, at: int) -> bool:
        return at == 0 or bool(_SENTENCE_END.search(self._gaps[at]))

    def _step(self, first: int, last: int, cost: float, words: tuple[str, ...]) -> Step:
        """Adds what the gap before a step costs, and the sentence's edges."""
        if self._is_glued(first):
            cost += _GAP_COSTS.get(self._gaps[first], _ODD_GAP)
        if self._opens_sentence(first):
            words = (SENTENCE_START, *words)
        if _SENTENCE_END.search(self._gaps[last + 1] + " "):
            words = (*words, SENTENCE_END)
        return Step(last - first + 1, cost, words)

    def _changes(self, first: int, last: int) -> Iterator[Step]:
        span = range(first, last + 1)
        if all(_NUMBER_OR_CODE.fullmatch(self._words[at]) for at in span):
            return
        start, end = self._offsets[2 * first + 1], self._offsets[2 * last + 2]
        before, after = self._edge_marks(first, last)
        is_handle = before == "@"
        if not is_handle and self._is_markup(start, end):
            return
        limit = sum(self._kept(at).cost for at in span) + PLAUSIBLE + _CONTEXT_REACH
        are_sound = first < last and all(self._words[at] in self._vocabulary.sound for at in span)
        for head in dict.fromkeys(("", before)):
            for tail in dict.fromkeys(("", after)):
                written = self._text[start - len(head) : end + len(tail)]
                left = _mark_cost(before[len(head) :], _STRAY_BEFORE)
                left += _mark_cost(after[len(tail) :], _STRAY_AFTER)
                for cost, words in self._guesses(first, last, folded(written), bool(head or tail)):
                    step = self._step(first, last, cost + left + _SOUND_WORDS * are_sound, words)
                    if step.cost < limit:
                        new = _in_case_of(written, " ".join(words))
                        is_name = is_handle and not (head and words[0][1:] == folded(written)[1:])
                        yield step._replace(
                            change=(start - len(head), end + len(tail), new),
                            is_held_back=is_name or self._foreign[first],
                        )

    def _guesses(self, first: int, last: int, typed: str, has_marks: bool) -> Iterable[Guess]:
        guesser = self._guesser
        if first < last or has_marks:
            return guesser.one_word(typed)
        if self._is_known(typed):
            return ()
        if typed.endswith("'s"):
            stems = guesser.one_word(typed[:-2])
            owners = [Guess(cost + 1.5, (f"{word}'s",)) for cost, (word,) in stems]
            return [*guesser.one_word(typed), *owners]
        return guesser.any_words(typed)

    def _is_markup(self, start: int, end: int) -> bool:
        if self._markup is None or self._text[start - 1 : start] == "@":
            return False
        return self._markup.is_markup(start) or (
            self._markup.is_markup(end - 1) and "@" not in self._text[start:end]
        )

    @cached_property
    def _markup(self) -> WholeText | None:
        return WholeText(self._text) if _MAY_BE_MARKUP.search(self._text) else None

    @cached_property
    def _offsets(self) -> list[int]:
        return [0, *accumulate(map(len, self._parts))]

    @cached_property
    def _foreign(self) -> list[bool]:
        if sum(word not in self._vocabulary.sound for word in self._words) < 2:
            return [False] * len(self._words)
        return foreign_words(self._words, self._vocabulary)


def _mark_cost(mark: str, stray: frozenset[str]) -> float:
    return _STRAY_MARK if mark in stray else _EDGE_MARK * len(mark)


def _in_case_of(written: str, new: str) -> str:
    """Returns the new spelling with the capitals of the letters that it keeps."""
    if written.islower():
        return new
    if written.isupper() and sum(map(str.isalpha, written)) > 1:
        return new.upper()
    if written.lower() == new.replace(" ", ""):
        letters = iter(written)
        return "".join(char if char == " " else next(letters) for char in new)
    is_capital = any(map(str.isupper, written[:2]))
    return new[:1].upper() + new[1:] if is_capital else new
