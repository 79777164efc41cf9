"""A training run's folder and logs, in TextAttack's layout.

Only the main process writes, but all call these methods, so that a full disk ends them all.
"""

import logging
import math
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean
from typing import Any

from textattack_bff.errors import InputError, option
from textattack_bff.files import write_json, write_text, writing
from textattack_bff.runs.processes import processes, refusing_together
from textattack_bff.shares import is_guessing
from textattack_bff.training.loop.checkpoint import Checkpoint
from textattack_bff.training.loop.job import Job
from textattack_bff.training.loop.settings import Settings
from textattack_bff.training.output import wording
from textattack_bff.training.output.folder import CARD_HEADING
from textattack_bff.training.output.metrics import EpochMetrics, best_epoch


class Output:
    """Writes the log, the metrics, the models and the checkpoint as the run goes."""

    def __init__(self, job: Job) -> None:
        self._job, self._settings = job, job.settings
        self._folder = Path(job.settings.output_dir)
        self._is_main = processes().is_main_process
        self._dashboards: Dashboards | None = None
        self._losses: list[float] = []

    @contextmanager
    def opened(self) -> Iterator[None]:
        with refusing_together():
            if self._is_main:
                with writing(self._folder):
                    self._folder.mkdir(exist_ok=True)
                    write_json(self._folder / "training_args.json", vars(self._settings))
                    self._dashboards = Dashboards(self._settings)
        try:
            yield
        finally:
            if self._dashboards:
                self._dashboards.close()

    def begin(self, examples: int, total_steps: int, done_steps: int) -> None:
        resumed = f", resuming after step {done_steps}" if done_steps else ""
        limit = self._job.clock.limit
        at_most = f" or {limit:,.0f} s" if math.isfinite(limit) else ""
        self.say(
            f"Training on {examples:,} examples for {total_steps:,} steps{at_most}{resumed}, with "
            f"{wording.schedule(self._job)}."
        )
        if (warm_up := self._settings.num_warmup_steps) > total_steps:
            self.say(
                f"The warm-up of {warm_up:,} steps is longer than the run, so the learning rate is "
                f"never reached; leave {option('num_warmup_steps')} out, or give a share.",
                logging.WARNING,
            )

    def say(self, message: str, level: int = logging.INFO) -> None:
        with refusing_together():
            self._say(message, level)

    def end_step(self, step: int, loss: float, learning_rate: float) -> None:
        self._losses.append(loss)
        if step % self._settings.logging_interval_step == 0:
            values = {"train/loss": fmean(self._losses), "train/learning_rate": learning_rate}
            self._losses.clear()
            if self._dashboards:
                self._dashboards.log(values, step)

    def end_epoch(self, history: list[EpochMetrics]) -> None:
        last, interval = history[-1], self._settings.checkpoint_interval_epochs
        with refusing_together():
            if self._is_main:
                self._report(last)
                shown = [epoch.as_json(self._job.shown_names) for epoch in history]
                write_json(self._folder / "metrics.json", shown)
        if interval and last.epoch % interval == 0:
            self.save_model(f"checkpoint-epoch-{last.epoch}")
        if best_epoch(history, self._job.goal) is last:
            self.save_model("best_model")
            caveat = "" if last.better else ", though not shown to beat the starting model"
            self.say(f"Saved epoch {last.epoch} to {self._folder / 'best_model'}{caveat}.")

    def finish(self, history: list[EpochMetrics], method: str) -> None:
        if self._settings.save_last:
            self.save_model("last_model")
        if not history:
            return
        card = self._folder / "README.md"
        with refusing_together():
            # One that is there already is the user's, or this run's own from before it was resumed.
            if card.exists():
                self._say(f"{card} exists, and was left as it is.")
            elif self._is_main:
                write_text(card, [self._model_card(best_epoch(history, self._job.goal), method)])
        if flags := best_epoch(history, self._job.goal).flags:
            self.say(wording.flags_line(flags))
        self.say(wording.last_line(self._job, history))

    def save_checkpoint(self, checkpoint: Checkpoint) -> None:
        with refusing_together():
            if self._is_main:
                checkpoint.write(self._folder)

    def save_model(self, name: str) -> None:
        """Saves into a side folder that then takes the real one's place."""
        staging, target = self._folder / ".model.partial", self._folder / name
        # The tokenizers library reports a full disk as a bare Exception.
        with refusing_together(), writing(target, Exception):
            if self._is_main:
                shutil.rmtree(staging, ignore_errors=True)
                try:
                    (staging / name).mkdir(parents=True)
                    self._job.trainee.save(staging / name)
                    if target.exists():
                        target.rename(staging / "replaced")
                    (staging / name).rename(target)
                finally:
                    shutil.rmtree(staging, ignore_errors=True)

    def _report(self, epoch: EpochMetrics) -> None:
        self._say(wording.epoch_line(self._job, epoch))
        if is_guessing(epoch.informedness):
            self._say("This epoch's model barely tells the classes apart.", logging.WARNING)
        if skipped := epoch.skipped_steps:
            self._say(f"Skipped {skipped:,} steps whose loss was not finite.", logging.WARNING)
        if self._dashboards:
            self._dashboards.log(self._by_tag(epoch), epoch.steps, epoch.epoch)

    def _by_tag(self, epoch: EpochMetrics) -> dict[str, float]:
        names = self._job.shown_names
        values = {
            f"train/{names.get('train_accuracy', 'train_accuracy')}": epoch.train_accuracy,
            **{f"eval/{names.get(name, name)}": share for name, share in epoch.shares.items()},
            "eval/threshold": epoch.threshold,
            "attack/success_rate": epoch.attack_success,
            "attack/queries": epoch.queries,
            "attack/seconds": epoch.attack_seconds,
            "epoch": epoch.epoch,
        }
        return {tag: value for tag, value in values.items() if value is not None}

    def _say(self, message: str, level: int = logging.INFO) -> None:
        if self._is_main:
            self._job.logger.log(level, message)
            log = self._folder / "train_log.txt"
            with writing(log), log.open("a", encoding="utf-8") as file:
                print(message, file=file)

    def _model_card(self, best: EpochMetrics, method: str) -> str:
        figures = wording.listed(self._job, best.shares, best.against_start)
        threshold = f", at the threshold {best.threshold:.6g}" if best.threshold else ""
        return (
            f"{CARD_HEADING}\n\n"
            f"This model was fine-tuned with textattack-bff's method `{method}`, with "
            f"{wording.schedule(self._job)}.\n\n"
            f"`best_model` is that of epoch {best.epoch}, chosen by these figures on the "
            f"evaluation set{threshold}: {figures}. In brackets are the change from the starting "
            "model in points, and its 95% interval.\n"
        )


