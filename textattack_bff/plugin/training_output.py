"""A training run's folder and logs, in TextAttack's layout. Only the main process writes."""

import logging
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from textattack.shared import logger

from textattack_bff.runs.files import write_json
from textattack_bff.errors import InputError
from textattack_bff.evaluation.informedness import is_guessing
from textattack_bff.training.checkpoint import Progress

_RESULTS = ("resume.pt", "best_model", "last_model", "first_round", "augmented.jsonl")
_SCALARS = {
    "train/train_accuracy": "train_accuracy",
    "eval/accuracy": "accuracy",
    "eval/robust_accuracy": "robust_accuracy",
    "attack/success_rate": "attack_success",
    "attack/queries": "queries",
    "attack/seconds": "attack_seconds",
}


def best_epoch(history: list[dict[str, Any]]) -> dict[str, Any]:
    """By robust accuracy; a tie goes to clean accuracy, and then to the earlier epoch.

    An epoch that only guesses comes last, since nothing breaks a constant answer.
    """

    def merit(epoch: dict[str, Any]) -> tuple[bool, float, float]:
        useful = not is_guessing(epoch["informedness"])
        return useful, (epoch["robust_accuracy"] or 0) if useful else 0, epoch["accuracy"]

    return max(history, key=merit)


class TrainingOutput:
    def __init__(self, trainer: Any, is_main: bool) -> None:
        self._trainer, self._args, self._is_main = trainer, trainer.training_args, is_main
        self._folder = Path(self._args.output_dir)
        self._losses: list[float] = []
        for wanted, package in (("log_to_tb", "tensorboard"), ("log_to_wandb", "wandb")):
            if (
                getattr(self._args, wanted)
                and package not in sys.modules
                and not find_spec(package)
            ):
                raise InputError(f"logging to {package} needs it: pip install {package}")

    def refuse_to_overwrite(self) -> None:
        if any((self._folder / name).exists() for name in _RESULTS):
            raise InputError(
                f"{self._folder} already holds a run; add --resume or choose another --output-dir"
            )

    @contextmanager
    def logging(self) -> Iterator[None]:
        if not self._is_main:
            yield
            return
        write_json(self._folder / "training_args.json", vars(self._args))
        handler = logging.FileHandler(self._folder / "train_log.txt", encoding="utf-8")
        logger.addHandler(handler)
        try:
            yield
        finally:
            logger.removeHandler(handler)
            handler.close()
            if hasattr(self._trainer, "_tb_writer"):
                self._trainer._tb_writer.flush()

    def begin(self, examples: int, total_steps: int, progress: Progress) -> None:
        if self._is_main:
            resumed = (
                f", resuming after step {progress.global_step}" if progress.global_step else ""
            )
            logger.info(f"Training on {examples:,} examples for {total_steps:,} steps{resumed}.")

    def end_step(self, loss: float) -> None:
        self._losses.append(loss)
        step, scheduler = self._trainer._global_step, self._trainer.scheduler
        if step % self._args.logging_interval_step == 0:
            rate = scheduler.get_last_lr()[0] if scheduler else self._args.learning_rate
            self._scalars({"train/loss": fmean(self._losses), "train/learning_rate": rate}, step)
            self._losses.clear()

    def end_epoch(self, history: list[dict[str, Any]]) -> None:
        if not self._is_main:
            return
        latest, interval = history[-1], self._args.checkpoint_interval_epochs
        shares = ("accuracy", "robust_accuracy", "attack_success")
        figures = [
            f"{n.replace('_', ' ')} {latest[n]:.1%}" for n in shares if latest[n] is not None
        ]
        logger.info(
            f"Epoch {latest['epoch']}: {', '.join(figures)}, {latest['queries']:,} queries, "
            f"{latest['attack_seconds']:.1f} s attacking of {latest['seconds']:.1f} s"
        )
        if is_guessing(latest["informedness"]):
            logger.warning("This epoch's model barely tells the classes apart.")
        known = {tag: latest[name] for tag, name in _SCALARS.items() if latest[name] is not None}
        self._scalars({**known, "epoch": latest["epoch"]}, latest["epoch"])
        write_json(self._folder / "metrics.json", history)
        if interval and latest["epoch"] % interval == 0:
            self.save_model(epoch=latest["epoch"])
        if best_epoch(history) is latest:
            self.save_model(best=True)
            logger.info(f"The best so far: saved to {self._folder / 'best_model'}")

    def finish(self, history: list[dict[str, Any]]) -> None:
        trainer, best = self._trainer, best_epoch(history)
        if self._args.save_last:
            self.save_model(last=True)
        if self._is_main:
            size = self._args.per_device_train_batch_size * trainer.accelerator.num_processes
            trainer._write_readme(best["accuracy"], best["epoch"], size)
        trainer.accelerator.wait_for_everyone()
        model = trainer.model_wrapper.model.eval()
        model.zero_grad()
        if self._args.load_best_model_at_end:
            # In place, since the attack and the user hold this very module.
            folder = self._folder / "best_model"
            if (plain := folder / "pytorch_model.bin").exists():
                model.load_state_dict(torch.load(plain, weights_only=True))
            else:
                model.load_state_dict(type(model).from_pretrained(folder).state_dict())

    def save_model(self, **which: int) -> None:
        """TextAttack's own saving, into a side folder that then takes the real one's place."""
        if not self._is_main:
            return
        staging, wrapper = self._folder / ".partial", self._trainer.model_wrapper
        shutil.rmtree(staging, ignore_errors=True)
        self._args.output_dir = str(staging)
        try:
            self._trainer._save_model_checkpoint(wrapper.model, wrapper.tokenizer, **which)
        finally:
            self._args.output_dir = str(self._folder)
        (written,) = staging.iterdir()
        if (target := self._folder / written.name).exists():
            target.rename(staging / "replaced")
        written.rename(target)
        shutil.rmtree(staging)

    def _scalars(self, values: dict[str, float], tensorboard_step: int) -> None:
        if self._is_main and self._args.log_to_tb:
            self._trainer._tb_log(values, tensorboard_step)
        if self._is_main and self._args.log_to_wandb:
            self._trainer._wandb_log(values, self._trainer._global_step)
