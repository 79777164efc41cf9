"""`textattack robustness` as a function."""

import logging
import os
import tempfile
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from typing_extensions import Unpack

from textattack_bff.data.columns import split_list
from textattack_bff.data.examples import Examples
from textattack_bff.data.sources import Source, load_source
from textattack_bff.errors import InputError
from textattack_bff.evaluation.plan import make_plan
from textattack_bff.evaluation.run import run_robustness
from textattack_bff.plugin.victims import move_to, victim_of
from textattack_bff.runs.processes import processes
from textattack_bff.search.driver import DEFAULT_BUDGET, DEFAULT_SEED
from textattack_bff.space.builder import SpaceBuilder, choose_column
from textattack_bff.space.options import SpaceKeywords, SpaceOptions
from textattack_bff.space.space import model_input
from textattack_bff.victim.base import Victim

logger = logging.getLogger(__name__)


def evaluate_robustness(
    model: Any,
    dataset: Any,
    *,
    output_dir: str | os.PathLike[str] | None = None,
    attacks: str | Sequence[str] = "standard",
    query_budget: int = DEFAULT_BUDGET,
    random_seed: int = DEFAULT_SEED,
    compare: bool = False,
    num_examples: int | None = None,
    text_columns: str | Sequence[str] | None = None,
    label_column: str | None = None,
    label_names: str | Sequence[str] | None = None,
    model_batch_size: int | None = None,
    **space: Unpack[SpaceKeywords],
) -> dict[str, Any]:
    """Measure a classifier's robust accuracy, and return what summary.json holds.

    Args:
        model: a TextAttack model wrapper, a fitted scikit-learn pipeline, or a function from a
            list of texts to a logit or probability for each class.
        dataset: a file's path, a DataFrame, a `datasets` or TextAttack data set, or a list of
            (text, label) pairs.
        output_dir: receives summary.json, examples.jsonl and report.html, and lets an interrupted
            run continue. With none, only the summary is kept.

    The other keywords are the options of `textattack robustness`.
    """
    plan = make_plan(attacks, query_budget, random_seed, compare)
    options = SpaceOptions(**space)
    source = load_source(dataset, text_columns, label_column)
    state = processes()
    if output_dir is None and state.num_processes > 1:
        raise InputError("several processes need an output_dir that they share")
    move_to(model, state.device)
    victim = victim_of(model, model_batch_size)
    if set(plan.white_box).intersection(map(str.lower, split_list(attacks))):
        victim.check_gradients()
    elif plan.white_box and state.is_main_process and not victim.has_gradients():
        logger.info("This model gives no gradients, so only the black-box attacks run.")
    examples, names = match_labels(source, victim, label_names)
    examples = source.select(examples, num_examples)
    if not examples.usable:
        examples.all_usable()
    column = announce_column(source, options.attack_column)
    builder = SpaceBuilder(options)
    with nullcontext(output_dir) if output_dir else tempfile.TemporaryDirectory() as folder:
        return run_robustness(victim, examples, names, builder, column, plan, Path(folder))


def match_labels(
    source: Source, victim: Victim, label_names: str | Sequence[str] | None
) -> tuple[Examples, list[str]]:
    """The examples with the model's class numbers, and the classes' names."""
    classes, own_names = model_classes(source, victim)
    names = split_list(label_names) or own_names
    return source.examples(classes, names), list(names or map(str, range(classes)))


def model_classes(source: Source, victim: Victim) -> tuple[int, Sequence[str] | None]:
    """How many classes the model answers with, and its names for them."""
    (sample,) = source.texts.select([source.texts.usable[0].id]).usable
    classes = victim.logits([model_input(sample.columns)]).shape[1]
    return classes, victim.label_names if len(victim.label_names or ()) == classes else None


def announce_column(source: Source, wanted: str | None) -> str:
    """Chosen on the whole data set, so that it does not depend on how many rows are run."""
    texts = [example.columns for example in source.texts.usable]
    column = choose_column(texts, wanted)
    if len(texts[0]) > 1 and processes().is_main_process:
        reason = "" if wanted else ", the longest on average; --attack-column chooses another"
        logger.info(
            "The model reads %s. Attacking the column %r%s.", list(texts[0]), column, reason
        )
    return column
