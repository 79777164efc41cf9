"""Finds the words that matter, and then spends its queries on the edits of those.

It keeps the best member so far. A move makes one swap in it, which pushes out the least useful
swap if there is no room. A jump combines the best swap of each of the best positions.
"""

import heapq
import random
from collections.abc import Generator, Iterator, Mapping
from itertools import accumulate, chain, islice
from operator import attrgetter
from typing import Any

import numpy as np

from textattack_bff.search.algorithms.bff import BestFirst
from textattack_bff.search.algorithms.word_first.places import Place, Traits
from textattack_bff.search.driver import GRADIENT_COST
from textattack_bff.search.graph import GradientAt, Graph, Steps, without
from textattack_bff.space.space import MASK, ROOT, Node, Space, with_swap

_FOCUS = 1.5
"""The position of rank r gets a share of the moves that falls as r to this power."""
_MAX_ROUND = 16
"""The most moves in one request. More make larger batches, and learn later from each other."""
_RETRY_TURN = 3
"""Every so many of a position's turns go to a good option that was tried beside other swaps."""
_SURVEY_TERM = 2
"""The words are ranked anew once so many times the last ranking's cost has been spent."""
_MASKED_AT_ONCE = 32
_TURNS_BEFORE_GRADIENT, _TURNS_BEFORE_LISTING = 2, 6
"""When a word gets all its options, with gradients to order them and without."""
_LISTED_AT_ONCE = 4
"""The most words that get all their options listed between two requests."""
_FIRST_PADDINGS = 4
_PADDING_TERM = 10
"""After the first ones, one member in so many has all its additions drawn anew."""

_Swap = tuple[int, str]


def word_first(graph: Graph, rng: random.Random, gradients: bool = False) -> Steps:
    (root_score,) = yield [ROOT]
    climb = _Climb(graph, root_score, rng, gradients)
    while True:
        yield from climb.pad()
        yield from climb.survey()
        yield from climb.mask_words()
        yield from climb.list_more_options()
        yield from climb.jump()
        if not (moves := climb.next_moves()):
            break
        yield from climb.try_moves(moves)
    # Every option has been tried, as in a small space. Best-first search misses no combination.
    yield from BestFirst()(graph, rng)


