"""The part of a space that a model can learn from, and that one training step can afford."""

import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import regex

from textattack_bff.errors import InputError, option
from textattack_bff.goals.base import Goal
from textattack_bff.runs.target import target_of
from textattack_bff.search.algorithms.sampling import random_member
from textattack_bff.space.edits.padding import embedded_sentences
from textattack_bff.space.options import SpaceOptions
from textattack_bff.space.space import EditKind, Node, Position, Space, model_input
from textattack_bff.space.target import Target
from textattack_bff.victim.base import Victim
from textattack_bff.victim.huggingface.classifier import TransformerVictim

_LEAST_OPTIONS = 12
_QUERIES_AN_OPTION = 32
"""A larger budget gets more options at each position, while it can still try many positions."""
_QUICK_OPTIONS = 32
"""A word's first so many options are had without listing its hundreds."""
_LEAST_READ = 0.9
"""A style teaches something only if this share of the text's letters still reaches the model."""
_LETTER = regex.compile(r"[^\s\p{P}]")

UNLIKE_PLAIN_TEXT = ("characters", "restyled", "padding", "mixed")
"""In these spaces every method edits a guard's harmless texts too, or it would learn to flag the
edits themselves. In the others, the paper's methods stay as they were published."""


def check_trainable(options: SpaceOptions, victim: Victim) -> None:
    """Refuses a space in which training would teach the model to guess."""
    if options.name == "overflow":
        raise InputError(
            "training cannot teach a model to read past its window, and overflow would only teach "
            "it to judge the filler; train on padding, and put a Shield in front of the model or "
            f"refuse long texts ({option('max_input_length')})"
        )
    if options.name == "restyled" and not isinstance(victim, TransformerVictim):
        raise InputError(
            "only a Hugging Face tokenizer shows which styles a model can read, so this model "
            "cannot train on restyled; put a Shield in front of it"
        )


def training_target(victim: Victim, goal: Goal, columns: Iterable[str]) -> Target:
    """Returns the starting model's target, which keeps half of the embedded padding from training.

    A model learns those sentences by heart, and a later robustness run must have unseen ones.
    """
    target, unseen = target_of(victim, goal, columns), set(embedded_sentences(friendly=True)[::2])

    def flags(sentences: Sequence[str]) -> Sequence[bool]:
        flagged = target.flags(sentences)
        # A head that flags most harmless sentences is new, and its flags mean nothing yet.
        is_trained = 2 * sum(flagged) <= len(flagged)
        pairs = zip(sentences, flagged, strict=True)
        return [sentence in unseen or (is_trained and flag) for sentence, flag in pairs]

    return replace(target, flags=flags)


class TrainableEdits:
    """Chooses among the edits of one named space, for one model."""

    def __init__(self, victim: Victim, space_name: str) -> None:
        self._victim, self._name = victim, space_name

    def to_search(self, space: Space, rng: random.Random, budget: int = 0) -> Space:
        """Returns the members for one step, without the styles and positions that are never read.

        Each `rng` draws other options from a wide space.
        """
        if space.is_wide:
            space = _sampled(space, max(_LEAST_OPTIONS, budget // _QUERIES_AN_OPTION), rng)
        if self._name == "restyled" and space.positions:
            (whole,) = space.positions
            styles = [
                styled
                for styled in whole.replacements
                if self.is_read(space.columns, space.render(((0, styled),)), is_padded=False)
            ]
            positions = (whole._replace(replacements=tuple(styles)),) if styles else ()
            return replace(space, positions=positions)
        return self._victim.reading.visible(space)

    def render(self, space: Space, node: Node) -> dict[str, str]:
        """Returns a member's columns, less any sentences that push its text out of the window."""
        added = [swap for swap in node if space.positions[swap[0]].kind is EditKind.ADDITION]
        while added and not self.is_read(space.columns, space.render(node), is_padded=True):
            last = added.pop()
            node = tuple(swap for swap in node if swap != last)
        return space.render(node)

    def random_variant(self, space: Space, rng: random.Random) -> dict[str, str]:
        """Returns the columns of a random member of a space that `to_search` gave."""
        return self.render(space, random_member(space, rng))

    def is_read(
        self, original: Mapping[str, str], edited: Mapping[str, str], is_padded: bool
    ) -> bool:
        """Returns whether the model still reads the text on which an example's label rests."""
        if self._name == "restyled":
            return self._letters_read(edited) >= _LEAST_READ * self._letters_read(original)
        if is_padded and self._name in ("padding", "mixed"):
            return not self._victim.reading.is_cut(model_input(edited))
        return True

    def _letters_read(self, columns: Mapping[str, str]) -> int:
        assert isinstance(self._victim, TransformerVictim)
        (tokens,) = self._victim.tokenizer([model_input(columns)])
        read = self._victim.tokenizer.source.decode(tokens.ids, skip_special_tokens=True)
        return len(_LETTER.findall(read))


def _sampled(space: Space, options_each: int, rng: random.Random) -> Space:
    """Draws a few options at each position. One word a step draws from all of its own."""
    listed_whole = rng.randrange(len(space.positions) or 1)

    def drawn(index: int, position: Position) -> Position:
        options = position.replacements
        if position.kind is not EditKind.ADDITION and index != listed_whole:
            options = options[:_QUICK_OPTIONS]
        chosen = rng.sample(options, min(options_each, len(options)))
        return position._replace(replacements=tuple(chosen))

    positions = tuple(drawn(*numbered) for numbered in enumerate(space.positions))
    return replace(space, positions=positions, is_wide=False)
