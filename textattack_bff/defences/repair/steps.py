"""Finds the doubtful pieces of a text, and lists the ways to read each."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product

import regex

from textattack_bff.defences.repair.context import SENTENCE_END, SENTENCE_START
from textattack_bff.defences.repair.foreign import Origin, origins
from textattack_bff.defences.repair.guesses import Guess, Guesser
from textattack_bff.defences.repair.paths import PLAUSIBLE, Step
from textattack_bff.defences.repair.pieces import POSSESSIVE, Pieces, is_stray, marks_cost
from textattack_bff.defences.repair.vocabulary import LONGEST_WORD, Vocabulary
from textattack_bff.errors import InputError
from textattack_bff.text.words import folded

MAX_DOUBTFUL_WORDS = 5000
"""The most doubtful words in one text. A long one counts once more for every ten characters, and
a space or mark that may be inside a word counts as one too."""

_NUMBER = regex.compile(r"\d+|\d\d+\p{L}")
_PLAIN_GAPS = frozenset([" ", "", ", ", " , ", ". ", " .", "."])
_CONTEXT_WORDS = 2
_CONTEXT_REACH = 3.0
"""The most that neighbours are expected to do for a guess."""
_MOST_PIECES_WITH_A_SLIP = 3
_INSULT = 2.0
"""How much sooner a further reading shows an insult than any other word."""
_REAL_WORD = 2.5
"""What more it costs to take a word of the dictionary for a slip."""
_SHORT_WORDS = 0.7
_LONG_WORDS = -0.4
_COMPOUND = 2.5
"""What more it costs to join pieces that are all words. Short ones make a word by chance."""


class TooManyDoubtfulWordsError(InputError):
    """A text has more doubtful words than `MAX_DOUBTFUL_WORDS`."""


class Doubts:
    """What may be misspelled in one text."""

    def __init__(self, text: str, vocabulary: Vocabulary, guesser: Guesser) -> None:
        self._vocabulary, self._guesser = vocabulary, guesser
        self._pieces = pieces = Pieces(text, vocabulary)
        sound = vocabulary.sound
        self._weak = {
            at for at, word in enumerate(pieces.words) if word not in sound and pieces.is_open(at)
        }
        self._kept_steps: dict[int, Step] = {}

    def stretches(self) -> Iterator[list[list[Step]]]:
        """Yields, for each stretch with a change to offer, the steps that begin at each piece."""
        changes: dict[int, list[Step]] = {}
        in_reach: set[int] = set()
        for first, last in self._spans:
            if steps := list(self._changes(first, last)):
                changes.setdefault(first, []).extend(steps)
                in_reach.update(range(first - _CONTEXT_WORDS, last + _CONTEXT_WORDS + 1))
        stretch: list[list[Step]] = []
        for at in sorted(in_reach):
            if 0 <= at < len(self._pieces.words):
                stretch.append([self._kept(at), *changes.get(at, ())])
            if at + 1 not in in_reach:
                yield stretch
                stretch = []

    @cached_property
    def _spans(self) -> list[tuple[int, int]]:
        """Returns the first and last piece of all that may be one misspelled word."""
        pieces, weak, targets = self._pieces, self._weak, self._vocabulary.targets
        words, size = pieces.words, len(pieces.words)
        odd_gaps = [at for at, gap in enumerate(pieces.gaps) if gap != " "]
        alone = set(filter(self._is_doubtful, weak))
        for at in odd_gaps:
            if pieces.gaps[at] not in _PLAIN_GAPS or (at < size and pieces.gaps[at][-1:] == "."):
                alone.update([at - 1] * (at > 0 and bool(pieces.mark_after(at - 1))))
                alone.update([at] * (at < size and bool(pieces.mark_before(at))))
        joins = {at for at in range(1, size) if words[at - 1] + words[at] in targets}
        links = set(filter(pieces.may_link, joins.union(odd_gaps, weak, (at + 1 for at in weak))))
        work = len(links) + sum(1 + len(words[at]) // 10 for at in alone)
        if work > MAX_DOUBTFUL_WORDS:
            raise TooManyDoubtfulWordsError(
                f"the text has {work:,} doubtful words and gaps; "
                f"the repair works on at most {MAX_DOUBTFUL_WORDS:,}"
            )
        spans = [(at, at) for at in alone if pieces.is_open(at)]
        for link in links:
            last, joined = link, words[link - 1]
            while last in links and len(joined := joined + words[last]) <= LONGEST_WORD:
                if joined in targets or self._may_hide_a_slip(link - 1, last):
                    spans.append((link - 1, last))
                last += 1
        return sorted(spans)

    def _is_doubtful(self, at: int) -> bool:
        """An obscure word is doubtful too: a dictionary lists many that are likelier as slips."""
        word = self._pieces.words[at]
        if at not in self._weak or word.isdecimal():
            return False
        if not self._pieces.is_known(at):
            return True
        return word.isalpha() and len(word) > 3

    def _may_hide_a_slip(self, first: int, last: int) -> bool:
        """Returns whether pieces that make no word together are worth a fuzzy look-up."""
        pieces, count = self._pieces, last - first + 1
        if len(pieces.words[last]) == 1 and self._is_spelled_out(first, last):
            return not (pieces.is_further_initial(first) or pieces.is_further_initial(last + 1))
        if " " not in pieces.gaps[first + 1 : last + 1]:
            is_whole = not (pieces.is_glued(first) or pieces.is_glued(last + 1))
            return count <= _MOST_PIECES_WITH_A_SLIP or is_whole
        if count > _MOST_PIECES_WITH_A_SLIP:
            return False
        return len(self._weak.intersection(range(first, last + 1))) >= count - 1

    def _is_spelled_out(self, first: int, last: int) -> bool:
        return first < last and all(len(word) == 1 for word in self._pieces.words[first : last + 1])

    def _kept(self, at: int) -> Step:
        if at not in self._kept_steps:
            # An initial's cost already counts on the one before it.
            kept = () if self._pieces.is_further_initial(at) else (self._pieces.words[at],)
            words = self._in_sentence(at, at, kept)
            self._kept_steps[at] = Step(1, self._pieces.cost_as_written(at), words)
        return self._kept_steps[at]

    def _in_sentence(self, first: int, last: int, words: tuple[str, ...]) -> tuple[str, ...]:
        opening = (SENTENCE_START,) * self._pieces.opens_sentence(first)
        return opening + words + (SENTENCE_END,) * self._pieces.closes_sentence(last)

    def _changes(self, first: int, last: int) -> Iterator[Step]:
        pieces, span = self._pieces, range(first, last + 1)
        words, (start, end) = pieces.words[first : last + 1], pieces.offsets(first, last)
        is_spelled_out = self._is_spelled_out(first, last)
        if _NUMBER.fullmatch("".join(words)) or (is_spelled_out and self._is_abbreviation(span)):
            return
        is_markup = pieces.is_markup(first) or pieces.is_markup(last)
        if is_markup and not pieces.has_markup_with_spaces:
            return
        limit = sum(self._kept(at).cost for at in span) + PLAUSIBLE + _CONTEXT_REACH
        base = pieces.gap_cost(first) + self._joining_cost(span)
        before, after = pieces.mark_before(first), pieces.mark_after(last)
        is_initials = is_spelled_out and "." in pieces.gaps[last] and pieces.text[start].isupper()
        for head, tail in product(sorted({"", before}), sorted({"", after})):
            written = pieces.text[start - len(head) : end + len(tail)]
            left = base + marks_cost(before.removeprefix(head), after.removeprefix(tail))
            for cost, guessed in self._guesses(span, folded(written), head, tail):
                if left + cost >= limit:
                    continue
                origin = self._origins[first]
                if Origin.FOREIGN in (origin, self._origins[last]):
                    return
                # A handle is a name, unless its "@" is all that keeps it from being a word.
                is_handle = before == "@" and not (head and guessed[0][1:] == "".join(words))
                yield Step(
                    len(span),
                    left + cost,
                    self._in_sentence(first, last, guessed),
                    (start - len(head), end + len(tail), _in_case_of(written, " ".join(guessed))),
                    is_markup or is_initials or is_handle or origin is Origin.AMONG_FOREIGN,
                    _INSULT * (guessed[0] in self._vocabulary.insults and len(guessed) == 1),
                )

    def _is_abbreviation(self, span: range) -> bool:
        """Two lone letters are "e.g" or "m/s", but "f**k" is a word."""
        return len(span) == 2 and self._pieces.gaps[span[1]] in (".", "/", "&", "-")

    def _joining_cost(self, span: range) -> float:
        pieces = self._pieces
        if len(span) == 1 or not self._weak.isdisjoint(span):
            return 0.0
        if pieces.gaps[span[1]] in ("-", "_", "/"):
            return _COMPOUND
        return _SHORT_WORDS if sum(len(pieces.words[at]) for at in span) < 7 else _LONG_WORDS

    def _guesses(self, span: range, typed: str, head: str, tail: str) -> Sequence[Guess]:
        guesses = self._guesser.guesses
        if head or tail:
            bare = (typed.removeprefix(head).removesuffix(tail),)
            return [
                guess for guess in guesses(typed) if guess.words != bare or is_stray(head, tail)
            ]
        if len(span) > 1:
            return guesses(typed)
        if not self._is_doubtful(span[0]):
            return ()
        if self._pieces.is_known(span[0]):
            return [Guess(cost + _REAL_WORD, words) for cost, words in guesses(typed)]
        stems = guesses(typed[:-2]) if typed.endswith("'s") else ()
        owners = [
            Guess(cost + POSSESSIVE, (*words[:-1], f"{words[-1]}'s")) for cost, words in stems
        ]
        return [*guesses(typed), *owners]

    @cached_property
    def _origins(self) -> list[Origin]:
        words = self._pieces.words
        # Any other language has such words close together.
        if not any(at + step in self._weak for at in self._weak for step in (1, 2, 3)):
            return [Origin.OWN] * len(words)
        # The halves of a split word are often words of some other language.
        targets = self._vocabulary.targets
        halves = {
            at
            for first, last in self._spans
            for at in range(first, last + 1)
            if first < last
            and ("".join(words[first : last + 1]) in targets or self._is_marred(last))
        }
        return origins(words, halves, self._vocabulary, self._guesser)

    def _is_marred(self, at: int) -> bool:
        return self._pieces.gaps[at] not in (" ", "-", "'", "’")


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
