"""Reads each unknown word of a text as the likeliest known one."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache
from importlib import metadata
from types import MappingProxyType

import regex
import wordfreq
from rapidfuzz import process
from rapidfuzz.distance import OSA

from textattack_bff.errors import InputError
from textattack_bff.text.word_lists import is_word, language_of
from textattack_bff.text.words import folded, in_case_of

REPAIR_VERSION = 1
"""Raise this with any change of code that can change a reading."""

LANGUAGES = ("de", "en", "es", "fr", "it", "nl", "pt", "ru")
MAX_DOUBTFUL_WORDS = 2000

_WORD = regex.compile(r"\b\p{L}{4,30}\b")


class TooManyDoubtfulWordsError(InputError):
    """A text has more unknown words than a repairer works on."""


class Repairer:
    """Gives the plausible readings of a text."""

    def __init__(
        self,
        languages: Sequence[str] = ("en",),
        domain_words: Mapping[str, int] = MappingProxyType({}),
    ) -> None:
        self._languages = tuple(languages)
        self._domain_words = dict(sorted(domain_words.items()))

    def readings(self, text: str, most: int = 1) -> list[str]:
        """Returns the likeliest reading first. A text with nothing to repair gives only itself."""
        doubtful = {word for word in _WORD.findall(text) if not self._is_known(folded(word))}
        if len(doubtful) > MAX_DOUBTFUL_WORDS:
            raise TooManyDoubtfulWordsError(f"the text has {len(doubtful):,} unknown words")

        def reading(rank: int) -> str:
            def repaired(match: regex.Match[str]) -> str:
                near = _near(folded(match[0]), self._languages) if match[0] in doubtful else []
                return in_case_of(match[0], near[rank % len(near)]) if near else match[0]

            return str(_WORD.sub(repaired, text))

        return list(dict.fromkeys(map(reading, range(most))))

    def identity(self) -> object:
        """Returns all that decides the readings, as a JSON value."""
        versions = [metadata.version(name) for name in ("wordfreq", "simplemma")]
        return [REPAIR_VERSION, list(self._languages), self._domain_words, versions]

    def _is_known(self, word: str) -> bool:
        return word in self._domain_words or any(is_word(word, code) for code in self._languages)


def domain_words(ordinary_texts: Iterable[str], languages: Sequence[str]) -> dict[str, int]:
    """Returns the words of these texts that the word lists lack, with their counts."""
    counts = Counter(folded(word) for text in ordinary_texts for word in _WORD.findall(text))
    return {
        word: count
        for word, count in sorted(counts.items())
        if not any(is_word(word, code) for code in languages)
    }


def languages_of(ordinary_texts: Iterable[str]) -> list[str]:
    """Returns the languages of these texts that can be repaired."""
    return sorted({language_of(_WORD.findall(text)) for text in ordinary_texts} & set(LANGUAGES))


@lru_cache(1 << 16)
def _near(word: str, languages: tuple[str, ...]) -> list[str]:
    found = process.extract(word, _words(languages), scorer=OSA.distance, score_cutoff=1, limit=6)
    return [near for near, _, _ in found]


@cache
def _words(languages: tuple[str, ...]) -> list[str]:
    return [word for code in languages for word in wordfreq.top_n_list(code, 30_000)]
