"""A Hugging Face classifier, queried in batches of texts of one length."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from more_itertools import map_reduce

from textattack_bff.digests import digest, tensors_digest
from textattack_bff.errors import InputError
from textattack_bff.search.queries import GradientQuery
from textattack_bff.space.space import ModelInput, Space
from textattack_bff.victim.base import NoGradients, Victim
from textattack_bff.victim.batching import HalvingBatcher
from textattack_bff.victim.first_token import FirstTokenLayer, first_token_only
from textattack_bff.victim.gradients import first_order_effects, tapped
from textattack_bff.victim.tokens import Tokenizer, Tokens

_CPU_BATCH_TOKENS = 2048
"""Small enough for the activations to stay in the processor's cache."""
_GPU_BATCH_TOKENS = 65536
_GPU_LENGTH_STEP = 4
_BACKWARD_MEMORY = 8
"""A backward pass keeps every layer's activations, so its batches are this much smaller."""


class TransformerVictim(Victim):
    def __init__(self, model: Any, tokenizer: Any, batch_size: int | None = None) -> None:
        super().__init__()
        config = model.config
        if config.problem_type in ("regression", "multi_label_classification"):
            raise InputError(f"the model is for {config.problem_type}, not for choosing one class")
        self.model = model
        self.tokenizer = Tokenizer(tokenizer, _max_positions(model))
        self.mask_token = tokenizer.unk_token or self.mask_token
        self.label_names = class_names(config)
        self._max_texts = batch_size
        self._batchers = {
            True: HalvingBatcher(_CPU_BATCH_TOKENS),
            False: HalvingBatcher(_GPU_BATCH_TOKENS),
        }

    def adopt_names(self, names: Sequence[str] | None) -> None:
        """Give a model that has only placeholders its data's class names, to be saved with it."""
        config = self.model.config
        if self.label_names is None and names and len(set(names)) == config.num_labels:
            self.label_names, config.id2label = list(names), dict(enumerate(names))
            config.label2id = {name: index for index, name in enumerate(names)}

    def visible(self, space: Space) -> Space:
        return self.tokenizer.visible(space)

    def weights_digest(self) -> str:
        weights = tensors_digest(self.model.state_dict().values())
        vocabulary = self.tokenizer.source.get_vocab()
        return digest([weights, vocabulary, self.tokenizer.max_length])

    def _logits(self, inputs: Sequence[ModelInput]) -> np.ndarray:
        logits = np.empty((len(inputs), max(2, self.model.config.num_labels)))
        with torch.no_grad():
            for indices, found in self._by_length(self.tokenizer(inputs), self._forward):
                logits[indices] = found
        return logits

    def swap_effects(self, queries: Sequence[GradientQuery]) -> list[np.ndarray]:
        if not self.tokenizer.source.is_fast:
            raise NoGradients("this one's tokenizer is not a fast one, which locates its tokens")
        rows, spans = zip(*(self.tokenizer.with_spans(q.columns) for q in queries), strict=True)
        rows = [row._replace(label=query.label) for row, query in zip(rows, queries, strict=True)]
        gradients: dict[int, np.ndarray] = {}
        with torch.inference_mode(False), torch.enable_grad():
            for indices, found in self._by_length(rows, self._backward, backward=True):
                gradients.update(zip(indices, found, strict=True))
        return [
            first_order_effects(query, spans[at], gradients[at], self.tokenizer, self._embed)
            for at, query in enumerate(queries)
        ]

    def _embed(self, ids: list[int]) -> np.ndarray:
        with torch.no_grad():
            table = self.model.get_input_embeddings()
            vectors = table(torch.tensor(ids, dtype=torch.long, device=self.model.device))
        return np.asarray(vectors.float().cpu().numpy())

    def _by_length(
        self, rows: Sequence[Tokens], run: Callable[..., np.ndarray], backward: bool = False
    ) -> list[tuple[list[int], np.ndarray]]:
        """The rows of each length, with what `run` gives for them."""
        on_cpu = self.model.device.type == "cpu"
        batcher, results = self._batchers[on_cpu], []
        groups = map_reduce(
            range(len(rows)), lambda index: self._padded_length(len(rows[index].ids), on_cpu)
        )
        with _evaluating(self.model), first_token_only(self.model) as short_layer:
            for length, indices in groups.items():
                least = batcher.capacity // self._max_texts if self._max_texts else 1
                cost = max(length * (_BACKWARD_MEMORY if backward else 1), least)
                # Decoder classifiers find their last token by the padding, or refuse batches. And
                # a CPU's gradients would round differently in another batch.
                if self.model.config.pad_token_id is None or (backward and on_cpu):
                    cost = batcher.capacity
                group = [rows[index] for index in indices]
                found = batcher.run(partial(run, length, short_layer), group, cost)
                results.append((indices, found))
        return results

    def _padded_length(self, length: int, on_cpu: bool) -> int:
        """Depends on the text alone, so that its logits do not depend on its neighbours."""
        source = self.tokenizer.source
        can_pad = source.pad_token_id is not None and self.model.config.pad_token_id is not None
        if on_cpu or not can_pad or source.padding_side != "right":
            return length
        return min(length + -length % _GPU_LENGTH_STEP, self.tokenizer.max_length)

    def _forward(
        self, length: int, short_layer: FirstTokenLayer | None, rows: Sequence[Tokens]
    ) -> np.ndarray:
        batch = self._batch(length, short_layer, rows)
        with self._timed():
            return self._run_model(batch).cpu().double().numpy()

    def _backward(
        self, length: int, short_layer: FirstTokenLayer | None, rows: Sequence[Tokens]
    ) -> np.ndarray:
        """The gradient of each row's margin at each token's embedding. The weights get none."""
        batch = self._batch(length, short_layer, rows)
        with self._timed(), tapped(self.model.get_input_embeddings()) as outputs:
            logits = self._run_model(batch).float()
            if len(outputs) != 1 or outputs[0].shape[:2] != (len(rows), length):
                raise NoGradients("this one does not embed each of its tokens exactly once")
            if not logits.requires_grad:
                raise NoGradients("this one computes none")
            labels = torch.tensor([[row.label] for row in rows], device=logits.device)
            rivals = logits.scatter(1, labels, -torch.inf).amax(1)
            total = (logits.gather(1, labels)[:, 0] - rivals).sum()
            (gradient,) = torch.autograd.grad(total, outputs, materialize_grads=True)
            return gradient.float().nan_to_num().cpu().numpy()

    def _run_model(self, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        logits: torch.Tensor = self.model(**batch, return_dict=True).logits
        if logits.ndim != 2:
            raise InputError(f"{type(self.model).__name__} does not classify whole texts")
        logits = logits[: len(batch["input_ids"])]
        # A single logit is the log-odds of class 1.
        return torch.nn.functional.pad(logits, (1, 0)) if logits.shape[1] == 1 else logits

    @contextmanager
    def _timed(self) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.usage.seconds += time.perf_counter() - started

    def _batch(
        self, length: int, short_layer: FirstTokenLayer | None, rows: Sequence[Tokens]
    ) -> dict[str, torch.Tensor]:
        if length == 0:
            raise InputError("this model's tokenizer gives no token for an empty text")
        shape = len(rows), length
        ids = np.full(shape, self.tokenizer.source.pad_token_id or 0, dtype=np.int64)
        arrays = {"input_ids": ids, "attention_mask": np.zeros_like(ids)}
        if rows[0].type_ids is not None:
            arrays["token_type_ids"] = np.zeros_like(ids)
        for index, (tokens, type_ids, _) in enumerate(rows):
            ids[index, : len(tokens)] = tokens
            arrays["attention_mask"][index, : len(tokens)] = 1
            if type_ids is not None:
                arrays["token_type_ids"][index, : len(tokens)] = type_ids
        padding = ids.size - int(arrays["attention_mask"].sum())
        device = self.model.device
        batch = {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}
        if short_layer:
            short_layer.attention_mask = batch["attention_mask"] if padding else None
        self.usage.texts += len(rows)
        self.usage.tokens += ids.size
        self.usage.padding += padding
        return batch


def class_names(config: Any) -> list[str] | None:
    """None where a model has only the placeholders LABEL_0, LABEL_1 and so on."""
    names = [str(config.id2label[index]) for index in range(config.num_labels)]
    placeholders = [f"LABEL_{index}" for index in range(len(names))]
    return names if len(set(names)) == len(names) > 1 and names != placeholders else None


def _max_positions(model: Any) -> int | None:
    table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    if not isinstance(table, torch.nn.Embedding):
        return None
    # RoBERTa counts positions from after its padding index.
    return table.num_embeddings - (0 if table.padding_idx is None else table.padding_idx + 1)


@contextmanager
def _evaluating(model: torch.nn.Module) -> Iterator[None]:
    """Dropout is off for a query, even in the middle of a training step."""
    in_training = [module for module in model.modules() if module.training]
    for module in in_training:
        module.training = False
    try:
        yield
    finally:
        for module in in_training:
            module.training = True
