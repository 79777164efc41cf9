"""From the gradient at a text's token embeddings to each swap's effect."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import accumulate, chain
from typing import Any

import numpy as np
import torch

from textattack_bff.search.queries import GradientQuery
from textattack_bff.victim.tokens import Tokenizer


@contextmanager
def tapped(embeddings: torch.nn.Module) -> Iterator[list[torch.Tensor]]:
    """Collects the module's outputs as leaves of the graph, which works for frozen weights too."""
    outputs: list[torch.Tensor] = []

    def tap(_: torch.nn.Module, __: Any, vectors: torch.Tensor) -> torch.Tensor:
        outputs.append(vectors.detach().requires_grad_())
        # A copy, since BERT adds its position embeddings in place.
        return outputs[-1].clone()

    hook = embeddings.register_forward_hook(tap)
    try:
        yield outputs
    finally:
        hook.remove()


def first_order_effects(
    query: GradientQuery,
    spans: np.ndarray,
    gradient: np.ndarray,
    tokenizer: Tokenizer,
    embed: Callable[[list[int]], np.ndarray],
) -> np.ndarray:
    """For each option, its embedding less the original word's, times the gradient at its site.

    A word of several tokens has the mean of their embeddings, and a site the sum of their
    gradients. A site past the truncation has no tokens, and its options no effect.
    """
    if not query.sites:
        return np.empty(0)
    text = " ".join(query.columns.values())
    lengths = (len(each) + 1 for each in query.columns.values())
    origins = dict(zip(query.columns, accumulate(lengths, initial=0), strict=False))
    starts, ends = np.array([origins[s.column] + np.array([s.start, s.end]) for s in query.sites]).T
    totals = np.pad(gradient[spans[:, 0]].cumsum(0, dtype=np.float64), ((1, 0), (0, 0)))
    first, last = np.searchsorted(spans[:, 2], starts, "right"), np.searchsorted(spans[:, 1], ends)
    at_site = totals[np.maximum(first, last)] - totals[first]
    segment_starts = list(origins.values())[:2]
    # A BPE tokenizer has other tokens for a word that follows a space.
    pieces = [
        tokenizer.chunk_ids(
            " " + word if start not in segment_starts and text[start - 1] == " " else word
        )
        for site, start in zip(query.sites, starts, strict=True)
        for word in site.words
    ]
    sizes = np.array([len(each) for each in pieces])
    counts = np.array([len(site.words) for site in query.sites])
    word_of_token = np.repeat(np.arange(len(pieces)), sizes)
    site_of_word = np.repeat(np.arange(len(counts)), counts)
    products = np.einsum(
        "ij,ij->i", embed(list(chain(*pieces))), at_site[site_of_word[word_of_token]]
    )
    values = np.bincount(word_of_token, products, len(pieces)) / sizes.clip(1)
    originals = counts.cumsum() - counts
    return np.delete(values - values[originals][site_of_word], originals)
