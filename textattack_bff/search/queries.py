"""What a running search asks of a model."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from textattack_bff.space.space import ModelInput, Site

if TYPE_CHECKING:
    from torch import Tensor


class GradientQuery(NamedTuple):
    """What each site's options add to the margin, to first order, at these columns."""

    columns: dict[str, str]
    sites: Sequence[Site]
    margin: "Callable[[Tensor], Tensor]"
    """From rows of logits to a margin for each, as `Goal.margins` for one label."""


Query = ModelInput | GradientQuery
