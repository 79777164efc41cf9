"""A local language model that classifies a text by answering a prompt with a label word."""

from collections.abc import Callable, Hashable, Sequence
from os import PathLike, fspath
from typing import Any

import numpy as np

from textattack_bff.data.columns import split_list
from textattack_bff.digests import digest
from textattack_bff.errors import InputError
from textattack_bff.goals.choice import Classes
from textattack_bff.search.queries import GradientQuery
from textattack_bff.space.space import ModelInput, Space
from textattack_bff.victim.base import HoldsVictim, NoGradients
from textattack_bff.victim.foreign import without_peft
from textattack_bff.victim.gradients import tapped
from textattack_bff.victim.limits import length_limit
from textattack_bff.victim.local import LocalVictim
from textattack_bff.victim.precision import is_quantized
from textattack_bff.victim.pretrained import check_pair
from textattack_bff.victim.prompted.encoding import PromptEncoder
from textattack_bff.victim.prompted.forward import Batch, LabelPass, Row, Shape
from textattack_bff.victim.prompted.loading import load_language_model, takes_no_prompt
from textattack_bff.victim.prompted.template import Prompt, PromptTemplate, label_words
from textattack_bff.victim.site_tokens import SiteTokens, embedder
from textattack_bff.victim.tokens import Tokenizer, Tokens


class PromptedModel(HoldsVictim):
    """A causal or encoder-decoder model, by name or as `(model, tokenizer)`, and its prompt.

    `prompt` is a text with `{text}` or the columns' names in it, a list of chat messages, or a
    file with either. `label_names` are the words to answer with, in class order. `text_columns`
    names the texts of a pair that comes without names. `max_length` limits the whole prompt.
    """

    def __init__(
        self,
        model: str | PathLike[str] | Sequence[Any],
        prompt: Prompt,
        label_names: str | Sequence[str] | None,
        *,
        text_columns: str | Sequence[str] | None = None,
        max_length: int | None = None,
    ) -> None:
        template, words = PromptTemplate(prompt), label_words(split_list(label_names))
        if text_columns:
            template.read_columns(split_list(text_columns))
        pair = load_language_model(fspath(model)) if isinstance(model, str | PathLike) else model
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InputError(
                "a prompt needs a Hugging Face name or folder, or (model, tokenizer), "
                f"not a {type(model).__name__}"
            )
        check_pair(*pair)
        self.victim = PromptedVictim(pair[0], pair[1], template, words, max_length)

    def log_probabilities(self, texts: Sequence[ModelInput]) -> np.ndarray:
        """A row for each text, and a column for each label."""
        return self.victim.logits(texts)


class PromptedVictim(LocalVictim):
    """Its logits are the label words' log-probabilities."""

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        template: PromptTemplate,
        words: Sequence[str],
        max_length: int | None,
    ) -> None:
        super().__init__(model)
        if not without_peft(model).can_generate():
            raise takes_no_prompt(type(without_peft(model)).__name__)
        self.label_names = words
        self.max_length = length_limit(model, tokenizer, max_length)
        has_encoder = model.config.is_encoder_decoder
        self.encoder = PromptEncoder(template, words, tokenizer, has_encoder, self.max_length)
        self.tokenizer = Tokenizer(tokenizer, self.max_length)
        self._label_pass: LabelPass | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_label_pass": None}

    def classes(self, samples: Sequence[ModelInput]) -> Classes:
        return Classes(len(self.encoder.labels.tokens), self.label_names)

    def read_columns(self, names: Sequence[str]) -> None:
        self.encoder.template.read_columns(names)

    def keys(self, inputs: Sequence[ModelInput]) -> list[Hashable]:
        return [Tokens(self.encoder(text).ids).key() for text in inputs]

    def is_cut(self, text: ModelInput) -> bool:
        return self.encoder.is_cut(text)

    def visible(self, space: Space) -> Space:
        return self.encoder.visible(space)

    def config_digest(self) -> str:
        prompt = self.encoder.template.digest(), self.encoder.rendering, self.encoder.labels.tokens
        return digest([super().config_digest(), prompt])

    def label_pass(self) -> LabelPass:
        """Kept from call to call, until the model's weights, structure or device change."""
        if self._label_pass is None or not self._label_pass.is_current(self.model):
            encoder = self.encoder
            self._label_pass = LabelPass(
                self.model, encoder.labels, encoder.prefix, encoder.probes(), self._wants_padding()
            )
        return self._label_pass

    def _logits(self, inputs: Sequence[ModelInput]) -> np.ndarray:
        rows, forward = [self.encoder(text).ids for text in inputs], self.label_pass()

        def run(batch: Batch, _: Sequence[int]) -> np.ndarray:
            return forward.scores(batch).cpu().numpy()

        logits = self._by_shape(forward, rows, run)
        return np.reshape(logits, (len(rows), len(self.encoder.labels.tokens)))

    def swap_effects(self, queries: Sequence[GradientQuery]) -> list[np.ndarray]:
        if is_quantized(self.model):
            raise NoGradients("this one is quantized")
        forward = self.label_pass()

        def run(batch: Batch, indices: Sequence[int]) -> np.ndarray:
            with tapped(forward.twin.model) as lookups:
                scores = forward.scores(batch)
            asked = [queries[at] for at in indices]
            gradients = self._margin_gradients(asked, scores, lookups, batch.ids)
            return np.pad(gradients, ((0, 0), (batch.cached, 0), (0, 0)))

        rows, spans = zip(*(self.encoder.with_spans(q.columns) for q in queries), strict=True)
        gradients = self._by_shape(forward, rows, run, backward=True)
        embed = embedder(forward.twin.model)
        return [
            SiteTokens(query, spans[at], self.tokenizer).effects(gradients[at], embed)
            for at, query in enumerate(queries)
        ]

    def _probe_columns(self) -> Sequence[str]:
        return self.encoder.template.fields

    def _by_shape(
        self,
        forward: LabelPass,
        rows: Sequence[Row],
        run: Callable[[Batch, Sequence[int]], np.ndarray],
        backward: bool = False,
    ) -> list[np.ndarray]:
        def run_batch(shape: Shape, indices: Sequence[int]) -> np.ndarray:
            batch = forward.batch([rows[index] for index in indices], shape)
            with self._counted(batch.mask):
                return run(batch, indices)

        shapes = [forward.shape(row, self.max_length) for row in rows]
        return self._in_batches(shapes, run_batch, forward.batches, backward)
