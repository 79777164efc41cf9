"""GPT-2 losses for many small edits of a text, without recomputing what they share.

A tree is one original token sequence (the trunk) and its edits (the branches). A branch attends
to the trunk's cached keys up to its fork, so only its own tokens run through the model, a few at
a time, for as long as the caller still wants them. A trunk may likewise be scored only beside its
branches. The tokens of all trees go through each linear layer as one unpadded matrix.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import torch
from torch.nn import functional

from textattack_bff.onednn import Dense

_TRUNK = -1
_OUTPUT_ROWS = 256
_OUTPUT_WORDS = 4096


def tokenized(tokenizer: Any, texts: list[str]) -> list[list[int]]:
    # The start token gives the first word a probability, so a one-word text has a perplexity.
    encoded = tokenizer(texts, split_special_tokens=True, verbose=False)["input_ids"]
    return [[tokenizer.bos_token_id, *tokens] for tokens in encoded]


def common_prefix(first: Sequence[object], second: Sequence[object]) -> int:
    return next(
        (index for index, (a, b) in enumerate(zip(first, second, strict=False)) if a != b),
        min(len(first), len(second)),
    )


class Branch:
    def __init__(self, key: int, trunk: Sequence[int], tokens: Sequence[int]) -> None:
        self.key = key
        self.tokens = tokens
        self.fork = min(common_prefix(trunk, tokens), len(trunk) - 1, len(tokens) - 1)
        shared_tail = common_prefix(trunk[: self.fork - 1 : -1], tokens[: self.fork - 1 : -1])
        self.rejoin = len(tokens) - shared_tail
        self.losses: list[float] = []
        """The loss of each token from the fork on, as far as they are scored."""

    @property
    def scored(self) -> int:
        return self.fork + len(self.losses)

    @property
    def unscored(self) -> int:
        return len(self.tokens) - self.scored

    def stop(self, lookahead: int) -> int:
        """Returns the end of the tokens up to `lookahead` past the edit."""
        return min(len(self.tokens), self.rejoin + lookahead)


@dataclass
class Tree:
    trunk: Sequence[int]
    branches: list[Branch] = field(default_factory=list)
    is_partial: bool = False
    """Whether only those trunk tokens are scored that a branch is compared with."""
    losses: dict[int, float] = field(default_factory=dict)
    """The loss of each scored trunk token, by position. Nothing predicts the first."""
    states: list[torch.Tensor] = field(default_factory=list)
    """The last layer's state for each trunk token that has run."""
    # The cache: keys and values by layer, and the branch and position of each cached token.
    memory: dict[int, torch.Tensor] = field(default_factory=dict)
    owners: torch.Tensor = field(default_factory=lambda: torch.empty(0, dtype=torch.long))
    positions: torch.Tensor = field(default_factory=lambda: torch.empty(0, dtype=torch.long))

    def added_loss(self, branch: Branch, stop: int) -> float:
        """Returns what the edit adds to the total loss, if tokens from `stop` cost as they did."""
        replaced = sum(self.losses[at] for at in self.beside(branch, stop))
        return sum(branch.losses[: stop - branch.fork]) - replaced

    def beside(self, branch: Branch, stop: int) -> range:
        """Returns the trunk's positions that match the branch's from its fork up to `stop`."""
        return range(branch.fork, len(self.trunk) - len(branch.tokens) + stop)

    def missing(self, lookahead: int) -> list[int]:
        """Returns the trunk's positions that must be scored to look so far past each edit."""
        wanted: Iterable[int] = range(1, len(self.trunk))
        if self.is_partial:
            wanted = {at for b in self.branches for at in self.beside(b, b.stop(lookahead))}
        return sorted(at for at in wanted if at not in self.losses)


_PendingToken = tuple[int, int, int, int]
"""A token to run: its id, its position, its branch's key, and how much of the trunk it sees."""


class _Step:
    """The tokens that one tree runs in a pass, and those whose losses it then learns."""

    def __init__(self, tree: Tree, lookahead: int) -> None:
        self.tree, self.missing = tree, tree.missing(lookahead)
        # A branch's first token is predicted from the trunk, and each later one from the branch.
        self._starting = [branch for branch in tree.branches if not branch.losses]
        self._following = [
            (branch, at)
            for branch in tree.branches
            for at in range(max(branch.scored, branch.fork + 1), branch.stop(lookahead))
        ]
        self.on_trunk: list[_PendingToken] = [
            (tree.trunk[at], at, _TRUNK, at + 1)
            for at in range(len(tree.states), max(self.missing, default=0))
        ]
        self.on_branches: list[_PendingToken] = [
            (branch.tokens[at - 1], at - 1, branch.key, branch.fork)
            for branch, at in self._following
        ]

    def targets(self) -> Iterator[tuple[int, int]]:
        """Yields each token to score, with its row among `missing` and then `on_branches`."""
        yield from enumerate(self.tree.trunk[at] for at in self.missing)
        for branch in self._starting:
            yield self.missing.index(branch.fork), branch.tokens[branch.fork]
        yield from enumerate((b.tokens[at] for b, at in self._following), len(self.missing))

    def record(self, losses: Iterator[float]) -> None:
        """Takes the losses of `targets` from the front of these."""
        self.tree.losses |= {at: next(losses) for at in self.missing}
        for branch in [*self._starting, *(branch for branch, _ in self._following)]:
            branch.losses.append(next(losses))


