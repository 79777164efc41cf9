"""The rules that need only a word's tags and the lexicon."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from typing import Any

import regex

from textattack_bff.space.natural.lexicon import OPEN_CLASSES, lexicon_identity, load_lexicon
from textattack_bff.space.natural.sentences import in_sentence
from textattack_bff.space.tagger import TAGGER, tagger_identity
from textattack_bff.space.words import Swap, folded

# The closed classes, which WordNet leaves out and a tagger takes for adverbs or adjectives.
_NEGATIONS = """no not never none nothing nobody nowhere neither nor without cannot hardly scarcely
    barely seldom rarely"""
_QUANTIFIERS = """all every each some any both either many much few fewer fewest several more most
    less least enough half plenty lot lots numerous multiple various countless only always often
    sometimes usually ever once twice almost nearly everywhere somewhere anywhere"""
_PRONOUNS = """i me my mine myself you your yours yourself yourselves he him his himself she her
    hers herself it its itself we us our ours ourselves they them their theirs themselves oneself
    everyone everybody everything someone somebody something anyone anybody anything this that
    these those who whom whose which what whoever whatever whichever"""
_CLOSED_CLASSES = frozenset(f"{_NEGATIONS} {_QUANTIFIERS} {_PRONOUNS}".split())
_FACT_TAGS = ("PROPN", "NUM", "PRON", "DET")

_NEGATIVE_AFFIX = regex.compile(
    r"(?:un|non-?|dis|mis|in|im|il|ir|anti-?)(.{3,})|(.{3,})less(?:ly)?"
)
_ARTICLE = regex.compile(r"(?r)(?<![\w'’-])(an?)\s+[\"'“‘(\[*_]*$", regex.IGNORECASE)


class _WordRule:
    def models(self) -> set[str]:
        return {TAGGER}

    def identity(self) -> object:
        return [tagger_identity(), lexicon_identity()]

    def accepts(self, swaps: Sequence[Swap]) -> list[bool]:
        return [self._accepts(swap, folded(swap.word), folded(swap.replacement)) for swap in swaps]

    def _accepts(self, swap: Swap, word: str, replacement: str) -> bool:
        raise NotImplementedError


@dataclass(frozen=True)
class FactsFilter(_WordRule):
    """Neither word is a name, number, date, pronoun, negation or quantifier."""

    def _accepts(self, swap: Swap, word: str, replacement: str) -> bool:
        from spacy.lang.en.lex_attrs import like_num

        pair = word, replacement
        if any(each in _CLOSED_CLASSES or like_num(each) or "n't" in each for each in pair):
            return False
        place = in_sentence(swap)
        # A capital in mid-sentence marks a name or a title, which the tagger often misses.
        if swap.word.istitle() and regex.search(r"\w", place.before):
            return False
        if any(each.pos_ in _FACT_TAGS or each.ent_type or each.like_num for each in place.tokens):
            return False
        return not any(load_lexicon().states_a_fact(each, place.tokens.root.pos_) for each in pair)


@dataclass(frozen=True)
class EnglishFilter(_WordRule):
    """The replacement is a form of a word in WordNet, or a function word."""

    def _accepts(self, swap: Swap, word: str, replacement: str) -> bool:
        from spacy.lang.en.stop_words import STOP_WORDS

        return replacement in STOP_WORDS or load_lexicon().is_listed(replacement)


@dataclass(frozen=True)
class AntonymFilter(_WordRule):
    """The replacement is no opposite of the word, directly or by way of a similar adjective."""

    def _accepts(self, swap: Swap, word: str, replacement: str) -> bool:
        return not any(_opposes(*pair) for pair in ((word, replacement), (replacement, word)))


def _opposes(word: str, other: str) -> bool:
    lexicon = load_lexicon()
    affixed = _NEGATIVE_AFFIX.fullmatch(word)
    stem = affixed and (affixed[1] or affixed[2])
    if stem and other in (stem, f"{stem}ful", f"{stem}fully"):
        return True
    for part in OPEN_CLASSES:
        own, others = lexicon.senses(word, part).keys(), lexicon.senses(other, part).keys()
        if lexicon.opposites(own) & others:
            return True
        if part == "ADJ" and not lexicon.around(own) & others:
            # Most adjectives have an antonym only through the head of their cluster.
            opposed = lexicon.opposites(lexicon.around(own)) | set(lexicon.senses(stem or "", part))
            if lexicon.around(opposed) & others:
                return True
    return False


@dataclass(frozen=True)
class InflectionFilter(_WordRule):
    """The replacement is another word in the same form, and suits an `a` or `an` before it."""

    def identity(self) -> object:
        return [super().identity(), metadata.version("inflect")]

    def _accepts(self, swap: Swap, word: str, replacement: str) -> bool:
        lexicon, place = load_lexicon(), in_sentence(swap)
        article = _ARTICLE.search(place.before)
        if word in ("a", "an") or (article and article[1].lower() != _article_of(replacement)):
            return False
        if lexicon.lemmas(word) & lexicon.lemmas(replacement):
            return False
        token = place.tokens.root
        part = "VERB" if token.pos_ == "AUX" else token.pos_
        if part not in OPEN_CLASSES:
            return True
        own, offered = (
            {tag for tags in lexicon.forms(each, part).values() for tag in tags}
            for each in (word, replacement)
        )
        # Where the tagger and the lexicon disagree, the replacement must suit every reading.
        return ({token.tag_} if token.tag_ in own or not own else own) <= offered


def _article_of(word: str) -> str:
    return str(_inflector().a(word).split()[0])


@cache
def _inflector() -> Any:
    import inflect

    return inflect.engine()
