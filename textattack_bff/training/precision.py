"""Mixed precision. Unlike Accelerate's, it can differ between two runs of one process."""

import os
from typing import Any

import torch

from textattack_bff.errors import InputError, option

_TYPES = {"no": None, "bf16": torch.bfloat16, "fp16": torch.float16}


class Precision:
    def __init__(self, name: str, device: torch.device) -> None:
        self.name, self._device = name, device
        self.scaler = torch.amp.GradScaler(device.type, enabled=name == "fp16")
        # A scaler starts with its first loss, and a process can have none in its first step.
        self.scaler.scale(torch.zeros((), device=device))

    def autocast(self) -> torch.autocast:
        return torch.autocast(self._device.type, _TYPES[self.name], enabled=self.name != "no")

    def backward(self, loss: torch.Tensor) -> None:
        torch.autograd.backward(self.scaler.scale(loss))

    def step(self, optimizer: Any, loss_is_finite: bool) -> None:
        """Update the weights, unless that would fill them with NaN."""
        # The scaler skips such a step itself, and has to see it to lower its scale.
        if loss_is_finite or self.scaler.is_enabled():
            self.scaler.step(optimizer)
            self.scaler.update()


def choose_precision(wanted: str | None, device: torch.device) -> Precision:
    """By default, what `accelerate launch` was given."""
    name, setting = wanted or os.environ.get("ACCELERATE_MIXED_PRECISION", "no"), "mixed_precision"
    if name not in _TYPES:
        raise InputError(f"{option(setting)} is no, bf16 or fp16, not {name}")
    if name == "fp16" and device.type == "cpu":
        raise InputError(f"{option(setting)} fp16 needs a GPU; on a CPU use bf16")
    if name == "bf16" and device.type == "cuda" and not torch.cuda.is_bf16_supported():
        raise InputError(f"this GPU has no bf16; give {option(setting)} fp16")
    return Precision(name, device)
