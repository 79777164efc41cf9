"""What the builder and the constraints ask of a filter."""

from collections.abc import Sequence
from typing import Protocol

from textattack_bff.space.words import Swap


class Filter(Protocol):
    """Making a filter and asking about it load no model; only `accepts` does."""

    def models(self) -> set[str]:
        """The names of the models that `accepts` loads."""

    def identity(self) -> object:
        """Everything that decides this filter's answers, as a JSON value."""

    def accepts(self, swaps: Sequence[Swap]) -> list[bool]: ...
