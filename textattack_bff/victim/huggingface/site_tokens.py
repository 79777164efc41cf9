"""Turns the gradient at a text's token embeddings into each swap's effect."""

from collections.abc import Callable
from itertools import accumulate, chain
from typing import Any

import numpy as np
import torch

from textattack_bff.search.graph import GradientQuery
from textattack_bff.victim.huggingface.tokens import Tokenizer

Embed = Callable[[list[int]], np.ndarray]

_NEW_TOKENS_WEIGHT = 2.0
"""A new token has no gradient of its own, and may be heard where the old word was not. So its site
also takes this much of the text's mean gradient."""
_MOST_IDS = 1 << 32


def embedder(model: Any) -> Embed:
    def embed(ids: list[int]) -> np.ndarray:
        tokens = torch.tensor(ids, dtype=torch.long, device=model.device)
        with torch.no_grad():
            return np.asarray(model.get_input_embeddings()(tokens).float().cpu().numpy())

    return embed


class SiteTokens:
    """The tokens that a query's sites hold in its text, and those of their words.

    `spans` has a row (token, start, end) for each ordinary token, in the columns joined by spaces.
    A site past the truncation holds no tokens.
    """

    def __init__(self, query: GradientQuery, spans: np.ndarray, tokenizer: Tokenizer) -> None:
        self._query, self._places = query, spans[:, 0]
        text = " ".join(query.columns.values())
        lengths = (len(content) + 1 for content in query.columns.values())
        origins = dict(zip(query.columns, accumulate(lengths, initial=0), strict=False))
        bounds = [(origins[s.column] + s.start, origins[s.column] + s.end) for s in query.sites]
        starts, ends = np.array(bounds, dtype=int).reshape(-1, 2).T
        self._first = np.asarray(np.searchsorted(spans[:, 2], starts, "right"))
        self._last = np.maximum(self._first, np.searchsorted(spans[:, 1], ends))
        segment_starts = list(origins.values())[:2]
        # A BPE tokenizer has other tokens for a word that follows a space.
        gaps = (" " * (start not in segment_starts and text[start - 1] == " ") for start in starts)
        pieces = [
            ids
            for site, gap in zip(query.sites, gaps, strict=True)
            for ids in tokenizer.ids_of_options([gap + word for word in site.words])
        ]
        self._sizes = np.fromiter(map(len, pieces), int, len(pieces))
        self._counts = np.array([len(site.words) for site in query.sites], dtype=int)
        self._originals = self._counts.cumsum() - self._counts
        self._word_of_token = np.repeat(np.arange(len(pieces)), self._sizes)
        self._site_of_word = np.repeat(np.arange(len(self._counts)), self._counts)
        # The options of a site share most of their tokens, so each (site, token) is embedded once.
        ids = np.fromiter(chain.from_iterable(pieces), np.int64)
        keys = self._site_of_word[self._word_of_token] * _MOST_IDS + ids
        pairs, self._pair_of_token = np.unique(keys, return_inverse=True)
        self._site_of_pair, ids = np.divmod(pairs, _MOST_IDS)
        self._ids: list[int] = ids.tolist()

    def shifts(self, ids: np.ndarray, embed: Embed) -> np.ndarray:
        """Returns, for each of the text's tokens, the move that the query's `blend` asks for."""
        vectors = embed(ids.tolist())
        shifts = np.zeros_like(vectors)
        if not self._ids:
            return shifts
        shares = 1 / (self._sizes * (self._counts - 1)[self._site_of_word]).clip(1)
        shares[self._originals] = 0
        weights = np.bincount(self._pair_of_token, shares[self._word_of_token])
        weighted = embed(self._ids) * weights[:, None].astype(vectors.dtype)
        starts = self._site_of_pair.searchsorted(range(1, len(self._counts)))
        sites = zip(self._first, self._last, np.split(weighted, starts), strict=True)
        for first, last, options in sites:
            if len(places := self._places[first:last]):
                shifts[places] = options.sum(0) - vectors[places].mean(0)
        return self._query.blend * shifts

    def effects(self, gradient: np.ndarray, embed: Embed) -> np.ndarray:
        """Returns each option's embedding less the original word's, times its site's gradient.

        A word of several tokens has the mean of their embeddings, and a site the sum of their
        gradients. But a respelling adds tokens: it has the sum of their embeddings, and its site
        the mean of its gradients.
        """
        if not self._query.sites:
            return np.empty(0)
        word_of_token, site_of_word = self._word_of_token, self._site_of_word
        totals = np.pad(gradient[self._places].cumsum(0, dtype=np.float64), ((1, 0), (0, 0)))
        at_site = totals[self._last] - totals[self._first]
        adds_tokens = np.array([site.splits_word for site in self._query.sites])
        is_empty = np.array([site.is_empty for site in self._query.sites])
        at_site /= np.where(adds_tokens, (self._last - self._first).clip(1), 1)[:, None]
        weights = _NEW_TOKENS_WEIGHT * (adds_tokens | is_empty)
        weights = np.maximum(self._query.text_weight, weights)
        at_site += weights[:, None] * totals[-1] / max(1, len(self._places))
        by_pair = np.einsum("ij,ij->i", embed(self._ids), at_site[self._site_of_pair])
        products = by_pair[self._pair_of_token]
        divisors = np.where(adds_tokens[site_of_word], 1, self._sizes.clip(1))
        values = np.bincount(word_of_token, products, len(self._sizes)) / divisors
        return np.delete(values - values[self._originals][site_of_word], self._originals)
