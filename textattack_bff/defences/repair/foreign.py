"""Finds the stretches of a text that are in a language which the repairer does not have.

The evidence is words that another language uses more, and words that are near none of its own. A
misspelling is neither, so misspelling a text does not make it foreign.
"""

from collections import defaultdict
from collections.abc import Container, Sequence
from enum import Enum, auto
from functools import cache

from textattack_bff.defences.repair.frequencies import listed_languages, word_costs
from textattack_bff.defences.repair.guesses import Guesser
from textattack_bff.defences.repair.vocabulary import Vocabulary

_COMMONEST = 4.0
"""Words down to this cost, about a thousand a language, tell which language to ask."""
_RAREST = 6.0
"""wordfreq's small lists end here."""
_STRONGEST_WORD = 3.0
_UNKNOWN_WORD = 1.5
_AT_AN_END = 1.7
_AT_A_SWITCH = 5.0
"""What it costs for a text to begin or end in another language, and to change language."""


class Origin(Enum):
    OWN = auto()
    FOREIGN = auto()
    """It is a word of the other language around it."""
    AMONG_FOREIGN = auto()
    """It stands in a stretch of another language, but is not known to be a word of it."""


def likeliest_language(words: Sequence[str]) -> str | None:
    """Returns the language whose commonest words these are, or None if they are nobody's."""
    votes: defaultdict[str, float] = defaultdict(float)
    for word in filter(str.isalpha, words):
        for language, cost in _commonest_words().get(word, ()):
            votes[language] += _RAREST - cost
    return max(votes, key=votes.__getitem__, default=None)


def origins(
    words: Sequence[str], ignored: Container[int], vocabulary: Vocabulary, guesser: Guesser
) -> list[Origin]:
    """Returns where each word of a text belongs. Those at the `ignored` places are no evidence."""
    language = likeliest_language([word for word in words if vocabulary.cost(word) > _COMMONEST])
    costs = _costs(language) if language and language not in vocabulary.languages else {}
    evidence = [
        0.0 if at in ignored else _evidence(word, costs.get(word), vocabulary, guesser)
        for at, word in enumerate(words)
    ]
    return [
        Origin.OWN if not is_foreign else Origin.FOREIGN if word in costs else Origin.AMONG_FOREIGN
        for word, is_foreign in zip(words, _stretches(evidence), strict=True)
    ]


def _evidence(word: str, foreign: float | None, vocabulary: Vocabulary, guesser: Guesser) -> float:
    """Returns how much likelier the word is in another language, in which it has this cost."""
    own, strongest = vocabulary.cost(word), min(_STRONGEST_WORD, 1.5 * (len(word) - 1))
    if foreign:
        lead = min(own, _RAREST + 1) - foreign
    elif word in vocabulary.sound:
        lead = own - _RAREST - 2
    elif word in vocabulary.known or not word.isalpha():
        lead = 0
    else:
        # This also tells a language of which wordfreq has no list.
        guesses = guesser.guesses(word)
        lead = max(-_UNKNOWN_WORD, min(guesses[0].cost - own + 2 if guesses else 2, _UNKNOWN_WORD))
    return max(-strongest, min(lead, strongest))


def _stretches(evidence: Sequence[float]) -> list[bool]:
    """Returns the labelling that follows the evidence best, where each switch has its cost."""
    leads = []
    lead = -_AT_AN_END
    for weight in evidence:
        lead = max(-_AT_A_SWITCH, min(lead, _AT_A_SWITCH)) + weight
        leads.append(lead)
    labels = [lead > _AT_AN_END]
    for lead in reversed(leads[:-1]):
        labels.append(lead > 0 if abs(lead) > _AT_A_SWITCH else labels[-1])
    return labels[::-1]


@cache
def _commonest_words() -> dict[str, list[tuple[str, float]]]:
    languages = defaultdict(list)
    for language in listed_languages("small"):
        for word, cost in word_costs(language, "small", _COMMONEST).items():
            languages[word].append((language, cost))
    return dict(languages)


@cache
def _costs(language: str) -> dict[str, float]:
    return word_costs(language, "small", _RAREST)
