"""Our `standard` against Charmer (Abad Rocamora et al. 2024), in Charmer's own space.

This is our own implementation of Charmer, written from a description of it, and not its authors'
code. The space is every text within so many insertions, deletions or replacements of one of the
data set's characters. With one edit, `standard` searches all of it. With more it searches a
subset, in which each word and each space takes one edit at most.

Both count queries alike: one for each distinct sequence of tokens that the model is asked about.
`standard` also pays two for a gradient, and for confirming a success and making it smaller.
"""

import argparse
import random
import re
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

from common import DISTILBERT, data_set, parser_for

from textattack_bff.data.selection import Selection
from textattack_bff.evaluation.attacks.standard import ROUNDS, standard_round
from textattack_bff.evaluation.attacks.trial import Trial
from textattack_bff.goals.base import Goal
from textattack_bff.goals.options import GoalOptions
from textattack_bff.runs.processes import processes
from textattack_bff.runs.searches import Attackable, ask_originals
from textattack_bff.runs.task import set_task
from textattack_bff.search.driver import DEFAULT_SEED
from textattack_bff.search.graph import Asking, Probe, Verdict
from textattack_bff.search.interleave import interleave
from textattack_bff.search.on_space import KnownAnswers, SpaceOracle
from textattack_bff.space.candidates import Candidates
from textattack_bff.space.space import EditKind, Position, Space
from textattack_bff.space.store import SpaceStore
from textattack_bff.victim.base import Victim
from textattack_bff.victim.kinds import victim_of

SENTENCES_AT_ONCE = 64
QUERIES_AT_ONE_EDIT = 200
"""With more edits fewer sentences use up their budget, so it can be larger."""

Ending = tuple[bool, int]
"""Whether an attack broke its sentence, and its queries."""


def edited(text: str, place: int, character: str) -> str:
    """Even places are the gaps, and odd ones the characters. An empty character deletes."""
    return text[: place // 2] + character + text[(place + 1) // 2 :]


def charmer_space(columns: dict[str, str], alphabet: Sequence[str], edits: int) -> Space:
    ((column, text),) = columns.items()
    positions = []
    for match in re.finditer(r"\S+|\s", text):
        old = match[0]
        # The gaps beside a space belong to its words.
        places = [1] if old.isspace() else range(2 * len(old) + 1)
        options = {edited(old, place, new) for place in places for new in ["", *alphabet]} - {old}
        shuffled = tuple(random.Random(old).sample(sorted(options), len(options)))
        positions.append(Position(*match.span(), old, shuffled, EditKind.RESPELLING))
    return Space(columns, column, tuple(positions), len(text.split()), edits, is_wide=True)


class Attacks:
    def __init__(self, victim: Victim, goal: Goal, alphabet: Sequence[str], seed: int) -> None:
        self.victim, self.goal, self.alphabet, self.seed = victim, goal, alphabet, seed

    def charmer(self, row: Attackable, edits: int, positions: int) -> Asking[Ending]:
        """Each step tries a space at every place, and then every character at the best places."""
        ((column, text),) = row.example.columns.items()
        known, blank = KnownAnswers(), Space(row.example.columns, column, (), 0, 0)
        oracle = SpaceOracle(blank, row.example.label, row.original, self.goal, self.victim, known)

        def ask(texts: Sequence[str]) -> Asking[list[Verdict]]:
            return oracle.verdicts([Probe(((column, new),)) for new in texts])

        for _ in range(edits):
            places = range(2 * len(text) + 1)
            signs = ("" if at % 2 and text[at // 2] == " " else " " for at in places)
            probed = yield from ask(list(map(partial(edited, text), places, signs)))
            best_places = sorted(places, key=[verdict.score for verdict in probed].__getitem__)
            texts = [
                edited(text, place, new)
                for place in best_places[:positions]
                for new in ["", *self.alphabet]
            ]
            verdicts = yield from ask(texts)
            if any(verdict.success for verdict in verdicts):
                return True, known.queries
            _, text = min(zip((verdict.score for verdict in verdicts), texts, strict=True))
        return False, known.queries

    def standard(
        self, row: Attackable, edits: int, budget: int | None, gradients: bool
    ) -> Asking[Ending]:
        budget = budget or QUERIES_AT_ONE_EDIT * edits**2
        space, known = charmer_space(row.example.columns, self.alphabet, edits), KnownAnswers()
        # With no filters, the store is never opened.
        candidates = Candidates(
            space, lambda: space.positions, EditKind.RESPELLING, {}, SpaceStore(Path()), ""
        )
        trial = Trial(row, candidates, self.victim, self.goal, self.seed, known)
        trial.has_gradients &= gradients
        yield from standard_round(trial, budget, len(ROUNDS) - 1, for_labels=False)
        return trial.broken, known.queries


def table(args: argparse.Namespace) -> Iterator[str]:
    victim, source = victim_of(args.model), data_set(args, "sst2-dev")
    victim.move_to(processes().device)
    task = set_task(victim, source, GoalOptions(), Selection())
    examples = task.examples.usable
    alphabet = sorted(set(chain(*(text for row in examples for text in row.columns.values()))))
    chosen = examples[args.offset : args.offset + args.rows]
    originals = ask_originals(chosen, victim, task.goal, SENTENCES_AT_ONCE)
    rows = [row for row in originals if row.correct]
    attacks = Attacks(victim, task.goal, alphabet, args.seed)
    ours = partial(attacks.standard, budget=args.query_budget)
    methods: dict[str, Callable[[Attackable, int], Asking[Ending]]] = {
        "charmer": partial(attacks.charmer, positions=args.positions),
        "gradients": partial(ours, gradients=True),
        "scores": partial(ours, gradients=False),
    }
    yield f"{len(rows)} of {len(chosen)} sentences are classified correctly, and attacked.\n"
    yield "| Attack | Edits | Broken | Mean queries | Seconds |\n" + "|---" * 5 + "|"
    for edits in args.edits:
        for name in args.attacks:
            started, tasks = time.perf_counter(), (methods[name](row, edits) for row in rows)
            endings = list(interleave(tasks, victim.answers, SENTENCES_AT_ONCE))
            broken, queries = map(sum, zip(*endings, strict=True))
            seconds = time.perf_counter() - started
            yield f"| {name} | {edits} | {broken} | {queries / len(rows):,.0f} | {seconds:.1f} |"


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--model", default=DISTILBERT)
    parser.add_argument("--rows", type=int, default=100, help="of SST-2's dev sentences")
    parser.add_argument("--offset", type=int, default=0)
    parser.add_argument("--edits", type=int, nargs="+", default=[1, 2])
    names = ["charmer", "gradients", "scores"]
    parser.add_argument("--attacks", nargs="+", choices=names, default=names)
    parser.add_argument("--positions", type=int, default=20, help="Charmer's n")
    parser.add_argument("--query-budget", type=int, help="by default 200 times the edits squared")
    parser.add_argument("--seed", type=int, default=DEFAULT_SEED)
    for line in table(parser.parse_args()):
        print(line, flush=True)


if __name__ == "__main__":
    main()
