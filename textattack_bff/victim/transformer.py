"""A Hugging Face classifier, queried in batches of texts of one length."""

import math
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from more_itertools import map_reduce

from textattack_bff.devices import HalvingBatcher
from textattack_bff.errors import InputError
from textattack_bff.search.queries import GradientQuery
from textattack_bff.space.space import ModelInput, Space
from textattack_bff.victim import hashes
from textattack_bff.victim.base import NoGradients, Victim
from textattack_bff.victim.foreign import without_peft
from textattack_bff.victim.forward import ForwardPass, not_a_classifier
from textattack_bff.victim.gradients import first_order_effects, tapped, token_gradients
from textattack_bff.victim.limits import length_limit
from textattack_bff.victim.newer_checkpoints import check_config
from textattack_bff.victim.precision import is_quantized, module_tolerance
from textattack_bff.victim.tokens import Tokenizer, Tokens

_CPU_BATCH_TOKENS = 2048
"""Small enough for the activations to stay in the processor's cache."""
_GPU_BATCH_TOKENS = 65536
_BACKWARD_MEMORY = 8
"""A backward pass keeps every layer's activations, so its batches are this much smaller."""

_Batch = dict[str, np.ndarray]


class TransformerVictim(Victim):
    """`max_length` replaces the tokenizer's own limit, and `truncation` is its strategy."""

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        batch_size: int | None = None,
        *,
        max_length: int | None = None,
        truncation: str = "longest_first",
    ) -> None:
        config = model.config
        super().__init__(config.name_or_path or type(model).__name__)
        check_config(config, self.name)
        if without_peft(model).can_generate():
            raise not_a_classifier(without_peft(model))
        if config.problem_type == "regression":
            raise InputError("the model is for regression, not for choosing a class")
        self.model = self.module = model
        self.max_length = length_limit(model, tokenizer, max_length)
        self.tokenizer = Tokenizer(tokenizer, self.max_length, truncation)
        self.mask_token = tokenizer.unk_token or self.mask_token
        self.label_names = class_names(config) or _names_of_one_logit(config)
        self.multi_label = _is_multi_label(config)
        self._max_texts: int | None = None
        if batch_size is not None:
            self.limit_batches(batch_size)
        self._cpu_batcher = HalvingBatcher(_CPU_BATCH_TOKENS)
        self._gpu_batcher = HalvingBatcher(_GPU_BATCH_TOKENS)
        self._forward_pass: ForwardPass | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_forward_pass": None}

    @property
    def tolerance(self) -> float:
        return module_tolerance(self.model)

    def adopt_names(self, names: Sequence[str] | None) -> None:
        """Give a model that has only placeholders its data's class names, to be saved with it."""
        config = self.model.config
        if self.label_names is None and names and len(set(names)) == config.num_labels:
            self.label_names, config.id2label = list(names), dict(enumerate(names))
            config.label2id = {name: index for index, name in enumerate(names)}

    def limit_batches(self, texts: int) -> None:
        super().limit_batches(texts)
        self._max_texts = texts

    def keys(self, inputs: Sequence[ModelInput]) -> list[Hashable]:
        return [row.key() for row in self.tokenizer(inputs)]

    def is_cut(self, text: ModelInput) -> bool:
        return self.tokenizer.is_cut(text)

    def visible(self, space: Space) -> Space:
        return self.tokenizer.visible(space)

    def weights_digest(self) -> str:
        return hashes.weights_digest(self.model, self.tokenizer)

    def tokenizer_digest(self) -> str:
        return hashes.tokenizer_digest(self.tokenizer)

    def config_digest(self) -> str:
        return hashes.config_digest(self.model, self.multi_label)

    def forward_pass(self) -> ForwardPass:
        """Kept from call to call, until the model's structure or device changes."""
        kept = self._forward_pass
        if kept is None or kept.device != self.model.device or not kept.twin.is_current():
            may_pad = self._wants_padding() and self.tokenizer.source.padding_side == "right"
            kept = self._forward_pass = ForwardPass(self.model, self.tokenizer.probes(), may_pad)
        return kept

    def _wants_padding(self) -> bool:
        """A GPU gains more from full batches than it loses on padding."""
        return bool(self.model.device.type != "cpu")

    def _logits(self, inputs: Sequence[ModelInput]) -> np.ndarray:
        forward = self.forward_pass()

        def run(batch: _Batch, _: Sequence[int]) -> np.ndarray:
            return forward.logits(batch).cpu().double().numpy()

        logits = np.empty((len(inputs), max(2, self.model.config.num_labels)))
        with torch.no_grad():
            for indices, found in self._by_length(forward, self.tokenizer(inputs), run):
                logits[indices] = found
        return logits

    def swap_effects(self, queries: Sequence[GradientQuery]) -> list[np.ndarray]:
        if not self.tokenizer.source.is_fast:
            raise NoGradients("this one's tokenizer is not a fast one, which locates its tokens")
        forward = self.forward_pass()
        if not forward.batches and is_quantized(self.model):
            raise NoGradients("this one is quantized")

        def run(batch: _Batch, indices: Sequence[int]) -> np.ndarray:
            """The gradient of each row's margin at each token's embedding. Weights get none."""
            with tapped(forward.twin.model) as lookups:
                logits = forward.logits(batch).float()
            margins = [
                queries[at].margin(row) for at, row in zip(indices, logits.split(1), strict=True)
            ]
            ids = torch.from_numpy(batch["input_ids"]).to(forward.device)
            gradient = token_gradients(torch.cat(margins).sum(), lookups, ids)
            return gradient.nan_to_num().cpu().numpy()

        def embed(ids: list[int]) -> np.ndarray:
            table = forward.twin.model.get_input_embeddings()
            with torch.no_grad():
                vectors = table(torch.tensor(ids, dtype=torch.long, device=forward.device))
            return np.asarray(vectors.float().cpu().numpy())

        rows, spans = zip(*(self.tokenizer.with_spans(q.columns) for q in queries), strict=True)
        gradients: dict[int, np.ndarray] = {}
        with torch.inference_mode(False), torch.enable_grad():
            for indices, found in self._by_length(forward, rows, run, backward=True):
                gradients.update(zip(indices, found, strict=True))
        return [
            first_order_effects(query, spans[at], gradients[at], self.tokenizer, embed)
            for at, query in enumerate(queries)
        ]

    def _by_length(
        self,
        forward: ForwardPass,
        rows: Sequence[Tokens],
        run: Callable[[_Batch, Sequence[int]], np.ndarray],
        backward: bool = False,
    ) -> list[tuple[list[int], np.ndarray]]:
        """The indices of the rows that can share a batch, with what `run` gives for them."""
        config, on_cpu = self.model.config, forward.device.type == "cpu"
        batcher = self._cpu_batcher if on_cpu else self._gpu_batcher
        end_token = config.eos_token_id if config.is_encoder_decoder else None

        def shape(index: int) -> tuple[int, int]:
            """BART and T5 refuse a batch whose texts differ in their number of `</s>`."""
            ids = rows[index].ids
            ends = 0 if end_token is None else ids.count(end_token)
            return forward.padded_length(len(ids), self.max_length), ends

        def run_batch(indices: Sequence[int]) -> np.ndarray:
            batch = forward.batch([rows[index] for index in indices], shape(indices[0])[0])
            with self._counted(batch):
                return run(batch, indices)

        results = []
        for (length, _), indices in map_reduce(range(len(rows)), shape).items():
            least = math.ceil(batcher.capacity / self._max_texts) if self._max_texts else 1
            cost = max(length * (_BACKWARD_MEMORY if backward else 1), least, 1)
            # A CPU's gradients would round differently in another batch.
            if not forward.batches or (backward and on_cpu):
                cost = batcher.capacity
            results.append((indices, batcher.run(run_batch, indices, cost)))
        return results

    @contextmanager
    def _counted(self, batch: _Batch) -> Iterator[None]:
        started, mask = time.perf_counter(), batch["attention_mask"]
        yield
        self.usage.seconds += time.perf_counter() - started
        self.usage.texts += len(mask)
        self.usage.tokens += mask.size
        self.usage.padding += mask.size - int(mask.sum())


def class_names(config: Any) -> list[str] | None:
    """None where a model has only the placeholders LABEL_0, LABEL_1 and so on."""
    names = [str(config.id2label[index]) for index in range(config.num_labels)]
    placeholders = [f"LABEL_{index}" for index in range(len(names))]
    return names if len(set(names)) == len(names) > 1 and names != placeholders else None


def _names_of_one_logit(config: Any) -> list[str] | None:
    name = config.id2label[0]
    return [f"not {name}", name] if config.num_labels == 1 and name != "LABEL_0" else None


def _is_multi_label(config: Any) -> bool:
    """A single logit is two classes, since its sigmoid is the softmax of `[0, logit]`."""
    if config.problem_type is None:
        sigmoid = getattr(config, "function_to_apply", None) == "sigmoid"
    else:
        sigmoid = config.problem_type == "multi_label_classification"
    return bool(sigmoid and config.num_labels > 1)
