"""English words, their forms and their senses: WordNet 3.0, and LemmInflect's inflections."""

import gzip
import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, lru_cache
from importlib import metadata, resources

OPEN_CLASSES = {"NOUN": "NN", "VERB": "VB", "ADJ": "JJ", "ADV": "RB"}
"""The parts of speech that WordNet has, with the tag of each one's base form."""

_CACHED_WORDS = 1 << 16


@cache
def _packed() -> bytes:
    return (resources.files("textattack_bff") / "resources" / "lexicon.json.gz").read_bytes()


def lexicon_identity() -> list[str]:
    return [hashlib.sha256(_packed()).hexdigest(), metadata.version("lemminflect")]


class Lexicon:
    """Every word is given in lower case. A sense is the number of a WordNet synset."""

    def __init__(self) -> None:
        content = json.loads(gzip.decompress(_packed()))
        self._senses: dict[str, dict[str, list[int]]] = content["senses"]
        self._facts = set(content["facts"])
        self._opposite: list[list[int]] = content["opposite"]
        self._near: dict[int, set[int]] = defaultdict(set)
        for sense, others in enumerate(content["near"]):
            for other in others:
                self._near[sense].add(other)
                self._near[other].add(sense)
        self.forms = lru_cache(_CACHED_WORDS)(self._forms)
        self.senses = lru_cache(_CACHED_WORDS)(self._shares)

    def _forms(self, word: str, part: str) -> dict[str, set[str]]:
        """Each lemma that the word can be a form of, with the Penn Treebank tags of that form."""
        import lemminflect

        forms: dict[str, set[str]] = defaultdict(set)
        lemmas = lemminflect.getAllLemmas(word, part).get(part, ())
        if not lemmas and part == "NOUN" and word.endswith("s"):
            lemmas = [each for each in (word[:-1], word[:-2]) if each in self._senses[part]]
            forms.update({lemma: {"NNS"} for lemma in lemmas[:1]})
        for lemma in lemmas:
            spellings = lemminflect.getAllInflections(lemma, part)
            if "VBD" in spellings:
                spellings.setdefault("VBN", spellings["VBD"])
            for tag, spelled in spellings.items():
                # A noun that can be uncountable lists itself among its plurals, after the real one.
                if word in (spelled[:1] if tag == "NNS" and word == lemma else spelled):
                    forms[lemma].add(tag)
        if word in self._senses[part] and not forms:
            forms[word] = {"VB", "VBP"} if part == "VERB" else {OPEN_CLASSES[part]}
        return dict(forms)

    def lemmas(self, word: str, parts: Iterable[str] = OPEN_CLASSES) -> set[str]:
        return {lemma for part in parts for lemma in self.forms(word, part)}

    def all_lemmas(self) -> set[str]:
        return set().union(*self._senses.values())

    def is_listed(self, word: str) -> bool:
        """In WordNet, as an ordinary word."""
        return any(self.senses(word, part) for part in OPEN_CLASSES)

    def states_a_fact(self, word: str, part: str) -> bool:
        """Mostly a name, a number, a date or a unit."""
        return bool(self._facts & {word, *self.lemmas(word, {"NOUN"} & {part})})

    def _shares(self, word: str, part: str) -> dict[int, float]:
        """How a word's uses divide among its senses, by WordNet's counts and its order."""
        if part not in OPEN_CLASSES:
            return {}
        weights: dict[int, float] = defaultdict(float)
        for lemma in sorted({word, *self.forms(word, part)}):
            listed = self._senses[part].get(lemma, [])
            for rank, (sense, count) in enumerate(zip(listed[::2], listed[1::2], strict=True), 1):
                weights[sense] += count + 1 / rank
        total = sum(weights.values())
        return {sense: weight / total for sense, weight in weights.items()}

    def around(self, senses: Iterable[int]) -> set[int]:
        """The senses, and those that are similar or one step more or less general."""
        return {other for sense in senses for other in (sense, *self._near.get(sense, ()))}

    def opposites(self, senses: Iterable[int]) -> set[int]:
        return {other for sense in senses for other in self._opposite[sense]}


load_lexicon = cache(Lexicon)
