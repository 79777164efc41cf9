"""spaCy's English model: the installed package, or else a copy in our cache folder.

spaCy's own downloader is not used. It installs a package, which under uv can land in another
environment, and several processes doing so at once break each other.
"""

import logging
import shutil
import tempfile
from collections.abc import Sequence
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import pooch
from filelock import FileLock

from textattack_bff.errors import InputError
from textattack_bff.paths import cache_folder

logger = logging.getLogger(__name__)

TAGGER = "en_core_web_sm"
_VERSION = "3.8.0"
_RELEASE = f"{TAGGER}-{_VERSION}"
TAGGER_URL = (
    "https://github.com/explosion/spacy-models/releases/download/"
    f"{_RELEASE}/{_RELEASE}-py3-none-any.whl"
)
TAGGER_SHA256 = "1932429db727d4bff3deed6b34cfc05df17794f4a52eeb26cf8928f7c1a0fb85"


def tagger_identity() -> str:
    return f"{TAGGER}=={_installed_version() or _VERSION}"


@cache
def load_tagger() -> Any:
    return _load("parser", "ner")


@cache
def load_parser() -> Any:
    """Returns the tagger with its dependency parser and entity finder, which take longer."""
    return _load()


def tags_at(places: Sequence[tuple[str, int]]) -> list[int]:
    """Returns the coarse tag of the token at each text's offset, or 0 past the last token."""
    excerpts = [_excerpt(text, offset) for text, offset in places]
    docs = load_tagger().pipe((doc for doc, _ in excerpts), batch_size=64)
    return [
        doc[index].pos if index < len(doc) else 0
        for doc, (_, index) in zip(docs, excerpts, strict=True)
    ]


def _excerpt(text: str, offset: int) -> tuple[Any, int]:
    """Returns the tokens that can bear on the tag at an offset, and that token's index in them."""
    from spacy.tokens import Doc

    whole = load_tagger().make_doc(text)
    index = next((token.i for token in whole if token.idx + len(token) > offset), len(whole))
    first = max(0, index - _reach())
    tokens = list(whole[first : index + _reach() + 1])
    words, spaces = [token.text for token in tokens], [bool(token.whitespace_) for token in tokens]
    excerpt = Doc(whole.vocab, words, spaces)
    # The tokenizer gives some tokens a norm of their own, such as "can" for the "ca" of "can't".
    for copy, token in zip(excerpt, tokens, strict=True):
        copy.norm_ = token.norm_
    return excerpt, index - first


@cache
def _reach() -> int:
    """Returns how many tokens to each side the tagger's convolutions see."""
    encoder = load_tagger().config["components"]["tok2vec"]["model"]["encode"]
    return int(encoder["depth"] * encoder["window_size"])


def _load(*left_out: str) -> Any:
    import spacy

    source = TAGGER if _installed_version() else fetch_tagger()
    return spacy.load(source, exclude=[*left_out, "lemmatizer", "senter"])


def _installed_version() -> str | None:
    try:
        return metadata.version(TAGGER)
    except metadata.PackageNotFoundError:
        return None


def fetch_tagger() -> Path:
    """Returns the model's folder. One process downloads it while the others wait."""
    folder = cache_folder() / _RELEASE
    try:
        if not folder.is_dir():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{folder}.lock"):
                if not folder.is_dir():
                    _download(folder)
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot download spaCy's {TAGGER} to {folder.parent} ({type(error).__name__}); "
            f"pip install a copy of {TAGGER_URL}, or install conda-forge's spacy-model-{TAGGER}"
        ) from error
    return folder


def _download(folder: Path) -> None:
    logger.info("Fetching spaCy's %s.", TAGGER)
    # Renamed into place last, so that a kill leaves no half of a model there.
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        wheel = pooch.retrieve(TAGGER_URL, f"sha256:{TAGGER_SHA256}", path=scratch)
        shutil.unpack_archive(wheel, scratch, "zip")
        Path(scratch, TAGGER, _RELEASE).rename(folder)