class _Block:
    def __init__(self, block: Any, rough: bool) -> None:
        def dense(layer: Any, gelu: str | None = None) -> Dense:
            return Dense(layer.weight.T, layer.bias, rough, gelu)

        self.first_norm, self.second_norm, self.heads = block.ln_1, block.ln_2, block.attn.num_heads
        self.project, self.mix = dense(block.attn.c_attn), dense(block.attn.c_proj)
        self.widen, self.narrow = dense(block.mlp.c_fc, gelu="tanh"), dense(block.mlp.c_proj)


class TreeScorer:
    def __init__(self, model: Any, rough: bool = False) -> None:
        self._body = model.transformer
        self._blocks = [_Block(block, rough) for block in self._body.h]
        self._output = model.lm_head.weight.detach()
        # GPT-2's logits all lie near -100, where bfloat16 counts in halves. Taking the same vector
        # from every word's brings them near 0, and changes no probability.
        self._centre = self._output.mean(0) if rough else 0
        self._vocabulary = [
            Dense(words - self._centre if rough else words, None, rough)
            for words in self._output.split(_OUTPUT_WORDS)
        ]

    @torch.inference_mode()
    def advance(self, trees: Sequence[Tree], lookahead: int) -> None:
        """Score each remaining branch until `lookahead` tokens past its edit, in one pass."""
        steps = [_Step(tree, lookahead) for tree in trees if tree.branches]
        rows = [step.on_trunk + step.on_branches for step in steps]
        ran = iter(self._run([step.tree for step in steps], rows) if any(rows) else ())
        predicting: list[torch.Tensor] = []
        targets: list[tuple[int, int]] = []
        for step in steps:
            step.tree.states += islice(ran, len(step.on_trunk))
            targets += [(len(predicting) + row, token) for row, token in step.targets()]
            predicting += [step.tree.states[at - 1] for at in step.missing]
            predicting += islice(ran, len(step.on_branches))
        if targets:
            losses = iter(self._losses(torch.stack(predicting), targets))
            for step in steps:
                step.record(losses)

    def _run(self, trees: Sequence[Tree], rows: Sequence[list[_PendingToken]]) -> torch.Tensor:
        device = self._output.device
        active = [
            (tree, torch.tensor(pending))
            for tree, pending in zip(trees, rows, strict=True)
            if pending
        ]
        views = [[part.to(device) for part in _admit(tree, pending)] for tree, pending in active]
        packed = torch.cat([pending for _, pending in active]).to(device)
        states = self._body.wte(packed[:, 0]) + self._body.wpe(packed[:, 1])
        for layer, block in enumerate(self._blocks):
            projected = block.project(block.first_norm(states)).float()
            projected = projected.view(len(states), 3, block.heads, -1).permute(1, 2, 0, 3)
            parts = projected.split([len(pending) for _, pending in active], dim=2)
            attended = []
            for (tree, _), (retained, mask), part in zip(active, views, parts, strict=True):
                earlier = (
                    [tree.memory[layer].index_select(2, retained)] if layer in tree.memory else []
                )
                memory = tree.memory[layer] = torch.cat([*earlier, part[1:]], dim=2)
                heads = functional.scaled_dot_product_attention(
                    part[:1], memory[:1], memory[1:], attn_mask=mask
                )
                attended.append(heads[0].transpose(0, 1).flatten(1))
            states = states + block.mix(torch.cat(attended))
            states = states + block.narrow(block.widen(block.second_norm(states)))
        final: torch.Tensor = self._body.ln_f(states)
        return final

    def _normalizers(self, states: torch.Tensor) -> torch.Tensor:
        """Returns the log-sum-exp over the vocabulary, in blocks that fit the processor's cache."""
        return torch.cat(
            [
                torch.stack(
                    [logits(rows).float().logsumexp(1) for logits in self._vocabulary]
                ).logsumexp(0)
                for rows in states.split(_OUTPUT_ROWS)
            ]
        )

    def _losses(self, states: torch.Tensor, targets: list[tuple[int, int]]) -> list[float]:
        """A target is a row of the states, and the token that it predicts."""
        rows, tokens = torch.tensor(targets, device=states.device).T
        logits = (states[rows] * (self._output[tokens] - self._centre)).sum(1)
        losses: list[float] = (self._normalizers(states)[rows] - logits).tolist()
        return losses


def _admit(tree: Tree, rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Enter new tokens in the cache's index and drop finished branches from it.

    Returns the old entries to keep, and which entries each new token may attend to.
    """
    _, positions, owners, trunk_seen = rows.T
    retained = ((tree.owners == _TRUNK) | torch.isin(tree.owners, owners)).nonzero()[:, 0]
    tree.owners = torch.cat([tree.owners[retained], owners])
    tree.positions = torch.cat([tree.positions[retained], positions])
    on_trunk = (tree.owners == _TRUNK) & (tree.positions < trunk_seen[:, None])
    on_branch = (tree.owners == owners[:, None]) & (tree.positions <= positions[:, None])
    return retained, on_trunk | on_branch
