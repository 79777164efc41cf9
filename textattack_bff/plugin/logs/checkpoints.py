"""Checkpoints of `textattack attack`.

TextAttack's own fail unless exactly `num_examples` rows are attacked, and hold none of our flags.
"""

import logging
import pickle
import re
import traceback
from argparse import Namespace
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from textattack import Attack, AttackArgs, Attacker
from textattack.datasets import Dataset
from textattack.shared import AttackCheckpoint, AttackedText

from textattack_bff.errors import InputError, explained
from textattack_bff.files import replacing, writing
from textattack_bff.migrations.attack_checkpoint import load_checkpoint, upgrade_space
from textattack_bff.plugin.attack.attack import WordSwapAttack, attacked_text
from textattack_bff.plugin.attack.transformation import WordSwapStrict
from textattack_bff.plugin.logs.log import AttackLog
from textattack_bff.plugin.logs.results import ExplainedResult
from textattack_bff.runs.identity import Identity, require_same_run, run_identity
from textattack_bff.victim.base import Victim
from textattack_bff.victim.meter import QUERY_LIMIT, Halt

logger = logging.getLogger(__name__)

_SUFFIX = ".ta.chkpt"
_ASKED_AGAIN = 32
"""So many results, spread over a checkpoint, must come out the same for the run to go on."""
_NOT_COMPARED = re.compile(r" at 0x\w+|, (max_input_length|padding_from)=None")
"""Addresses in memory change, and the checkpoints of 0.2.0 lack these two settings."""


class Origin(NamedTuple):
    """Holds the flags that a run was started with, and the identity that they led to."""

    command: Namespace
    identity: Identity


