"""The device of the GPU tests. `make test-gpu` names one, and then its absence is a failure."""

import os

import pytest
import torch

DEVICE = os.environ.get("TEST_DEVICE", "cuda")

on_the_device = pytest.mark.skipif(
    "TEST_DEVICE" not in os.environ and not torch.cuda.is_available(), reason="needs a CUDA GPU"
)
not_rehearsed = pytest.mark.skipif(DEVICE == "cpu", reason="cannot be rehearsed on a CPU")

MIXED_PRECISIONS = [pytest.param("fp16", marks=not_rehearsed), "bf16"]
