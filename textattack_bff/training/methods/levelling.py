"""Makes synonyms read more alike to a model, by one edit of its token embeddings.

Each token moves toward the words that it may replace. A word pulls, and a token resists, in
proportion to how often the training texts hold it, so rare synonyms come to the common word and
not the reverse. No token goes more than halfway, which keeps both more accuracy and more
robustness than going all the way.
"""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import torch
from more_itertools import chunked
from scipy import sparse

from textattack_bff.space.builder import Columns
from textattack_bff.space.edits.dictionaries import Dictionary
from textattack_bff.space.space import model_input
from textattack_bff.victim.huggingface.classifier import TransformerVictim

PULL = 4.0
"""How hard one use of a word pulls each of its synonyms. One use of a token holds it by 1."""
LEAST_PULL = 2.0
"""A word that the training texts lack pulls too, since other texts will have it."""
ROUNDS = 3
"""A word that has moved draws its own synonyms along, through so many links."""
MOST_SHARE = 0.5
_TEXTS_AT_ONCE = 4096


def level_synonyms(
    victim: TransformerVictim, texts: Sequence[Columns], dictionary: Dictionary
) -> None:
    """Edits the model in place. Only words that are one token take part."""
    table = victim.model.get_input_embeddings().weight
    if not (pairs := _token_pairs(victim, dictionary)):
        return
    uses = np.zeros(len(table))
    for chunk in chunked(map(model_input, texts), _TEXTS_AT_ONCE):
        ids = list(chain.from_iterable(row.ids for row in victim.tokenizer(chunk)))
        uses += np.bincount(ids, minlength=len(table))
    tokens, places = np.unique(pairs, return_inverse=True)
    before = table.detach()[tokens].float().cpu().numpy()
    after = levelled(before, uses[tokens], places.reshape(-1, 2))
    with torch.no_grad():
        table[tokens] = torch.from_numpy(after).to(table)


def _token_pairs(victim: TransformerVictim, dictionary: Dictionary) -> list[tuple[int, int]]:
    """Returns the token of each word with that of each of its synonyms."""
    tokenizer, words = victim.tokenizer.source, sorted({*dictionary, *chain(*dictionary.values())})
    # A BPE tokenizer has other tokens for a word that follows a space, as most words do.
    spelled = tokenizer([f" {word}" for word in words], add_special_tokens=False).input_ids
    tokens = {
        word: ids[0]
        for word, ids in zip(words, spelled, strict=True)
        if len(ids) == 1 and ids[0] != tokenizer.unk_token_id
    }
    listed = ((word, synonym) for word in dictionary for synonym in dictionary[word])
    return [(tokens[word], tokens[new]) for word, new in listed if word in tokens and new in tokens]


def levelled(vectors: np.ndarray, uses: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Returns the moved vectors, each as long as it was. A pair is a word's row and a synonym's."""
    words, synonyms = pairs.T
    shape = len(vectors), len(vectors)
    pulls = sparse.csr_array((PULL * uses[words] + LEAST_PULL, (synonyms, words)), shape)
    holds, pulled = 1 + uses[:, None], pulls.sum(axis=1)[:, None]
    means = vectors
    for _ in range(ROUNDS):
        means = (holds * vectors + pulls @ means) / (holds + pulled)
    share = pulled / (holds + pulled)
    moved = vectors + (means - vectors) * MOST_SHARE / share.clip(MOST_SHARE)
    lengths, new_lengths = (np.linalg.norm(x, axis=1, keepdims=True) for x in (vectors, moved))
    return np.asarray(moved * lengths / new_lengths.clip(1e-12))