class Checkpoint(AttackCheckpoint):
    """Adds the run's origin to TextAttack's results and list of remaining rows."""

    def __init__(self, origin: Origin, *stock_arguments: Any) -> None:
        super().__init__(*stock_arguments)
        self.origin = origin

    @property
    def num_remaining_attacks(self) -> int:
        return len(self.worklist)

    def save(self, quiet: bool = False) -> None:
        folder = Path(self.attack_args.checkpoint_dir)
        with replacing(folder / f"{int(self.time * 1000)}{_SUFFIX}") as file:
            pickle.dump(self, file)

    def check_same_run(self, identity: Identity, attack: Attack) -> None:
        """Refuses to go on with another model, attack or data set."""
        if isinstance(attack.transformation, WordSwapStrict):
            results = self.attack_log_manager.results
            finished_texts = (result.original_result.attacked_text.text for result in results)
            upgrade_space(self.origin.identity, attack.transformation.builder, finished_texts)
        subject, advice = "cannot resume: the checkpoint's run", "start a new run"
        require_same_run(self.origin.identity, identity, subject, advice)
        if not self._same_answers(attack):
            raise InputError(f"{subject} differs in the model's answers; {advice}")

    def _same_answers(self, attack: Attack) -> bool:
        """Asks again about some results, the only way to tell whether a black box has changed."""
        results = self.attack_log_manager.results
        unreliable = "no_answer", "unsteady"
        steady = [result for result in results if result.stop_reason not in unreliable]
        return all(
            attack.goal_function.get_output(answer.attacked_text) == answer.output
            for result in steady[:: 1 + len(steady) // _ASKED_AGAIN]
            for answer in (result.original_result, result.perturbed_result)
        )


def checkpoint_identity(attack: Attack, dataset: Dataset, victim: Victim) -> Identity:
    """Returns what a run must have in common with the checkpoint that it goes on from."""
    rows = (dataset[index] for index in range(len(dataset)))
    swaps = attack.transformation
    return {
        **run_identity(victim, rows=rows, stored_as={"model": "weights", "data_set": "data"}),
        # This names the goal and the space's limits too.
        "attack": _NOT_COMPARED.sub("", repr(attack)),
        "space": swaps.builder.fingerprint if isinstance(swaps, WordSwapStrict) else None,
    }


def read_checkpoint(path: Path) -> AttackCheckpoint:
    """Reads a checkpoint, ours or TextAttack's. The name `latest` means its folder's newest."""
    with explained(f"cannot read the checkpoint {path}"):
        if path.name.lower() == "latest":
            files = [file for file in path.parent.iterdir() if file.name.endswith(_SUFFIX)]
            if not files:
                raise ValueError("its folder holds none")
            path = max(files, key=lambda file: int(file.name.removesuffix(_SUFFIX)))
        with suppress(pickle.UnpicklingError, EOFError, ImportError):
            if isinstance(checkpoint := load_checkpoint(path), AttackCheckpoint):
                return checkpoint
        raise ValueError("it is cut off, or is no checkpoint")


class CheckpointingAttacker(Attacker):
    """Saves a `Checkpoint` after every `interval` results, and lets our attack work ahead."""

    attack: Attack

    def __init__(
        self,
        attack: Attack,
        dataset: Dataset,
        args: AttackArgs,
        log: AttackLog,
        origin: Origin,
        interval: int | None,
    ) -> None:
        super().__init__(attack, dataset, args)
        self.attack_log_manager = log
        self._origin, self._interval = origin, interval
        self._worklists: tuple[deque[int], deque[int]] = deque(), deque()
        self._next_row: list[int] = []
        if interval:
            with writing(Path(args.checkpoint_dir)):
                Path(args.checkpoint_dir).mkdir(parents=True, exist_ok=True)

    def run(self, checkpoint: Checkpoint | None = None) -> None:
        log = self.attack_log_manager
        if checkpoint:
            self._checkpoint = checkpoint
            self._worklists = checkpoint.worklist, checkpoint.worklist_candidates
            self._note_next_row()
            for result in checkpoint.attack_log_manager.results:
                log.log_result(result)
        log.after_result = self._save_when_due
        try:
            self.attack_dataset()
        except Halt as halt:
            traceback.clear_frames(halt.__traceback__)
            self._end_early(halt)
            return
        except (InputError, KeyboardInterrupt) as error:
            # Closes TextAttack's progress bar, so that the message gets the last line to itself.
            traceback.clear_frames(error.__traceback__)
            raise
        if self._worklists[0]:
            raise InputError("a worker failed with the error above, so the run is incomplete")

    def _attack(self) -> None:
        if isinstance(self.attack, WordSwapAttack):
            # TextAttack's loop asks for one row's result at a time, in the order of its list.
            results = self._results_of(self.attack)
            self.attack = copy(self.attack)
            vars(self.attack)["attack"] = lambda *_: next(results)
        super()._attack()

    def _results_of(self, attack: WordSwapAttack) -> Iterator[ExplainedResult]:
        """Attacks only the listed rows, since it is their results that decide on further ones."""
        while rows := [*self._next_row, *self._worklists[0]]:
            yield from attack.attack_all(map(self._example, rows))

    def _example(self, row: int) -> tuple[AttackedText, Any]:
        columns, label = self.dataset[row]
        return attacked_text(columns, self.dataset.label_names), label

    def _get_worklist(self, *arguments: Any) -> tuple[deque[int], deque[int]]:
        # TextAttack goes on changing these very lists.
        worklist, candidates = super()._get_worklist(*arguments)
        self._worklists = worklist, candidates
        self._note_next_row()
        return self._worklists

    def _note_next_row(self) -> None:
        """Remembers the next row, since TextAttack takes it off the list before attacking it."""
        self._next_row = list(islice(self._worklists[0], 1))

    def _end_early(self, halt: Halt) -> None:
        """Writes what is known, and leaves the unfinished row for a resumed run."""
        log = self.attack_log_manager
        if not log.results:
            raise halt
        if self._interval:
            self._worklists[0].extendleft(self._next_row)
            self._save()
        if self.attack_args.disable_stdout and not self.attack_args.silent:
            log.enable_stdout()
        log.stopped_by = halt.cause
        log.log_summary()
        log.flush()
        if halt.cause != QUERY_LIMIT:
            raise halt
        logger.warning("Stopped after %d examples: %s.", len(log.results), halt)

    def _save_when_due(self) -> None:
        self._note_next_row()
        if self._interval and len(self.attack_log_manager.results) % self._interval == 0:
            self._save()

    def _save(self) -> None:
        Checkpoint(self._origin, self.attack_args, self.attack_log_manager, *self._worklists).save()
