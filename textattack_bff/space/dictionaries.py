"""Synonym dictionaries: the paper's, the embedded WordNet one, or a user's file."""

import gzip
import json
import logging
from importlib import resources
from pathlib import Path

import pooch
import regex

from textattack_bff.cache import cache_folder
from textattack_bff.errors import InputError, first_line, option
from textattack_bff.space.words import folded

logger = logging.getLogger(__name__)

Dictionary = dict[str, tuple[str, ...]]

COUNTERFITTED_URL = (
    "https://raw.githubusercontent.com/robinjia/certified-word-sub/"
    "42006fe9ea68663443be794a96d9daccfc664dc4/data/counterfitted_neighbors.json"
)
COUNTERFITTED_SHA256 = "103247143f39bd5dd66850f3a912393392641dbd98093c61e2b24a4cc8a96fb0"

_ONE_WORD = regex.compile(r"(?=.{1,100}$)[\p{L}\p{N}]\w*(?:['-]\w+)*")


def load_dictionary(source: str) -> Dictionary:
    """`counterfitted`, `wordnet`, or the path of a JSON object from word to list of synonyms."""
    return parse_dictionary(read_dictionary(source), source)


def read_dictionary(source: str) -> bytes:
    if source == "wordnet":
        logger.info("Synonyms: the embedded WordNet dictionary, which is not the paper's.")
        return _wordnet()
    path = _counterfitted() if source == "counterfitted" else Path(source).expanduser()
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(
            f"cannot read the synonyms {source}: {error.strerror}; "
            "give counterfitted, wordnet or a JSON file"
        ) from error


def parse_dictionary(content: bytes, source: str) -> Dictionary:
    try:
        # Pairs, so that a word listed twice keeps both of its lists.
        pairs = json.loads(content, object_pairs_hook=tuple)
    except ValueError as error:
        raise InputError(f"the synonyms {source} are not JSON: {first_line(error)}") from error
    return _normalized(pairs, source)


def wordnet_entries() -> dict[str, list[str]]:
    return dict(json.loads(_wordnet()))


def _wordnet() -> bytes:
    packed = resources.files("textattack_bff") / "resources" / "wordnet.json.gz"
    return gzip.decompress(packed.read_bytes())


def _counterfitted() -> Path:
    try:
        return Path(
            pooch.retrieve(
                COUNTERFITTED_URL,
                known_hash=f"sha256:{COUNTERFITTED_SHA256}",
                fname="counterfitted_neighbors.json",
                path=cache_folder(),
            )
        )
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot download the paper's dictionary ({type(error).__name__}); pass a copy of "
            f"{COUNTERFITTED_URL} as {option('synonyms')} FILE, or use {option('synonyms')} wordnet"
        ) from error


def _normalized(pairs: object, source: str) -> Dictionary:
    if not isinstance(pairs, tuple):
        raise InputError(f'the synonyms {source} must be one JSON object: {{"good": ["fine"]}}')
    merged: dict[str, set[str]] = {}
    phrases = 0
    for word, synonyms in pairs:
        if not isinstance(synonyms, list) or not all(isinstance(each, str) for each in synonyms):
            raise InputError(f"the synonyms {source} must give a list of strings for {word!r}")
        key = folded(word.strip())
        for synonym in {folded(each.strip()) for each in synonyms} - {key}:
            if _ONE_WORD.fullmatch(synonym):
                merged.setdefault(key, set()).add(synonym)
            else:
                phrases += 1
    if not merged:
        raise InputError(f"the synonyms {source} hold no single-word synonym")
    if phrases:
        logger.warning("Left out %d synonyms in %s that are not single words.", phrases, source)
    return {word: tuple(sorted(synonyms)) for word, synonyms in merged.items()}
