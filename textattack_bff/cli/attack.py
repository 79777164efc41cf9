"""`textattack attack`, with data files and the space's flags."""

from argparse import Namespace
from typing import Any

import textattack
from textattack import Attack, Attacker, CommandLineAttackArgs
from textattack.commands import attack_command
from textattack.loggers import CSVLogger
from textattack.shared.utils import ARGS_SPLIT_TOKEN

from textattack_bff.cli import inputs
from textattack_bff.data.columns import split_list
from textattack_bff.data.sources import Source
from textattack_bff.errors import InputError, flag
from textattack_bff.plugin.patches import OUR_NAMES
from textattack_bff.plugin.results import WordSwapAttack
from textattack_bff.plugin.robustness import announce_column, model_classes
from textattack_bff.plugin.search_methods import DrivenSearch
from textattack_bff.plugin.transformation import WordSwapStrict
from textattack_bff.plugin.victims import victim_of
from textattack_bff.space.options import SpaceKeywords

_OUR_FLAGS = (*inputs.SPACE_FLAGS, *inputs.FILE_FLAGS)


class SpreadsheetSafeLogger(CSVLogger):
    """Puts an apostrophe before a text that a spreadsheet would run as a formula."""

    def log_attack_result(self, result: Any) -> None:
        super().log_attack_result(result)
        row = self.row_list[-1]
        for name in ("original_text", "perturbed_text"):
            if row[name].lstrip().startswith(("=", "+", "-", "@")):
                row[name] = self.df.loc[len(self.df) - 1, name] = "'" + row[name]


class AttackCommand(attack_command.AttackCommand):
    def run(self, args: Namespace) -> None:
        stock_args = inputs.without(args, _OUR_FLAGS)
        if not _concerns_us(args):
            super().run(stock_args)
            return
        space = inputs.space_keywords(args)
        attack_args = _checked(stock_args)
        source = None if args.interactive else _our_source(args)
        model = inputs.load_model(args)
        attack = _build_attack(attack_args, model)
        _configure_space(attack, space, source)
        if args.interactive:
            Attacker.attack_interactive(attack)
            return
        if source is None:
            dataset = textattack.DatasetArgs._create_dataset_from_args(attack_args)
        else:
            dataset = _dataset(source, model, args)
        attacker = Attacker(attack, dataset, attack_args)
        log = attacker.attack_log_manager = _open_logs(attack_args)
        try:
            attacker.attack_dataset()
        finally:
            # An interrupted run keeps what it has finished.
            if log.results:
                log.flush()

    @staticmethod
    def register_subcommand(main_parser: Any) -> None:
        attack_command.AttackCommand.register_subcommand(main_parser)
        parser = main_parser.choices["attack"]
        inputs.add_file_flags(parser)
        inputs.add_space_flags(parser)
        parser.set_defaults(func=AttackCommand())


def _names_our_pieces(args: Namespace) -> bool:
    pieces = [args.search_method, args.transformation, args.goal_function, *args.constraints]
    named = [args.attack_recipe] if args.attack_recipe else pieces
    return any(name.split(ARGS_SPLIT_TOKEN)[0] in OUR_NAMES for name in named)


def _needs_our_reader(args: Namespace) -> bool:
    file_flags = any(getattr(args, name) is not None for name in inputs.FILE_FLAGS)
    return file_flags or inputs.is_table(args.dataset_from_file)


def _concerns_us(args: Namespace) -> bool:
    space_flags = any(getattr(args, name) is not None for name in inputs.SPACE_FLAGS)
    return bool(
        space_flags or args.attack_from_file or _names_our_pieces(args) or _needs_our_reader(args)
    )


def _our_source(args: Namespace) -> Source | None:
    """None where a user's attack file may be for a task that only TextAttack's loader knows."""
    if args.attack_from_file and not _needs_our_reader(args):
        return None
    return inputs.load_data(args)


def _checked(args: Namespace) -> CommandLineAttackArgs:
    for name in ("query_budget", "model_batch_size"):
        if getattr(args, name) is not None and getattr(args, name) < 1:
            raise InputError(f"{flag(name)} must be at least 1, not {getattr(args, name)}")
    with inputs.explained("bad setting"):
        return CommandLineAttackArgs(**vars(args))


def _build_attack(args: CommandLineAttackArgs, model: Any) -> Attack:
    with inputs.explained("cannot build the attack"):
        attack = CommandLineAttackArgs._create_attack_from_args(args, model)
    pieces = [attack.search_method, attack.transformation, *attack.constraints]
    ours = any(type(piece).__module__.startswith("textattack_bff.") for piece in pieces)
    if ours and type(attack) is Attack:
        attack.__class__ = WordSwapAttack
    if isinstance(attack.search_method, DrivenSearch):
        attack.search_method.check_model()
    return attack


def _configure_space(attack: Attack, space: SpaceKeywords, source: Source | None) -> None:
    transformation = attack.transformation
    if not isinstance(transformation, WordSwapStrict):
        if space:
            raise InputError(
                f"{flag(next(iter(space)))} needs an attack in the strict space, "
                "such as --attack-recipe bff-strict"
            )
        return
    transformation.configure(**space)
    if source is not None:
        column = announce_column(source, transformation.options.attack_column)
        transformation.configure(attack_column=column)
    # Open the dictionary and the store now, so that a bad one fails before any log is opened.
    _ = transformation.builder


def _dataset(source: Source, model: Any, args: Namespace) -> textattack.datasets.Dataset:
    classes, own_names = model_classes(source, victim_of(model))
    dataset = inputs.as_dataset(source, classes, split_list(args.label_names) or own_names)
    if args.filter_by_labels:
        dataset.filter_by_labels_(args.filter_by_labels)
    if not 0 <= args.num_examples_offset < len(dataset):
        raise InputError(f"no row is left to attack after skipping {args.num_examples_offset}")
    return dataset


def _open_logs(args: CommandLineAttackArgs) -> Any:
    try:
        log = textattack.AttackArgs.create_loggers_from_args(args)
        for logger in log.loggers:
            if type(logger) is CSVLogger:
                logger.__class__ = SpreadsheetSafeLogger
                # TextAttack first opens this file when the run is over.
                open(logger.filename, "a").close()
    except OSError as error:
        raise InputError(f"cannot write the log {error.filename}: {error.strerror}") from error
    return log
