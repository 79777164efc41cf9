"""Fixed phrases, such as "high school", in which a synonym does not do."""

from collections import defaultdict
from functools import cache
from importlib import resources

from textattack_bff.space.natural.lexicon import load_lexicon
from textattack_bff.space.natural.sentences import in_sentence
from textattack_bff.space.words import Swap, folded


@cache
def phrases_text() -> str:
    return (resources.files("textattack_bff") / "resources" / "phrases.txt").read_text("utf-8")


def is_in_fixed_phrase(swap: Swap) -> bool:
    token = in_sentence(swap).tokens.root
    for form in _readings(token.text):
        for phrase, place in _phrases_by_word().get(form, ()):
            start = token.i - place
            found = token.doc[max(start, 0) : start + len(phrase)]
            if len(found) == len(phrase) and all(
                word in _readings(each.text) for word, each in zip(phrase, found, strict=True)
            ):
                return True
    return False


def _readings(word: str) -> set[str]:
    return {folded(word), *load_lexicon().lemmas(folded(word), ("NOUN", "VERB"))}


@cache
def _phrases_by_word() -> dict[str, list[tuple[list[str], int]]]:
    """Each phrase that has the word, with the word's place in it."""
    found = defaultdict(list)
    for line in phrases_text().splitlines():
        if not line.startswith("#"):
            phrase = line.split()
            for place, word in enumerate(phrase):
                found[word].append((phrase, place))
    return dict(found)
