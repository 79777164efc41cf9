"""The one exception that the command line shows without a traceback."""


class InputError(ValueError):
    """Something that the user can put right. The message is one line and names the cause."""


def first_line(error: BaseException) -> str:
    """A library's complaint, cut to fit inside a one-line message."""
    lines = str(error).strip().splitlines()
    return lines[0][:200] if lines else type(error).__name__


def flag(name: str) -> str:
    """A setting's name as the command line spells it."""
    return "--" + name.replace("_", "-")
