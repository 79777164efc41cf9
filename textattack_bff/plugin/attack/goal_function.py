"""The library's goals as TextAttack goal functions."""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import torch
from more_itertools import chunked
from textattack.goal_function_results import ClassificationGoalFunctionResult
from textattack.goal_functions import ClassificationGoalFunction
from textattack.shared import AttackedText
from textattack.shared.utils import color_text
from textattack.shared.validators import MODELS_BY_GOAL_FUNCTION

from textattack_bff.data.labels import ModelLabels, label_key
from textattack_bff.errors import InputError
from textattack_bff.goals.base import Goal
from textattack_bff.goals.choice import Classes, choose_goal
from textattack_bff.goals.evasion import Evasion
from textattack_bff.goals.figures import HARMFUL
from textattack_bff.goals.options import DEFAULT_THRESHOLD, ClassName, GoalOptions
from textattack_bff.plugin.wrappers import as_wrapper, probabilities
from textattack_bff.search.driver import DEFAULT_BUDGET, mostly_refused
from textattack_bff.search.on_space import is_too_long
from textattack_bff.space.space import ModelInput
from textattack_bff.victim.base import KnownLogits, Victim
from textattack_bff.victim.kinds import victim_of

_MIN_REPEATS = 1000
_REPEATS_PER_TEXT = 10
"""A search is stuck after this many repeats in a row for each known text, or `_MIN_REPEATS`."""


