"""`textattack build-space`: fill the store, and describe the spaces."""

import tempfile
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from more_itertools import consume
from textattack import DatasetArgs
from textattack.commands import TextAttackCommand

from textattack_bff.runs.files import write_jsonl
from textattack_bff.cli import inputs
from textattack_bff.errors import InputError
from textattack_bff.plugin.robustness import announce_column
from textattack_bff.runs.processes import processes
from textattack_bff.space.builder import SpaceBuilder
from textattack_bff.runs.fill_store import fill_store
from textattack_bff.space.options import SpaceOptions
from textattack_bff.space.statistics import SpaceStatistics


class BuildSpaceCommand(TextAttackCommand):
    def run(self, args: Namespace) -> None:
        options = SpaceOptions(**inputs.space_keywords(args))
        source = inputs.load_selection(args, labelled=False)
        examples = source.select(source.texts, args.num_examples).all_usable()
        export = _writable(args.export, args.dataset_from_file, options) if args.export else None
        column = announce_column(source, options.attack_column)
        builder = SpaceBuilder(options)
        texts = [example.columns for example in examples]
        fill_store(builder, texts, column)
        if not processes().is_main_process:
            return
        statistics = SpaceStatistics()

        def rows() -> Iterator[dict[str, Any]]:
            for example, space in zip(examples, builder.spaces(texts, column), strict=True):
                statistics.add(space)
                positions = [
                    {**space.describe(index), "synonyms": position.synonyms}
                    for index, position in enumerate(space.positions)
                ]
                yield {
                    "id": example.id,
                    "columns": example.columns,
                    "max_swaps": space.max_swaps,
                    "positions": positions,
                }

        if export:
            write_jsonl(export, rows())
        else:
            consume(rows())
        inputs.print_table(
            [(f"{options.space.title()} space", "For each text"), *statistics.rows()]
        )
        print(f"Stored in {builder.store.path}")

    @staticmethod
    def register_subcommand(main_parser: Any) -> None:
        parser = main_parser.add_parser(
            "build-space", help="compute and store each text's synonym space"
        )
        DatasetArgs._add_parser_args(parser)
        inputs.add_selection_flags(parser)
        parser.add_argument("--export", help="also write the spaces to this JSONL file")
        inputs.add_file_flags(parser)
        inputs.add_space_flags(parser)
        parser.set_defaults(func=BuildSpaceCommand())


def _writable(name: str, data_file: str | None, options: SpaceOptions) -> Path:
    path = Path(name).expanduser()
    read = (data_file, options.synonyms, options.space_store)
    if path.resolve() in {Path(each).expanduser().resolve() for each in read if each}:
        raise InputError(f"--export {name} would overwrite one of this command's inputs")
    if path.is_dir():
        raise InputError(f"--export {name} is a folder")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise InputError(f"cannot write --export {name}: {error.strerror}") from error
    return path
