"""A swap fits its own sentence, and the word's sense in it.

No one signal tells that reliably, so a logistic regression weighs three: WordNet's senses, the
sentence encoder on the nearest words, and GPT-2 on the sentence up to just past the swap.
`benchmarks/naturalness.py fit` gives the weights.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from more_itertools import chunked, constrained_batches, map_reduce

from textattack_bff.errors import InputError
from textattack_bff.space.filters.token_trees import Branch, Tree, TreeScorer, tokenized
from textattack_bff.space.models import (
    DEFAULT_ENCODER,
    LANGUAGE_MODEL,
    load_encoder,
    load_language_model,
    model_identity,
    tagger_identity,
)
from textattack_bff.space.natural.lexicon import OPEN_CLASSES, lexicon_identity, load_lexicon
from textattack_bff.space.natural.sentences import in_sentence
from textattack_bff.space.words import Swap, folded

Evidence = dict[str, float]

WEIGHTS = {
    "bias": 1.05,
    "shared senses": 1.17,
    "ambiguity": -0.39,
    "distance": -0.54,
    "in a compound": -1.28,
    "takes a clause": 1.28,
    "function word": -1.90,
    "noun": -0.68,
    # The language model's evidence can only count against a swap, so it is gathered last.
    "added loss": -0.32,
    "sequel harder": -0.35,
    "sequel easier": -0.57,
}

_NEAREST_WORDS = 2
_LOOKAHEAD = 4
_MAX_TOKENS_IN_FLIGHT = 2500


@dataclass(frozen=True)
class ContextFilter:
    min_probability: float = 0.8

    def __post_init__(self) -> None:
        if not 0 < self.min_probability < 1:
            raise InputError(f"min_probability must lie between 0 and 1: {self.min_probability}")

    def identity(self) -> object:
        models = [tagger_identity(), *map(model_identity, (LANGUAGE_MODEL, DEFAULT_ENCODER))]
        return [models, lexicon_identity(), WEIGHTS, self.min_probability]

    def accepts(self, swaps: Sequence[Swap]) -> list[bool]:
        needed = math.log(self.min_probability / (1 - self.min_probability))
        verdicts = []
        for chunk in chunked(swaps, 1024):
            odds = [_weighed(each) for each in word_evidence(chunk)]
            hopeful = {key: swap for key, swap in enumerate(chunk) if odds[key] >= needed}
            found = sentence_evidence(hopeful)
            verdicts += [
                key in found and odds[key] + _weighed(found[key]) >= needed
                for key in range(len(chunk))
            ]
        return verdicts


def _weighed(evidence: Evidence) -> float:
    return sum(WEIGHTS[name] * amount for name, amount in evidence.items())


def word_evidence(swaps: Sequence[Swap]) -> Iterator[Evidence]:
    lexicon, places = load_lexicon(), [in_sentence(swap) for swap in swaps]
    phrases = [
        [
            " ".join(place.before.split(" ")[-_NEAREST_WORDS - 1 :])
            + word
            + " ".join(place.after.split(" ")[: _NEAREST_WORDS + 1])
            for word in (swap.word, swap.replacement)
        ]
        for swap, place in zip(swaps, places, strict=True)
    ]
    texts = list(dict.fromkeys(text for pair in phrases for text in pair))
    vectors = dict(zip(texts, load_encoder(DEFAULT_ENCODER)(texts), strict=True))
    for swap, place, (original, swapped) in zip(swaps, places, phrases, strict=True):
        token = place.tokens.root
        senses = lexicon.senses(folded(swap.word), token.pos_)
        offered = lexicon.around(lexicon.senses(folded(swap.replacement), token.pos_))
        dependants = {child.dep_ for child in token.children}
        yield {
            "bias": 1,
            "shared senses": math.sqrt(sum(senses[each] for each in senses if each in offered)),
            "ambiguity": math.log1p(len(senses)),
            # The encoder's vectors have length 1.
            "distance": math.log(1.001 - float(vectors[original] @ vectors[swapped])),
            "in a compound": "compound" in {token.dep_, *dependants},
            "takes a clause": bool({"xcomp", "ccomp"} & dependants),
            "function word": token.pos_ not in OPEN_CLASSES,
            "noun": token.pos_ == "NOUN",
        }


def sentence_evidence(swaps: Mapping[int, Swap]) -> dict[int, Evidence]:
    """In nats. A sentence that is too long for GPT-2 gets none."""
    found = {}
    for trees in constrained_batches(
        _trees(swaps),
        _MAX_TOKENS_IN_FLIGHT,
        get_len=lambda tree: len(tree.trunk) + _LOOKAHEAD * len(tree.branches),
        strict=False,
    ):
        scorer = TreeScorer(load_language_model(LANGUAGE_MODEL)[0])
        scorer.start(trees)
        losses = []
        for lookahead in (0, _LOOKAHEAD):
            scorer.advance(trees, lookahead)
            losses.append({b.key: tree.added_loss(b) for tree in trees for b in tree.branches})
        own, total = losses
        for key, loss in total.items():
            # A word that changes what follows, either way, is not used in the same way.
            sequel = loss - own[key]
            found[key] = {
                "added loss": max(0, loss),
                "sequel harder": max(0, sequel),
                "sequel easier": max(0, -sequel),
            }
    return found


def _trees(swaps: Mapping[int, Swap]) -> Iterator[Tree]:
    places = {key: in_sentence(swap) for key, swap in swaps.items()}
    for sentence, keys in map_reduce(swaps, lambda key: "".join(places[key])).items():
        model, tokenizer = load_language_model(LANGUAGE_MODEL)
        edited = (places[key].before + swaps[key].replacement + places[key].after for key in keys)
        trunk, *edits = tokenized(tokenizer, [sentence, *edited])
        if max(map(len, (trunk, *edits))) <= model.config.n_positions:
            shared_tail = min(len(each) - Branch(0, trunk, each).rejoin for each in edits)
            unread = max(0, shared_tail - _LOOKAHEAD)
            trunk, *edits = (each[: len(each) - unread] for each in (trunk, *edits))
            yield Tree(trunk, [Branch(k, trunk, e) for k, e in zip(keys, edits, strict=True)])
