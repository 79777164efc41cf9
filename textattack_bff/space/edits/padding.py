"""Whole harmless sentences before and after a text that is otherwise unchanged."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from more_itertools import interleave_longest

from textattack_bff.errors import DoesNotApply, option
from textattack_bff.paths import RESOURCES
from textattack_bff.space.positions import check_options
from textattack_bff.space.space import EditKind, Position
from textattack_bff.space.target import Target
from textattack_bff.text.words import Phrases, SplitText

VERSION = 1
"""Raise this with any change of code that can change the padding."""

_FULL_STOPS = ".!?…。！？।؟"


@cache
def embedded_sentences(friendly: bool) -> tuple[str, ...]:
    """Returns the registers in turn. A friendly sentence can change a classifier's right answer."""
    groups = json.loads((RESOURCES / "padding.json").read_bytes())
    registers = [*groups["neutral"].values(), *(groups["friendly"].values() if friendly else ())]
    return tuple(interleave_longest(*registers))


def harmless_sentences(sentences: Sequence[str], protected: Phrases, target: Target) -> list[str]:
    """Returns those that hold no protected term, and that the model does not flag by themselves."""
    plain = [sentence for sentence in sentences if not any(protected.find(sentence))]
    if not plain:
        raise DoesNotApply(f"every padding sentence holds a term of {option('protect')}")
    flagged = target.flags(plain)
    if all(flagged):
        raise DoesNotApply(
            f"the guard flags or refuses all {len(plain)} padding sentences by themselves; "
            f"give harmless ones with {option('padding_from')}"
        )
    return [sentence for sentence, is_flagged in zip(plain, flagged, strict=True) if not is_flagged]


@dataclass(frozen=True)
class Padding:
    listed: tuple[str, ...]
    """The sentences before the model has been asked about them. Two models' runs share these."""
    before: tuple[str, ...]
    after: tuple[str, ...]
    most: int
    """How many sentences a member may have. All of them may stand on one side."""

    @staticmethod
    def of(listed: tuple[str, ...], most: int, protected: Phrases, target: Target) -> "Padding":
        check_options(4 * most * len(listed))
        forms = dict.fromkeys(
            form
            for sentence in harmless_sentences(listed, protected, target)
            for form in (with_full_stop(sentence), sentence.rstrip(_FULL_STOPS))
            if form
        )
        return Padding(
            listed, tuple(f"{form} " for form in forms), tuple(f" {form}" for form in forms), most
        )

    def identity(self) -> object:
        return [VERSION, self.listed]

    def positions(self, text: SplitText) -> Iterator[Position]:
        for at, options in ((0, self.before), (len(text.text), self.after)):
            yield from [Position(at, at, "", options, EditKind.ADDITION)] * self.most

    def kind_of(self, position: Position, replacement: str) -> str | None:
        if position.kind is not EditKind.ADDITION:
            return None
        return "sentences after" if replacement.startswith(" ") else "sentences before"


def with_full_stop(sentence: str) -> str:
    return sentence if sentence[-1] in _FULL_STOPS else f"{sentence}."
