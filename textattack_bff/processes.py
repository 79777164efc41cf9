"""The processes of an `accelerate launch`, or the only one."""

from datetime import timedelta
from typing import Any

import torch
from accelerate import PartialState

# One process's searches can end hours before another's.
_PATIENCE = timedelta(days=30)


def processes() -> Any:
    """Accelerate's `PartialState`: rank, count, device and barriers."""
    accelerated = torch.cuda.is_available() or torch.backends.mps.is_available()
    return PartialState(cpu=not accelerated, timeout=_PATIENCE)
