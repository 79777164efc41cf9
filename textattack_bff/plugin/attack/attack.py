"""An `Attack` that checks its results, says why each one ended, and takes many examples at once."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import filterfalse, groupby
from typing import Any, NamedTuple

import numpy as np
import torch
from more_itertools import chunked, spy
from textattack import Attack
from textattack.goal_function_results import GoalFunctionResultStatus
from textattack.goal_functions import ClassificationGoalFunction, GoalFunction
from textattack.shared import AttackedText

from textattack_bff.devices import default_device
from textattack_bff.goals.untargeted import Untargeted
from textattack_bff.plugin.attack.goal_function import (
    LogitGoalFunction,
    LogitResult,
    class_number,
)
from textattack_bff.plugin.attack.goals import is_ours, victim_behind
from textattack_bff.plugin.attack.graph import TransformationGraph
from textattack_bff.plugin.attack.oracle import GoalFunctionOracle
from textattack_bff.plugin.attack.search_methods import SEARCH_METHODS, runs_on_stored_space
from textattack_bff.plugin.attack.texts import columns_of
from textattack_bff.plugin.attack.transformation import WordSwapStrict
from textattack_bff.plugin.logs.results import (
    ExplainedResult,
    FailedAttackResult,
    SkippedAttackResult,
    SuccessfulAttackResult,
    explained_result,
)
from textattack_bff.runs.scheduler import searches_at_once
from textattack_bff.runs.untested import cause_of
from textattack_bff.search.graph import AloneQuery, Asking
from textattack_bff.search.interleave import interleave
from textattack_bff.search.on_space import rounding_margin
from textattack_bff.search.second_opinion import SecondOpinions
from textattack_bff.space.candidates import Candidates, in_batches, judge_wholly
from textattack_bff.space.options import CUSTOM
from textattack_bff.space.space import ROOT, Node
from textattack_bff.victim.base import Victim
from textattack_bff.victim.functions.black_box import BlackBoxVictim
from textattack_bff.victim.shield.defended import Defended

_ADVERSARIAL: Node = ((0, ""),)
"""Stands for the result of a search that has no nodes, as `ROOT` does for the original."""
_SAMPLE_SIZE = 16
"""The length of so many first texts decides how many examples are attacked at once."""

_Row = tuple[AttackedText, Any]
"""An example and its label."""


class _Started(NamedTuple):
    """Holds an example whose original the model has answered."""

    goal_function: LogitGoalFunction
    """It serves this example alone."""
    original: LogitResult
    candidates: Candidates | None
    """They are None if the example is skipped."""


class WordSwapAttack(Attack):
    """An `Attack` whose results can always be logged, and have a `stop_reason`.

    It takes the arguments of TextAttack's `Attack`: a goal function, constraints, a transformation
    and a search method.
    """

    def attack(self, example: Any, ground_truth_output: Any = None) -> ExplainedResult:
        """Attacks one example, and confirms a success by asking the model again.

        Args:
            example: a string, an `OrderedDict` of columns, or an `AttackedText`.
            ground_truth_output: its label, as an index, a class's name, a boolean or a NumPy
                value. By default it is the model's own answer.
        """
        text, goal = attacked_text(example), self.goal_function
        self._aim_space(text)
        result = explained_result(super().attack(text, self._label(text, ground_truth_output)))
        if isinstance(goal, LogitGoalFunction) and goal.unanswered:
            return _unanswered(result.original_result)
        # Our searches give a reason, and have asked again. TextAttack's do neither.
        if isinstance(result, SuccessfulAttackResult) and result.stop_reason is None:
            result = self._confirmed(result)
        if isinstance(result, FailedAttackResult):
            swaps = self.transformation
            candidates = swaps.candidates_of(text) if isinstance(swaps, WordSwapStrict) else None
            self._explain_failure(result, goal, candidates)
        return result

    def attack_all(self, examples: Iterable[tuple[Any, Any]]) -> Iterator[ExplainedResult]:
        """Yields what `attack` returns for each example, in order.

        Where the goal, the search and the space are all ours and there is no constraint, many
        examples share the batches of a Hugging Face or served model, which is much faster.

        Args:
            examples: pairs of an example and its label, as `attack` takes them, such as a
                TextAttack `Dataset`.
        """
        names = getattr(examples, "label_names", None)
        rows = ((attacked_text(example, names), label) for example, label in examples)
        if not self._can_share_batches():
            yield from (self.attack(text, label) for text, label in rows)
            return
        # The model and the space are told the columns' names once for all examples in flight.
        for _, alike in groupby(rows, lambda row: row[0].column_labels):
            yield from self._side_by_side(alike)

    def cuda_(self) -> None:
        # `Attacker` calls this wherever there is a GPU, even if the user chose the CPU.
        if default_device().type == "cuda":
            super().cuda_()

    @cached_property
    def _victim(self) -> Victim:
        return victim_behind(self.goal_function)

    def _can_share_batches(self) -> bool:
        """Tells whether no result can depend on the order in which the examples ask."""
        if not (
            type(self) is WordSwapAttack
            and is_ours(self.goal_function)
            and type(self.search_method) in SEARCH_METHODS.values()
            and runs_on_stored_space(self)
            and self.transformation.options.name != CUSTOM
        ):
            return False
        victim = self.goal_function.victim
        bare = victim.inner if isinstance(victim, Defended) else victim
        # A user's function may draw from the global generators, which are seeded for each example.
        is_function = isinstance(bare, BlackBoxVictim) and not victim.account.connections
        # A cap should go to finished examples, and not to many unfinished ones.
        return not is_function and victim.account.meter.limit is None

    def _side_by_side(self, rows: Iterator[_Row]) -> Iterator[ExplainedResult]:
        sample, rows = spy(rows, _SAMPLE_SIZE)
        self.goal_function.prepare_for(sample[0][0])
        self._aim_space(sample[0][0])
        self.search_method.check_model()
        victim = self.goal_function.victim
        size = searches_at_once(
            (columns_of(text) for text, _ in sample), victim.account.connections
        )

        def numbered(number: int, example: _Started) -> Asking[tuple[int, ExplainedResult]]:
            return number, (yield from self._attacking(example))

        examples = self._with_judged_spaces(self._started(rows, size))
        tasks = (numbered(number, example) for number, example in enumerate(examples))
        waiting, due = {}, 0
        # A step only just fills the batches, since results wait for the oldest example to end.
        for number, result in interleave(tasks, victim.answers, size, lambda: size):
            waiting[number] = result
            while due in waiting:
                yield waiting.pop(due)
                due += 1

    def _started(self, rows: Iterable[_Row], size: int) -> Iterator[_Started]:
        """Asks the model about the originals, `size` at once."""
        victim = self.goal_function.victim
        rounding = rounding_margin(victim)
        for chunk in chunked(rows, size):
            answers = np.array([*victim.answers([text.tokenizer_input for text, _ in chunk])])
            for (text, label), logits in zip(chunk, answers, strict=True):
                goal_for = partial(self.goal_function.copy_for, text, _plain_value(label))
                goal = goal_for(logits)
                if abs(goal.goal.margins(logits[None], goal.ground_truth_output)[0]) <= rounding:
                    (logits,) = victim.answers([AloneQuery(text.tokenizer_input)])
                    goal = goal_for(logits)
                original = goal.result_of(text, logits, check_skip=True)
                is_skipped = original.goal_status == GoalFunctionResultStatus.SKIPPED
                candidates = None if is_skipped else self.transformation.candidates_of(text)
                yield _Started(goal, original, candidates)

    def _with_judged_spaces(self, examples: Iterable[_Started]) -> Iterator[_Started]:
        """Lets the filters judge the swaps of several examples together."""

        def to_judge(batch: Iterable[_Started]) -> list[Candidates]:
            attacked = filter(None, (example.candidates for example in batch))
            return list(filterfalse(self.search_method.judges_on_demand, attacked))

        def cost(example: _Started) -> int:
            return sum(candidates.cost for candidates in to_judge([example]))

        for batch in in_batches(examples, cost):
            judge_wholly(to_judge(batch))
            yield from batch

    def _attacking(self, example: _Started) -> Asking[ExplainedResult]:
        goal, original, candidates = example
        if candidates is None:
            return _unanswered(original) if goal.unanswered else SkippedAttackResult(original)
        closest = yield from self.search_method.searching(original, goal, candidates)
        closest.num_queries = goal.num_queries
        if closest.goal_status == GoalFunctionResultStatus.SUCCEEDED:
            return SuccessfulAttackResult(original, closest)
        result = FailedAttackResult(original, closest)
        self._explain_failure(result, goal, candidates)
        return result

    def _aim_space(self, text: AttackedText) -> None:
        swaps, goal_function = self.transformation, self.goal_function
        if not (isinstance(swaps, WordSwapStrict) and swaps.options.needs_target):
            return
        if isinstance(goal_function, LogitGoalFunction):
            goal_function.prepare_for(text)
            swaps.aim_at(goal_function.victim, goal_function.goal, text.column_labels)
        else:
            swaps.aim_at(self._victim, Untargeted(), text.column_labels)

    def _label(self, text: AttackedText, label: Any) -> Any:
        goal, label = self.goal_function, _plain_value(label)
        if label is None:
            return goal.get_output(text)
        is_stock = not isinstance(goal, LogitGoalFunction)
        if isinstance(label, str) and is_stock and isinstance(goal, ClassificationGoalFunction):
            return class_number(self._victim.classes([text.tokenizer_input]), label, text)
        return label

    def _confirmed(self, result: ExplainedResult) -> ExplainedResult:
        """Returns the success if it holds when the model is asked again, and else a failure."""
        original, perturbed = result.original_result, result.perturbed_result
        graph = TransformationGraph(self, original.attacked_text)
        texts = {ROOT: original.attacked_text, _ADVERSARIAL: perturbed.attacked_text}
        oracle = GoalFunctionOracle(
            self.goal_function, original, graph, texts.__getitem__, self._victim
        )
        opinions = SecondOpinions(oracle, oracle.root)
        if oracle.run(opinions.about(_ADVERSARIAL, oracle.verdict(perturbed))).holds:
            perturbed.stop_reason = "success"
            return result
        original.stop_reason, original.num_queries = "unsteady", perturbed.num_queries
        return FailedAttackResult(original)

    def _explain_failure(
        self, result: ExplainedResult, goal: GoalFunction, candidates: Candidates | None
    ) -> None:
        closest = result.perturbed_result
        if isinstance(goal, LogitGoalFunction) and goal.edits_mostly_refused:
            closest.stop_reason = "refused"
        if result.stop_reason == "refused":
            result.untested_cause = "refused"
        if result.stop_reason is None:
            spent = result.num_queries >= goal.query_budget
            asked = result.num_queries > 1
            closest.stop_reason = "budget" if spent else "finished" if asked else "untested"
        if candidates is not None:
            parts = map(self._victim.reading.visible, candidates.growing_parts())
            if not any(part.size(at_most=2) > 1 for part in parts):
                closest.stop_reason, result.untested_cause = "untested", cause_of(candidates.whole)


def attacked_text(example: Any, label_names: Sequence[str] | None = None) -> AttackedText:
    text = AttackedText(example) if isinstance(example, str | OrderedDict) else example
    if label_names is not None:
        text.attack_attrs["label_names"] = label_names
    return text


def _plain_value(label: Any) -> Any:
    if isinstance(label, np.generic | np.ndarray | torch.Tensor):
        label = label.item()
    return int(label) if isinstance(label, bool) else label


def _unanswered(original: LogitResult) -> SkippedAttackResult:
    original.stop_reason = "no_answer"
    return SkippedAttackResult(original)
