"""Finds the pieces of a text that may be misspelled, alone or as the parts of one word."""

from functools import cached_property

from textattack_bff.defences.repair.pieces import Pieces
from textattack_bff.defences.repair.vocabulary import LONGEST_WORD, Vocabulary
from textattack_bff.errors import InputError

MAX_DOUBTFUL_WORDS = 5000
"""The most doubtful words in one text. A long one counts once more for every ten characters, and
two gaps that may be inside a word count as one."""

_MOST_PIECES_WITH_A_SLIP = 3
_PLAIN_GAPS = frozenset([", ", " , ", ". ", " . ", ""])
_ORDINARY_LINKS = (" ", "-", "'", "’")


class TooManyDoubtfulWordsError(InputError):
    """A text has more doubtful words than `MAX_DOUBTFUL_WORDS`."""


class Doubts:
    """What may be misspelled in one text. A span is the places of some neighbouring pieces."""

    def __init__(self, pieces: Pieces, vocabulary: Vocabulary) -> None:
        self._pieces, self._targets = pieces, vocabulary.targets
        words, sound = pieces.words, vocabulary.sound
        self.weak = {
            at for at, word in enumerate(words) if word not in sound and pieces.is_open(at)
        }
        """These pieces are unknown, obscure, or short enough to be fragments."""
        self.misspelled = set(filter(self._may_be_misspelled, self.weak))
        odd_gaps = [
            at for at, gap in enumerate(pieces.gaps) if gap != " " and gap not in _PLAIN_GAPS
        ]
        marked = {at - 1 for at in odd_gaps if at > 0 and pieces.mark_after(at - 1)}
        marked.update(at for at in odd_gaps if at < len(words) and pieces.mark_before(at))
        alone = self.misspelled.union(filter(pieces.is_open, marked))
        joins = {at for at in range(1, len(words)) if words[at - 1] + words[at] in self._targets}
        suspects = {*odd_gaps, *self.weak, *(at + 1 for at in self.weak)}
        links = set(filter(self._may_be_inside_a_word, suspects))
        work = len(links) // 2 + sum(1 + len(words[at]) // 10 for at in alone)
        if work > MAX_DOUBTFUL_WORDS:
            raise TooManyDoubtfulWordsError(
                f"the text has {work:,} doubtful words; "
                f"the repair works on at most {MAX_DOUBTFUL_WORDS:,}"
            )
        links.update(filter(pieces.may_link, joins))
        spans = [range(at, at + 1) for at in alone] + self._split_words(links)
        self.spans = sorted(spans, key=lambda span: (span.start, span.stop))

    @cached_property
    def fragments(self) -> set[int]:
        """These pieces are evidently the parts of a split word."""
        pieces = self._pieces
        return {
            at
            for span in self.spans
            if len(span) > 1
            and (
                pieces.joined(span) in self._targets or pieces.gaps[span[-1]] not in _ORDINARY_LINKS
            )
            for at in span
        }

    def _may_be_misspelled(self, at: int) -> bool:
        """An obscure word may be too: a dictionary lists many that are likelier as slips."""
        word = self._pieces.words[at]
        if word.isdecimal():
            return False
        return (word.isalpha() and len(word) > 3) or not self._pieces.is_known(at)

    def _may_be_inside_a_word(self, gap: int) -> bool:
        pieces = self._pieces
        return pieces.may_link(gap) and not pieces.joined(range(gap - 1, gap + 1)).isdecimal()

    def _split_words(self, links: set[int]) -> list[range]:
        """Returns the runs of linked pieces that may be one word. A link is a gap's place."""
        words, spans = self._pieces.words, []
        for link in links:
            last, joined = link, words[link - 1]
            while last in links and len(joined := joined + words[last]) <= LONGEST_WORD:
                span = range(link - 1, last + 1)
                if joined in self._targets or self._may_hide_a_slip(span):
                    spans.append(span)
                last += 1
        return spans

    def _may_hide_a_slip(self, span: range) -> bool:
        """Returns whether pieces that make no word together are worth a fuzzy look-up."""
        pieces = self._pieces
        if pieces.is_spelled_out(span):
            return not any(map(pieces.is_further_initial, (span.start, span.stop)))
        is_few = len(span) <= _MOST_PIECES_WITH_A_SLIP
        if " " in (gaps := pieces.gaps[span.start + 1 : span.stop]):
            marks = sum(gap not in _ORDINARY_LINKS for gap in gaps)
            return is_few and len(self.weak.intersection(span)) >= max(1, len(gaps) - marks)
        return is_few or not any(map(pieces.is_glued, (span.start, span.stop)))
