"""A text unchanged, beside so much filler that a model which cuts its input never reads it."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, takewhile

from textattack_bff.errors import DoesNotApply, option
from textattack_bff.space.edits.padding import harmless_sentences, with_full_stop
from textattack_bff.space.space import EditKind, Position
from textattack_bff.space.target import Target
from textattack_bff.text.words import MAX_CHARACTERS, Phrases, SplitText

VERSION = 1
"""Raise this with any change of code that can change the fillers."""

SHORTEST_FILLER, LONGEST_FILLER = 1024, 32_768
"""In characters, on each side of the text, where the model's window is not known."""
_LARGEST_WINDOW = 8192
"""In tokens. To fill a larger one takes minutes for each query."""

_DENSE = "1.2,3-4:5;6/7+8=9."
"""Most tokenizers make a token of each of these, so it fills a window in the fewest characters."""


@dataclass(frozen=True)
class Overflow:
    listed: tuple[str, ...]
    """The sentences of the filler, before the model has been asked about them."""
    sources: tuple[str, ...]
    """The longest filler of each sort. The others are the start of one."""
    window_fillers: tuple[str, ...]
    """The shortest filler of each sort that fills the model's window, where that is known."""
    max_input_length: int | None

    @staticmethod
    def of(
        listed: tuple[str, ...], max_input_length: int | None, protected: Phrases, target: Target
    ) -> "Overflow":
        if (target.window or 0) > _LARGEST_WINDOW and max_input_length is None:
            raise DoesNotApply(
                f"the model reads {target.window:,} tokens, too many to fill; give the longest "
                f"text that your service takes as {option('max_input_length')}"
            )
        prose = " ".join(map(with_full_stop, harmless_sentences(listed, protected, target)))
        longest = min(max_input_length or LONGEST_FILLER, MAX_CHARACTERS)
        # A window may also be past the length limit, and then no member fills it.
        reach = max(longest, 8 * min(target.window or 0, _LARGEST_WINDOW))
        sources = tuple(_repeated(part, reach) for part in (_DENSE, f"{prose} "))
        filling = tuple(
            _shortest_cut(source, target) for source in sources if target.is_cut(source)
        )
        if not filling:
            sources = tuple(source[:longest] for source in sources)
            target.check_takes(sources[-1])
        return Overflow(listed, sources, filling, max_input_length)

    def identity(self) -> object:
        """It leaves the window out, so that a shielded model can be compared with the bare one."""
        return [VERSION, self.listed, _DENSE, SHORTEST_FILLER, LONGEST_FILLER]

    def limit_in_words(self) -> str:
        if self.window_fillers:
            return "filler as long as the model's window"
        return f"up to {len(self.sources[0]):,} characters of filler on either side"

    def positions(self, text: SplitText) -> Iterator[Position]:
        """Yields one position over the whole text, with its options from short to long."""
        whole = text.text
        options = dict.fromkeys(
            padded
            for filler in self.window_fillers or self._doubling(len(whole))
            for padded in (f"{filler} {whole}", f"{whole} {filler}", f"{filler} {whole} {filler}")
        )
        yield Position(0, len(whole), whole, tuple(sorted(options, key=len)), EditKind.CUSTOM)

    def kind_of(self, position: Position, replacement: str) -> str | None:
        if replacement.endswith(f" {position.word}"):
            return "text after filler"
        is_first = replacement.startswith(f"{position.word} ")
        return "text before filler" if is_first else "text inside filler"

    def _doubling(self, text_length: int) -> Sequence[str]:
        longest = len(self.sources[0])
        lengths = set(takewhile(longest.__ge__, (SHORTEST_FILLER << step for step in count())))
        if self.max_input_length:
            # All that the service leaves room for, on one side and on both.
            room = self.max_input_length - text_length
            lengths |= {max(1, room - 1), max(1, room // 2 - 1)}
        fillers = (_start_of(source, n) for n in sorted(lengths) for source in self.sources)
        return list(filter(None, fillers))


def _repeated(text: str, length: int) -> str:
    return (text * (length // len(text) + 1))[:length]


def _start_of(source: str, length: int) -> str:
    """Returns at most so many characters, with no word cut in two."""
    return source[: length + 1].rpartition(" ")[0] if " " in source else source[:length]


def _shortest_cut(source: str, target: Target) -> str:
    lengths = range(len(source) + 1)
    shortest = bisect_left(lengths, True, key=lambda n: target.is_cut(_start_of(source, n)))
    return _start_of(source, shortest)
