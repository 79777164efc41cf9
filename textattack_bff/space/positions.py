"""Groups proposed swaps into the positions of a space."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from textattack_bff.errors import DoesNotApply, option
from textattack_bff.space.space import EditKind, Position
from textattack_bff.text.words import Phrases, SplitText, Swap

MAX_OPTIONS = 250_000
"""The most options that one text may have."""

_Span = tuple[int, int]


def positions_of(swaps: Iterable[Swap], text: str, kind: EditKind) -> tuple[Position, ...]:
    """Returns the positions in the text's order, with sorted options that each change the text."""
    by_span: dict[_Span, list[str]] = defaultdict(list)
    for swap in islice(swaps, MAX_OPTIONS + 1):
        by_span[swap.start, swap.end].append(swap.replacement)
    check_options(sum(map(len, by_span.values())))
    positions = []
    # A space combines its positions freely, so spans that share a character become one position.
    for (first, last), spans in overlapping(sorted(by_span)):
        options = {
            text[first:start] + new + text[end:last]
            for start, end in spans
            for new in by_span[start, end]
        }
        if changed := options - {text[first:last]}:
            positions.append(Position(first, last, text[first:last], tuple(sorted(changed)), kind))
    return tuple(positions)


def check_options(count: int) -> None:
    if count > MAX_OPTIONS:
        raise DoesNotApply(
            f"a text has more than {MAX_OPTIONS:,} options in this space, which is the limit; "
            f"cut it to what the model reads, or choose a smaller {option('space')}"
        )


def unprotected(swaps: Iterable[Swap], protected: set[int]) -> Iterable[Swap]:
    """Returns the swaps that touch none of the characters at these offsets."""
    if not protected:
        return swaps
    return (swap for swap in swaps if protected.isdisjoint(range(swap.start, swap.end)))


def offsets_under(phrases: Phrases, text: SplitText) -> set[int]:
    """Returns the offsets of the characters that belong to one of these phrases."""
    matches = (phrase for view in text.views for phrase in phrases.find(view))
    return {at for start, end, _ in matches for at in range(start, end)}


def overlapping(spans: Sequence[_Span]) -> Iterator[tuple[_Span, list[_Span]]]:
    """Groups sorted spans, each group with the span that covers it."""
    group: list[_Span] = []
    last = 0
    for start, end in spans:
        if group and start >= last:
            yield (group[0][0], last), group
            group = []
        group.append((start, end))
        last = max(last, end)
    if group:
        yield (group[0][0], last), group
