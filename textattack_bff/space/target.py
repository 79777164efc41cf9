"""What a space needs to know of the model and the goal that it is used against."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass


def _flags_none(texts: Sequence[str]) -> Sequence[bool]:
    return [False] * len(texts)


def _reads_all(text: str) -> bool:
    return False


def _takes_all(text: str) -> None:
    pass


@dataclass(frozen=True)
class Target:
    """By default this is a classifier that cannot be looked into."""

    is_guard: bool = False
    flags: Callable[[Sequence[str]], Sequence[bool]] = _flags_none
    """Asks whether the guard flags or refuses each text by itself."""
    window: int | None = None
    """How many tokens the model reads, where that is known."""
    is_cut: Callable[[str], bool] = _reads_all
    """Tells whether the model is known to read only a part of a text."""
    check_takes: Callable[[str], None] = _takes_all
    """Raises `DoesNotApply` if the model fails on a text this long."""


BLACK_BOX = Target()
