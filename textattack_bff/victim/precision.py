"""How coarsely a model rounds."""

import torch

FULL_PRECISION = 1e-4
"""How far float32's rounding moves logits, as a share of the largest."""
_HALF_PRECISION = {torch.float16: 1e-2, torch.bfloat16: 6e-2}


def tolerance_of(dtype: torch.dtype) -> float:
    return _HALF_PRECISION.get(dtype, FULL_PRECISION)


def module_tolerance(module: torch.nn.Module) -> float:
    """That of the coarsest weights. A GPU set to TF32 multiplies with float16's precision."""
    kinds = {(weight.dtype, weight.is_cuda) for weight in module.parameters()}
    if any(on_gpu for _, on_gpu in kinds) and torch.get_float32_matmul_precision() != "highest":
        kinds.add((torch.float16, True))
    return max((tolerance_of(dtype) for dtype, _ in kinds), default=FULL_PRECISION)


def is_quantized(module: torch.nn.Module) -> bool:
    """By torch's own quantization, which runs only on a CPU and has no backward pass."""
    return any(type(each).__module__.startswith("torch.ao.") for each in module.modules())
