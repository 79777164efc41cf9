"""The training methods: those of the paper's Table 2, and fast online training."""

import json
import time
from collections.abc import Sequence
from copy import copy, deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import gather_object
from more_itertools import chunked
from tqdm.auto import tqdm

from textattack_bff.runs.files import append_jsonl, drop_torn_line, write_jsonl
from textattack_bff.data.examples import Example
from textattack_bff.errors import InputError
from textattack_bff.plugin.search_methods import runs_on_stored_space
from textattack_bff.plugin.trainer import Inputs, ResumableTrainer
from textattack_bff.plugin.training_args import TRAINING_BUDGET
from textattack_bff.plugin.victims import victim_of
from textattack_bff.runs.processes import own_share
from textattack_bff.search.driver import example_rng
from textattack_bff.search.gradient import Gradient
from textattack_bff.search.sampling import random_member
from textattack_bff.training.adversary import Adversary, BatchedAdversary
from textattack_bff.training.batches import Batch
from textattack_bff.training.freelb import Perturbation

_OFFLINE_CHUNK = 64


class OnlineAugmentTrainer(ResumableTrainer):
    """Half of every batch is attacked against the weights of that step (§2, A.1)."""

    online = True
    needs_training_spaces = True

    def check_settings(self) -> None:
        super().check_settings()
        args = self.training_args
        if args.per_device_train_batch_size % 2:
            raise InputError(
                "--per-device-train-batch-size must be even, since half of each batch is "
                f"attacked, not {args.per_device_train_batch_size}"
            )
        if args.num_clean_epochs == args.num_epochs:
            raise InputError("--num-clean-epochs leaves no epoch for online augmentation")

    def make_batch(self, batch: Batch, examples: Sequence[Example]) -> Inputs:
        rows = [examples[index] for index in batch.attacked]
        started, in_model = time.perf_counter(), self.victim.usage.seconds
        self.model_wrapper.model.eval()
        with self.accelerator.autocast():
            attempts = self.adversary.attack(rows, self._global_step)
        self.tally["attack_seconds"] += time.perf_counter() - started
        self.tally["model_seconds"] += self.victim.usage.seconds - in_model
        for attempt in attempts:
            self.tally["attacked"] += attempt.was_correct
            self.tally["fooled"] += attempt.was_correct and attempt.fooled
            self.tally["queries"] += attempt.queries
        clean = [examples[index] for index in batch.clean]
        found = [row._replace(columns=a.columns) for row, a in zip(rows, attempts, strict=True)]
        return self.inputs_of(clean + found, [False] * len(clean) + [True] * len(found))


class FastOnlineTrainer(OnlineAugmentTrainer):
    """Online augmentation with a few gradient steps and exact checks for each example.

    The attack gives only the space; its search is not used.
    """

    default_budget = 22

    def check_settings(self) -> None:
        super().check_settings()
        if not runs_on_stored_space(self.attack):
            raise InputError("fast online training needs WordSwapStrict with no other constraint")
        victim_of(self.model_wrapper).check_gradients()

    def make_adversary(self) -> Adversary:
        args = self.training_args
        return BatchedAdversary(
            self.victim,
            self.attack.transformation.builder,
            self.column,
            Gradient(),
            args.query_budget_train,
            args.random_seed,
            # So small a budget would flatter the model.
            measuring_budget=max(args.query_budget_train, TRAINING_BUDGET),
        )


class _AugmentedSetTrainer(ResumableTrainer):
    """Trains on the examples and on variants that are made beforehand and saved."""

    needs_training_spaces = True

    def check_settings(self) -> None:
        super().check_settings()
        _refuse_clean_epochs(self)

    def variants(self) -> list[Example]:
        """Each with the id of the example that it came from."""
        raise NotImplementedError

    def training_examples(self) -> list[Example]:
        variants = self.variants()
        if self.accelerator.is_main_process:
            write_jsonl(
                self.folder / "augmented.jsonl",
                (
                    {"id": row.id, **row.columns, "label": row.label, "augmented": augmented}
                    for augmented, rows in ((False, self.examples), (True, variants))
                    for row in rows
                ),
            )
        return [*self.examples, *variants]


