"""TextAttack's command, with our subcommands and flags."""

import logging
import sys
from argparse import ArgumentDefaultsHelpFormatter, ArgumentParser
from typing import Any

from textattack.commands import TextAttackCommand, textattack_cli

from textattack_bff.cli.attack import AttackCommand
from textattack_bff.cli.build_space import BuildSpaceCommand
from textattack_bff.cli.robustness import RobustnessCommand
from textattack_bff.cli.train import TrainCommand
from textattack_bff.errors import InputError
from textattack_bff.plugin.patches import register_names

_REPLACED: dict[str, Any] = {"AttackCommand": AttackCommand, "TrainModelCommand": TrainCommand}


def build_parser() -> ArgumentParser:
    register_names()
    parser = ArgumentParser(
        "TextAttack CLI",
        usage="[python -m] textattack <command> [<args>]",
        formatter_class=ArgumentDefaultsHelpFormatter,
    )
    subparsers = parser.add_subparsers(help="textattack command helpers")
    for name, command in vars(textattack_cli).items():
        if isinstance(command, type) and issubclass(command, TextAttackCommand):
            _REPLACED.get(name, command).register_subcommand(subparsers)
    BuildSpaceCommand.register_subcommand(subparsers)
    RobustnessCommand.register_subcommand(subparsers)
    return parser


def run(parser: ArgumentParser, arguments: list[str] | None = None) -> None:
    args = parser.parse_args(arguments)
    command = vars(args).pop("func", None)
    if command is None:
        parser.print_help()
        sys.exit(1)
    logger, handler = logging.getLogger("textattack_bff"), logging.StreamHandler()
    handler.setFormatter(logging.Formatter("textattack-bff: %(message)s"))
    logger.addHandler(handler)
    logger.setLevel(logging.WARNING if getattr(args, "silent", False) else logging.INFO)
    logger.propagate = False
    try:
        command.run(args)
    except InputError as error:
        print(f"textattack-bff: error: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        print("textattack-bff: interrupted", file=sys.stderr)
        sys.exit(130)
    finally:
        logger.removeHandler(handler)
        logger.propagate = True


def main(arguments: list[str] | None = None) -> None:
    run(build_parser(), arguments)
