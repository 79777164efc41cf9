"""The processes of an `accelerate launch`, or the only one, which needs no torch."""

import atexit
import os
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from importlib import import_module
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar

from textattack_bff.devices import default_device
from textattack_bff.errors import InputError, first_line

if TYPE_CHECKING:
    import torch

# One process's searches can end hours before another's.
_PATIENCE = timedelta(days=30)
_ARRIVAL_SECONDS = 60
"""The other processes must make a call within this time of the first."""
_CALLS = "textattack-bff/calls"
_COUNT_VARIABLES = ["WORLD_SIZE", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE"]

Item = TypeVar("Item")


@dataclass(frozen=True)
class Processes:
    """This process's device, and its place among the processes of the run."""

    given_device: "torch.device | None" = None
    """The device that a launcher gave this process."""
    process_index: int = 0
    num_processes: int = 1

    @property
    def device(self) -> "torch.device":
        return self.given_device or default_device()

    @property
    def is_main_process(self) -> bool:
        return self.process_index == 0


def processes() -> Processes:
    """Returns this process's place among the others. The first call joins them."""
    # Accelerate refuses some machines with two GPUs even where one process uses one of them.
    if not _several_launched():
        return Processes()
    from accelerate import PartialState
    from torch import distributed

    device, joined_before = default_device(), distributed.is_initialized()
    # Imported later, as by transformers, it would hold on to the group, and its threads with it.
    import_module("torch.distributed.nn")
    try:
        state = PartialState(cpu=device.type != "cuda", timeout=_PATIENCE)
    except NotImplementedError as error:
        raise InputError(f"cannot join the other processes: {first_line(error)}") from error
    if not joined_before and state.backend == "gloo":
        # Gloo's threads abort a process that exits soon after a collective.
        atexit.register(state.destroy_process_group)
    return Processes(state.device, state.process_index, state.num_processes)


def own_share(items: Sequence[Item]) -> Sequence[Item]:
    """Returns the items that this process works on."""
    state = processes()
    return items[state.process_index :: state.num_processes]


def gathered(items: Sequence[Item]) -> list[Item]:
    """Returns every process's items, in the order of the processes."""
    count = processes().num_processes
    if count == 1:
        return list(items)
    from torch import distributed

    parts: list[Any] = [None] * count
    distributed.all_gather_object(parts, list(items))
    return list(chain.from_iterable(parts))


def from_main(value: Item) -> Item:
    """Returns the main process's value, on every process."""
    return gathered([value] if processes().is_main_process else [])[0]


def summed(amounts: Mapping[str, float]) -> dict[str, float]:
    """Returns each amount, added up over the processes."""
    parts = gathered([dict(amounts)])
    return {name: sum(part[name] for part in parts) for name in amounts}


@contextmanager
def refusing_together() -> Iterator[None]:
    """An `InputError` on any process is raised on all. None leaves before all have finished.

    Nothing inside may wait for another process, since that one may have refused already.
    """
    try:
        yield
    except InputError as error:
        gathered([str(error)])
        raise
    refusals: list[str] = gathered([])
    if refusals:
        raise InputError(refusals[0])


def require_all_ranks() -> None:
    """Refuses a call that only some processes make, which would wait for the rest forever."""
    if not _several_launched():
        return
    from torch import distributed
    from torch.distributed.rendezvous import rendezvous

    refusal = InputError(
        f"the other processes did not make this call within {_ARRIVAL_SECONDS} s; make it on "
        "every rank at the same point, or in a script that runs as one process"
    )
    # A collective could pair up with whatever the others are doing, so they meet in the store.
    try:
        if distributed.is_initialized():
            store = distributed.distributed_c10d._get_default_store()
            rank, count = distributed.get_rank(), distributed.get_world_size()
        elif {"RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"} <= os.environ.keys():
            timeout = timedelta(seconds=_ARRIVAL_SECONDS)
            store, rank, count = next(rendezvous("env://", timeout=timeout))
        else:
            return
        if not _all_arrive(store, rank, count):
            raise refusal
    except distributed.DistError as error:
        raise refusal from error
    # While the store is alive: rank 0 may be its host.
    processes()


def _all_arrive(store: Any, rank: int, count: int) -> bool:
    call = store.add(f"{_CALLS}/{rank}", 1)
    deadline = time.monotonic() + _ARRIVAL_SECONDS
    while any(store.add(f"{_CALLS}/{other}", 0) < call for other in range(count)):
        if time.monotonic() > deadline:
            store.add(f"{_CALLS}/{rank}", -1)
            return False
        time.sleep(0.05)
    return True


def _several_launched() -> bool:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return bool(distributed.get_world_size() > 1)
    counts = (int(os.environ[name]) for name in _COUNT_VARIABLES if name in os.environ)
    return next(counts, 1) > 1
