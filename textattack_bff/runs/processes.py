"""The processes of an `accelerate launch`, or the only one."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, TypeVar

import torch
from accelerate import Accelerator, PartialState
from accelerate.state import AcceleratorState
from accelerate.utils import gather_object

from textattack_bff.errors import InputError

# One process's searches can end hours before another's.
_PATIENCE = timedelta(days=30)

Item = TypeVar("Item")


def processes() -> Any:
    """Accelerate's `PartialState`: rank, count, device and barriers."""
    # Only CUDA, since TextAttack's own steps put their inputs on no other accelerator.
    return PartialState(cpu=not torch.cuda.is_available(), timeout=_PATIENCE)


def own_share(items: Sequence[Item]) -> Sequence[Item]:
    state = processes()
    return items[state.process_index :: state.num_processes]


def new_accelerator(mixed_precision: str | None) -> Any:
    on_cpu = processes().device.type == "cpu"
    # Accelerate keeps its first precision for the life of the process, and a notebook trains twice.
    AcceleratorState._reset_state(reset_partial_state=False)
    accelerator = Accelerator(mixed_precision=mixed_precision, cpu=on_cpu)
    if on_cpu and accelerator.mixed_precision == "fp16":
        raise InputError("--mixed-precision fp16 needs a GPU; on a CPU use bf16")
    # Accumulation is weighted by the trainer, whatever the launch configuration says.
    accelerator.gradient_accumulation_steps = 1
    return accelerator


def summed(amounts: Mapping[str, float]) -> dict[str, float]:
    """Each amount added up over the processes."""
    parts = gather_object([dict(amounts)])
    return {name: sum(part[name] for part in parts) for name in amounts}
