"""The flags of a run, from which its report makes the commands to run next."""

from argparse import Namespace
from pathlib import Path


def arguments_to_repeat(args: Namespace, folder: Path) -> dict[str, list[str]]:
    return {"output": ["--output-dir", str(folder)]}
