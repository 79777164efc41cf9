"""A zero-shot pipeline: an entailment model that is asked about one hypothesis for each class."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from more_itertools import chunked

from textattack_bff.digests import digest
from textattack_bff.errors import InputError, option
from textattack_bff.search.graph import GradientQuery
from textattack_bff.space.space import ModelInput, Space
from textattack_bff.victim.base import Victim, VictimOptions
from textattack_bff.victim.foreign import is_a, is_stock, is_transformer
from textattack_bff.victim.functions.black_box import BlackBoxVictim
from textattack_bff.victim.huggingface.classifier import TransformerVictim
from textattack_bff.victim.huggingface.loading.pipelines import PIPELINE_STEPS
from textattack_bff.victim.parts import Gradients, Reading

_ZERO_SHOT = "transformers.pipelines.zero_shot_classification.ZeroShotClassificationPipeline"
_DEFAULT_TEMPLATE = "This example is {}."


def from_zero_shot(pipeline: Any, options: VictimOptions) -> Victim | None:
    if not is_a(pipeline, _ZERO_SHOT):
        return None
    labels = list(pipeline._preprocess_params.get("candidate_labels") or options.label_names or ())
    if len(labels) < 2 or len(set(labels)) < len(labels):
        raise InputError(
            "a zero-shot pipeline needs two or more different classes: build it with "
            f"pipeline(..., candidate_labels=[...]), or give {option('label_names')}"
        )
    if is_stock(pipeline, _ZERO_SHOT, *PIPELINE_STEPS) and is_transformer(pipeline.model):
        return ZeroShotVictim(pipeline, labels, options.batch_size)
    predict = partial(pipeline, candidate_labels=labels)
    return BlackBoxVictim(
        predict, options._replace(label_names=labels), pipeline.model.name_or_path
    )


class ZeroShotVictim(Victim):
    """Gives the pipeline's scores, but asks its model directly: in batches, and with gradients."""

    reading: "_HypothesisReading"
    movable = False

    def __init__(self, pipeline: Any, labels: Sequence[str], batch_size: int | None) -> None:
        template = pipeline._preprocess_params.get("hypothesis_template", _DEFAULT_TEMPLATE)
        if template.format(labels[0]) == template:
            raise InputError(f"the hypothesis_template {template!r} has no {{}} for the class")
        hypotheses = [template.format(label) for label in labels]
        self._entailment = inner = TransformerVictim(
            pipeline.model, pipeline.tokenizer, batch_size, truncation="only_first"
        )
        if any(inner.reading.is_cut(("a", hypothesis)) for hypothesis in hypotheses):
            raise InputError("a class's hypothesis is so long that it leaves no room for the text")
        super().__init__(inner.name)
        self.reading = _HypothesisReading(inner.reading, hypotheses)
        self.account.usage, self.module = inner.account.usage, inner.module
        self.label_names = labels
        self.multi_label = bool(pipeline._postprocess_params.get("multi_label"))
        # A class's logit is that of entailment. On its own, it is weighed against contradiction.
        self.weights = np.zeros(max(2, pipeline.model.config.num_labels))
        self.weights[pipeline.entailment_id] = 1
        if self.multi_label:
            self.weights[-1 if pipeline.entailment_id == 0 else 0] = -1

    @property
    def tolerance(self) -> float:
        return self._entailment.tolerance

    def limit_batches(self, texts: int) -> None:
        self._entailment.limit_batches(texts)

    def _logits(self, inputs: Sequence[ModelInput]) -> np.ndarray:
        logits = (self._entailment.logits(self.reading.pairs(inputs)) * self.weights).sum(axis=1)
        return np.reshape(logits, (len(inputs), len(self.reading.hypotheses)))

    def untried_gradients(self) -> Gradients:
        return _HypothesisGradients(self, self._entailment.untried_gradients())

    def weights_digest(self) -> str:
        return self._entailment.weights_digest()

    def settings(self) -> dict[str, str | None]:
        settings = self._entailment.settings()
        config = [settings["model_config"], self.reading.hypotheses, self.weights.tolist()]
        return settings | {"model_config": digest(config)}


class _HypothesisReading(Reading):
    """The entailment model reads a text once beside each hypothesis."""

    def __init__(self, of_pairs: Reading, hypotheses: list[str]) -> None:
        super().__init__(of_pairs.max_length, of_pairs.mask_token)
        self._of_pairs, self.hypotheses = of_pairs, hypotheses

    def pairs(self, inputs: Sequence[ModelInput]) -> list[ModelInput]:
        if not all(isinstance(text, str) for text in inputs):
            raise InputError(
                f"a zero-shot pipeline reads one text column; name it with {option('text_columns')}"
            )
        return [(str(text), hypothesis) for text in inputs for hypothesis in self.hypotheses]

    def keys(self, inputs: Sequence[ModelInput]) -> list[Hashable]:
        keys = self._of_pairs.keys(self.pairs(inputs))
        return [tuple(of_text) for of_text in chunked(keys, len(self.hypotheses))]

    def is_cut(self, text: ModelInput) -> bool:
        return any(map(self._of_pairs.is_cut, self.pairs([text])))

    def visible(self, space: Space) -> Space:
        spaces = (
            self._of_pairs.visible(replace(space, columns=_beside(space.columns, hypothesis)))
            for hypothesis in self.hypotheses
        )
        return replace(space, positions=max((visible.positions for visible in spaces), key=len))


class _HypothesisGradients(Gradients):
    """By the chain rule, each hypothesis's effects count by the margin's slope at its logit."""

    def __init__(self, victim: ZeroShotVictim, of_pairs: Gradients) -> None:
        self._victim, self._of_pairs = victim, of_pairs

    def swap_effects(self, queries: Sequence[GradientQuery]) -> list[np.ndarray]:
        hypotheses = self._victim.reading.hypotheses
        texts = [text for query in queries for text in query.columns.values()]
        parts = [
            GradientQuery(
                _beside(query.columns, hypothesis),
                query.sites,
                partial(self._share, slope),
                blend=0,
            )
            for query, logits in zip(queries, self._victim.logits(texts), strict=True)
            for hypothesis, slope in zip(hypotheses, _slopes(query, logits), strict=True)
        ]
        effects = self._of_pairs.swap_effects(parts)
        return [np.sum(of_query, axis=0) for of_query in chunked(effects, len(hypotheses))]

    def _share(self, slope: float, logits: torch.Tensor) -> torch.Tensor:
        return slope * (logits @ logits.new_tensor(self._victim.weights))


def _beside(columns: Mapping[str, str], hypothesis: str) -> dict[str, str]:
    ((name, text),) = columns.items()
    return {name: text, f"hypothesis about {name}": hypothesis}


def _slopes(query: GradientQuery, logits: np.ndarray) -> list[float]:
    with torch.inference_mode(False), torch.enable_grad():
        row = torch.tensor(logits[None], requires_grad=True)
        (gradient,) = torch.autograd.grad(query.margin(row).sum(), row)
    return gradient[0].tolist()
