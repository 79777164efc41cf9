"""The settings of our trainers."""

from dataclasses import dataclass, fields
from typing import Any

from textattack import TrainingArgs

from textattack_bff.errors import InputError, flag
from textattack_bff.plugin.patches import StockDefault, mark_stock_defaults

TRAINING_BUDGET = 1000

mark_stock_defaults()

# Settings that may change when a run is resumed, because the weights do not depend on them.
_INCIDENTAL = {
    *("resume", "output_dir", "save_last", "load_best_model_at_end", "per_device_eval_batch_size"),
    *("checkpoint_interval_steps", "checkpoint_interval_epochs", "logging_interval_step"),
    *("log_to_tb", "tb_log_dir", "log_to_wandb", "wandb_project"),
}
_ONLY_FOR_STOCK = {
    "attack_epoch_interval": "every epoch after the clean ones is adversarial",
    "num_train_adv_examples": "every training example is augmented",
    "parallel": "use `accelerate launch` for several GPUs",
    "attack_num_workers_per_device": "the searches of a batch already run together",
}
_AT_LEAST = {
    "per_device_train_batch_size": 1,
    "per_device_eval_batch_size": 1,
    "logging_interval_step": 1,
    "query_budget_train": 1,
    "samples": 1,
    "freelb_steps": 1,
    **dict.fromkeys(("learning_rate", "weight_decay", "alpha", "robust_eval_examples"), 0),
    **dict.fromkeys(("freelb_init_magnitude", "freelb_learning_rate"), 0),
    **dict.fromkeys(("checkpoint_interval_steps", "checkpoint_interval_epochs"), 0),
}


@dataclass
class RobustTrainingArgs(TrainingArgs):
    """`textattack.TrainingArgs` with no clean epoch by default, and a few more settings.

    With no `query_budget_train`, a trainer takes its method's own.

    Args:
        resume: continue from the last checkpoint in `output_dir`, if there is one.
        mixed_precision: `no`, `bf16` or `fp16`; by default what `accelerate launch` was given.
        robust_eval_examples: how many evaluation examples are attacked after each epoch. With 0,
            `best_model` is chosen by clean accuracy.
        samples: `RandomAugmentTrainer`'s random members for each example.
        freelb_init_magnitude, freelb_steps, freelb_learning_rate: A.1's for IMDB and BoolQ.
    """

    num_clean_epochs: int = 0
    resume: bool = False
    mixed_precision: str | None = None
    robust_eval_examples: int = 100
    samples: int = 4
    freelb_init_magnitude: float = 0.2
    freelb_steps: int = 4
    freelb_learning_rate: float = 0.2

    def __post_init__(self) -> None:
        try:
            super().__post_init__()
        except (AssertionError, TypeError) as error:
            raise InputError(str(error)) from error
        for name, reason in _ONLY_FOR_STOCK.items():
            if getattr(self, name) != getattr(TrainingArgs, name):
                raise InputError(f"{flag(name)} does not apply here: {reason}")
        for name, least in _AT_LEAST.items():
            if (value := getattr(self, name)) is not None and not value >= least:
                raise InputError(f"{flag(name)} must be at least {least}, not {value}")
        if self.mixed_precision not in (None, "no", "bf16", "fp16"):
            raise InputError(f"--mixed-precision is no, bf16 or fp16, not {self.mixed_precision}")

    def decisive(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _INCIDENTAL}


def robust_args(given: Any, default_budget: int = TRAINING_BUDGET) -> RobustTrainingArgs:
    """From any object with such settings. What it leaves unset takes our default."""
    values = {each.name: getattr(given, each.name, None) for each in fields(RobustTrainingArgs)}
    unset = StockDefault, type(None)
    chosen: dict[str, Any] = {
        name: value for name, value in values.items() if not isinstance(value, unset)
    }
    for name in {"output_dir", "tb_log_dir"} & chosen.keys():
        chosen[name] = str(chosen[name])
    chosen.setdefault("query_budget_train", default_budget)
    return RobustTrainingArgs(**chosen)
