"""A Hugging Face classifier, queried in batches of texts of one length."""

import hashlib
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from more_itertools import map_reduce

from textattack_bff.digests import digest
from textattack_bff.errors import InputError
from textattack_bff.space.space import ModelInput, Space
from textattack_bff.victim.base import Victim
from textattack_bff.victim.batching import HalvingBatcher
from textattack_bff.victim.first_token import FirstTokenLayer, first_token_only
from textattack_bff.victim.tokens import Tokenizer, Tokens

_CPU_BATCH_TOKENS = 2048
"""Small enough for the activations to stay in the processor's cache."""
_GPU_BATCH_TOKENS = 65536
_GPU_LENGTH_STEP = 4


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
        total = hashlib.sha256()
        for tensor in self.model.state_dict().values():
            total.update(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy())
        vocabulary = self.tokenizer.source.get_vocab()
        return digest([total.hexdigest(), vocabulary, self.tokenizer.max_length])

    def _logits(self, inputs: Sequence[ModelInput]) -> np.ndarray:
        rows = self.tokenizer(inputs)
        on_cpu = self.model.device.type == "cpu"
        batcher = self._batchers[on_cpu]
        groups = map_reduce(
            range(len(rows)), lambda index: self._padded_length(len(rows[index].ids), on_cpu)
        )
        logits = np.empty((len(rows), max(2, self.model.config.num_labels)))
        with _evaluating(self.model), torch.no_grad(), first_token_only(self.model) as short_layer:
            for length, indices in groups.items():
                cost = max(length, batcher.capacity // self._max_texts if self._max_texts else 1)
                if self.model.config.pad_token_id is None:
                    # Decoder classifiers find their last token by the padding, or refuse batches.
                    cost = batcher.capacity
                forward = partial(self._forward, length, short_layer)
                logits[indices] = batcher.run(forward, [rows[index] for index in indices], cost)
        return logits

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
        if length == 0:
            raise InputError("this model's tokenizer gives no token for an empty text")
        shape = len(rows), length
        ids = np.full(shape, self.tokenizer.source.pad_token_id or 0, dtype=np.int64)
        arrays = {"input_ids": ids, "attention_mask": np.zeros_like(ids)}
        if rows[0].type_ids is not None:
            arrays["token_type_ids"] = np.zeros_like(ids)
        for index, (tokens, type_ids) in enumerate(rows):
            ids[index, : len(tokens)] = tokens
            arrays["attention_mask"][index, : len(tokens)] = 1
            if type_ids is not None:
                arrays["token_type_ids"][index, : len(tokens)] = type_ids
        padding = ids.size - int(arrays["attention_mask"].sum())
        device = self.model.device
        batch = {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}
        if short_layer:
            short_layer.attention_mask = batch["attention_mask"] if padding else None
        started = time.perf_counter()
        logits = self.model(**batch, return_dict=True).logits[: len(rows)].cpu().double().numpy()
        self.usage.seconds += time.perf_counter() - started
        self.usage.texts += len(rows)
        self.usage.tokens += ids.size
        self.usage.padding += padding
        if logits.ndim != 2:
            raise InputError(f"{type(self.model).__name__} does not classify whole texts")
        # A single logit is the log-odds of class 1.
        return np.pad(logits, ((0, 0), (1, 0))) if logits.shape[1] == 1 else np.asarray(logits)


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