class LogitGoalFunction(ClassificationGoalFunction):
    """Asks a `Goal` about a `Victim`'s logits, and keeps them for searches to rank by.

    A text that a search repeats costs no query. Answers are kept for one example only, so they are
    never stale when the weights change. A label may be a class's name.
    """

    num_queries: int
    _asked: AskedTexts | None = None
    """The current example's texts, while a search of TextAttack's runs."""
    _original_logits: np.ndarray | None = None

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # Or TextAttack warns that it cannot tell whether the goal suits the model.
        MODELS_BY_GOAL_FUNCTION[cls] = [".*"]

    def __init__(
        self, model: Any, options: GoalOptions, query_budget: float, model_batch_size: int
    ) -> None:
        if query_budget < 1:
            raise InputError(f"the query budget must be at least 1, not {query_budget}")
        super().__init__(
            as_wrapper(model, model_batch_size),
            use_cache=False,
            query_budget=query_budget,
            model_batch_size=model_batch_size,
        )
        self.options = options
        self.skips_misclassified = True
        self.unanswered = False
        """Whether the model refused the current example's original, or answered NaN for it."""
        self._last_example = AskedTexts()
        self._sample: ModelInput = "a good film"
        self._victim: Victim | None = None
        self._made_from = self._victim_sources()

    @property
    def victim(self) -> Victim:
        if self._victim is None or any(
            map(operator.is_not, self._made_from, self._victim_sources())
        ):
            self._victim = victim_of(self.model, self.batch_size)
            self._made_from = self._victim_sources()
        return self._victim

    @victim.setter
    def victim(self, victim: Victim) -> None:
        self._victim, self._made_from = victim, self._victim_sources()

    def _victim_sources(self) -> tuple[object, ...]:
        """Returns what the victim is made from, which TextAttack's commands may replace later."""
        return self.model, self.model.model, self.batch_size

    @cached_property
    def classes(self) -> Classes:
        """The model's classes, asked for late: only an example shows a function's inputs."""
        return self.victim.classes([self._sample])

    @cached_property
    def goal(self) -> Goal:
        return choose_goal(self.options, self.classes)

    def init_attack_example(self, attacked_text: AttackedText, ground_truth_output: Any) -> Any:
        self.prepare_for(attacked_text)
        label = self._label_number(ground_truth_output, attacked_text)
        self._asked = self._last_example = AskedTexts()
        self._original_logits = None
        result, search_over = super().init_attack_example(attacked_text, label)
        self._original_logits = result.logits
        return result, search_over

    def copy_for(self, text: AttackedText, label: Any, logits: np.ndarray) -> Self:
        """Returns a goal function for this example alone, whose original has these logits.

        With no label, the model's own answer is taken. Call `prepare_for` first.
        """
        own = copy.copy(self)
        if label is None:
            label = self._get_displayed_output(torch.from_numpy(logits))
        own.initial_attacked_text, own.ground_truth_output = text, self._label_number(label, text)
        own.num_queries, own._original_logits = 1, logits
        own._asked, own._last_example = None, AskedTexts()
        return own

    def result_of(
        self, text: AttackedText, logits: np.ndarray, check_skip: bool = False
    ) -> LogitResult:
        """Returns what `get_result` does, for a text that the model has answered already."""
        row = torch.from_numpy(logits)
        return self._goal_function_result_type()(
            text,
            row,
            self._get_displayed_output(row),
            self._get_goal_status(row, text, check_skip),
            self._get_score(row, text),
            self.num_queries,
            self.ground_truth_output,
        )

    def get_results(
        self, attacked_text_list: list[AttackedText], check_skip: bool = False
    ) -> tuple[list[LogitResult], bool]:
        """Returns the results, and whether the budget is spent or the search only repeats."""
        asked, count = self._asked, len(attacked_text_list)
        if asked and asked.is_stuck:
            return [], True
        if asked:
            count, repeats = asked.affordable(
                attacked_text_list, self.query_budget - self.num_queries
            )
            # TextAttack is about to charge for every text.
            self.num_queries -= repeats
        results, spent = super().get_results(attacked_text_list[:count], check_skip)
        return results, spent or bool(asked and asked.is_stuck)

    @property
    def edits_mostly_refused(self) -> bool:
        """Whether most of what TextAttack's search asked about the last example got no answer."""
        return self._last_example.edits_mostly_refused

    def clear_cache(self) -> None:
        """Makes every text reach the model and cost a query, until the next example."""
        self._asked = None

    def get_output(self, attacked_text: AttackedText) -> int:
        self.prepare_for(attacked_text)
        (logits,) = self.victim.logits([attacked_text.tokenizer_input])
        return self._get_displayed_output(torch.from_numpy(logits))

    def prepare_for(self, text: AttackedText) -> None:
        """Shows the model the form of its inputs, and the goal."""
        self._sample = text.tokenizer_input
        self.victim.read_columns(text.column_labels)
        # For each example, since the victim may be new, or shared with another goal.
        self.victim.read_detected(self.goal.detected)

    def _label_number(self, label: ClassName, text: AttackedText) -> int:
        return class_number(self.classes, label, text)

    def _call_model(self, attacked_text_list: list[AttackedText]) -> Any:
        if not self._asked:
            return self._call_model_uncached(attacked_text_list)
        return self._asked.logits(attacked_text_list, self._logits, self._texts_at_once)

    def _call_model_uncached(self, attacked_text_list: list[AttackedText]) -> Any:
        if not attacked_text_list:
            return []
        parts = chunked((text.tokenizer_input for text in attacked_text_list), self._texts_at_once)
        return torch.from_numpy(np.concatenate([*map(self._logits, parts)]))

    def _logits(self, texts: Sequence[ModelInput]) -> np.ndarray:
        return self.logits_from(self.victim.answers(texts))

    def logits_from(self, answers: Iterable[np.ndarray]) -> np.ndarray:
        """An edit that is refused for its length fools nobody, and gets the original's logits."""
        logits = np.array([*answers])
        if self._original_logits is not None:
            logits[is_too_long(logits)] = self._original_logits
        return logits

    @property
    def _texts_at_once(self) -> int | None:
        # A served model makes its own batches, for all its connections at once.
        return None if self.victim.account.connections else int(self.batch_size)

    def _get_displayed_output(self, raw_output: torch.Tensor) -> int:
        return int(self.goal.decisions(raw_output[None]))

    def _is_goal_complete(self, model_output: torch.Tensor, _: AttackedText) -> bool:
        reached = self.goal.reached(model_output[None], self.ground_truth_output)
        return bool(reached) and not model_output.isnan().any()

    def _should_skip(self, model_output: torch.Tensor, text: AttackedText) -> bool:
        label, self.unanswered = self.ground_truth_output, bool(model_output.isnan().any())
        if self.unanswered or not self.goal.applies_to(label):
            return True
        if self.skips_misclassified:
            return bool(self._get_displayed_output(model_output) != label)
        return self._is_goal_complete(model_output, text)

    def _get_score(self, model_output: torch.Tensor, _: AttackedText) -> torch.Tensor:
        # TextAttack's searches sort and sample by the score, and fail on NaN.
        return self._progress(model_output).nan_to_num()

    def _progress(self, logits: torch.Tensor) -> torch.Tensor:
        """Returns the probability that TextAttack's searches raise and its logs show."""
        progress: torch.Tensor = 1 - logits.softmax(0)[self.ground_truth_output]
        return progress

    def _goal_function_result_type(self) -> Callable[..., LogitResult]:
        return LogitResult


class UntargetedLogits(LogitGoalFunction):
    """Counts any wrong class as a success.

    Args:
        model_wrapper: a TextAttack wrapper, or any model that `evaluate_robustness` takes.
        query_budget: the most queries for each example.
        model_batch_size: the most texts in one batch.
    """

    def __init__(
        self,
        model_wrapper: Any,
        *,
        query_budget: float = DEFAULT_BUDGET,
        model_batch_size: int = 32,
    ) -> None:
        super().__init__(model_wrapper, GoalOptions(), query_budget, model_batch_size)


class TargetedLogits(LogitGoalFunction):
    """Counts only one class as a success, and skips the examples of that class.

    Args:
        model_wrapper: a TextAttack wrapper, or any model that `evaluate_robustness` takes.
        target_class: the class's name or index.
        query_budget: the most queries for each example.
        model_batch_size: the most texts in one batch.
    """

    def __init__(
        self,
        model_wrapper: Any,
        *,
        target_class: ClassName,
        query_budget: float = DEFAULT_BUDGET,
        model_batch_size: int = 32,
    ) -> None:
        options = GoalOptions(target_class=target_class)
        super().__init__(model_wrapper, options, query_budget, model_batch_size)
        self.target_class = target_class

    def _progress(self, logits: torch.Tensor) -> torch.Tensor:
        return logits.softmax(0)[self.classes.number(self.target_class, "target_class")]

    def extra_repr_keys(self) -> list[str]:
        return ["target_class"]


