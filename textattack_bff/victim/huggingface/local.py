"""What the Hugging Face models that run in this process share: batches and hashes."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import chain
from typing import Any, TypeVar

import numpy as np
import torch
from more_itertools import map_reduce

from textattack_bff.devices import HalvingBatcher, without_cudnn_attention
from textattack_bff.errors import InputError
from textattack_bff.victim.base import Victim
from textattack_bff.victim.huggingface import hashes
from textattack_bff.victim.huggingface.loading.newer_checkpoints import check_config
from textattack_bff.victim.huggingface.tokens import Tokenizer
from textattack_bff.victim.rounding import module_tolerance

_CPU_BATCH_TOKENS = 2048
"""Small enough for the activations to stay in the processor's cache."""
_GPU_BATCH_TOKENS = 65536
_BACKWARD_MEMORY = 8
"""A backward pass keeps every layer's activations, so its batches are this much smaller."""

RowShape = TypeVar("RowShape", bound=tuple[int, int])


class LocalVictim(Victim):
    """A Hugging Face model in this process: a classifier, or a prompted language model."""

    tokenizer: Tokenizer

    def __init__(self, model: Any) -> None:
        super().__init__(model.config.name_or_path or type(model).__name__)
        check_config(model.config, self.name)
        if model.device.type == "meta":
            raise InputError(
                f"the first layer of {self.name} is offloaded or was never loaded; "
                "give its embeddings a GPU or the CPU in device_map"
            )
        self.model = self.module = model
        self._max_texts: int | None = None
        self._cpu_batcher = HalvingBatcher(_CPU_BATCH_TOKENS)
        self._gpu_batcher = HalvingBatcher(_GPU_BATCH_TOKENS)

    @property
    def tolerance(self) -> float:
        return module_tolerance(self.model)

    def limit_batches(self, texts: int) -> None:
        super().limit_batches(texts)
        self._max_texts = texts

    def weights_digest(self) -> str:
        return hashes.weights_digest(self.model, self.tokenizer)

    def settings(self) -> dict[str, str | None]:
        return {
            "tokenizer": hashes.tokenizer_digest(self.tokenizer),
            "model_config": hashes.config_digest(self.model, self.multi_label),
        }

    def _wants_padding(self) -> bool:
        """A GPU gains more from full batches than it loses on padding."""
        return bool(self.model.device.type != "cpu")

    def _in_batches(
        self,
        shapes: Sequence[RowShape],
        run: Callable[[RowShape, Sequence[int]], np.ndarray],
        may_batch: bool,
        backward: bool,
        batches_gradients: bool = False,
    ) -> list[np.ndarray]:
        """Returns what `run` gives for each row. It gets the indices of rows of one shape.

        A shape begins with the row's number of tokens. A CPU takes gradients one by one, unless
        `batches_gradients` says that they round alike in every batch.
        """
        if backward and self.model.device.type == "cpu":
            may_batch = may_batch and batches_gradients
        by_index: dict[int, np.ndarray] = {}
        with without_cudnn_attention(), torch.inference_mode(False) if backward else nullcontext():
            for shape, indices in map_reduce(range(len(shapes)), shapes.__getitem__).items():
                batcher, cost = self._batching(shape[0], may_batch, backward)
                with torch.set_grad_enabled(backward):
                    batches = batcher.results(partial(run, shape), indices, cost)
                by_index.update(zip(indices, chain.from_iterable(batches), strict=True))
        return [by_index[index] for index in range(len(shapes))]

    def _batching(self, length: int, may_batch: bool, backward: bool) -> tuple[HalvingBatcher, int]:
        """Returns the batcher for rows of this length, and how much of its capacity each takes."""
        on_cpu = self.model.device.type == "cpu"
        batcher = self._cpu_batcher if on_cpu else self._gpu_batcher
        if not may_batch:
            return batcher, batcher.capacity
        least = math.ceil(batcher.capacity / self._max_texts) if self._max_texts else 1
        return batcher, max(length * (_BACKWARD_MEMORY if backward else 1), least)

    @contextmanager
    def _counted(self, mask: np.ndarray, skips_padding: bool = False) -> Iterator[None]:
        started, usage = time.perf_counter(), self.account.usage
        yield
        usage.seconds += time.perf_counter() - started
        usage.texts += len(mask)
        real = int(mask.sum())
        padding = 0 if skips_padding else mask.size - real
        usage.tokens += real + padding
        usage.padding += padding
