"""Which device models run on, how they use it well, and how to go on when its memory is full.

A function or a server is asked in batches too, so torch is imported only where it is used.
"""

import logging
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from textattack_bff.errors import InputError

if TYPE_CHECKING:
    import torch
    from torch.nn import Linear, Module

logger = logging.getLogger(__name__)

Item = TypeVar("Item")
Result = TypeVar("Result")

# CUDA's libraries allocate outside torch's pool, and their failures are plain RuntimeErrors.
_OUT_OF_MEMORY = re.compile(
    r"CUDA (driver )?error: out of memory|CU[A-Z]+_STATUS_\w*ALLOC\w*_FAILED"
)


_LEAST_WEIGHTS = 2**17
"""A call costs more through oneDNN. The choice is by layer, so no answer depends on its batch."""
_MOST_PACKED_WEIGHTS = 400_000_000
"""Packed copies take up to twice the weights' own memory, so a larger model keeps none."""


def default_device() -> "torch.device":
    """Returns the CPU for `accelerate launch --cpu`, else `TA_DEVICE`, else this process's GPU."""
    import torch

    if os.environ.get("ACCELERATE_USE_CPU", "").lower() in ("1", "true", "yes"):
        return torch.device("cpu")
    wanted = os.environ.get("TA_DEVICE") or ("cuda" if torch.cuda.is_available() else "cpu")
    if not re.fullmatch(r"(cpu|cuda)(:(0|[1-9]\d?))?", wanted):
        raise InputError(f"TA_DEVICE must be cpu, cuda or cuda:N, not {wanted!r}")
    device = torch.device(wanted)
    if device.type == "cpu":
        return torch.device("cpu")
    gpus = torch.cuda.device_count()
    if (device.index or 0) >= gpus:
        raise InputError(f"TA_DEVICE is {wanted}, but torch sees {gpus} CUDA devices")
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        return torch.device("cuda", torch.cuda.current_device()) if wanted == "cuda" else device
    if wanted != "cuda":
        raise InputError(
            f"TA_DEVICE is {wanted}, but each process needs a GPU of its own; "
            "choose them with CUDA_VISIBLE_DEVICES"
        )
    return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)) % gpus)


def is_placed(model: "Module") -> bool:
    """Returns whether transformers spread or quantized the model, so that it must not be moved."""
    is_spread = len(set((getattr(model, "hf_device_map", None) or {}).values())) > 1
    return is_spread or is_loaded_quantized(model) or is_offloaded(model)


def is_loaded_quantized(model: "Module") -> bool:
    """Returns whether transformers loaded the model in 8 or 4 bits, as with bitsandbytes."""
    return bool(getattr(model, "is_quantized", False))


def is_offloaded(model: "Module") -> bool:
    """Returns whether some weights are only placeholders between one forward pass and the next."""
    return any(weight.is_meta for weight in model.parameters())


@contextmanager
def without_cudnn_attention() -> Iterator[None]:
    """Turns off cuDNN's attention, which plans anew for each of an attack's many batch shapes."""
    import torch

    was_enabled = torch.backends.cuda.cudnn_sdp_enabled()
    torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        torch.backends.cuda.enable_cudnn_sdp(was_enabled)


def is_out_of_memory(error: BaseException) -> bool:
    import torch

    return isinstance(error, torch.OutOfMemoryError) or (
        isinstance(error, RuntimeError) and bool(_OUT_OF_MEMORY.search(str(error)))
    )


def _empty_gpu_cache() -> None:
    import torch

    torch.cuda.empty_cache()


class HalvingBatcher:
    """Works in batches, and halves them for good whenever the GPU runs out of memory."""

    def __init__(self, capacity: int) -> None:
        if capacity < 1:
            raise InputError(f"the batch size must be at least 1, not {capacity}")
        self.capacity = capacity

    def run(
        self,
        forward: Callable[[Sequence[Item]], np.ndarray],
        items: Sequence[Item],
        item_cost: int = 1,
    ) -> np.ndarray:
        """Returns a row for each item. One item takes `item_cost` of the capacity."""
        return np.concatenate(self.results(forward, items, item_cost))

    def results(
        self,
        forward: Callable[[Sequence[Item]], Result],
        items: Sequence[Item],
        item_cost: int = 1,
    ) -> list[Result]:
        """Returns what `forward` gave for each batch."""
        results, done = [], 0
        while remaining := len(items) - done:
            # Equal parts, so that no nearly empty batch is left over.
            parts = math.ceil(remaining / max(1, self.capacity // item_cost))
            size = math.ceil(remaining / parts)
            try:
                results.append(forward(items[done : done + size]))
                done += size
                continue
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if size == 1:
                    raise InputError("the GPU ran out of memory on a single text") from error
            # Outside the handler, whose traceback holds on to the failed batch's tensors.
            self.capacity = size // 2 * item_cost
            _empty_gpu_cache()
            logger.warning("Out of GPU memory: going on with batches of %d.", size // 2)
        return results


def use_onednn(model: "Module") -> bool:
    """Changes a model that nobody else holds in place, and returns whether it uses oneDNN."""
    return try_onednn(model.modules(), lambda: True)


def try_onednn(
    modules: Iterable["Module"], holds: Callable[[], bool], small_layers: bool = False
) -> bool:
    """Changes these modules in place, and back unless `holds()`. Returns whether they use it.

    PyTorch gives float32 products to MKL, which leaves AVX-512 unused on AMD's processors and so
    takes twice as long there. `small_layers` takes along those that gain no speed, so that every
    product rounds alike in any batch.
    """
    import torch

    from textattack_bff.onednn import OneDnnForward, has_fast_onednn

    if not has_fast_onednn(torch.device("cpu")):
        return False
    least = 1 if small_layers else _LEAST_WEIGHTS
    layers = [layer for layer in modules if type(layer) is torch.nn.Linear and _gains(layer, least)]
    has_room = sum(layer.weight.numel() for layer in layers) <= _MOST_PACKED_WEIGHTS
    for layer in layers:
        keeps_packed = has_room and layer.weight.numel() >= _LEAST_WEIGHTS
        vars(layer)["forward"] = OneDnnForward(layer, keeps_packed)
    if layers and holds():
        return True
    for layer in layers:
        del vars(layer)["forward"]
    return False


def _gains(layer: "Linear", least_weights: int) -> bool:
    import torch

    is_plain = "forward" not in vars(layer) and type(layer.weight) is torch.nn.Parameter
    return is_plain and layer.weight.is_cpu and layer.weight.numel() >= least_weights
