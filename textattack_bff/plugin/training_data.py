"""A trainer's data sets, checked against its model."""

from typing import Any, NamedTuple

from textattack_bff.data.examples import Example
from textattack_bff.data.sources import load_source
from textattack_bff.errors import InputError
from textattack_bff.plugin.robustness import announce_column, match_labels
from textattack_bff.plugin.transformation import WordSwapStrict
from textattack_bff.victim.base import Victim
from textattack_bff.victim.transformer import TransformerVictim


class TrainingData(NamedTuple):
    training: list[Example]
    evaluation: list[Example]
    """Under the training set's column names."""
    column: str
    """The one that is attacked."""


def read_training_data(
    train_dataset: Any, eval_dataset: Any, victim: Victim, strict: WordSwapStrict | None
) -> TrainingData:
    if not train_dataset or not eval_dataset:
        raise InputError("training needs a train_dataset and an eval_dataset, each with rows")
    sources = load_source(train_dataset), load_source(eval_dataset)
    if isinstance(victim, TransformerVictim):
        victim.adopt_names(sources[0].names)
    training, evaluation = (
        source.select(match_labels(source, victim, None)[0]).all_usable() for source in sources
    )
    columns = list(training[0].columns)
    if len(columns) != len(evaluation[0].columns):
        raise InputError("the training and evaluation sets differ in their number of texts")
    evaluation = [
        row._replace(columns=dict(zip(columns, row.columns.values(), strict=True)))
        for row in evaluation
    ]
    column = announce_column(sources[0], strict.options.attack_column) if strict else columns[0]
    if strict and len(columns) > 1:
        strict.configure(attack_column=column)
    return TrainingData(training, evaluation, column)
