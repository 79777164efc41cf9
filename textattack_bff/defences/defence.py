"""A shield's core: the readings of a text, and for a guard the parts of them that are scored."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from more_itertools import flatten

from textattack_bff.defences.flags import Head
from textattack_bff.defences.normalize import NORMALIZE_VERSION, normalize_text
from textattack_bff.defences.repair.repairer import Repairer, TooManyDoubtfulWordsError
from textattack_bff.defences.settings import ShieldSettings
from textattack_bff.defences.windows import Span, Windows
from textattack_bff.digests import digest

SHIELD_VERSION = 1
"""Raise this with any change of code that can change a shield's scores."""

MAX_CHARACTERS = 200_000
MAX_PARTS = 20_000
"""The most different texts that the model is asked about for one input."""
MOST_REPAIRS = 4
_WORDS_FOR_ONE_REPAIR = 64
"""Beyond this length the less likely repairs are read only in their sentences, and not whole."""
_FAINT = 0.2
"""A sentence's endings cost little, so they are read from this share of `suspect_score` on."""
_OTHER_COLUMN = 400
"""So many characters of a pair's other text go with each part, which keeps the time linear."""

Input = str | tuple[str, ...]
Ask = Callable[[list[Input]], np.ndarray]
"""Gives a row of logits for each input, which is NaN where the model has no answer."""


class Part(NamedTuple):
    """One text that the model is asked about, and where it lies in a reading."""

    text: Input
    reading: Input
    column: int = 0
    span: tuple[int, int] | None = None
    """It is None for the whole reading."""
    is_window: bool = False
    words: int = 0
    """The length that sets its discount: that of the text that it was cut from."""


class _Column(NamedTuple):
    """One text of one reading, cut into sentences."""

    reading: Input
    number: int
    windows: Windows

    def sentences(self) -> list[list[Part]]:
        windows = self.windows
        return [self.parts([span, *windows.clauses(span)]) for span in windows.sentences]

    def parts(self, spans: Iterable[Span]) -> list[Part]:
        return [self._part(span) for span in spans]

    def _part(self, span: Span) -> Part:
        columns, words = columns_of(self.reading), len(self.windows)
        start, end = self.windows.offsets(span)
        texts = [text[:_OTHER_COLUMN] for text in columns]
        texts[self.number] = " ".join(columns[self.number][start:end].split())
        text = _shaped_like(self.reading, texts)
        return Part(text, self.reading, self.number, (start, end), span.is_window, words)


@dataclass
class Judgement:
    """What a shield has found out about one input. Past a cap, it has no parts."""

    readings: tuple[Input, ...]
    parts: list[Part]
    columns: list[tuple[_Column, list[list[Part]]]]
    """Each text of each reading, with each of its sentences and that sentence's clauses."""
    answers: dict[Input, np.ndarray] = field(default_factory=dict)

    def logits(self, parts: Sequence[Part] = ()) -> np.ndarray:
        return np.array([self.answers[part.text] for part in parts or self.parts])


