"""How far a model's rounding can move its logits, by the arithmetic that it uses."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import torch

FULL_PRECISION = 1e-4
"""How far float32's rounding moves logits, as a share of the largest."""
FLOAT16_PRECISION, BFLOAT16_PRECISION = 1e-2, 6e-2
_BY_TYPE = {"torch.float16": FLOAT16_PRECISION, "torch.bfloat16": BFLOAT16_PRECISION}
_BY_FLOAT32_SHORTCUT = {"tf32": FLOAT16_PRECISION, "bf16": BFLOAT16_PRECISION}


def tolerance_of(dtype: "torch.dtype") -> float:
    """Returns how far this type's rounding moves logits, as a share of the largest."""
    return _BY_TYPE.get(str(dtype), FULL_PRECISION)


def module_tolerance(module: "torch.nn.Module") -> float:
    """Returns the tolerance of the coarsest arithmetic that the module uses."""
    import torch

    weights = list(module.parameters())
    # 8-bit and 4-bit layers round their inputs too, whatever type the other weights have.
    dtypes = {weight.dtype if weight.dtype.itemsize > 1 else torch.bfloat16 for weight in weights}
    device = "cuda" if any(weight.is_cuda for weight in weights) else "cpu"
    # cuDNN uses TF32 by default.
    cudnn_layers = torch.nn.Conv1d, torch.nn.Conv2d, torch.nn.RNNBase
    if device == "cuda" and any(isinstance(layer, cudnn_layers) for layer in module.modules()):
        dtypes.add(torch.float16)
    # Accelerate's mixed precision keeps `_original_forward`, and autocasts inside its own.
    if torch.is_autocast_enabled(device) or "_original_forward" in vars(module):
        dtypes.add(torch.bfloat16)
    of_products = _BY_FLOAT32_SHORTCUT.get(float32_products(device), FULL_PRECISION)
    return max([of_products, *map(tolerance_of, dtypes)])


def float32_products(device: str) -> str:
    """Returns "tf32" or "bf16" if torch is set to multiply float32 that way on this device."""
    import torch

    # From torch 2.9, reading the older setting raises an error once a program has used the newer.
    if hasattr(torch.backends, "fp32_precision"):
        backend: Any = torch.backends.cuda if device == "cuda" else torch.backends.mkldnn
        return str(backend.matmul.fp32_precision)
    if device == "cuda":
        return "tf32" if torch.backends.cuda.matmul.allow_tf32 else "ieee"
    return "bf16" if torch.get_float32_matmul_precision() == "medium" else "ieee"
