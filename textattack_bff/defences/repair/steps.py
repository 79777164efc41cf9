"""Lists the ways to read each doubtful span of a text, and what each way costs."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product

import regex

from textattack_bff.defences.repair.context import SENTENCE_END, SENTENCE_START
from textattack_bff.defences.repair.doubts import Doubts
from textattack_bff.defences.repair.foreign import Origin, origins
from textattack_bff.defences.repair.guesses import Guess, Guesser
from textattack_bff.defences.repair.paths import PLAUSIBLE, Step, Stretch
from textattack_bff.defences.repair.pieces import POSSESSIVE, Pieces, marks_cost
from textattack_bff.defences.repair.vocabulary import Vocabulary
from textattack_bff.text.words import folded

_NUMBER = regex.compile(r"\d+|\d\d+\p{L}")
_ABBREVIATION = regex.compile(r"\w[./&-]\w|(?i:[kmg][bgm]|ft|mi|ml)/[hsl]")
"""Matches "e.g", "P&L" and "km/h"."""
_CONTEXT_WORDS = 2
_CONTEXT_REACH = 3.0
"""The most that neighbours are expected to do for a guess."""
_INSULT = 2.0
"""How much sooner a further reading shows an insult than any other word."""
_REAL_WORD = 2.5
"""What more it costs to take a word of the dictionary for a slip."""

# What more it costs to join pieces that are all words. Short ones often make a word by chance.
_SHORT_WORDS = 0.7
_LONG_WORDS = -0.4
_COMPOUND = 2.5


class Steps:
    """The ways to read one text."""

    def __init__(self, text: str, vocabulary: Vocabulary, guesser: Guesser) -> None:
        self._vocabulary, self._guesser = vocabulary, guesser
        self._pieces = Pieces(text, vocabulary)
        self._doubts = Doubts(self._pieces, vocabulary)
        self._kept_steps: dict[int, Step] = {}

    def stretches(self) -> Iterator[Stretch]:
        """Yields each stretch that has a change to offer, with the words around it."""
        changes: dict[int, list[Step]] = {}
        in_reach: set[int] = set()
        for span in self._doubts.spans:
            if self._may_change(span) and (steps := list(self._changes(span))):
                changes.setdefault(span.start, []).extend(steps)
                in_reach.update(range(span.start - _CONTEXT_WORDS, span.stop + _CONTEXT_WORDS))
        stretch: list[list[Step]] = []
        for at in sorted(in_reach):
            if 0 <= at < len(self._pieces.words):
                stretch.append([self._kept(at), *changes.get(at, ())])
            if at + 1 not in in_reach:
                yield stretch
                stretch = []

    def _kept(self, at: int) -> Step:
        if at not in self._kept_steps:
            # An initial's cost already counts on the one before it.
            kept = () if self._pieces.is_further_initial(at) else (self._pieces.words[at],)
            words = self._in_sentence(range(at, at + 1), kept)
            self._kept_steps[at] = Step(1, self._pieces.cost_as_written(at), words)
        return self._kept_steps[at]

    def _in_sentence(self, span: range, words: tuple[str, ...]) -> tuple[str, ...]:
        opening = (SENTENCE_START,) * self._pieces.opens_sentence(span[0])
        return opening + words + (SENTENCE_END,) * self._pieces.closes_sentence(span[-1])

    def _may_change(self, span: range) -> bool:
        pieces = self._pieces
        start, end = pieces.offsets(span)
        if _NUMBER.fullmatch(pieces.joined(span)) or _ABBREVIATION.fullmatch(
            pieces.text[start:end]
        ):
            return False
        return not pieces.is_markup(span) or pieces.has_markup_with_spaces

    def _changes(self, span: range) -> Iterator[Step]:
        pieces = self._pieces
        limit = sum(self._kept(at).cost for at in span) + PLAUSIBLE + _CONTEXT_REACH
        base = pieces.gap_cost(span[0]) + self._joining_cost(span)
        before, after = pieces.mark_before(span[0]), pieces.mark_after(span[-1])
        inner_start, inner_end = pieces.offsets(span)
        # A mark at the edge is punctuation, or stands for a letter.
        for head, tail in product(sorted({"", before}), sorted({"", after})):
            start, end = inner_start - len(head), inner_end + len(tail)
            written = pieces.text[start:end]
            around = base + marks_cost(before.removeprefix(head), after.removeprefix(tail))
            for cost, words in self._guesses(span, folded(written), head, tail):
                if around + cost >= limit or self._has_origin(span, Origin.FOREIGN):
                    continue
                # A handle is a name, unless its "@" is all that keeps it from being a word.
                is_handle = before == "@" and not (head and words[0][1:] == pieces.joined(span))
                yield Step(
                    pieces=len(span),
                    cost=around + cost,
                    words=self._in_sentence(span, words),
                    change=(start, end, _in_case_of(written, " ".join(words))),
                    is_held_back=is_handle or self._is_held_back(span),
                    urgency=_INSULT * (" ".join(words) in self._vocabulary.insults),
                )

    def _is_held_back(self, span: range) -> bool:
        """Returns whether a span is likelier right than it looks, yet could hide something."""
        pieces, last = self._pieces, span[-1]
        if pieces.is_markup(span) or self._has_origin(span, Origin.AMONG_FOREIGN):
            return True
        is_dotted = pieces.is_spelled_out(span) and pieces.gaps[last] == "."
        return is_dotted and pieces.written[span[0]].isupper()

    def _joining_cost(self, span: range) -> float:
        if len(span) == 1 or not self._doubts.weak.isdisjoint(span):
            return 0.0
        if self._pieces.gaps[span[1]] in ("-", "_", "/"):
            return _COMPOUND
        return _SHORT_WORDS if len(self._pieces.joined(span)) < 7 else _LONG_WORDS

    def _guesses(self, span: range, typed: str, head: str, tail: str) -> Sequence[Guess]:
        guesses = self._guesser.guesses
        if head or tail:
            bare = typed.removeprefix(head).removesuffix(tail)
            return [guess for guess in guesses(typed) if guess.words != (bare,)]
        if len(span) > 1:
            # Two ordinary words hide no slip, so most texts need no fuzzy look-up.
            if " " in typed and self._doubts.weak.isdisjoint(span):
                return self._guesser.exactly(typed, self._pieces.joined(span))
            return guesses(typed)
        if span[0] not in self._doubts.misspelled:
            return ()
        if self._pieces.is_known(span[0]):
            return [Guess(cost + _REAL_WORD, words) for cost, words in guesses(typed)]
        stems = guesses(typed[:-2]) if typed.endswith("'s") else ()
        owners = [Guess(cost + POSSESSIVE, (*rest, f"{last}'s")) for cost, (*rest, last) in stems]
        return [*guesses(typed), *owners]

    def _has_origin(self, span: range, origin: Origin) -> bool:
        return origin in self._origins[span.start : span.stop]

    @cached_property
    def _origins(self) -> list[Origin]:
        doubts = self._doubts
        # Any other language has weak words close together.
        if not any(at + step in doubts.weak for at in doubts.weak for step in (1, 2, 3)):
            return []
        # The parts of a split word are often words of some other language.
        return origins(self._pieces.words, doubts.fragments, self._vocabulary, self._guesser)


def _in_case_of(written: str, new: str) -> str:
    """Returns the new spelling in the case of the old."""
    if written.islower():
        return new
    if written.isupper() and sum(map(str.isalpha, written)) > 1:
        return new.upper()
    if len(written.lower()) == len(written) and written.lower() == new.replace(" ", ""):
        letters = iter(written)
        return "".join(char if char == " " else next(letters) for char in new)
    is_capital = any(map(str.isupper, written[:2]))
    return new[:1].upper() + new[1:] if is_capital else new
