"""What the context rule knows of a swap, as rows of numbers: first cheap ones, then costly ones."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
import torch
from more_itertools import chunked, constrained_batches, map_reduce

from textattack_bff.space.filters.token_trees import (
    Branch,
    Tree,
    TreeScorer,
    common_prefix,
    tokenized,
)
from textattack_bff.space.models import (
    DEFAULT_ENCODER,
    LANGUAGE_MODEL,
    load_encoder,
    load_language_model,
    load_sentence_transformer,
)
from textattack_bff.space.natural.lexicon import OPEN_CLASSES, load_lexicon
from textattack_bff.space.natural.sentences import in_sentence
from textattack_bff.space.words import Swap, folded

_NEAREST_TOKENS = 4
_LONGEST_WORD = 32
_ENCODER_LAYERS = (2, 4, 6)
_ENCODER_BATCH = 96
_LOOKAHEAD = 4
_MAX_TOKENS_IN_FLIGHT = 2500
_SHARED_STEM = 4

_Phrase = tuple[tuple[int, ...], ...]
"""The tokens before a word, its own, and those after it."""


def word_evidence(swaps: Sequence[Swap]) -> np.ndarray:
    """The two words' vectors, and then their distance, senses and syntax."""
    pairs = [(folded(swap.word), folded(swap.replacement)) for swap in swaps]
    words = list(dict.fromkeys(word for pair in pairs for word in pair))
    vector_of = dict(zip(words, load_encoder(DEFAULT_ENCODER)(words), strict=True))
    own, offered = (np.array([vector_of[w] for w in side]) for side in zip(*pairs, strict=True))
    usage = [_usage(swap, *pair) for swap, pair in zip(swaps, pairs, strict=True)]
    return np.column_stack([own, offered, _distance(own, offered), usage])


def _usage(swap: Swap, word: str, replacement: str) -> list[float]:
    lexicon, token = load_lexicon(), in_sentence(swap).tokens.root
    own, offered = (lexicon.senses(each, token.pos_) for each in (word, replacement))
    # How much of each word's use is in a sense of the other, or next to one.
    overlaps = [
        sum(share for sense, share in senses.items() if sense in others)
        for senses, others in (
            (own, offered),
            (offered, own),
            (own, lexicon.around(offered)),
            (offered, lexicon.around(own)),
        )
    ]
    overlaps.append(sum(math.sqrt(share * offered.get(sense, 0)) for sense, share in own.items()))
    dependants = {child.dep_ for child in token.children}
    return [
        *map(math.sqrt, overlaps),
        *(math.log1p(len(senses)) for senses in (own, offered)),
        *(relation in dependants for relation in ("prt", "prep", "dobj")),
        "compound" in {token.dep_, *dependants},
        bool({"xcomp", "ccomp"} & dependants),
        common_prefix(word, replacement) >= _SHARED_STEM,
        *(token.pos_ == part for part in OPEN_CLASSES),
    ]


def _distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """One less the cosine, on a scale that spreads out the near ones."""
    lengths = np.linalg.norm(first, axis=-1) * np.linalg.norm(second, axis=-1)
    return np.asarray(np.log(1.001 - (first * second).sum(-1) / lengths))


def sentence_evidence(swaps: Sequence[Swap]) -> np.ndarray:
    """A row holds NaN if its sentence is too long for GPT-2."""
    found = np.full((len(swaps), len(_ENCODER_LAYERS) + 5), np.nan)
    losses = added_losses(swaps)
    if readable := list(losses):
        word, own, total = np.array(list(losses.values())).T
        # A word that changes what follows, either way, is not used in the same way.
        sequel = total - own
        distances = distances_in_place([swaps[at] for at in readable])
        found[readable] = np.column_stack(
            [distances, own, total.clip(0), sequel.clip(0), (-sequel).clip(0), word]
        )
    return found


def distances_in_place(swaps: Sequence[Swap]) -> np.ndarray:
    """How far the replacement's state lies from the word's, at some layers of the encoder."""
    encoder = load_sentence_transformer(DEFAULT_ENCODER)
    places = [in_sentence(swap) for swap in swaps]
    words = [swap.word for swap in swaps], [swap.replacement for swap in swaps]
    texts = list(dict.fromkeys(chain(*places, *words)))
    encoded = encoder.tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]
    ids = dict(zip(texts, map(tuple, encoded), strict=True))
    own, offered = (
        [
            (
                ids[place.before][-_NEAREST_TOKENS:],
                ids[word][:_LONGEST_WORD],
                ids[place.after][:_NEAREST_TOKENS],
            )
            for place, word in zip(places, side, strict=True)
        ]
        for side in words
    )
    state_of = dict(_word_states([*own, *offered]))
    return _distance(*(np.array([state_of[phrase] for phrase in side]) for side in (own, offered)))


def _word_states(phrases: Sequence[_Phrase]) -> Iterator[tuple[_Phrase, np.ndarray]]:
    encoder = load_sentence_transformer(DEFAULT_ENCODER)
    first, last = encoder.tokenizer.cls_token_id, encoder.tokenizer.sep_token_id
    by_length = map_reduce(dict.fromkeys(phrases), lambda phrase: sum(map(len, phrase)))
    for batch in (b for group in by_length.values() for b in chunked(group, _ENCODER_BATCH)):
        ids = torch.tensor([[first, *b, *word, *a, last] for b, word, a in batch])
        with torch.inference_mode():
            output = encoder[0].auto_model(ids.to(encoder.device), output_hidden_states=True)
        states = torch.stack([output.hidden_states[at] for at in _ENCODER_LAYERS], 1).cpu().numpy()
        for phrase, own in zip(batch, states, strict=True):
            start = 1 + len(phrase[0])
            yield phrase, own[:, start : start + len(phrase[1])].mean(1)


def added_losses(swaps: Sequence[Swap]) -> dict[int, tuple[float, float, float]]:
    """By index, in nats: the replacement's loss, what it adds, and what it adds with its sequel."""
    found: dict[int, tuple[float, float, float]] = {}
    for trees in constrained_batches(
        _trees(swaps),
        _MAX_TOKENS_IN_FLIGHT,
        get_len=lambda tree: len(tree.trunk) + _LOOKAHEAD * len(tree.branches),
        strict=False,
    ):
        scorer = TreeScorer(load_language_model(LANGUAGE_MODEL)[0])
        branches = [(tree, branch) for tree in trees for branch in tree.branches]
        scorer.start(trees)
        scorer.advance(trees, 0)
        own = {branch.key: (branch.loss, tree.added_loss(branch)) for tree, branch in branches}
        scorer.advance(trees, _LOOKAHEAD)
        found |= {b.key: (*own[b.key], tree.added_loss(b)) for tree, b in branches}
    return found


def _trees(swaps: Sequence[Swap]) -> Iterator[Tree]:
    places = [in_sentence(swap) for swap in swaps]
    for sentence, keys in map_reduce(range(len(swaps)), lambda key: "".join(places[key])).items():
        model, tokenizer = load_language_model(LANGUAGE_MODEL)
        edited = (places[key].before + swaps[key].replacement + places[key].after for key in keys)
        trunk, *edits = tokenized(tokenizer, [sentence, *edited])
        if max(map(len, (trunk, *edits))) <= model.config.n_positions:
            shared_tail = min(len(each) - Branch(0, trunk, each).rejoin for each in edits)
            unread = max(0, shared_tail - _LOOKAHEAD)
            trunk, *edits = (each[: len(each) - unread] for each in (trunk, *edits))
            yield Tree(trunk, [Branch(k, trunk, e) for k, e in zip(keys, edits, strict=True)])
