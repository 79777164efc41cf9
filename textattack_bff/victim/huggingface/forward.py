"""A Hugging Face classifier's forward pass, with each fast path that proves right for it."""

import inspect
import logging
import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch

from textattack_bff.devices import is_out_of_memory, try_onednn
from textattack_bff.errors import InputError
from textattack_bff.onednn import gain_from_bfloat16, rough_products
from textattack_bff.victim.base import is_quantized
from textattack_bff.victim.foreign import without_peft
from textattack_bff.victim.huggingface.first_token import FirstTokenLayer, shorten
from textattack_bff.victim.huggingface.model_copy import ModelCopy
from textattack_bff.victim.huggingface.tokens import Tokens
from textattack_bff.victim.huggingface.unpadded import UnpaddedLayers, unpad
from textattack_bff.victim.rounding import module_tolerance, tolerance_of

logger = logging.getLogger(__name__)

_GPU_LENGTH_STEP = 4
_SHORT_TEXT = 32
"""In tokens. Unpadded layers take all the texts up to this length together."""
_ORIGINAL_LENGTH = "original_max_position_embeddings"
_PATH_FAILURES = (RuntimeError, ValueError, TypeError, LookupError, AttributeError, AssertionError)


class ForwardPass:
    """Compares each fast path with the plain pass, one unpadded text at a time, on `probes`.

    The probes are rows of one length.
    """

    # In bfloat16, oneDNN would fail its comparison and stay off for good.
    @rough_products(False)
    def __init__(self, model: Any, probes: Sequence[Tokens], may_pad: bool) -> None:
        self.device: torch.device = model.device
        self.copy = ModelCopy(model)
        self._probes = probes
        self._short_layer: FirstTokenLayer | None = None
        # Decoders find their last token by the config's padding id, whatever the tokenizer's.
        self._pad_id: int | None = getattr(model.config.get_text_config(), "pad_token_id", None)
        self._inputs = _inputs_taken(without_peft(model).forward)
        self._steady_length = steady_length(model.config)
        length = len(probes[0].ids)
        plain = PlainAnswers(
            model, lambda: torch.cat([self.logits(self.batch([row], length)) for row in probes])
        )

        def holds(path: str, padding: int = 0, before: Sequence[Tokens] = ()) -> bool:
            batch = self.batch([*before, *probes], length + padding)
            return plain.hold_with(path, lambda: self.logits(batch)[len(before) :])

        # Dynamic quantization takes its scale from a whole batch.
        self.batches = not is_quantized(model) and holds("batches")
        self.pads = (
            may_pad
            and self.batches
            and (self._pad_id is not None and self._pad_id >= 0)
            and holds("padding", _GPU_LENGTH_STEP - 1)
        )
        if self.batches and self.device.type == "cpu" and not may_pad:
            self._short_layer = unpad(self.copy.model)
        shorter = [Tokens(ids[:-1], type_ids and type_ids[:-1]) for ids, type_ids in probes[:1]]
        if self._short_layer and not holds("unpadded layers", before=shorter):
            self.copy, self._short_layer = ModelCopy(model), None
        if self.batches and not self._short_layer:
            self._short_layer = shorten(self.copy.model)
            if self._short_layer and not holds("the short last layer", int(self.pads)):
                self.copy, self._short_layer = ModelCopy(model), None
        self.uses_onednn = self.batches and try_onednn(
            self.copy.own_modules, lambda: holds("oneDNN"), small_layers=self.mixes_lengths
        )

    @property
    def is_short(self) -> bool:
        return self._short_layer is not None

    @property
    def mixes_lengths(self) -> bool:
        """Whether the layers skip padding, so that texts of any lengths may share a batch."""
        return isinstance(self._short_layer, UnpaddedLayers)

    @cached_property
    def has_rough_products(self) -> bool:
        """Whether `rough_products` makes this pass faster, and keeps its logits close."""
        layers = [layer for layer in self.copy.own_modules if type(layer) is torch.nn.Linear]
        if not (self.uses_onednn and any(map(gain_from_bfloat16, layers))):
            return False
        batch = self.batch(self._probes, len(self._probes[0].ids))
        with rough_products(False):
            exact = PlainAnswers(self.copy.model, lambda: self.logits(batch), torch.bfloat16)
        with rough_products():
            return exact.hold_with("bfloat16", lambda: self.logits(batch))

    def padded_length(self, length: int, limit: int | None) -> int:
        """Returns a length by the text alone, so that its logits do not depend on its batch.

        Where lengths mix, it only bounds the padding that the embeddings work through.
        """
        if self.mixes_lengths:
            return max(_SHORT_TEXT, 1 << (length - 1).bit_length()) if length else 0
        padded = length + -length % _GPU_LENGTH_STEP if self.pads else length
        return length if padded >= self._steady_length else min(padded, limit or padded)

    def batch(self, rows: Sequence[Tokens], length: int) -> dict[str, np.ndarray]:
        if length == 0:
            raise InputError("this model's tokenizer gives no token for an empty text")
        ids = np.full((len(rows), length), self._pad_id or 0, dtype=np.int64)
        arrays = {"input_ids": ids, "attention_mask": np.zeros_like(ids)}
        if rows[0].type_ids is not None:
            arrays["token_type_ids"] = np.zeros_like(ids)
        for index, (tokens, type_ids) in enumerate(rows):
            ids[index, : len(tokens)] = tokens
            arrays["attention_mask"][index, : len(tokens)] = 1
            if type_ids and any(type_ids):
                arrays["token_type_ids"][index, : len(tokens)] = type_ids
        return arrays

    def logits(self, batch: dict[str, np.ndarray]) -> torch.Tensor:
        tensors = {name: torch.from_numpy(array).to(self.device) for name, array in batch.items()}
        taken = {name: tensors[name] for name in tensors.keys() & self._inputs}
        if self._short_layer:
            padded = not batch["attention_mask"].all()
            self._short_layer.attention_mask = tensors["attention_mask"] if padded else None
        try:
            with self.copy.evaluating():
                if batch["input_ids"].shape[1] >= self._steady_length:
                    reset_positions(self.copy.model, tensors["input_ids"])
                output = self.copy.model(**taken, return_dict=True)
        except IndexError:
            check_ids(self.copy.model, int(batch["input_ids"].max()))
            raise
        logits: torch.Tensor | None = getattr(output, "logits", None)
        if logits is None or logits.ndim != 2:
            raise InputError(
                f"{type(self.copy.model).__name__} does not classify whole texts; "
                "load the model with AutoModelForSequenceClassification"
            )
        logits = logits[: len(batch["input_ids"])]
        # A single logit is the log-odds of class 1.
        return torch.nn.functional.pad(logits, (1, 0)) if logits.shape[1] == 1 else logits


