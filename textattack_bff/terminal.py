"""Users' text on its way to a terminal."""

import regex

# Controls other than tab and newline, and the marks that reverse the direction of what follows.
_CONTROLS = regex.compile(r"(?![\t\n])[\p{Cc}\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """With escape sequences spelled out, so that they are shown and not obeyed."""
    return str(_CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text))
