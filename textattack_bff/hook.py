"""Teaches the stock `textattack` command our names. A .pth file calls `install` at start-up.

TextAttack has no plugin mechanism, so this waits for it to be imported and then wraps its
command's `main`. It runs in every Python process of the environment: import nothing up here that
Python has not already loaded.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_STOCK_CLI = "textattack.commands.textattack_cli"


def install() -> None:
    if not any(isinstance(finder, _Watcher) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Watcher())
        if os.path.basename(sys.argv[0]).removesuffix(".exe") == "textattack":
            # The command's script only imports `main` from there, and so gets the one below.
            sys.modules[_STOCK_CLI] = sys.modules[__name__]


def main() -> None:
    """Runs a subcommand of ours without the slow import of TextAttack, and any other with it."""
    del sys.modules[_STOCK_CLI]
    (_guarded(_load_own_command) or _run_with_textattack)()


def _load_own_command() -> "Any":
    from textattack_bff.cli import main, own_commands

    return main.main if sys.argv[1:] and sys.argv[1] in own_commands.NAMES else None


def _run_with_textattack() -> None:
    from importlib import import_module

    from textattack_bff.slow_imports import paused_garbage_collection

    with paused_garbage_collection():
        stock = import_module(_STOCK_CLI)
    stock.main()


class _Watcher:
    """Adds our steps before and after the import of `textattack`."""

    def find_spec(
        self, name: str, path: "Sequence[str] | None", target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name != "textattack":
            return None
        others = (
            finder
            for finder in sys.meta_path
            if finder is not self and hasattr(finder, "find_spec")
        )
        specs = (finder.find_spec(name, path, target) for finder in others)
        spec = next(filter(None, specs), None)
        loader: Any = spec and spec.loader
        if hasattr(loader, "get_filename"):
            execute = loader.exec_module

            def execute_and_wrap(module: "ModuleType") -> None:
                _guarded(_provide_stopwords)
                execute(module)
                _guarded(_wrap_main)

            loader.exec_module = execute_and_wrap
        return spec


def _provide_stopwords() -> None:
    from textattack_bff.plugin.stopwords import provide_stopwords

    provide_stopwords()


def _wrap_main() -> None:
    cli: Any = sys.modules[_STOCK_CLI]
    stock_main = cli.main

    def main() -> None:
        (_guarded(_load_command) or stock_main)()

    cli.main = main


def _load_command() -> "Any":
    from textattack_bff.cli.main import run
    from textattack_bff.cli.stock.command import build_parser

    parser = build_parser()
    return lambda: run(parser)


def _guarded(step: "Any") -> "Any":
    """Runs a step of ours, whose failure must leave TextAttack as it is without us."""
    try:
        return step()
    except Exception as error:
        print(f"textattack-bff is not active: {error!r}", file=sys.stderr)
        return None
