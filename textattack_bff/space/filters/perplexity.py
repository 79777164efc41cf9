"""A swap raises GPT-2's perplexity by at most a quarter (A.2, step 2).

Nearly all that a swap adds to the loss falls on itself and the next few tokens. So each swap is
scored a few tokens at a time and settled as soon as it lies clearly on one side of the threshold.
Only the near cases are scored to the end of their window.

Where bfloat16 is fast, a long text's swaps are first scored in it. That verdict stands only if no
rounding could have led to the other one, at this stage or at an earlier one.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from more_itertools import chunked, constrained_batches, map_reduce

from textattack_bff.onednn import has_fast_bfloat16
from textattack_bff.space.filters.base import BatchedFilter
from textattack_bff.space.filters.models import LANGUAGE_MODEL, load_language_model, model_identity
from textattack_bff.space.filters.token_trees import (
    Branch,
    Tree,
    TreeScorer,
    common_prefix,
    tokenized,
)
from textattack_bff.text.words import Swap


class Stage(NamedTuple):
    """After `lookahead` tokens, how many nats inside or outside the threshold settle a swap."""

    lookahead: int
    accept: float
    refuse: float


# Narrower margins settle swaps sooner, and agree less often with the full computation. These come
# from how far the rest of a window moved the loss after each stage, on training texts.
STAGES = (
    Stage(1, 13.0, 3.0),
    Stage(2, 9.5, 3.0),
    Stage(4, 7.0, 2.2),
    Stage(8, 4.5, 1.5),
    Stage(16, 3.5, 1.2),
    Stage(32, 2.5, 1.0),
)

SHARED_WINDOW_STRIDE = 32
"""Neighbouring swaps are first screened in one window, which starts at a multiple of this."""
SHARED_WINDOW_MARGIN = 3.0
"""The nats by which a window up to half a stride away may mislead."""

ROUGH_MARGIN = 0.25
"""The most nats by which bfloat16 is taken to miss, times the root of the tokens scored."""

_ROUGH_WORDS = 60
"""In a shorter text, so many swaps lie within that margin that bfloat16 saves nothing."""
_WORST_MEAN_LOSS = 12.0
"""The most nats a token for a stretch left unscored. English costs 4, and a blind guess 10.8."""
_LONG_TRUNK = 100
_FEW_BRANCHES = 16
_FEW_TOKENS = 48
"""Running the model at all takes about as long as this many tokens do."""
_MAX_BRANCHES = 128
_MAX_TOKENS_IN_FLIGHT = 2500


@dataclass
class _Case:
    """One swap on its way to a verdict."""

    swap: Swap
    possible: set[bool] = field(default_factory=set)
    """The verdicts that the exact computation may have reached by now."""
    is_closed: bool = False
    """Whether it has surely reached one, or may have reached either."""

    @property
    def verdict(self) -> bool | None:
        return True in self.possible if self.is_closed and len(self.possible) == 1 else None

    def weigh(self, slack: float, error: float, accept: float, refuse: float) -> None:
        """Takes in one stage's slack, which may be off by `error`."""
        if slack + error >= accept:
            self.possible.add(True)
        if slack - error < -refuse:
            self.possible.add(False)
        is_clear = slack - error >= accept or slack + error < -refuse
        self.is_closed = is_clear or len(self.possible) > 1


