"""Takes a run's examples through their rounds, and writes each result to the folder as it ends."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, takewhile
from operator import countOf

from textattack_bff.data.examples import Example
from textattack_bff.digests import digest
from textattack_bff.evaluation.ensemble import Ensemble
from textattack_bff.evaluation.pace import Pace
from textattack_bff.evaluation.progress_bar import RoundBar
from textattack_bff.evaluation.records import STARTED, Entry
from textattack_bff.evaluation.run_folder import RunFolder, Standing
from textattack_bff.evaluation.stopping import Stopped, Stopper
from textattack_bff.runs.processes import gathered, own_share, processes, refusing_together
from textattack_bff.search.interleave import interleave
from textattack_bff.victim.batching import searches_at_once


def in_random_order(examples: Sequence[Example], seed: int) -> list[Example]:
    """So that the first ones are a fair sample, even of a sorted file."""
    return sorted(examples, key=lambda example: digest([seed, example.id]))


@dataclass
class Rounds:
    ensemble: Ensemble
    examples: Sequence[Example]
    """In random order."""
    folder: RunFolder
    stopper: Stopper

    @cached_property
    def _selection(self) -> str:
        return digest([example.id for example in self.examples])[:16]

    @cached_property
    def _pace(self) -> Pace:
        return Pace(self.ensemble.victim)

    def run(self) -> None:
        """Until every example is done or the stopper has a cause."""
        for number in range(len(self.ensemble.rounds)):
            with refusing_together():
                standings = self.folder.standings()
            with refusing_together():
                try:
                    self._run_round(number, standings)
                except (Stopped, KeyboardInterrupt):
                    self.stopper.cause = self.stopper.cause or "Ctrl-C"
                    self._keep_work_in_flight()
            self.stopper.cause = next(filter(None, gathered([self.stopper.cause])), None)
            if self.stopper.cause:
                return

    def is_complete(self, standings: dict[int, Standing]) -> bool:
        return all(self._next_round(standings.get(each.id)) is None for each in self.examples)

    def counted(self, standings: dict[int, Standing]) -> list[Standing]:
        """The examples whose statuses make the figures, by id.

        Easy examples end sooner. So of a first round that was cut short, only those count that
        come before the first unfinished one.
        """
        done = {id_ for id_, standing in standings.items() if standing.status != STARTED}
        earlier = {id_ for id_ in done if standings[id_].selection != self._selection}
        leading = takewhile(done.__contains__, (example.id for example in self.examples))
        return [standings[id_] for id_ in sorted({*earlier, *leading})]

    def _next_round(self, standing: Standing | None) -> int | None:
        plan = self.ensemble.plan
        if standing is None or standing.status == STARTED:
            return 0
        open_statuses = ("unbroken", "broken", "proven") if plan.compare else ("unbroken",)
        if standing.effort != plan.effort and standing.status in open_statuses:
            return 0
        return standing.next_round

    def _run_round(self, number: int, standings: dict[int, Standing]) -> None:
        due = [each for each in self.examples if self._next_round(standings.get(each.id)) == number]
        if number:
            due.sort(key=lambda example: standings[example.id].nearness)
        own = own_share(due)
        if not own:
            return
        ensemble, pace = self.ensemble, self._pace
        width = searches_at_once(example.columns for example in own)
        known = self.folder.entries(standings[each.id] for each in own if each.id in standings)
        new = ensemble.first_entries((each for each in own if each.id not in standings), width)
        tasks = ensemble.tasks(chain(self._reopened(known, number), self._marked(new)), number)
        bar = RoundBar(ensemble.rounds, number, len(own), standings, pace, ensemble.goal)
        with closing(bar):
            for entry in interleave(tasks, pace.answers, width, pace.quota, self.stopper.check):
                self.folder.append(entry, processes().process_index)
                in_flight = (each.record["status"] for each, _ in ensemble.in_flight.values())
                bar.update(entry, countOf(in_flight, STARTED))

    def _reopened(self, entries: Iterator[Entry], number: int) -> Iterator[Entry]:
        for entry in entries:
            entry.progress.effort, entry.progress.next_round = self.ensemble.plan.effort, number
            yield entry

    def _marked(self, entries: Iterator[Entry]) -> Iterator[Entry]:
        for entry in entries:
            entry.progress.selection = self._selection
            yield entry

    def _keep_work_in_flight(self) -> None:
        for entry, candidates in self.ensemble.in_flight.values():
            candidates.save()
            entry.record["model_queries"] = entry.progress.known.queries + entry.progress.repeats
            self.folder.append(entry, processes().process_index)
        self.ensemble.in_flight.clear()
