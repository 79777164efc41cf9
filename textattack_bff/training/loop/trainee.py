"""The model that is being trained: how to run it with gradients, save it and load it."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import torch
from accelerate.utils import broadcast, reduce
from more_itertools import constrained_batches, map_reduce
from torch import Tensor

from textattack_bff.data.examples import Example
from textattack_bff.devices import is_loaded_quantized, is_offloaded, is_placed
from textattack_bff.errors import InputError
from textattack_bff.runs.processes import processes
from textattack_bff.space.space import ModelInput, model_input
from textattack_bff.training.loop.quick_pass import quick_logits
from textattack_bff.victim.base import Victim, is_quantized
from textattack_bff.victim.foreign import is_transformer, without_peft
from textattack_bff.victim.huggingface.classifier import TransformerVictim
from textattack_bff.victim.huggingface.tokens import as_segments, end_tokens
from textattack_bff.victim.kinds import victim_of

_PLAIN_WEIGHTS = "pytorch_model.bin"


class Inputs(NamedTuple):
    """A batch as TextAttack's `training_step` takes it."""

    texts: list[ModelInput]
    labels: Tensor
    adversarial: Tensor


def inputs_of(rows: Sequence[Example], adversarial: Sequence[bool]) -> Inputs:
    texts = [as_segments(model_input(row.columns)) for row in rows]
    return Inputs(texts, torch.tensor([row.label for row in rows]), torch.tensor(adversarial))


def restorable_state(model: torch.nn.Module) -> dict[str, Tensor]:
    """Leaves out quantized weights, which never change and cannot be loaded back in place."""
    if not is_loaded_quantized(model):
        return model.state_dict()
    weights = model.named_parameters()
    return {name: weight.detach() for name, weight in weights if weight.is_floating_point()}


@dataclass(frozen=True)
class Trainee:
    model: Any
    """A Hugging Face classifier, with or without PEFT, or a module from token ids to logits."""
    tokenizer: Any
    victim: Victim
    """The same weights, as an attack sees them."""

    @property
    def max_length(self) -> int | None:
        length: int | None = getattr(self.tokenizer, "model_max_length", None)
        return length

    @property
    def pad_id(self) -> int | None:
        """A decoder finds a text's last token by its config's padding, not its tokenizer's."""
        owner = self.model.config if is_transformer(self.model) else self.tokenizer
        pad_id: int | None = getattr(owner, "pad_token_id", None)
        return pad_id

    def prepare(self, device: torch.device) -> None:
        """Sets batches to be padded, and cut where the attack cuts. Both settings are saved."""
        self._move_to(device)
        self.model.eval()
        if isinstance(self.victim, TransformerVictim) and self.victim.reading.max_length:
            self.tokenizer.model_max_length = self.victim.reading.max_length
        if not is_transformer(self.model):
            return
        if self.tokenizer.pad_token is None:
            self.tokenizer.pad_token = self.tokenizer.eos_token
        if self.tokenizer.pad_token is None:
            raise InputError("training pads its batches, so give the tokenizer a pad_token")
        if self.pad_id is None or self.pad_id < 0:
            self.model.config.pad_token_id = self.tokenizer.pad_token_id

    def _move_to(self, device: torch.device) -> None:
        if not is_placed(self.model):
            self.model.to(device)
            return
        # One process can train a model on several GPUs, but processes exchange gradients on one.
        is_alone = processes().num_processes == 1
        for weight in self.model.parameters():
            if weight.device != device and not (is_alone and weight.device.type == device.type):
                raise InputError(
                    f"this process trains on {device}, but the model has weights on "
                    f"{weight.device} and cannot be moved; load it with device_map='{device}'"
                )

    def adopt_names(self, names: Sequence[str] | None) -> None:
        if isinstance(self.victim, TransformerVictim):
            self.victim.adopt_names(names)

    def logits(self, texts: Sequence[ModelInput]) -> Tensor:
        """Runs the model in its current mode, with gradients."""
        device = next(self.model.parameters()).device
        if is_transformer(self.model):
            logits = self._transformer_logits(list(texts), device)
        else:
            logits = self.model(torch.as_tensor(self.tokenizer(texts)).to(device))
        # A single logit is the log-odds of class 1.
        return torch.nn.functional.pad(logits, (1, 0)) if logits.shape[1] == 1 else logits

    def _transformer_logits(self, texts: list[ModelInput], device: torch.device) -> Tensor:
        victim, config = self.victim, self.model.config
        cut = victim.tokenizer.truncation if isinstance(victim, TransformerVictim) else True
        batch = self.tokenizer(texts, padding=True, truncation=cut, return_tensors="pt").to(device)
        if "attention_mask" in batch and self.pad_id is not None:
            batch["input_ids"].masked_fill_(batch["attention_mask"] == 0, self.pad_id)
        if self._may_skip_padding():
            return quick_logits(self.model, batch)
        ids = batch["input_ids"].tolist()
        groups = map_reduce(range(len(ids)), lambda at: end_tokens(config, ids[at])).values()
        parts = [
            self.model(
                **{name: values[rows] for name, values in batch.items()}, return_dict=True
            ).logits
            for rows in groups
        ]
        return torch.cat(parts)[torch.tensor([at for rows in groups for at in rows]).argsort()]

    def _may_skip_padding(self) -> bool:
        """The unpadded layers have no dropout, and the victim has held them against the model."""
        victim = self.victim
        return (
            not self.model.training
            and isinstance(victim, TransformerVictim)
            and victim.model is self.model
            and self.tokenizer.padding_side == "right"
            and victim.forward_pass().mixes_lengths
        )

    def pretrained_weights(self) -> list[Tensor]:
        """Returns the body's weights, since each run may draw a head, pooler or adapter anew."""
        plain = without_peft(self.model)
        if not hasattr(plain, "base_model"):
            return []
        weights = plain.base_model.state_dict(keep_vars=True).items()
        body = [weight for name, weight in weights if "pooler" not in name]
        return (
            body if plain is self.model else [weight for weight in body if not weight.requires_grad]
        )

    def state_dict(self) -> dict[str, Tensor]:
        return restorable_state(self.model)

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.model.load_state_dict(state, strict=not is_loaded_quantized(self.model))

    def save(self, folder: Path) -> None:
        """Saves the model as TextAttack's trainer does, or under PEFT only the adapter."""
        if hasattr(self.model, "save_pretrained"):
            self.model.save_pretrained(str(folder))
        else:
            weights = {name: weight.cpu() for name, weight in self.model.state_dict().items()}
            torch.save(weights, folder / _PLAIN_WEIGHTS)
        if is_transformer(self.model):
            self.tokenizer.save_pretrained(str(folder))

    def load(self, folder: Path) -> None:
        """Loads the weights in place, since the attack and the user hold this very module."""
        if without_peft(self.model) is not self.model:
            peft = import_module("peft")
            peft.set_peft_model_state_dict(self.model, peft.load_peft_weights(str(folder), "cpu"))
        elif (folder / _PLAIN_WEIGHTS).exists():
            self.model.load_state_dict(torch.load(folder / _PLAIN_WEIGHTS, weights_only=True))
        else:
            self.model.load_state_dict(type(self.model).from_pretrained(folder).state_dict())


