"""Builds a data set's spaces ahead of their use, shared among the processes."""

from collections.abc import Sequence

from more_itertools import consume
from tqdm.auto import tqdm

from textattack_bff.runs.processes import own_share, processes
from textattack_bff.space.builder import Columns, SpaceBuilder


def fill_store(builder: SpaceBuilder, texts: Sequence[Columns], column: str) -> None:
    state = processes()
    own = own_share(texts)
    spaces = builder.spaces(own, column)
    quiet = not state.is_main_process
    consume(tqdm(spaces, "Building spaces", len(own), unit="text", smoothing=0, disable=quiet))
    state.wait_for_everyone()