def check_installed(settings: Settings) -> None:
    for wanted, package in ((settings.log_to_tb, "tensorboard"), (settings.log_to_wandb, "wandb")):
        if wanted and package not in sys.modules and not find_spec(package):
            raise InputError(f"logging to {package} needs it: pip install {package}")


class Dashboards:
    """Sends figures to TensorBoard and W&B, where the settings ask for them."""

    def __init__(self, settings: Settings) -> None:
        self._tensorboard: Any = None
        self._wandb: Any = None
        if settings.log_to_tb:
            writer = import_module("torch.utils.tensorboard").SummaryWriter(settings.tb_log_dir)
            scalars = {
                name: str(value) if isinstance(value, list | tuple) else value
                for name, value in vars(settings).items()
            }
            writer.add_hparams(scalars, {})
            self._tensorboard = writer
        if settings.log_to_wandb:
            self._wandb = import_module("wandb")
            self._wandb.init(project=settings.wandb_project, config=vars(settings))

    def log(self, values: dict[str, float], step: int, epoch: int | None = None) -> None:
        """TensorBoard plots an epoch's figures by epoch. W&B's steps can only grow."""
        if self._tensorboard:
            for tag, value in values.items():
                self._tensorboard.add_scalar(tag, value, epoch or step)
        if self._wandb:
            self._wandb.log(values, step=step)

    def close(self) -> None:
        if self._tensorboard:
            self._tensorboard.close()
