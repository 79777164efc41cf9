"""Everything that a method and the loop work with."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from logging import Logger
from typing import Any

from accelerate.utils import set_seed

from textattack_bff.goals.base import Goal
from textattack_bff.runs.processes import processes, refusing_together
from textattack_bff.search.driver import example_rng
from textattack_bff.space.builder import SpaceBuilder
from textattack_bff.training.data import TrainingData, read_training_data
from textattack_bff.training.host import Hooks, Threat
from textattack_bff.training.precision import Precision, choose_precision
from textattack_bff.training.settings import Settings
from textattack_bff.training.trainee import Trainee


@dataclass
class Job:
    trainee: Trainee
    settings: Settings
    data: TrainingData
    goal: Goal
    """With a false-positive rate, its threshold is set anew after each epoch."""
    threats: Sequence[Threat]
    hooks: Hooks
    precision: Precision
    logger: Logger
    builders: list[SpaceBuilder] = field(init=False)
    """Of those threats whose candidates come from one of our spaces."""
    skips_filters: bool = field(init=False, default=False)
    keeps_first_recipe: bool = field(init=False, default=False)
    """Whether `online-fast` goes on as an older checkpoint began: a plain attack, and no more."""

    def __post_init__(self) -> None:
        self.builders = [each.builder for each in self.threats if each.builder]

    def skip_filters(self) -> None:
        self.builders, self.skips_filters = [each.unfiltered() for each in self.builders], True

    def reseed(self, *purpose: object) -> None:
        """Seed the global generators for one piece of work, so that it can be redone exactly."""
        rng = example_rng(self.settings.random_seed, processes().process_index, *purpose)
        set_seed(rng.getrandbits(32))


def make_job(
    trainee: Trainee,
    settings: Settings,
    datasets: tuple[Any, Any],
    threats: Sequence[Threat],
    hooks: Hooks,
    logger: Logger,
) -> Job:
    device = processes().device
    with refusing_together():
        precision = choose_precision(settings.mixed_precision, device)
        trainee.prepare(device)
        data, goal = read_training_data(datasets, trainee, threats, settings)
    return Job(trainee, settings, data, goal, threats, hooks, precision, logger)
