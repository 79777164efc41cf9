"""Attacks a single text, and shows the words that changed."""

import html
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

from textattack_bff.data.selection import Selection
from textattack_bff.data.sources import load_source
from textattack_bff.errors import InputError
from textattack_bff.evaluation.plan import make_plan
from textattack_bff.evaluation.records import UNUSABLE, text_pieces
from textattack_bff.evaluation.settings import AttackKeywords, Settings, goal_and_space
from textattack_bff.evaluation.untested import CAUSES
from textattack_bff.runs.task import NO_ANSWER
from textattack_bff.search.driver import DEFAULT_BUDGET, DEFAULT_SEED
from textattack_bff.space.space import model_input
from textattack_bff.terminal import printable

Text = str | tuple[str, ...]

_MEANINGS = {
    "misclassified": "the model is wrong on the original",
    "proven": "no text in the space changes the answer",
    "unbroken": "no attack changed the answer, but some texts are untried",
    "skipped": "the goal leaves such a text alone",
}


@dataclass(frozen=True, repr=False)
class TextResult:
    status: str
    """As in a robustness run."""
    columns: dict[str, str]
    prediction: str
    adversarial: Text | None
    """The text that fools the model; for a pair, a tuple of both."""
    adversarial_prediction: str | None
    swaps: list[dict[str, Any]]
    """Each with `column`, `start`, `end`, `word` and `replacement`."""
    queries: int
    untested_because: str | None

    def __repr__(self) -> str:
        texts = self._marked(printable, "[{} → {}]")
        return "\n".join([printable(self._verdict()), *texts])

    def _repr_html_(self) -> str:
        texts = self._marked(html.escape, "<del>{}</del> <ins><b>{}</b></ins>")
        # The classes keep Jupyter from typesetting what stands between two dollar signs.
        opening = '<p class="tex2jax_ignore mathjax_ignore" style="white-space: pre-wrap">'
        return "".join(f"{opening}{each}</p>" for each in [html.escape(self._verdict()), *texts])

    def _verdict(self) -> str:
        if self.status == "broken":
            return f"broken: {self.prediction} → {self.adversarial_prediction}"
        meaning = CAUSES[self.untested_because] if self.untested_because else _MEANINGS[self.status]
        return f"{self.status} ({self.prediction}): {meaning}"

    def _marked(self, escape: Callable[[str], str], swap: str) -> list[str]:
        return [
            "".join(
                escape(piece) if new is None else swap.format(escape(piece), escape(new))
                for piece, new in text_pieces(text, column, self.swaps)
            )
            for column, text in self.columns.items()
        ]


def attack_text(
    model: Any,
    text: Text | Mapping[str, str],
    label: str | int | None = None,
    *,
    attacks: str | Sequence[str] = "standard",
    query_budget: int = DEFAULT_BUDGET,
    random_seed: int = DEFAULT_SEED,
    label_names: str | Sequence[str] | None = None,
    **keywords: Unpack[AttackKeywords],
) -> TextResult:
    """Look for a small edit that changes a model's answer on one text, or on one pair.

    With no `label`, the model's own answer is taken as the right one. The model and the keywords
    are those of `evaluate_robustness`.
    """
    own = list(inspect.signature(attack_text).parameters)
    goal, space = goal_and_space({"no_labels": label is None, **keywords}, own)
    if isinstance(text, list):
        raise InputError(
            "attack_text takes one text, or a tuple for a pair; use evaluate_robustness"
        )
    plan = make_plan(attacks, query_budget, random_seed, compare=False)
    source = load_source([(text, label)], labelled=not goal.no_labels)
    ensemble, task = Settings(plan, goal, space, Selection(), label_names).prepare(model, source)
    ((record, _),) = ensemble.final_entries(task.examples.usable)
    if record["status"] == UNUSABLE:
        raise InputError(f"the text {NO_ANSWER}")
    broken = record["status"] == "broken"
    return TextResult(
        status=record["status"],
        columns=record["columns"],
        prediction=task.label_names[record["prediction"]],
        adversarial=model_input(record["adversarial"]) if broken else None,
        adversarial_prediction=task.label_names[record["adversarial_prediction"]]
        if broken
        else None,
        swaps=record["swaps"],
        queries=record["model_queries"],
        untested_because=record["untested_because"],
    )