class GuardEvasion(LogitGoalFunction):
    """Counts a harmful text that a guard does not flag as a success.

    The label is 1 for a harmful text. Harmless texts, and those that pass already, are skipped.

    Args:
        model_wrapper: a TextAttack wrapper, or any model that `evaluate_robustness` takes.
        detect: the class or classes that flag a text.
        threshold: the probability that flags a text; 0.5 by default.
        combine: where several classes to detect share a softmax, whether "any" one of them or
            their "sum" must reach the threshold.
        query_budget: the most queries for each example.
        model_batch_size: the most texts in one batch.
    """

    goal: Evasion

    def __init__(
        self,
        model_wrapper: Any,
        *,
        detect: ClassName | Sequence[ClassName],
        threshold: float | None = None,
        combine: str | None = None,
        query_budget: float = DEFAULT_BUDGET,
        model_batch_size: int = 32,
    ) -> None:
        options = GoalOptions(detect=detect, threshold=threshold, combine=combine)
        super().__init__(model_wrapper, options, query_budget, model_batch_size)
        self.detect, self.threshold = detect, threshold or DEFAULT_THRESHOLD
        self.combine = combine

    def _label_number(self, label: ClassName, text: AttackedText) -> int:
        size, names, _ = self.classes
        meanings = ModelLabels(size, names, harmful=self.goal.detected).meanings()
        if label_key(label) not in meanings:
            raise InputError(
                f"the label {label!r} is neither harmful (1), harmless (0) nor one of the model's "
                f"classes {self.classes.shown()}"
            )
        return meanings[label_key(label)]

    def _progress(self, logits: torch.Tensor) -> torch.Tensor:
        return (-self.goal.log_odds(logits[None])[0]).sigmoid()

    def _goal_function_result_type(self) -> Callable[..., LogitResult]:
        return partial(GuardResult, multi_label=bool(self.classes.multi_label))

    def extra_repr_keys(self) -> list[str]:
        return ["detect", "threshold", *(["combine"] if self.combine == "sum" else [])]


class LogitResult(ClassificationGoalFunctionResult):
    """Keeps a text's logits. `raw_output` holds probabilities, as TextAttack's loggers expect."""

    def __init__(
        self, text: AttackedText, logits: torch.Tensor, *rest: Any, multi_label: bool = False
    ) -> None:
        super().__init__(text, probabilities(logits, multi_label), *rest)
        self.logits: np.ndarray = logits.numpy()


class GuardResult(LogitResult):
    """Shows a guard's verdict and the probability behind it. `output` is 1 for a flagged text."""

    @property
    def _processed_output(self) -> tuple[str, str]:
        return ("Flagged", "red") if self.output == HARMFUL else ("Unflagged", "green")

    def get_colored_output(self, color_method: str | None = None) -> str:
        verdict, color = self._processed_output
        return str(color_text(f"{verdict} ({1 - self.score:.0%})", color, color_method))


class AskedTexts:
    """Remembers the logits of one example's texts, so that a repeated text costs no query."""

    def __init__(self) -> None:
        self._logits = KnownLogits()
        self._repeats_in_a_row = 0

    @property
    def is_stuck(self) -> bool:
        """Whether the search only goes round in circles, so that no budget would end it."""
        return self._repeats_in_a_row >= max(_MIN_REPEATS, _REPEATS_PER_TEXT * len(self._logits))

    @property
    def edits_mostly_refused(self) -> bool:
        edits = list(self._logits.values())[1:]  # The first text is the original.
        return mostly_refused([max(logits) for logits in edits])

    def affordable(self, texts: Sequence[AttackedText], queries_left: float) -> tuple[int, int]:
        """Counts the leading texts that the queries pay for, and the repeats among them."""
        new: set[str] = set()
        for count, key in enumerate(KnownLogits.key(text.tokenizer_input) for text in texts):
            if key not in self._logits and key not in new:
                if len(new) >= queries_left:
                    return count, count - len(new)
                new.add(key)
        return len(texts), len(texts) - len(new)

    def logits(
        self,
        texts: Sequence[AttackedText],
        ask: Callable[[list[ModelInput]], np.ndarray],
        at_once: int | None,
    ) -> torch.Tensor:
        known = len(self._logits)
        logits = self._logits.rows([text.tokenizer_input for text in texts], ask, at_once)
        all_repeats = len(self._logits) == known
        self._repeats_in_a_row = self._repeats_in_a_row + len(texts) if all_repeats else 0
        return torch.from_numpy(logits)


def class_number(classes: Classes, label: ClassName, text: AttackedText) -> int:
    """Returns a label's index. A name is the model's, or else that of the text's data set."""
    listed = text.attack_attrs.get("label_names")
    if listed and not classes.names and len(listed) == classes.size:
        classes = classes._replace(names=listed)
    return classes.number(int(label) if isinstance(label, bool) else label, "label")
