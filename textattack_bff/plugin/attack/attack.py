"""An `Attack` that checks its results, and says why each one ended."""

from collections import OrderedDict
from functools import cached_property
from typing import Any

import numpy as np
import torch
from textattack import Attack
from textattack.goal_functions import ClassificationGoalFunction
from textattack.shared import AttackedText

from textattack_bff.devices import default_device
from textattack_bff.goals.untargeted import Untargeted
from textattack_bff.plugin.attack.goal_function import LogitGoalFunction, class_number
from textattack_bff.plugin.attack.goals import victim_behind
from textattack_bff.plugin.attack.graph import TransformationGraph
from textattack_bff.plugin.attack.oracle import GoalFunctionOracle
from textattack_bff.plugin.attack.transformation import WordSwapStrict
from textattack_bff.plugin.logs.results import (
    ExplainedResult,
    FailedAttackResult,
    SkippedAttackResult,
    SuccessfulAttackResult,
    explained_result,
)
from textattack_bff.runs.untested import cause_of
from textattack_bff.search.second_opinion import SecondOpinions
from textattack_bff.space.space import ROOT, Node
from textattack_bff.victim.base import Victim

_ADVERSARIAL: Node = ((0, ""),)
"""Stands for the result of a search that has no nodes, as `ROOT` does for the original."""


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
        text = AttackedText(example) if isinstance(example, str | OrderedDict) else example
        self._aim_space(text)
        result = explained_result(super().attack(text, self._label(text, ground_truth_output)))
        goal = self.goal_function
        if isinstance(goal, LogitGoalFunction) and goal.unanswered:
            result.original_result.stop_reason = "no_answer"
            return SkippedAttackResult(result.original_result)
        # Our searches give a reason, and have asked again. TextAttack's do neither.
        if isinstance(result, SuccessfulAttackResult) and result.stop_reason is None:
            result = self._confirmed(result)
        if isinstance(result, FailedAttackResult):
            self._explain_failure(result)
        return result

    def cuda_(self) -> None:
        # `Attacker` calls this wherever there is a GPU, even if the user chose the CPU.
        if default_device().type == "cuda":
            super().cuda_()

    @cached_property
    def _victim(self) -> Victim:
        return victim_behind(self.goal_function)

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
        goal = self.goal_function
        if label is None:
            return goal.get_output(text)
        if isinstance(label, np.generic | np.ndarray | torch.Tensor):
            label = label.item()
        is_stock = not isinstance(goal, LogitGoalFunction)
        if isinstance(label, str) and is_stock and isinstance(goal, ClassificationGoalFunction):
            return class_number(self._victim.classes([text.tokenizer_input]), label, text)
        return int(label) if isinstance(label, bool) else label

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

    def _explain_failure(self, result: ExplainedResult) -> None:
        closest, goal = result.perturbed_result, self.goal_function
        if isinstance(goal, LogitGoalFunction) and goal.edits_mostly_refused:
            closest.stop_reason = "refused"
        if result.stop_reason == "refused":
            result.untested_cause = "refused"
        if result.stop_reason is None:
            spent = result.num_queries >= goal.query_budget
            asked = result.num_queries > 1
            closest.stop_reason = "budget" if spent else "finished" if asked else "untested"
        if isinstance(self.transformation, WordSwapStrict):
            candidates = self.transformation.candidates_of(result.original_result.attacked_text)
            parts = map(self._victim.reading.visible, candidates.growing_parts())
            if not any(part.size(at_most=2) > 1 for part in parts):
                closest.stop_reason, result.untested_cause = "untested", cause_of(candidates.whole)
