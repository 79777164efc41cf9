"""The one exception that the command line shows without a traceback, and its wording."""

import difflib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_on_command_line = ContextVar("on_command_line", default=False)


class InputError(ValueError):
    """Something that the user can put right. The message is one line and names the cause."""


class DoesNotApply(InputError):
    """A space cannot be used on this data or model. A run leaves such a default space out."""


def first_line(error: BaseException) -> str:
    """Returns a library's complaint, cut to fit inside a one-line message."""
    lines = str(error).strip().splitlines()
    return lines[0][:200] if lines else type(error).__name__


def flag(name: str) -> str:
    """Returns a setting's name as the command line spells it."""
    return "--" + name.replace("_", "-")


def option(name: str) -> str:
    """Returns a setting's name for a message: a flag inside a command, and a keyword in Python."""
    return flag(name) if _on_command_line.get() else name


@contextmanager
def naming_flags() -> Iterator[None]:
    """Makes the messages inside it name flags, and not keywords."""
    token = _on_command_line.set(True)
    try:
        yield
    finally:
        _on_command_line.reset(token)


def check_keywords(given: Iterable[str], known: Collection[str]) -> None:
    """Refuse an unknown keyword, naming the known ones that it resembles."""
    for name in given:
        if name not in known:
            near = difflib.get_close_matches(name, known, cutoff=0.5)
            hint = f"did you mean {' or '.join(near)}?" if near else f"choose from {sorted(known)}"
            raise InputError(f"unknown keyword {name!r}; {hint}")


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
