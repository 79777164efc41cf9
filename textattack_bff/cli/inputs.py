"""What the commands' model and data flags load, and how their tables are printed."""

import runpy
from argparse import Namespace
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from terminaltables import AsciiTable

from textattack_bff.data.hub import load_hub_source
from textattack_bff.data.selection import Selection
from textattack_bff.data.sources import Source, load_source
from textattack_bff.errors import InputError, first_line
from textattack_bff.terminal import printable

_SPLIT = "^"
"""TextAttack's separator, as in `models.py^second`."""


def is_table(dataset_file: str | None) -> bool:
    """Anything but the Python files that TextAttack itself loads."""
    return bool(dataset_file) and Path(str(dataset_file).split(_SPLIT)[0]).suffix != ".py"


def load_model(args: Namespace) -> Any:
    """In any form that `victim_of` takes."""
    if args.model_from_huggingface:
        return args.model_from_huggingface
    if args.model_from_file:
        return _from_python_file(args.model_from_file)
    if not args.model:
        raise InputError("name a model with --model-from-huggingface, --model or --model-from-file")
    _require_textattack("--model", "--model-from-huggingface")
    from textattack_bff.plugin.stock_loaders import load_named_model

    return load_named_model(args.model)


def _from_python_file(given: str) -> Any:
    path, _, name = given.partition(_SPLIT)
    try:
        defined = runpy.run_path(path, run_name=Path(path).stem)
    except Exception as error:  # The user's own code, which may raise anything.
        raise InputError(f"cannot load the model {path}: {first_line(error)}") from error
    if (name or "model") not in defined:
        raise InputError(f"cannot load the model {path}: it defines no {name or 'model'!r}")
    return defined[name or "model"]


def load_data(args: Namespace, *, labelled: bool = True) -> Source:
    columns = args.text_columns, args.label_column
    if is_table(args.dataset_from_file):
        if args.dataset_split:
            raise InputError("--dataset-split does not apply to a file, which has no splits")
        file = args.dataset_from_file
        return load_source(file, *columns, labelled=labelled, encoding=args.encoding)
    if args.encoding:
        raise InputError("--encoding applies only to a table given as --dataset-from-file")
    if name := args.dataset_from_huggingface:
        return load_hub_source(name, *columns, split=args.dataset_split, labelled=labelled)
    if not (args.dataset_from_file or args.dataset_by_model or vars(args).get("model")):
        raise InputError("name the data with --dataset-from-file or --dataset-from-huggingface")
    _require_textattack("such a data set", "a table or --dataset-from-huggingface")
    from textattack_bff.plugin.stock_loaders import load_stock_dataset

    return load_source(load_stock_dataset(args), *columns, labelled=labelled)


def selection_of(args: Namespace) -> Selection:
    seed = args.random_seed if args.shuffle else None
    return Selection(args.num_examples, args.num_examples_offset, seed, args.filter_by_labels)


def print_table(rows: Sequence[Sequence[str]]) -> None:
    table = AsciiTable([[printable(cell) for cell in row] for row in rows])
    table.justify_columns = dict.fromkeys(range(1, len(rows[0])), "right")
    print(table.table)


def _require_textattack(what: str, instead: str) -> None:
    if not find_spec("textattack"):
        raise InputError(f"{what} needs TextAttack, which is not installed; use {instead}")