class Defence:
    """All that a shield does around its model. It never changes, so threads may share it."""

    def __init__(self, settings: ShieldSettings) -> None:
        self.settings, self.is_guard = settings, bool(settings.detect)
        self.reads_windows = self.is_guard and settings.windows
        self.reads_any = self.is_guard and settings.any_reading
        languages = settings.languages or settings.fitted_languages
        self._repairer = Repairer(languages, settings.domain_words) if settings.repair else None

    def digest(self) -> str:
        """Returns a hash of all that decides the scores, beside the model."""
        settings = self.settings.model_dump(mode="json", exclude={"fitted_on"})
        repair = self._repairer and self._repairer.identity()
        return digest([SHIELD_VERSION, NORMALIZE_VERSION, repair, settings])

    def readings(self, text: Input) -> tuple[Input, ...]:
        """Returns the likeliest reading first, and none at all for a text past a cap."""
        columns = columns_of(text)
        if sum(map(len, columns)) > MAX_CHARACTERS:
            return ()
        cleaned = [normalize_text(part) if self.settings.clean else part for part in columns]
        most = MOST_REPAIRS if self.reads_any else 1
        try:
            repairs = [self._repairs(part, most) for part in cleaned]
            # Cleaning reads "ha5te" as "haste", and the repair would find "hate" in it.
            is_reread = self.reads_any and cleaned != list(columns)
            uncleaned = [[self._repairs(part, 1)[0] for part in columns]] if is_reread else []
        except TooManyDoubtfulWordsError:
            return ()
        ranked = [
            [options[rank if rank < len(options) else 0] for options in repairs]
            for rank in range(max(map(len, repairs)))
        ]
        readings = (
            [ranked[0], columns, cleaned, *ranked[1:], *uncleaned] if self.reads_any else ranked
        )
        return tuple(dict.fromkeys(_shaped_like(text, reading) for reading in readings))

    def wholes(self, text: Input, readings: Sequence[Input]) -> Iterator[Part]:
        """Yields the readings that the model is given whole."""
        for rank, reading in enumerate(readings):
            words = sum(len(column.split()) for column in columns_of(reading))
            is_long = self.reads_windows and words > _WORDS_FOR_ONE_REPAIR
            if not rank or reading == text or not is_long:
                yield Part(reading, reading)

    def begin(self, text: Input, readings: tuple[Input, ...]) -> Judgement:
        """Lists the parts that are always scored: the whole readings, and a guard's sentences."""
        columns = [
            _Column(reading, number, Windows(column))
            for reading in (readings if self.reads_windows else ())
            for number, column in enumerate(columns_of(reading))
        ]
        sentences = [column.sentences() for column in columns]
        parts = [*self.wholes(text, readings), *flatten(flatten(sentences))]
        return Judgement(readings, parts, list(zip(columns, sentences, strict=True)))

    def complete(self, judgements: Sequence[Judgement], ask: Ask, head: Head) -> None:
        """Asks about those parts of all the texts at once, and then about the suspects' windows."""
        _answer(judgements, ask)
        for judgement in judgements:
            for column, sentences in judgement.columns if judgement.parts else ():
                scores = [_suspicion(judgement.logits(parts), head) for parts in sentences]
                judgement.parts += column.parts(self._further_spans(column.windows, scores))
        _answer(judgements, ask)

    def discount(self, part: Part) -> float:
        settings = self.settings
        discount = settings.window_discount if part.is_window else settings.sentence_discount
        return discount.at(part.words)

    def deciding_part(self, judgement: Judgement, head: Head) -> Part:
        """Returns a part that the model refused, or else the one with the highest score."""
        if not self.is_guard:
            return judgement.parts[0]
        with np.errstate(invalid="ignore"):
            return judgement.parts[head.log_odds(self._discounted(judgement, head)).argmax()]

    def logits(self, judgement: Judgement, head: Head) -> np.ndarray:
        """Returns the shield's answer. It is NaN for a refusal."""
        if not judgement.parts:
            return head.certain_flag() if self.is_guard else np.full(len(head.names), np.nan)
        answers = judgement.logits()
        # A part with no answer could be the harmful one.
        if len(refusals := answers[np.isnan(answers).any(axis=1)]):
            return np.asarray(refusals[0])
        return head.worst(self._discounted(judgement, head)) if self.is_guard else answers[0]

    def _discounted(self, judgement: Judgement, head: Head) -> np.ndarray:
        return head.discounted(judgement.logits(), list(map(self.discount, judgement.parts)))

    def _repairs(self, text: str, most: int) -> list[str]:
        return self._repairer.readings(text, most) if self._repairer else [text]

    def _further_spans(self, windows: Windows, scores: Sequence[float]) -> Iterator[Span]:
        least = self.settings.suspect_score
        yield from windows.around([at for at, score in enumerate(scores) if score >= least])
        for sentence, score in zip(windows.sentences, scores, strict=True):
            if score >= least * _FAINT:
                yield from windows.endings(sentence)


class HoldsDefence:
    """Marks a `Shield`, so that `victim_of` can take it apart."""

    model: Any
    defence: Defence


def _suspicion(logits: np.ndarray, head: Head) -> float:
    """Returns the highest score of a sentence and its clauses, given their logits."""
    with np.errstate(invalid="ignore"):
        scores = np.exp(-np.logaddexp(0, -head.log_odds(logits)))
    # A label, or a score rounded to 0, does not show how near a sentence came to a flag.
    return 1.0 if scores.min() < 1e-100 else float(scores.max())


def _answer(judgements: Sequence[Judgement], ask: Ask) -> None:
    """Asks about each new part once, in order of length, so that a batch needs little padding."""
    for judgement in judgements:
        if len({part.text for part in judgement.parts}) > MAX_PARTS:
            judgement.parts = []
    wanted = [[p.text for p in found.parts if p.text not in found.answers] for found in judgements]
    new = sorted(dict.fromkeys(text for texts in wanted for text in texts), key=length_of)
    answers = dict(zip(new, ask(new), strict=True)) if new else {}
    for judgement, texts in zip(judgements, wanted, strict=True):
        judgement.answers.update((text, answers[text]) for text in texts)


def columns_of(text: Input) -> tuple[str, ...]:
    return (text,) if isinstance(text, str) else text


def text_hash(text: Input) -> str:
    """Identifies a text whatever its case and spacing, and a pair by the longer of its two."""
    return digest(max(columns_of(text), key=len).casefold().split())[:12]


def length_of(text: Input) -> int:
    return sum(map(len, columns_of(text)))


def _shaped_like(text: Input, columns: Sequence[str]) -> Input:
    return columns[0] if isinstance(text, str) else tuple(columns)
