"""How coarsely a model rounds."""

import torch

FULL_PRECISION = 1e-4
"""How far float32's rounding moves logits, as a share of the largest."""
_HALF_PRECISION = {torch.float16: 1e-2, torch.bfloat16: 6e-2}


def tolerance_of(dtype: torch.dtype) -> float:
    return _HALF_PRECISION.get(dtype, FULL_PRECISION)


def module_tolerance(module: torch.nn.Module) -> float:
    """That of the coarsest arithmetic in use."""
    weights = list(module.parameters())
    dtypes = {weight.dtype for weight in weights}
    device = "cuda" if any(weight.is_cuda for weight in weights) else "cpu"
    # TF32 has float16's precision.
    if device == "cuda" and torch.backends.cuda.matmul.allow_tf32:
        dtypes.add(torch.float16)
    # Accelerate's mixed precision keeps `_original_forward`, and autocasts inside its own.
    if torch.is_autocast_enabled(device) or "_original_forward" in vars(module):
        dtypes.add(torch.bfloat16)
    return max(map(tolerance_of, dtypes), default=FULL_PRECISION)


def is_quantized(module: torch.nn.Module) -> bool:
    """By torch's own quantization, which runs only on a CPU and has no backward pass."""
    return any(type(each).__module__.startswith("torch.ao.") for each in module.modules())
