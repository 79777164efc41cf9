"""`textattack harden` as a function."""

import inspect
import json
import logging
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

from textattack_bff.data.selection import Selection
from textattack_bff.data.sources import load_source
from textattack_bff.evaluation.report.page import in_notebook, without_links
from textattack_bff.evaluation.settings import AttackKeywords, goal_and_spaces
from textattack_bff.files import JsonObject
from textattack_bff.hardening.defaults import MAX_COST, TIME_LIMIT
from textattack_bff.hardening.job import Options, read_groups
from textattack_bff.hardening.run import run
from textattack_bff.search.driver import DEFAULT_SEED

logger = logging.getLogger(__name__)


class HardeningResult(JsonObject):
    """The dict in summary.json. `model` is the saved folder, and `report` is the page."""

    def __init__(self, folder: Path) -> None:
        super().__init__(json.loads((folder / "summary.json").read_bytes()))
        self.model = folder / "model"
        self.report = without_links((folder / "report.html").read_text(encoding="utf-8"))

    def _repr_html_(self) -> str:
        return in_notebook(self.report, "Hardening report")


def harden(
    model: Any,
    dataset: Any,
    *,
    output_dir: str | os.PathLike[str] | None = None,
    time_limit: float = TIME_LIMIT,
    group_column: str | None = None,
    max_cost: float = MAX_COST,
    query_budget: int | None = None,
    random_seed: int = DEFAULT_SEED,
    max_queries: int | None = None,
    num_examples: int | None = None,
    num_examples_offset: int = 0,
    shuffle: bool = False,
    filter_by_labels: Sequence[int | str] | None = None,
    text_columns: str | int | Sequence[str | int] | None = None,
    label_column: str | int | None = None,
    label_names: str | Sequence[str] | None = None,
    encoding: str | None = None,
    model_batch_size: int | None = None,
    **keywords: Unpack[AttackKeywords],
) -> HardeningResult:
    """Shields and trains a model, keeps the steps that help, and returns what summary.json holds.

    Args:
        model: any model that `evaluate_robustness` takes. It is left as it is.
        dataset: any data that `evaluate_robustness` takes.
        output_dir: receives `model`, summary.json and report.html, and lets a stopped run go on.
            By default it is a new folder in outputs/.
        time_limit: about how many seconds the whole call may take.
        group_column: rows with the same value in this column stay on one side of the split.
        max_cost: the share of accuracy that a step may cost, and of false alarms that it may add.
        query_budget: for each attack on each row. By default the time limit decides it.

    The other keywords are the options of `textattack harden`.
    """
    started = time.monotonic()
    goal, spaces = goal_and_spaces(keywords, list(inspect.signature(harden).parameters), "standard")
    seed = random_seed if shuffle else None
    options = Options(
        goal=goal,
        spaces=spaces,
        selection=Selection(num_examples, num_examples_offset, seed, filter_by_labels),
        time_limit=time_limit,
        query_budget=query_budget,
        max_cost=max_cost,
        seed=random_seed,
        label_names=label_names,
        model_batch_size=model_batch_size,
        max_queries=max_queries,
    )
    logger.info(spaces.announcement())
    source = load_source(
        dataset, text_columns, label_column, labelled=not goal.no_labels, encoding=encoding
    )
    groups = read_groups(
        group_column, lambda names: load_source(dataset, names, labelled=False, encoding=encoding)
    )
    path = Path(output_dir or time.strftime("outputs/harden-%Y-%m-%d-%H-%M-%S")).expanduser()
    run(options, model, source, groups, path, started)
    return HardeningResult(path)
