"""Reads each unknown word of a text as the likeliest known one."""

import threading
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from importlib import metadata
from itertools import chain, islice
from types import MappingProxyType

from more_itertools import take, unique_everseen

from textattack_bff.defences.repair.context import History, context_cost
from textattack_bff.defences.repair.doubts import MAX_DOUBTFUL_WORDS, TooManyDoubtfulWordsError
from textattack_bff.defences.repair.foreign import likeliest_language
from textattack_bff.defences.repair.guesses import Guesser
from textattack_bff.defences.repair.marks import STRAY_MARKS, UNUSUAL_MARKS, without_marks
from textattack_bff.defences.repair.paths import Step, paths
from textattack_bff.defences.repair.pieces import words_in
from textattack_bff.defences.repair.steps import Steps
from textattack_bff.defences.repair.vocabulary import LONGEST_WORD, Vocabulary
from textattack_bff.errors import InputError
from textattack_bff.text.word_lists import ENGLISH
from textattack_bff.text.words import folded

__all__ = [
    "LANGUAGES",
    "MAX_DOUBTFUL_WORDS",
    "REPAIR_VERSION",
    "Repairer",
    "TooManyDoubtfulWordsError",
    "domain_words",
    "languages_of",
]

REPAIR_VERSION = 1
"""Raise this with any change of code that can change a reading."""

LANGUAGES = (
    *("ca", "cs", "de", "en", "es", "fi", "fr", "it"),
    *("mk", "nb", "nl", "pl", "pt", "ru", "sv", "uk"),
)
"""These have a dictionary in simplemma, a large list in wordfreq, and an alphabet with vowels."""

_LIBRARIES = ("wordfreq", "simplemma", "pocketsphinx", "confusable-homoglyphs")
_MOST_DOMAIN_WORDS = 50_000
_LEAST_SHARE = 0.1
"""A language counts as one of a domain's once this share of its texts are in it."""
_LOADING = threading.Lock()


class Repairer:
    """Gives the plausible readings of a text. It never changes, and threads may share it.

    `domain_words` has counts of words that it leaves alone, and repairs toward.
    """

    def __init__(
        self,
        languages: Sequence[str] = (ENGLISH,),
        domain_words: Mapping[str, int] = MappingProxyType({}),
    ) -> None:
        self._languages = _checked(languages)
        counts: Counter[str] = Counter()
        for word, count in domain_words.items():
            if not (isinstance(word, str) and word and isinstance(count, int) and count > 0):
                raise InputError(
                    f"a domain's word needs a whole count above 0, not {word!r}: {count!r}"
                )
            counts[folded(word)] += count
        self._domain_words = tuple(sorted(counts.items()))
        with _LOADING:
            self._vocabulary, self._guesser = _loaded(self._languages, self._domain_words)
        self._context_cost = context_cost if ENGLISH in self._languages else _no_context

    def readings(self, text: str, most: int = 1) -> list[str]:
        """Returns at most so many readings, the likeliest first.

        A text with nothing to repair gives itself and nothing else. One with more than
        `MAX_DOUBTFUL_WORDS` raises `TooManyDoubtfulWordsError`.
        """
        if most < 1:
            raise InputError(f"a text has at least one reading, not {most}")
        stretches = list(Steps(text, self._vocabulary, self._guesser).stretches())
        found = paths(stretches, self._context_cost)
        repaired = (_changed(text, changes) for changes in islice(found, most))
        first = without_marks(STRAY_MARKS, next(repaired), self._vocabulary)
        further = (
            without_marks(UNUSUAL_MARKS, reading, self._vocabulary)
            for reading in chain([first], repaired)
        )
        return take(most, unique_everseen(chain([first], further)))

    def identity(self) -> object:
        """Returns all that decides the readings, as a JSON value."""
        return {
            "version": REPAIR_VERSION,
            "languages": list(self._languages),
            "domain_words": dict(self._domain_words),
            "libraries": {name: metadata.version(name) for name in _LIBRARIES},
        }

    def __reduce__(self) -> tuple[object, ...]:
        """A copy, as for another process, loads the word lists anew."""
        return Repairer, (self._languages, dict(self._domain_words))


def domain_words(ordinary_texts: Iterable[str], languages: Sequence[str]) -> dict[str, int]:
    """Returns the counts of the commonest words of these texts, for a `Repairer`.

    A word must be in two different texts, so that a passing misspelling does not become a word.
    """
    alphabet = Repairer(languages)._vocabulary.alphabet
    counts = Counter(word for text in set(ordinary_texts) for word in set(words_in(text)))
    ranked = sorted(
        (-count, word)
        for word, count in counts.items()
        if count > 1 and len(word) <= LONGEST_WORD and not alphabet.isdisjoint(word)
    )
    return dict(sorted((word, -count) for count, word in ranked[:_MOST_DOMAIN_WORDS]))


def languages_of(ordinary_texts: Iterable[str]) -> list[str]:
    """Returns those of `LANGUAGES` that a tenth or more of these texts are in, or else English."""
    counts = Counter(filter(None, (likeliest_language(words_in(text)) for text in ordinary_texts)))
    usual = {code for code, count in counts.items() if count >= _LEAST_SHARE * counts.total()}
    return sorted(usual.intersection(LANGUAGES)) or [ENGLISH]


def _checked(languages: Sequence[str]) -> tuple[str, ...]:
    if isinstance(languages, str) or not languages:
        raise InputError(f"languages must be a list of codes, such as ['en'], not {languages!r}")
    for code in languages:
        if code not in LANGUAGES:
            raise InputError(f"there is no repair for {code!r}; choose from {' '.join(LANGUAGES)}")
    return tuple(sorted(set(languages)))


@lru_cache(4)
def _loaded(
    languages: tuple[str, ...], counts: tuple[tuple[str, int], ...]
) -> tuple[Vocabulary, Guesser]:
    vocabulary = Vocabulary(languages, dict(counts))
    return vocabulary, Guesser(vocabulary)


def _no_context(word: str, history: History) -> float:
    return 0.0


def _changed(text: str, steps: Iterable[Step]) -> str:
    parts, done = [], 0
    for start, end, new in (step.change for step in steps if step.change):
        parts += [text[done:start], new]
        done = end
    return "".join([*parts, text[done:]])