def trainee_of(model: Any) -> Trainee:
    """Takes a model in any form that `victim_of` does, and refuses one with nothing to train."""
    victim = victim_of(model)
    if isinstance(victim, TransformerVictim):
        tokenizer = victim.tokenizer.source
    else:
        tokenizer = getattr(model, "tokenizer", None) if victim.movable else None
    module = victim.module
    if module is None or tokenizer is None:
        raise InputError(
            f"cannot train a {type(model).__name__}; pass a Hugging Face name or folder, "
            "(model, tokenizer), a text-classification pipeline, or a TextAttack model wrapper "
            "with a PyTorch `model` and a `tokenizer`"
        )
    trained = {id(weight) for weight in module.parameters() if weight.requires_grad}
    plain = without_peft(module)
    if plain is module and (is_quantized(module) or is_loaded_quantized(module)):
        raise InputError("cannot train a quantized model; train the original, or add an adapter")
    if is_offloaded(module):
        raise InputError("cannot train a model with offloaded weights; load all of it on GPUs")
    if not trained:
        raise InputError(
            "the model has no trainable weight; load a PEFT adapter with is_trainable=True"
        )
    if not trained <= set(map(id, plain.parameters())):
        raise InputError("cannot train PEFT's prompt methods; use one such as LoRA")
    return Trainee(module, tokenizer, victim)


_BUCKET_ELEMENTS = 1 << 25


def share_weights(model: torch.nn.Module) -> None:
    for tensor in restorable_state(model).values():
        broadcast(tensor)


def sum_gradients(model: torch.nn.Module) -> None:
    """Sums the processes' gradients once a step, and not by DistributedDataParallel's hooks.

    So a process may run any number of passes, or none, and no search waits on another process's.
    """
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    used = torch.tensor([weight.grad is not None for weight in trained], device=trained[0].device)
    # A parameter that no process used keeps no gradient, and so gets no weight decay.
    counts = reduce(used.int(), "sum").tolist()
    trained = [weight for weight, count in zip(trained, counts, strict=True) if count]
    for bucket in constrained_batches(trained, _BUCKET_ELEMENTS, get_len=torch.numel, strict=False):
        gradients = [
            torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in bucket
        ]
        total = reduce(torch.cat([gradient.flatten() for gradient in gradients]), "sum")
        for weight, part in zip(
            bucket, total.split([weight.numel() for weight in bucket]), strict=True
        ):
            weight.grad = part.view_as(weight).to(weight.dtype)
