"""The model, data and space flags that the commands share, and what they load."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, cast

import datasets
from terminaltables import AsciiTable
from textattack import DatasetArgs, ModelArgs
from textattack.datasets import Dataset
from textattack.shared.utils import ARGS_SPLIT_TOKEN

from textattack_bff.data.sources import Source, load_source
from textattack_bff.errors import InputError, first_line
from textattack_bff.space.options import FILTER_NAMES, SpaceKeywords, SpaceOptions

SPACE_FLAGS = tuple(field.name for field in fields(SpaceOptions))
FILE_FLAGS = ("text_columns", "label_column", "label_names")


def add_file_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group(
        "data files", "--dataset-from-file also takes CSV, TSV, JSONL and Parquet."
    )
    group.add_argument(
        "--text-columns", nargs="+", help="the text column, or a pair's in the model's order"
    )
    group.add_argument("--label-column", help="the label column")
    group.add_argument(
        "--label-names", nargs="+", help="the data's labels in the order of the model's classes"
    )


def add_space_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("the space of swaps")
    group.add_argument(
        "--space",
        type=str.lower,
        help="strict (the paper's, and the default), or natural: its swaps that read well",
    )
    group.add_argument(
        "--synonyms", help="counterfitted (the paper's, and the default), wordnet, or a JSON file"
    )
    group.add_argument(
        "--space-filters",
        nargs="*",
        help=f"a list from {','.join(FILTER_NAMES)}, or none; all three by default",
    )
    group.add_argument(
        "--max-rate", type=float, help="the share of a text's words that may change; 0.1 by default"
    )
    group.add_argument(
        "--encoder",
        help=f"a sentence-transformers model, or `use`; {SpaceOptions.encoder} by default",
    )
    group.add_argument(
        "--attack-column", help="the column that changes; by default the longest on average"
    )
    group.add_argument(
        "--space-store", help="the SQLite file of finished spaces; by default in your cache folder"
    )


def add_selection_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-n", "--num-examples", type=int, help="only this many rows; all by default"
    )
    parser.add_argument("-o", "--num-examples-offset", type=int, default=0, help="rows to skip")


def space_keywords(args: Namespace) -> SpaceKeywords:
    """The space flags that were given, checked."""
    given = {name: getattr(args, name) for name in SPACE_FLAGS if getattr(args, name) is not None}
    SpaceOptions(**given)
    return cast(SpaceKeywords, given)


def without(args: Namespace, names: Iterable[str]) -> Namespace:
    return Namespace(**{name: vars(args)[name] for name in vars(args).keys() - set(names)})


@contextmanager
def explained(failure: str) -> Iterator[None]:
    """Turn what TextAttack and the hub's libraries raise on bad input into one line."""
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, AttributeError, TypeError, AssertionError) as error:
        # TextAttack hides why a user's Python file failed behind "Failed to import file".
        hidden = str(error).startswith("Failed to import") and error.__context__
        raise InputError(f"{failure}: {first_line(hidden or error)}") from error


def as_dataset(source: Source, classes: int, names: Sequence[str] | None) -> Dataset:
    """For TextAttack's own classes. Every row must be usable."""
    usable = source.select(source.examples(classes, names)).all_usable()
    rows = [(tuple(example.columns.values()), example.label) for example in usable]
    return Dataset(rows, tuple(usable[0].columns), label_names=names)


def is_table(dataset_file: str | None) -> bool:
    """Anything but the Python files that TextAttack itself loads."""
    return bool(dataset_file) and Path(str(dataset_file).split(ARGS_SPLIT_TOKEN)[0]).suffix != ".py"


def load_model(args: Namespace) -> Any:
    model_args = ModelArgs(args.model, args.model_from_file, args.model_from_huggingface)
    name = args.model or args.model_from_file or args.model_from_huggingface
    if not name:
        raise InputError("name a model with --model-from-huggingface, --model or --model-from-file")
    with explained(f"cannot load the model {name}"):
        return ModelArgs._create_model_from_args(model_args)


def load_data(args: Namespace, *, labelled: bool = True) -> Source:
    data: Any
    if is_table(args.dataset_from_file):
        data = args.dataset_from_file
    elif args.dataset_from_huggingface:
        data = load_hub_data(args.dataset_from_huggingface, [args.dataset_split])
    elif by_model := args.dataset_from_file or args.dataset_by_model or vars(args).get("model"):
        stock = DatasetArgs(dataset_from_file=args.dataset_from_file)
        stock.dataset_by_model = None if args.dataset_from_file else by_model
        stock.dataset_split, stock.model_from_file = args.dataset_split, args.dataset_from_file
        with explained(f"cannot load a data set for {by_model}"):
            data = DatasetArgs._create_dataset_from_args(stock)
    else:
        raise InputError("name the data with --dataset-from-file or --dataset-from-huggingface")
    return load_source(data, args.text_columns, args.label_column, labelled=labelled)


def load_hub_data(name: str, splits: Sequence[str | None]) -> Any:
    """`name` is TextAttack's `name^subset^split`. The first of `splits` that exists is taken."""
    path, subset, own_split = [*name.split(ARGS_SPLIT_TOKEN), "", ""][:3]
    with explained(f"cannot load the data set {name}"):
        loaded = datasets.load_dataset(path, subset or None)
    wanted = [split or own_split or "train" for split in splits]
    for split in wanted:
        if split in loaded:
            return loaded[split]
    raise InputError(f"the data set {name} has no split {wanted[0]!r}, only {list(loaded)}")


def load_selection(args: Namespace, *, labelled: bool = True) -> Source:
    """For the commands that take `add_selection_flags`."""
    if args.filter_by_labels and not labelled:
        raise InputError(
            "--filter-by-labels needs a model's classes, and this command has no model"
        )
    source, offset = load_data(args, labelled=labelled), args.num_examples_offset
    if not 0 <= offset < len(source.rows):
        raise InputError(f"cannot skip {offset} of the data set's {len(source.rows)} rows")
    return replace(source, offset=offset, only_classes=args.filter_by_labels)


def print_table(rows: Sequence[Sequence[str]]) -> None:
    table = AsciiTable([list(row) for row in rows])
    table.justify_columns = dict.fromkeys(range(1, len(rows[0])), "right")
    print(table.table)
