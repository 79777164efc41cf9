"""Finds the stretches of a text that are in a language which the repairer does not have.

The evidence is words that another language uses more. Misspellings are words of no language, so
they cannot make a text foreign.
"""

import gzip
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice

import msgpack
import wordfreq

from textattack_bff.defences.repair.vocabulary import Vocabulary

_COMMONEST = 4.2
"""Words down to this cost, one or two thousand a language, tell which language to ask."""
_RAREST = 6.0
"""wordfreq's small lists end here."""
_STRONGEST_WORD = 3.0
_AT_THE_START = 2.5
_AT_A_SWITCH = 4.5
"""What it costs for a text to begin in another language, and to change language."""


def likeliest_language(words: Sequence[str]) -> str | None:
    """Returns the language whose commonest words these are, or None if they are nobody's."""
    votes: defaultdict[str, float] = defaultdict(float)
    for word in filter(str.isalpha, words):
        for language, cost in _commonest_words().get(word, ()):
            votes[language] += _RAREST - cost
    return max(votes, key=votes.__getitem__, default=None)


def foreign_words(words: Sequence[str], vocabulary: Vocabulary) -> list[bool]:
    """Returns, for each word, whether it stands in a stretch of another language."""
    language = likeliest_language([word for word in words if vocabulary.cost(word) > _COMMONEST])
    if language is None or language in vocabulary.languages:
        return [False] * len(words)
    return _stretches([_evidence(word, _costs(language), vocabulary) for word in words])


def _evidence(word: str, foreign_costs: dict[str, float], vocabulary: Vocabulary) -> float:
    """Returns how much likelier the word is in the other language."""
    lead = min(vocabulary.cost(word), _RAREST + 1) - foreign_costs.get(word, _RAREST + 1.3)
    return max(-_STRONGEST_WORD, min(lead, _STRONGEST_WORD, len(word) - 0.5))


def _stretches(evidence: Sequence[float]) -> list[bool]:
    """Returns the labelling that follows the evidence best, where each switch has its cost."""
    leads = []
    lead = -_AT_THE_START
    for weight in evidence:
        lead = max(-_AT_A_SWITCH, min(lead, _AT_A_SWITCH)) + weight
        leads.append(lead)
    labels = [lead > 0]
    for lead in reversed(leads[:-1]):
        labels.append(lead > 0 if abs(lead) > _AT_A_SWITCH else labels[-1])
    return labels[::-1]


@cache
def _commonest_words() -> dict[str, list[tuple[str, float]]]:
    languages = defaultdict(list)
    for language in sorted(wordfreq.available_languages("small")):
        for word, cost in _words(language, _COMMONEST):
            languages[word].append((language, cost))
    return dict(languages)


@cache
def _costs(language: str) -> dict[str, float]:
    return dict(_words(language, _RAREST))


def _words(language: str, rarest: float) -> Iterator[tuple[str, float]]:
    """Yields a language's words with their costs. wordfreq would unpack the whole file."""
    with gzip.open(wordfreq.available_languages("small")[language]) as file:
        # After a header comes one list of words for each hundredth of a cost.
        lists = msgpack.Unpacker(file, read_size=4096)
        lists.read_array_header()
        for hundredths, words in enumerate(islice(lists, 1, round(100 * rarest))):
            yield from ((word, hundredths / 100) for word in words)
