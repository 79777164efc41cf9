"""Which columns of a table hold the texts and the label."""

from collections.abc import Sequence

from textattack_bff.errors import InputError

# In the order that models are usually trained on.
PAIRS = (
    ("question", "passage"),
    ("question", "context"),
    ("question", "sentence"),
    ("premise", "hypothesis"),
    ("sentence1", "sentence2"),
    ("question1", "question2"),
    ("text1", "text2"),
    ("texta", "textb"),
    ("text", "textpair"),
)
TEXT_NAMES = ("text", "sentence", "review", "content", "document", "comment", "tweet", "message")
LABEL_NAMES = ("label", "labels", "goldlabel")
WEAKER_LABEL_NAMES = ("sentiment", "answer", "class", "target", "category", "y")
_ID_NAMES = ("", "id", "idx", "index", "unnamed:0", "indexlevel0")

KNOWN_NAMES = {*TEXT_NAMES, *LABEL_NAMES, *WEAKER_LABEL_NAMES, *(n for pair in PAIRS for n in pair)}


def normalized(name: str) -> str:
    return "".join(name.casefold().replace("_", "").replace("-", "").split()).strip('"')


def split_list(given: str | Sequence[str] | None) -> list[str]:
    """A list option, which may be given as `a b` or as `a,b`."""
    items = [given] if isinstance(given, str) else list(given or ())
    parts = items[0].split(",") if len(items) == 1 else [item.strip(",") for item in items]
    return [part.strip() for part in parts if part.strip()]


def find_columns(
    names: Sequence[str], text_columns: Sequence[str], label_column: str | None, labelled: bool
) -> tuple[list[str], str | None]:
    """The text columns and the label column: those asked for, or the only plausible ones."""
    texts = [_named(names, wanted, "--text-columns") for wanted in text_columns]
    label = _named(names, label_column, "--label-column") if label_column else None
    if len({*texts, label}) <= len(texts):
        raise InputError("--text-columns and --label-column name one column twice")

    def among(known: Sequence[str]) -> list[str]:
        return [name for name in unclaimed() if normalized(name) in known]

    def unclaimed() -> list[str]:
        return [n for n in names if n not in (*texts, label) and normalized(n) not in _ID_NAMES]

    if label is None and (labels := among(LABEL_NAMES) or among(WEAKER_LABEL_NAMES)):
        if labelled and len(labels) > 1:
            raise InputError(f"any of {labels} could be the label; choose with --label-column")
        label = labels[0]
    if not texts:
        pairs = [pair for pair in PAIRS if all(len(among([name])) == 1 for name in pair)]
        singles = among(TEXT_NAMES)
        halves = among([name for pair in PAIRS for name in pair])
        if len(pairs) == 1 and set(map(normalized, singles)) <= set(pairs[0]):
            texts = [among([name])[0] for name in pairs[0]]
        elif len(singles) == 1 and set(halves) <= set(singles):
            texts = singles
        elif label is not None and len(unclaimed()) == 1:
            texts = unclaimed()
        else:
            raise InputError(
                f"cannot tell which of the columns {_listed(names)} hold the text; "
                "name them with --text-columns (the file needs a header row)"
            )
    if labelled and label is None:
        if len(unclaimed()) != 1:
            raise InputError(
                f"cannot tell which of the columns {_listed(names)} is the label; "
                "name it with --label-column"
            )
        (label,) = unclaimed()
    return texts, label


def _named(names: Sequence[str], wanted: str, option: str) -> str:
    matches = [name for name in names if normalized(name) == normalized(wanted)]
    if wanted not in names and len(matches) != 1:
        raise InputError(f"{option}: no column {wanted!r} among {_listed(names)}")
    return wanted if wanted in names else matches[0]


def _listed(names: Sequence[str]) -> list[str]:
    return [name[:40] for name in names[:20]]
