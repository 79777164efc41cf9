"""An untargeted goal that queries the model efficiently and keeps its logits."""

from typing import Any

import numpy as np
import torch
from textattack.goal_function_results import ClassificationGoalFunctionResult
from textattack.goal_functions import UntargetedClassification
from textattack.shared import AttackedText
from textattack.shared.validators import MODELS_BY_GOAL_FUNCTION

from textattack_bff.errors import InputError
from textattack_bff.plugin.victims import victim_of
from textattack_bff.search.driver import DEFAULT_BUDGET
from textattack_bff.victim.base import Victim


class LogitResult(ClassificationGoalFunctionResult):
    """`raw_output` holds probabilities, as TextAttack's loggers expect."""

    def __init__(self, attacked_text: AttackedText, logits: torch.Tensor, *rest: Any) -> None:
        super().__init__(attacked_text, logits.softmax(0), *rest)
        self.logits: np.ndarray = logits.numpy()


class UntargetedLogits(UntargetedClassification):
    """`UntargetedClassification` with dynamic padding, and logits for searches to rank by.

    It caches nothing, so it is never stale when the weights change.
    """

    def __init__(
        self,
        model_wrapper: Any,
        *,
        query_budget: float = DEFAULT_BUDGET,
        model_batch_size: int = 32,
    ) -> None:
        if query_budget < 1:
            raise InputError(f"the query budget must be at least 1, not {query_budget}")
        super().__init__(
            model_wrapper,
            use_cache=False,
            query_budget=query_budget,
            model_batch_size=model_batch_size,
        )
        self._victim: tuple[tuple[Any, ...], Victim] | None = None

    @property
    def victim(self) -> Victim:
        # TextAttack's command line and trainer assign to these after construction.
        settings = self.model, self.model.model, self.batch_size
        if self._victim is None or any(
            old is not new for old, new in zip(self._victim[0], settings, strict=True)
        ):
            self._victim = settings, victim_of(self.model, self.batch_size)
        return self._victim[1]

    def _call_model_uncached(self, attacked_text_list: list[AttackedText]) -> Any:
        if not attacked_text_list:
            return []
        logits = self.victim.logits([text.tokenizer_input for text in attacked_text_list])
        if self.__dict__.get("ground_truth_output", 0) not in range(logits.shape[1]):
            raise InputError(
                f"the label {self.ground_truth_output!r} is not one of the model's classes, "
                f"0 to {logits.shape[1] - 1}"
            )
        return torch.from_numpy(logits)

    def _get_score(self, model_output: torch.Tensor, _: AttackedText) -> torch.Tensor:
        score: torch.Tensor = 1 - model_output.softmax(0)[self.ground_truth_output]
        return score

    def _goal_function_result_type(self) -> type:
        return LogitResult


# Or TextAttack warns that it cannot tell whether our goal suits the model.
MODELS_BY_GOAL_FUNCTION[UntargetedLogits] = MODELS_BY_GOAL_FUNCTION[UntargetedClassification]
