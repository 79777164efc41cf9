"""Bayesian linear regression of the score on the swaps, around the best node so far.

A swap's effect is its family's effect plus its own. A few families matter far more than the
rest, so each has a variance that is learned as well. The fit is in the dual form over a fixed
number of recent queries, which keeps its cost linear in the text's length. A query holds few of
the swaps, so the features are kept sparse.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import chain, filterfalse
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse import csr_array
from threadpoolctl import LibController, ThreadpoolController

from textattack_bff.search.graph import Graph
from textattack_bff.space.space import ROOT, EditKind, Node, variety


class Families:
    """Groups the swaps that have much the same effect.

    The edits of one word all remove it. An added word does much the same wherever it stands.
    """

    def __init__(self, swaps: Sequence[tuple[int, str]], additions: set[int]) -> None:
        """`additions` are the positions that hold no word of the original."""
        numbers: dict[int | str, int] = {}
        keys = (word if position in additions else position for position, word in swaps)
        self.of_swap = np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=int)
        self.sizes = np.bincount(self.of_swap)
        self.variety = np.array([variety(size) for size in self.sizes.tolist()])
        """A swap's own variance, as a share of its family's. Many swaps of one word together say
        no more about that word than a few would."""

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Adds up the swaps' values within each family."""
        return np.bincount(self.of_swap, values)


@cache
def _blas_libraries() -> list[LibController]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


@contextmanager
def one_thread() -> Iterator[None]:
    """BLAS's threads would compete with the model's, and their number would change the rounding."""
    # threadpoolctl's own `limit` takes as long as a small fit.
    threads = {library: library.get_num_threads() for library in _blas_libraries()}
    for library in threads:
        library.set_num_threads(1)
    try:
        yield
    finally:
        for library, count in threads.items():
            library.set_num_threads(count)


_WINDOW = 256
"""The queries that a fit sees. More give a better fit, at a cost that grows with their square."""
_NOISE = 0.005
"""What a linear model misses, for each swap between a node and the best, as a share of variance."""
_HEADROOM = 0.3
"""A confident model's scores level off. This much above the worst one is taken as their ceiling."""
_HINT_WEIGHT = 2.0
"""The prior spread of the gradients' weight: higher follows them longer where they mislead."""
_HINT_FLOOR = 0.05
"""No position is ruled out for having a small gradient."""
_MOST_VARIANCE = 1e6
"""That of a family which explains every score would grow until rounding broke the fit."""
_LEAST_DRAWS = 16
"""The families' variances are learned from the draws of a fit, so it makes at least so many."""


class Swaps:
    """The root's swaps, numbered in the order of the positions and their options."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        sites = dict(zip(graph.open_positions(ROOT), graph.locate(ROOT)[1], strict=True))
        self.listed = [(at, word) for at, site in sites.items() for word in site.words[1:]]
        self.numbers = {swap: number for number, swap in enumerate(self.listed)}
        _, self.firsts, self.position_of = np.unique(
            [at for at, _ in self.listed], return_index=True, return_inverse=True
        )
        self.additions = {at for at, site in sites.items() if site.kind is EditKind.ADDITION}

    def most_harmful(self, effects: np.ndarray) -> Node:
        """Returns the member with the lowest score, if the effects add up."""
        harmful = effects.argsort()[: np.count_nonzero(effects < 0)]
        return self.graph.assemble(map(self.listed.__getitem__, harmful.tolist()))


class Fit(NamedTuple):
    """What is believed of each swap's effect."""

    expected: np.ndarray
    deviations: np.ndarray
    """Each row is a random departure from `expected`, as large as the fit's uncertainty."""