class PlainAnswers:
    """What a model answers with no fast path, which every fast path must answer too.

    Args:
        model: the model, whose arithmetic decides how far two answers may differ.
        ask: gives the logits of a few probes, one unpadded text at a time.
        rounds_as: the fast paths' own arithmetic, where it is coarser than the model's.
    """

    def __init__(
        self, model: Any, ask: Callable[[], torch.Tensor], rounds_as: torch.dtype = torch.float32
    ) -> None:
        with torch.no_grad():
            self._logits = ask()
        largest = float(self._logits.nan_to_num(0, 0, 0).abs().max())
        self._allowed = max(module_tolerance(model), tolerance_of(rounds_as)) * max(1.0, largest)

    def hold_with(self, path: str, ask: Callable[[], torch.Tensor]) -> bool:
        """Returns whether `ask`, which takes the fast path of this name, runs and gives them."""
        try:
            with torch.no_grad():
                same = ask().allclose(self._logits, rtol=0, atol=self._allowed, equal_nan=True)
        except _PATH_FAILURES as error:
            if is_out_of_memory(error):
                # It says nothing about the path, which would otherwise stay off for good.
                raise InputError(
                    "the GPU ran out of memory on two short texts; free some, or set TA_DEVICE=cpu"
                ) from error
            # Such as a decoder that refuses batches, since it has no padding id.
            same = False
        if not same:
            logger.debug("This model's answers change with %s, so it runs without.", path)
        return same


def steady_length(config: Any) -> float:
    """Returns the length from which rotary scaling encodes every position anew, even the first.

    It is infinite unless the scaling is dynamic or LongRoPE.
    """
    config = config.get_text_config()
    # Transformers 5 renamed the settings, and may keep a set for each type of layer.
    rope = getattr(config, "rope_parameters", None) or getattr(config, "rope_scaling", None) or {}
    lengths = [getattr(config, _ORIGINAL_LENGTH, None)]
    for scaling in [rope, *(value for value in rope.values() if isinstance(value, dict))]:
        if scaling.get("rope_type", scaling.get("type")) in ("dynamic", "longrope"):
            lengths += [scaling.get(_ORIGINAL_LENGTH), config.max_position_embeddings]
    return min(filter(None, lengths), default=math.inf)


def reset_positions(model: Any, ids: torch.Tensor) -> None:
    """Dynamic rotary scaling keeps the scale of its longest input until it sees a short one."""
    with torch.no_grad():
        model(input_ids=ids[:1, :1])


def _inputs_taken(forward: Any) -> set[str]:
    """FNet takes no mask, and DistilBERT no type ids even where its tokenizer gives them."""
    parameters = inspect.signature(forward).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return {"input_ids", "attention_mask", "token_type_ids"}
    return set(parameters)


def check_ids(model: Any, highest: int) -> None:
    known = getattr(model.config.get_text_config(), "vocab_size", math.inf)
    if highest >= known:
        raise InputError(
            f"the tokenizer is not this model's: it gave id {highest}, "
            f"and the model knows {known} tokens"
        )
