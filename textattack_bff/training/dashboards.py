"""TensorBoard and Weights & Biases, with TextAttack's tags."""

import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from textattack_bff.errors import InputError
from textattack_bff.training.settings import Settings


def check_installed(settings: Settings) -> None:
    for wanted, package in ((settings.log_to_tb, "tensorboard"), (settings.log_to_wandb, "wandb")):
        if wanted and package not in sys.modules and not find_spec(package):
            raise InputError(f"logging to {package} needs it: pip install {package}")


class Dashboards:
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