class RandomAugmentTrainer(_AugmentedSetTrainer):
    """RandOff-L: adds `samples` random members of each example's space, with no query."""

    def check_settings(self) -> None:
        super().check_settings()
        if not runs_on_stored_space(self.attack):
            raise InputError("random augmentation needs WordSwapStrict with no other constraint")

    def variants(self) -> list[Example]:
        args, variants = self.training_args, []
        spaces = self.attack.transformation.builder.spaces(row.columns for row in self.examples)
        for row, space in zip(self.examples, spaces, strict=True):
            rng, visible = example_rng(args.random_seed, row.id), self.victim.visible(space)
            members = (random_member(visible, rng) for _ in range(args.samples))
            variants += [row._replace(columns=space.render(member)) for member in members]
        return variants


class OfflineAugmentTrainer(_AugmentedSetTrainer):
    """Trains a copy of the model, attacks it once, and trains the untouched model on both sets."""

    _in_first_round = False

    def training_examples(self) -> list[Example]:
        return self.examples if self._in_first_round else super().training_examples()

    def variants(self) -> list[Example]:
        first_round = self.folder / "first_round"
        journal = first_round / "attacked.jsonl"
        if self.accelerator.is_main_process and journal.exists():
            drop_torn_line(journal)
        self.accelerator.wait_for_everyone()
        done = len(_read(journal))
        self.accelerator.wait_for_everyone()
        if done < len(self.examples):
            model = self.model_wrapper.model
            initial = deepcopy(model.state_dict())
            try:
                self._train_first_round(first_round)
                self._attack_from(done, journal)
            finally:
                model.load_state_dict(initial)
        pairs = zip(self.examples, _read(journal), strict=True)
        return [row._replace(columns=found["columns"]) for row, found in pairs]

    def _train_first_round(self, folder: Path) -> None:
        args = replace(
            self.training_args,
            output_dir=str(folder),
            load_best_model_at_end=False,
            log_to_tb=False,
            log_to_wandb=False,
        )
        # A run of the same class, so that a subclass's step hooks serve both rounds.
        first = copy(self)
        first.training_args, first._in_first_round = args, True
        first.train()

    def _attack_from(self, done: int, journal: Path) -> None:
        self.model_wrapper.model.eval()
        quiet = not self.accelerator.is_main_process
        size = _OFFLINE_CHUNK * self.accelerator.num_processes
        with tqdm(desc="Attacking", total=len(self.examples), initial=done, disable=quiet) as bar:
            for chunk in chunked(self.examples[done:], size):
                own, found = own_share(chunk), []
                self.reseed("offline", chunk[0].id)
                started = time.perf_counter()
                with self.accelerator.autocast():
                    attempts = self.adversary.attack(own, 0)
                seconds = (time.perf_counter() - started) / len(chunk)
                for row, attempt in zip(own, attempts, strict=True):
                    found.append({"id": row.id, **attempt._asdict(), "seconds": seconds})
                found = sorted(gather_object(found), key=lambda each: each["id"])
                if not quiet:
                    append_jsonl(journal, found)
                bar.update(len(chunk))
        self.accelerator.wait_for_everyone()


class FreeLBTrainer(ResumableTrainer):
    """Adversarial noise on the word embeddings (Zhu et al., 2020). An attack only measures."""

    def check_settings(self) -> None:
        super().check_settings()
        _refuse_clean_epochs(self)
        if not hasattr(self.model_wrapper.model, "get_input_embeddings"):
            raise InputError("FreeLB needs a model with get_input_embeddings()")

    def learn(self, inputs: Inputs, weight: float) -> torch.Tensor:
        args, wrapper = self.training_args, self.model_wrapper
        pad_id = getattr(wrapper.tokenizer, "pad_token_id", None)
        noise = Perturbation(args.freelb_init_magnitude, pad_id)
        with noise.added_to(wrapper.model.get_input_embeddings()):
            for _ in range(args.freelb_steps):
                predictions = super().learn(inputs, weight / args.freelb_steps)
                noise.ascend(args.freelb_learning_rate)
        return predictions


def _refuse_clean_epochs(trainer: ResumableTrainer) -> None:
    if trainer.training_args.num_clean_epochs:
        raise InputError("--num-clean-epochs applies only to online augmentation")


def _read(journal: Path) -> list[dict[str, Any]]:
    return list(map(json.loads, journal.read_bytes().splitlines())) if journal.exists() else []