@dataclass(frozen=True)
class PerplexityFilter(BatchedFilter):
    model: str = LANGUAGE_MODEL
    min_ratio: float = 0.8
    window: int = 101

    def models(self) -> set[str]:
        return {self.model}

    def identity(self) -> object:
        screen = [STAGES, SHARED_WINDOW_STRIDE, SHARED_WINDOW_MARGIN]
        return [model_identity(self.model), self.min_ratio, self.window, screen]

    def _accepts_batch(self, swaps: Sequence[Swap]) -> list[bool]:
        verdicts: dict[int, bool] = {}
        device = load_language_model(self.model)[0].device
        # The margin is known only for the default model.
        if self.model == LANGUAGE_MODEL and has_fast_bfloat16(device):
            long = {key: swap for key, swap in enumerate(swaps) if len(swap.text) >= _ROUGH_WORDS}
            verdicts = self._verdicts(long, rough=True)
        doubtful = {key: swap for key, swap in enumerate(swaps) if key not in verdicts}
        verdicts |= self._verdicts(doubtful, rough=False)
        return [verdicts[key] for key in range(len(swaps))]

    def _verdicts(self, swaps: dict[int, Swap], rough: bool) -> dict[int, bool]:
        """Returns the verdicts that are beyond doubt in this precision."""
        cases = {key: _Case(swap) for key, swap in swaps.items()}
        for first_word_of in (self._shared_start, self._own_start):
            waiting = {key: swap for key, swap in swaps.items() if not cases[key].is_closed}
            starts = {key: first_word_of(swap) for key, swap in waiting.items()}
            for batch in constrained_batches(
                self._trees(waiting, starts),
                _MAX_TOKENS_IN_FLIGHT,
                get_len=lambda tree: len(tree.trunk) + 4 * len(tree.branches),
                strict=False,
            ):
                self._settle(batch, cases, starts, rough)
        return {key: case.verdict for key, case in cases.items() if case.verdict is not None}

    def _own_start(self, swap: Swap) -> int:
        return swap.text.window_start(swap.start, self.window)

    def _shared_start(self, swap: Swap) -> int:
        own_start, last = self._own_start(swap), max(0, len(swap.text) - self.window)
        if self.window <= 2 * SHARED_WINDOW_STRIDE:
            return own_start
        nearest = round(own_start / SHARED_WINDOW_STRIDE) * SHARED_WINDOW_STRIDE
        return last if last - own_start <= SHARED_WINDOW_STRIDE // 2 else min(nearest, last)

    def _tokens(self, texts: list[str]) -> list[list[int]]:
        return tokenized(load_language_model(self.model)[1], texts)

    def _trees(self, swaps: dict[int, Swap], starts: dict[int, int]) -> Iterator[Tree]:
        by_window = map_reduce(swaps, lambda key: (id(swaps[key].text), starts[key]))
        for group in by_window.values():
            capacity = load_language_model(self.model)[0].config.n_positions
            for keys in chunked(group, _MAX_BRANCHES):
                windows = [swaps[key].window(self.window, starts[key]) for key in keys]
                trunk, *edits = self._tokens([windows[0].original, *(w.swapped for w in windows)])
                tree = Tree(trunk)
                for key, tokens in zip(keys, edits, strict=True):
                    if max(len(trunk), len(tokens)) <= capacity:
                        tree.branches.append(Branch(key, trunk, tokens))
                    else:
                        yield _clipped_tree(key, trunk, tokens, capacity)
                if tree.branches:
                    yield tree

    def _settle(
        self, trees: Sequence[Tree], cases: dict[int, _Case], starts: dict[int, int], rough: bool
    ) -> None:
        """Closes the cases of these trees, but for the near ones in a borrowed window."""
        scorer = _scorer(load_language_model(self.model)[0], rough)
        borrowed = self._borrowed_lengths(trees, cases, starts)
        for stage in _stages():
            for tree in trees:
                tree.is_partial = rough and stage in STAGES[:3] and _is_sparse(tree)
            # A few last tokens are all scored at once, and the later stages need no pass.
            left = sum(branch.unscored for tree in trees for branch in tree.branches)
            scorer.advance(trees, stage.lookahead + (_FEW_TOKENS if left <= _FEW_TOKENS else 0))
            for tree in trees:
                near = []
                for branch in tree.branches:
                    stop = branch.stop(stage.lookahead)
                    has_more = stop < len(branch.tokens)
                    accept, refuse = stage[1:] if has_more else (0.0, 0.0)
                    margin = SHARED_WINDOW_MARGIN if branch.key in borrowed else 0.0
                    case = cases[branch.key]
                    slack, error = self._slack(tree, branch, stop, borrowed.get(branch.key))
                    error += ROUGH_MARGIN * math.sqrt(stop - branch.fork) if rough else 0.0
                    case.weigh(slack, error, math.hypot(accept, margin), math.hypot(refuse, margin))
                    if not case.is_closed and has_more and (not margin or stage in STAGES[:4]):
                        near.append(branch)
                tree.branches = near
                if not near:
                    tree.memory.clear()
            if not any(tree.branches for tree in trees):
                break

    def _borrowed_lengths(
        self, trees: Sequence[Tree], cases: dict[int, _Case], starts: dict[int, int]
    ) -> dict[int, int]:
        """Returns, for each swap screened in another window, the tokens in its own window."""
        keys = [branch.key for tree in trees for branch in tree.branches]
        keys = [key for key in keys if starts[key] != self._own_start(cases[key].swap)]
        if not keys:
            return {}
        windows = self._tokens([cases[key].swap.window(self.window).original for key in keys])
        return {key: len(tokens) - 1 for key, tokens in zip(keys, windows, strict=True)}

    def _slack(
        self, tree: Tree, branch: Branch, stop: int, length: int | None
    ) -> tuple[float, float]:
        """Returns the nats that the swapped window could still lose and pass.

        The second figure is how far the trunk's unscored tokens could move the first.
        """
        predicted = len(tree.trunk) - 1
        extra = len(branch.tokens) - len(tree.trunk)
        allowed = -math.log(self.min_ratio) * ((length or predicted) + extra)
        unknown = (predicted - len(tree.losses)) * _WORST_MEAN_LOSS / 2
        for_extra = extra * (sum(tree.losses.values()) + unknown) / predicted
        return allowed + for_extra - tree.added_loss(branch, stop), abs(extra) * unknown / predicted


def _is_sparse(tree: Tree) -> bool:
    """Returns whether most of a window matters only through its mean loss, and that but little."""
    return len(tree.trunk) >= _LONG_TRUNK and len(tree.branches) <= _FEW_BRANCHES


@lru_cache(maxsize=2)
def _scorer(model: Any, rough: bool) -> TreeScorer:
    return TreeScorer(model, rough)


def _stages() -> Iterator[Stage]:
    yield from STAGES
    lookahead = STAGES[-1].lookahead
    while True:
        lookahead += 32
        yield Stage(lookahead, math.inf, math.inf)


def _clipped_tree(key: int, trunk: list[int], tokens: list[int], capacity: int) -> Tree:
    """A window of very long words is cut to what the model can hold, around the swap."""
    start = max(1, common_prefix(trunk, tokens) - capacity // 2)
    excess = max(0, max(len(trunk), len(tokens)) - start + 1 - capacity)
    trunk, tokens = (
        [ids[0], *ids[start : max(start + 1, len(ids) - excess)]] for ids in (trunk, tokens)
    )
    return Tree(trunk, [Branch(key, trunk, tokens)])