class _Climb:
    """The state of one search. Each public method is one of its steps."""

    def __init__(
        self, graph: Graph, root_score: float, rng: random.Random, has_gradients: bool
    ) -> None:
        self._graph, self._rng, self._has_gradients = graph, rng, has_gradients
        self._scores, self._best = {ROOT: root_score}, ROOT
        self._places = _places(graph)
        self._live = dict(self._places)
        """The positions with moves left to make from the best member."""
        self._additions: dict[Place, dict[str, str]] = {}
        """For each position that holds no word, its options by their text without spaces."""
        for place in self._places.values():
            if not place.word:
                # They share their options, so each starts on other ones.
                place.list_all(rng)
                self._additions[place] = {option.strip(): option for option in place.listed}
        self._paddings = self._next_survey = 0
        self._surveyed: Node | None = None
        self._ranked_in: Node | None = None
        self._to_mask: list[Place] = []

    def pad(self) -> Steps:
        """Tries all the additions that fit, since it may take several for the score to move.

        The first tries put them all before the text and all after it.
        """
        places = list(self._additions)
        while places and self._paddings < _FIRST_PADDINGS + len(self._scores) // _PADDING_TERM:
            sides = [places, places[::-1]][self._paddings :]
            order = sides[0] if sides else self._rng.sample(places, len(places))
            self._paddings += 1
            edits = [swap for swap in self._kept() if self._places[swap[0]].word]
            added = ((place.index, new) for place in order if (new := place.draw()) is not None)
            yield from self._ask([self._graph.assemble(chain(edits, added))])

    def survey(self) -> Steps:
        """Measures what each swap of a new best member does, and ranks the other words."""
        if self._best == self._surveyed or len(self._scores) < self._next_survey:
            return
        best = self._surveyed = self._best
        undone = {swap: without(self._graph, best, swap) for swap in best}
        yield from self._ask(list(undone.values()))
        for swap, node in undone.items():
            self._note(swap, self._scores[best] - self._scores[node])
        # A word is ranked in the text that a move would put its edit in.
        edits = [swap for swap in best if self._places[swap[0]].word]
        still_open = self._places.keys() & self._graph.open_positions(best)
        is_full = edits and not any(self._places[at].word for at in still_open)
        base = undone[max(edits, key=self._effect)] if is_full else best
        if base != self._ranked_in:
            yield from self._rank_words(base)
        cost = len(best) + len(self._to_mask) + GRADIENT_COST
        self._next_survey = len(self._scores) + _SURVEY_TERM * cost

    def mask_words(self) -> Steps:
        """Ranks the next words by hiding each. A long text's moves need not wait for them all."""
        words, self._to_mask = self._to_mask[:_MASKED_AT_ONCE], self._to_mask[_MASKED_AT_ONCE:]
        if words and (base := self._ranked_in) is not None:
            scores = yield [with_swap(base, place.index, MASK) for place in words]
            effects = (score - self._scores[base] for score in scores)
            self._expect(dict(zip(words, effects, strict=True)))

    def list_more_options(self) -> Steps:
        """Lists all options of the best words whose first ones have had their turns.

        The gradient that orders them is taken with the word edited. At the whole word it says far
        less about the pieces that an edit leaves.
        """
        turns = _TURNS_BEFORE_GRADIENT if self._has_gradients else _TURNS_BEFORE_LISTING
        due = (p for p in self._by_promise() if p.turns >= turns and not p.has_listed_all)
        for place in islice((p for p in due if not p.lists_one_by_one), _LISTED_AT_ONCE):
            place.list_all()
            if place.is_word and place.best is not None:
                edited = self._graph.assemble([(place.index, place.best), *self._kept()])
                yield from self._differentiate(edited, {place: list(place.listed)})

    def jump(self) -> Steps:
        yield from self._ask([self._graph.assemble(self._best_swaps())])

    def next_moves(self) -> dict[Node, _Swap]:
        """Returns new members, each with the swap that makes it out of the best one."""
        kept, size = self._kept(), 2 + len(self._scores) // 12
        moves: dict[Node, _Swap] = {}
        for place in self._turns():
            place.turns += 1
            for option in self._options_to_try(place):
                swap = place.index, option
                node = self._graph.assemble([swap, *kept])
                if swap in node and node not in self._scores and node not in moves:
                    moves[node] = swap
                    break
            else:
                del self._live[place.index]
            if len(moves) == min(size, _MAX_ROUND):
                break
        return moves

    def try_moves(self, moves: dict[Node, _Swap]) -> Steps:
        score, effects = self._scores[self._best], {swap: self._effect(swap) for swap in self._best}
        yield from self._ask(list(moves))
        for node, swap in moves.items():
            pushed_out = sum(effect for old, effect in effects.items() if old not in node)
            effect = self._scores[node] - score + pushed_out
            self._places[swap[0]].observe(swap[1], effect)
            self._note(swap, effect)

    def _rank_words(self, base: Node) -> Steps:
        """Ranks the words by the gradient, or else lines them up for `mask_words`."""
        self._ranked_in, taken = base, dict(base)
        words = [place for at, place in self._places.items() if place.is_word and at not in taken]
        if self._has_gradients:
            firsts = {place: place.first_options() for place in words}
            estimates = yield from self._differentiate(base, firsts)
            self._expect({place: float(values.min()) for place, values in estimates.items()})
        if not self._has_gradients:
            self._to_mask = sorted(words, key=lambda place: (place.promise, -len(place.word)))

    def _by_promise(self) -> list[Place]:
        return sorted(self._live.values(), key=attrgetter("promise"))

    def _turns(self) -> Iterator[Place]:
        """Yields positions, the better ones more often, for as long as any has options left."""
        ranked, room = self._by_promise(), max(1, len(self._best))
        gaps = [max(1, rank / room) ** _FOCUS for rank in range(1, len(ranked) + 1)]
        due = [((place.turns + 1) * gaps[rank], rank) for rank, place in enumerate(ranked)]
        heapq.heapify(due)
        while due:
            time, rank = heapq.heappop(due)
            yield ranked[rank]
            if ranked[rank].index in self._live:
                heapq.heappush(due, (time + gaps[rank], rank))

    def _options_to_try(self, place: Place) -> Iterator[str]:
        if self._best and place.turns % _RETRY_TURN == 0:
            yield from place.leaders()
        yield from iter(place.draw, None)
        yield from sorted(place.effects, key=place.effects.__getitem__)

    def _best_swaps(self) -> Iterator[_Swap]:
        """Yields each promising position's best option, or its likeliest if none was tried."""
        for place in sorted(self._places.values(), key=attrgetter("promise")):
            if place.promise >= 0:
                return
            if place.best is None and (option := place.draw()) is not None:
                place.note(option, place.estimate)
            if place.best is not None:
                yield place.index, place.best

    def _ask(self, nodes: list[Node]) -> Steps:
        if nodes := [node for node in nodes if node not in self._scores]:
            self._scores.update(zip(nodes, (yield nodes), strict=True))
            members = (node for node in nodes if not self._graph.has_withdrawn(node))
            if (best := min([self._best, *members], key=self._scores.__getitem__)) != self._best:
                self._best, self._live = best, dict(self._places)

    def _differentiate(
        self, node: Node, options: Mapping[Place, list[str]]
    ) -> Generator[GradientAt, Any, dict[Place, np.ndarray]]:
        """Returns the estimates for each place's options, which also order them from now on."""
        if not (self._has_gradients and any(options.values())):
            return {}
        values = yield GradientAt(node, {place.index: words for place, words in options.items()})
        if values is None:
            self._has_gradients = False
            return {}
        parts = np.split(values, list(accumulate(map(len, options.values()))))
        estimates = {place: part for place, part in zip(options, parts, strict=False) if len(part)}
        for place, part in estimates.items():
            place.take_hint(part)
        return estimates

    def _kept(self) -> list[_Swap]:
        """Returns the best member's swaps, the most useful first."""
        return sorted(self._best, key=self._effect)

    def _expect(self, estimates: Mapping[Place, float]) -> None:
        for place, estimate in estimates.items():
            place.expect(estimate)
        for at, place in self._places.items():
            beside = [self._places[near] for near in (at - 1, at + 1) if near in self._places]
            # To edit the space between two words disturbs both.
            if place.word.isspace() and any(word in estimates for word in beside):
                place.expect(sum(word.estimate for word in beside) / 2)

    def _effect(self, swap: _Swap) -> float:
        return self._places[swap[0]].effects.get(swap[1], 0.0)

    def _note(self, swap: _Swap, effect: float) -> None:
        """An added sentence is expected to do the same wherever it stands, until it is tried."""
        place, option = self._places[swap[0]], swap[1]
        place.note(option, effect)
        for other, options in self._additions.items() if place in self._additions else ():
            if (same := options.get(option.strip())) is not None and same not in other.effects:
                other.note(same, effect)


def _places(graph: Graph) -> dict[int, Place]:
    indices, traits = graph.open_positions(ROOT), Traits()
    if isinstance(graph, Space):
        # To locate its positions would list their options.
        positions = graph.positions
        return {
            at: Place(at, positions[at].word, positions[at].replacements, traits) for at in indices
        }
    sites = zip(indices, graph.locate(ROOT)[1], strict=True)
    return {at: Place(at, site.words[0], site.words[1:], traits) for at, site in sites}
