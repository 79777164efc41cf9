"""The settings of our trainers, as `textattack.TrainingArgs`."""

import os
from dataclasses import dataclass, field, fields
from typing import Any

from textattack import TrainingArgs
from textattack.training_args import default_output_dir

from textattack_bff.errors import InputError, option
from textattack_bff.training.settings import Settings

_ONLY_FOR_STOCK = {
    "attack_epoch_interval": "every epoch after the clean ones is adversarial",
    "num_train_adv_examples": "every training example is augmented",
    "parallel": "use `accelerate launch` for several GPUs",
    "attack_num_workers_per_device": "the searches of a batch already run together",
}


@dataclass
class RobustTrainingArgs(Settings, TrainingArgs):
    """`textattack.TrainingArgs` with no clean epoch by default, and a few more settings.

    With no `query_budget_train`, a trainer takes its method's own.

    Args:
        resume: continue from the last checkpoint in `output_dir`, if there is one.
        mixed_precision: `no`, `bf16` or `fp16`; by default what `accelerate launch` was given.
        robust_eval_examples: how many evaluation examples are attacked after each epoch. With 0,
            `best_model` is chosen by clean accuracy.
        samples: `RandomAugmentTrainer`'s random members for each example.
        freelb_init_magnitude, freelb_steps, freelb_learning_rate: A.1's for IMDB and BoolQ.
        target_class, detect, threshold, false_positive_rate, no_labels, label_names: as for
            `evaluate_robustness`. With no goal here, a trainer takes its attack's.
    """

    output_dir: str = field(default_factory=default_output_dir)

    def __post_init__(self) -> None:
        try:
            TrainingArgs.__post_init__(self)
        except (AssertionError, TypeError) as error:
            raise InputError(str(error)) from error
        for name, reason in _ONLY_FOR_STOCK.items():
            if vars(self)[name] != vars(TrainingArgs)[name]:
                raise InputError(f"{option(name)} does not apply here: {reason}")
        Settings.__post_init__(self)


def robust_args(given: dict[str, Any], default_budget: int) -> RobustTrainingArgs:
    """From the settings among some named values. One that is None takes our default."""
    names = (each.name for each in fields(RobustTrainingArgs))
    chosen = {name: given[name] for name in names if given.get(name) is not None}
    for name in {"output_dir", "tb_log_dir"} & chosen.keys():
        chosen[name] = os.fspath(chosen[name])
    chosen.setdefault("query_budget_train", default_budget)
    return RobustTrainingArgs(**chosen)
