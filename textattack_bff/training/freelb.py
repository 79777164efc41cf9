"""FreeLB (Zhu et al., 2020) with the L2 norm and no limit on it, as in A.1."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch


class Perturbation:
    """Noise on one batch's word embeddings, which climbs the loss."""

    def __init__(self, init_magnitude: float, pad_id: int | None) -> None:
        self._init_magnitude = init_magnitude
        self._pad_id = pad_id
        self._delta: torch.Tensor | None = None

    @contextmanager
    def added_to(self, embeddings: torch.nn.Module) -> Iterator[None]:
        hook = embeddings.register_forward_hook(self._add)
        try:
            yield
        finally:
            hook.remove()

    def _add(self, _: torch.nn.Module, inputs: Any, vectors: torch.Tensor) -> torch.Tensor:
        if self._delta is None:
            ids = inputs[0]
            real = (ids != (-1 if self._pad_id is None else self._pad_id)).unsqueeze(-1)
            dimensions = real.sum(dim=1, keepdim=True).clamp(min=1) * vectors.shape[-1]
            noise = torch.empty_like(vectors).uniform_(-1, 1) * real
            self._delta = (noise * self._init_magnitude / dimensions.sqrt()).requires_grad_()
        return vectors + self._delta

    def ascend(self, step_size: float) -> None:
        """After a backward pass: move each example's noise a fixed length along its gradient."""
        assert self._delta is not None and self._delta.grad is not None
        gradient = self._delta.grad
        length = torch.linalg.vector_norm(gradient, dim=(1, 2), keepdim=True).clamp(min=1e-12)
        self._delta = (self._delta.detach() + step_size * gradient / length).requires_grad_()
