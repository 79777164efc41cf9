"""`AdversarialTrainer`: `online-fast` inside `transformers.Trainer`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from inspect import signature
from itertools import chain, islice
from typing import Any, cast

import torch
from accelerate.utils import broadcast
from torch.nn import CrossEntropyLoss, functional
from torch.utils.data import IterableDataset
from transformers import Trainer

from textattack_bff.errors import InputError, check_keywords
from textattack_bff.search.driver import example_rng
from textattack_bff.space.builder import choose_column
from textattack_bff.training.hf_trainer.adversary import Adversary, AdversaryKeywords
from textattack_bff.training.hf_trainer.raw_texts import (
    RAW_TEXTS,
    Collator,
    DatasetRow,
    KeepingTexts,
    find_encoding,
)
from textattack_bff.training.hf_trainer.sharding import WholeCopy, is_sharded
from textattack_bff.training.methods.targets import target_losses
from textattack_bff.victim.foreign import is_tokenizer, is_transformer
from textattack_bff.victim.huggingface.tokens import length_limit

_ROWS_CHECKED = 500
_ROWS_LEVELLED_ON = 20_000


class AdversarialTrainer(Trainer):
    """A `transformers.Trainer` that replaces a share of each batch by adversarial texts.

    The training set must keep its raw text beside the token ids.

    Args:
        *trainer_arguments: those of `transformers.Trainer`.
        text_columns: the one or two columns that hold the raw text. By default they are whichever
            give the token ids.
        adversarial_share: the share of each batch that is attacked, from 0 to 1.
        no_labels: whether to learn the starting model's scores on the unedited texts instead.
        **keywords: those of `transformers.Trainer`, and those of `Adversary` for the spaces, the
            goal and the query budget.
    """

    adversary: Adversary
    data_collator: Collator
    compute_loss_func: Any
    train_dataset: Any
    _signature_columns: list[str]
    _read_ahead: "ReadAhead | None" = None
    _logged: Counter[str]
    """The adversary's totals at the last log."""
    _step_begun: int | None
    _learns_targets = False

    def __init__(
        self,
        *trainer_arguments: Any,
        text_columns: str | Sequence[str] | None = None,
        adversarial_share: float = 0.5,
        no_labels: bool = False,
        **keywords: Any,
    ) -> None:
        if not 0 <= adversarial_share <= 1:
            raise InputError(f"adversarial_share is from 0 to 1, not {adversarial_share}")
        ours = AdversaryKeywords.__annotations__.keys() & keywords.keys()
        stock = signature(Trainer.__init__).parameters
        known = [*stock, *AdversaryKeywords.__annotations__, "text_columns", "tokenizer"]
        known += ["adversarial_share", "no_labels"]
        check_keywords(keywords, known)
        self._keywords = cast(AdversaryKeywords, {name: keywords.pop(name) for name in ours})
        super().__init__(*trainer_arguments, **keywords)
        if not is_transformer(self.model):
            raise InputError("AdversarialTrainer needs a classifier from transformers or PEFT")
        self._check_strategy()
        self.adversarial_share, self._no_labels = adversarial_share, no_labels
        rows = self._sample(_ROWS_CHECKED)
        encoding = find_encoding(rows, self.data_collator, self._tokenizer(), text_columns)
        limit = length_limit(self.model, encoding.tokenizer, encoding.max_length)
        self._encoding = replace(encoding, max_length=limit)
        lengths = {name: sum(len(row[name]) for row in rows) for name in self._encoding.columns}
        self._keywords["attack_column"] = choose_column(
            lengths, self._keywords.get("attack_column")
        )
        label = self._label_of(rows[0])
        if no_labels and (label is not None or self.compute_loss_func):
            raise InputError("with no_labels, leave out the data's labels and compute_loss_func")
        if label is None and not no_labels:
            raise InputError(
                "AdversarialTrainer needs a `label` or `labels` in train_dataset, or no_labels=True"
            )
        self._make_adversary()
        self.adversary.check_texts([self._encoding.texts_of(row) for row in rows])
        # One number cannot label every class of a multi-label head.
        is_partial = label is None or (label.ndim == 0 and self.adversary.classes.multi_label)
        if is_partial and not self.compute_loss_func:
            self.compute_loss_func, self._learns_targets = self._target_loss, True
            self.adversary.keep_start()

    def get_train_dataloader(self) -> Any:
        """Returns the stock loader, whose batches here also hold their texts."""
        self._set_signature_columns_if_needed()
        stock = self.data_collator, self._signature_columns, self.train_dataset
        self.train_dataset = self._data_with_every_row()
        self.data_collator = KeepingTexts(stock[0], self._encoding)
        self._signature_columns = [*dict.fromkeys([*stock[1], *self._encoding.columns])]
        try:
            return super().get_train_dataloader()
        finally:
            self.data_collator, self._signature_columns, self.train_dataset = stock

    def training_step(
        self, model: torch.nn.Module, inputs: dict[str, Any], num_items_in_batch: Any = None
    ) -> Any:
        batch, step = dict(inputs), self.state.global_step
        if RAW_TEXTS not in batch:
            raise InputError("the batches must come from AdversarialTrainer.get_train_dataloader")
        texts = batch.pop(RAW_TEXTS)
        if step != self._step_begun:
            self._begin_update(step)
        labels = None if self._no_labels else batch[self.label_names[0]]
        if self._learns_targets:
            batch["labels"] = self.adversary.targets(texts, labels)
        # By the text, so that neither resuming nor the number of processes changes the choice.
        draws = (example_rng(self.args.seed, step, text).random() for text in texts)
        if chosen := [at for at, draw in enumerate(draws) if draw < self.adversarial_share]:
            labels = (batch["labels"] if labels is None else labels)[chosen]
            with self.accelerator.autocast():
                perturbed = self.adversary.perturb([texts[at] for at in chosen], labels, step=step)
            batch = self._encoding.replaced(batch, dict(zip(chosen, perturbed, strict=True)))
        return super().training_step(model, batch, num_items_in_batch)

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        """Logs, beside the loss, the share of this process's recent attacks that succeeded."""
        recent = self.adversary.totals - self._logged
        if "loss" in logs and recent["attacked"]:
            logs["attack_success"] = recent["fooled"] / recent["attacked"]
            self._logged = self.adversary.totals.copy()
        super().log(logs, start_time)

    def _inner_training_loop(self, *positional: Any, **keywords: Any) -> Any:
        """By now `train` has made the model anew, if it does, but has not wrapped it."""
        if self.model_init is not None:
            self._make_adversary()
        self._step_begun = None
        return super()._inner_training_loop(*positional, **keywords)

    def _begin_update(self, step: int) -> None:
        """Whatever its texts, every rank makes these collective calls, and no others of ours."""
        self._step_begun = step
        if self._copy:
            self._copy.refresh(self.model)
        elif self.adversarial_share and step == self.state.max_steps // 2:
            rows = self._sample(_ROWS_LEVELLED_ON)
            self.adversary.level_synonyms([self._encoding.texts_of(row) for row in rows])
            # GPUs may round differently, and DDP never compares the weights again.
            broadcast(self.model.get_input_embeddings().weight.data)

    def _label_of(self, row: DatasetRow) -> torch.Tensor | None:
        """Returns a row's label as the model gets it, which a collator may have changed."""
        collator = self._get_collator_with_removed_columns(self.data_collator)
        batch = KeepingTexts(collator, self._encoding)([row])
        if not self.label_names or self.label_names[0] not in batch:
            return None
        return torch.as_tensor(batch[self.label_names[0]][0])

    def _make_adversary(self) -> None:
        self._copy = None
        if self.is_fsdp_enabled or self.is_deepspeed_enabled:
            self._copy = WholeCopy(self.model, self.args.device, self.is_deepspeed_enabled)
        self.adversary = Adversary(
            self._copy.model if self._copy else self.model,
            self._encoding.tokenizer,
            seed=self.args.seed,
            max_length=self._encoding.max_length,
            truncation=self._encoding.truncation,
            **self._keywords,
        )
        if self._learns_targets:
            self.adversary.keep_start()
        self._logged = Counter[str]()
        self._step_begun = None

    def _target_loss(
        self, outputs: Any, labels: torch.Tensor, num_items_in_batch: Any = None
    ) -> torch.Tensor:
        """Returns the loss against a step's targets, or in evaluation against the data's labels."""
        logits, adversary = outputs.logits, self.adversary
        # A single logit is the log-odds of class 1.
        logits = functional.pad(logits, (1, 0)) if logits.shape[1] == 1 else logits
        if labels.ndim == 2:
            losses = target_losses(logits, labels, bool(adversary.classes.multi_label))
        else:
            losses = adversary.goal.losses(logits, labels, CrossEntropyLoss(reduction="none"))
        if num_items_in_batch is None:
            # Trainer leaves it to a loss function to share a step among its batches.
            batches: int = self.args.gradient_accumulation_steps if self.model.training else 1
            return losses.mean() / batches
        return losses.sum().div(num_items_in_batch)

    def _check_strategy(self) -> None:
        layout = self.accelerator.parallelism_config
        if self.is_fsdp_xla_enabled or (layout and layout.non_data_parallel_size > 1):
            raise InputError(
                "AdversarialTrainer runs with DDP, FSDP or DeepSpeed, not with tensor, context or "
                "sequence parallelism, nor with FSDP on XLA"
            )
        if is_sharded(self.model) and not self.is_deepspeed_enabled:
            raise InputError(
                "AdversarialTrainer needs the model unsharded; let the `fsdp` of its "
                "TrainingArguments shard it"
            )
        # Accelerate would have one rank read a stream for all, and can send on only tensors.
        if self.accelerator.dispatch_batches:
            raise InputError("AdversarialTrainer needs dispatch_batches=False")
        self.accelerator.dataloader_config.dispatch_batches = False

    def _tokenizer(self) -> Any:
        tokenizer = self.processing_class or getattr(self.data_collator, "tokenizer", None)
        if not is_tokenizer(tokenizer):
            raise InputError("AdversarialTrainer needs the tokenizer, as processing_class")
        return tokenizer

    def _data_with_every_row(self) -> Any:
        """Returns the training set, with the rows that were read ahead from a stream put back."""
        data = self.train_dataset
        # A loader's workers read their own copies of a stream.
        if not isinstance(data, IterableDataset) or self.args.dataloader_num_workers:
            return data
        # Now, since reading a stream halfway through training would disturb it.
        self._sample(_ROWS_LEVELLED_ON if self.adversarial_share else 1)
        # A stream that has epochs, such as one from `datasets`, starts again by itself.
        return data if hasattr(data, "set_epoch") else self._read_ahead

    def _sample(self, count: int) -> list[DatasetRow]:
        data = self.train_dataset
        if isinstance(data, IterableDataset):
            if self._read_ahead is None or self._read_ahead.stream is not data:
                self._read_ahead = ReadAhead(data)
            rows = self._read_ahead.first(count)
        else:
            size = 0 if data is None else len(data)
            rows = [data[at] for at in range(0, size, size // count + 1)]
        if not rows or not isinstance(rows[0], Mapping):
            raise InputError("AdversarialTrainer needs a train_dataset whose rows are dicts")
        return rows


class ReadAhead(IterableDataset[Any]):
    """Keeps the rows that were looked at, since a stream may give each row only once."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream
        self._first_rows: list[Any] = []
        self._other_rows = iter(stream)
        self._has_begun = False

    def first(self, count: int) -> list[Any]:
        """Returns the stream's first rows. Once training reads from it, no more are taken."""
        if not self._has_begun:
            self._first_rows += islice(self._other_rows, max(0, count - len(self._first_rows)))
        return self._first_rows[:count]

    def __iter__(self) -> Iterator[Any]:
        if self._has_begun:
            return chain(self.stream)
        self._has_begun = True
        return chain(self._first_rows, self._other_rows)

    def __len__(self) -> int:
        """Raises `TypeError` for a stream of unknown length, as a `DataLoader` expects."""
        return len(self.stream)
