"""Builds a data set's spaces ahead of their use, shared among the processes."""

from collections.abc import Sequence

from more_itertools import consume
from tqdm.auto import tqdm

from textattack_bff.runs.processes import own_share, processes, refusing_together
from textattack_bff.space.builder import Columns, SpaceBuilder


def fill_store(builder: SpaceBuilder, texts: Sequence[Columns], column: str) -> None:
    own = own_share(texts)
    quiet = not processes().is_main_process
    with refusing_together():
        spaces = builder.spaces(own, column)
        consume(tqdm(spaces, "Building spaces", len(own), unit="text", smoothing=0, disable=quiet))