class EffectModel:
    """Learns each swap's effect on the score from the nodes that were scored."""

    def __init__(self, swaps: Swaps, root_score: float) -> None:
        self.swaps = swaps
        self.scores = {ROOT: root_score}
        self.best = ROOT
        self._worst_score = root_score
        self._recent = deque([self._observation(ROOT)], maxlen=_WINDOW)
        self._hint = np.zeros(len(swaps.listed))
        self._families = Families(swaps.listed, swaps.additions)
        self._prior_variances = self._variances = np.ones(len(self._families.sizes))

    def observe(self, nodes: list[Node], scores: list[float]) -> None:
        for node, score in zip(nodes, scores, strict=True):
            if node not in self.scores:
                self.scores[node] = score
                self._recent.append(self._observation(node))
                self._worst_score = max(self._worst_score, score)
                if score < self.scores[self.best]:
                    self.best = node
        # Such a node still tells of its swaps' effects, but the search must not circle around it.
        graph = self.swaps.graph
        if graph.has_withdrawn(self.best):
            members = filterfalse(graph.has_withdrawn, self.scores)
            self.best = min(members, key=self.scores.__getitem__)

    def take_hints(self, gradients: list[np.ndarray]) -> None:
        """Gradients say which positions matter. How far to trust their signs is learned."""
        energy = np.mean([_unit(gradient) ** 2 for gradient in gradients], axis=0)
        variances = np.sqrt(self._families.sums(energy) / self._families.sizes + _HINT_FLOOR)
        self._prior_variances = self._variances = variances / variances.mean()
        self._hint = _unit(np.sum(gradients, axis=0))

    def refit(self, rng: np.random.Generator, draws: int = 0) -> Fit:
        """Takes in the new scores, with one EM step for the families' variances.

        The weights are one for each swap, one for each family and one for the hint. Their prior is
        a standard normal, times `scales`.
        """
        families, count = self._families, len(self.swaps.listed)
        spreads = np.sqrt(self._variances)
        own_spreads = (spreads * np.sqrt(families.variety))[families.of_swap]
        scales = np.concatenate([own_spreads, spreads, [_HINT_WEIGHT]])
        prior = rng.standard_normal((len(scales), max(draws, _LEAST_DRAWS)))
        mean, deviations = self._posterior(scales, prior)
        # As a share of the prior's own draws, which is exact for a weight that nothing touched.
        uncertainty = _squares(deviations) / _squares(prior)
        moments = (mean**2 + uncertainty) * scales**2
        sums = families.sums(moments[:count]) + moments[count:-1] + self._prior_variances
        self._variances = np.minimum(sums / (families.sizes * families.variety + 2), _MOST_VARIANCE)
        weights = np.vstack([mean, deviations.T]) * scales
        shared = weights[:, count:-1].take(families.of_swap, axis=1)
        effects = weights[:, :count] + shared + weights[:, -1:] * self._hint
        return Fit(effects[0], effects[1:])

    def _posterior(self, scales: np.ndarray, prior: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the weights' mean, and a departure from it for each column of prior draws.

        The fit is to each recent node less the best one, which is the last row of `features`.
        """
        nodes, scores = zip(*self._recent, self._observation(self.best), strict=True)
        features, distances = self._features(nodes, scales)
        rises = np.array(scores[:-1]) - scores[-1]
        targets = -np.log1p(-rises / ((self._worst_score - scores[-1]) * (1 + _HEADROOM) or 1))
        products = features @ features.toarray(order="F").T
        kernel = products[:-1, :-1] - products[-1, :-1]
        kernel -= products[:-1, -1:] - products[-1, -1]
        noise = _NOISE * kernel.diagonal() * distances + 1e-4
        np.fill_diagonal(kernel, kernel.diagonal() + noise)
        # A prior draw, less the fit to the answers that it would give, departs from the mean.
        # Noise in those answers would widen it to the exact posterior, which breaks fewer texts.
        drawn = features @ prior
        answers = np.column_stack([targets, drawn[:-1] - drawn[-1]])
        with one_thread():
            factor = cho_factor(kernel.T, lower=True, overwrite_a=True, check_finite=False)
            duals = cho_solve(factor, answers, check_finite=False)
        fitted = features.T @ np.vstack([duals, -duals.sum(axis=0)])
        # Dividing by it makes the scale of the logits change nothing.
        magnitude = np.sqrt(np.mean(targets * duals[:, 0])) or 1
        return fitted[:, 0] / magnitude, prior - fitted[:, 1:]

    def _features(
        self, nodes: Sequence[list[int]], scales: np.ndarray
    ) -> tuple[csr_array, np.ndarray]:
        """Returns a row for each node, and in how many swaps the others differ from the last."""
        count, sizes = len(self.swaps.listed), np.fromiter(map(len, nodes), int)
        numbers, bounds = np.fromiter(chain(*nodes), int), np.append(0, sizes.cumsum())
        columns = np.full((len(numbers), 3), len(scales) - 1)
        columns[:, 0], columns[:, 1] = numbers, count + self._families.of_swap[numbers]
        values = scales[columns]
        values[:, 2] *= self._hint[numbers]
        features = csr_array(
            (values.ravel(), columns.ravel(), 3 * bounds), shape=(len(nodes), len(scales))
        )
        is_in_last = np.bincount(numbers[bounds[-2] :], minlength=count)
        in_common = np.diff(np.append(0, is_in_last[numbers].cumsum())[bounds])
        return features, (sizes + sizes[-1] - 2 * in_common)[:-1]

    def _observation(self, node: Node) -> tuple[list[int], float]:
        return [self.swaps.numbers[swap] for swap in node], self.scores[node]


def _squares(rows: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("ij,ij->i", rows, rows))


def _unit(values: np.ndarray) -> np.ndarray:
    """Scales values to a mean square of 1, so that the scale of the logits changes nothing."""
    return np.asarray(values / (np.sqrt(np.mean(values**2)) or 1))
