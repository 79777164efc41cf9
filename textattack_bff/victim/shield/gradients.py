"""The gradients of a model behind `normalize_text` alone."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from textattack_bff.defences.normalize import normalize_text
from textattack_bff.search.graph import GradientQuery
from textattack_bff.space.space import Site
from textattack_bff.victim.parts import Gradients

_clean = lru_cache(maxsize=4096)(normalize_text)


class CleanedGradients(Gradients):
    def __init__(self, inner: Gradients) -> None:
        self.inner, self.probe_columns = inner, inner.probe_columns

    def swap_effects(self, queries: Sequence[GradientQuery]) -> list[np.ndarray]:
        return self.inner.swap_effects([cleaned_in_pieces(query) for query in queries])


@lru_cache(maxsize=4096)
def _cleaned_options(words: tuple[str, ...]) -> tuple[str, ...]:
    """Cleans each word after the original, or a look-alike would pass for a foreign word."""
    setting = " ".join(words[0].split() * 2)
    return tuple(normalize_text(f"{setting}\n{word}").partition("\n")[2] for word in words)


def cleaned_in_pieces(query: GradientQuery) -> GradientQuery:
    """Cleans each site alone, to keep its place. The text can differ so, but it only guides."""
    columns = dict.fromkeys(query.columns, "")
    read = dict.fromkeys(query.columns, 0)
    sites = []
    for column, start, end, words in query.sites:
        text = query.columns[column]
        before = columns[column] + _clean(text[read[column] : start])
        columns[column], read[column] = before + _clean(text[start:end]), end
        sites.append(Site(column, len(before), len(columns[column]), _cleaned_options(words)))
    whole = {
        name: columns[name] + _clean(text[read[name] :]) for name, text in query.columns.items()
    }
    return query._replace(columns=whole, sites=sites)
