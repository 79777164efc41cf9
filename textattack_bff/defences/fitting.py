"""Learns a shield's settings from ordinary texts."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from textattack_bff.defences.defence import Input, Judgement, columns_of, text_hash
from textattack_bff.defences.flags import Head
from textattack_bff.defences.repair.repairer import domain_words, languages_of
from textattack_bff.defences.settings import MOST_DISCOUNT, Discount, ShieldSettings

_CLEARANCE = 1e-3
"""In log-odds: keeps a harmless text below the threshold when it is scored again."""

Alarm = list[tuple[bool, int, float]]
"""A text's flagged parts: whether each is a window, its text's words, and its excess log-odds."""


def with_words_of(settings: ShieldSettings, texts: Sequence[Input]) -> ShieldSettings:
    """Returns the settings with these texts' languages and words, and the default discounts."""
    columns, defaults = [part for text in texts for part in columns_of(text)], ShieldSettings()
    languages = tuple(settings.languages or languages_of(columns))
    learned = {
        "fitted_languages": languages,
        "domain_words": domain_words(columns, languages) if settings.repair else {},
        "sentence_discount": defaults.sentence_discount,
        "window_discount": defaults.window_discount,
        "fitted_on": tuple(sorted(set(map(text_hash, texts)))),
    }
    return settings.model_copy(update=learned)


def with_discounts(
    settings: ShieldSettings,
    harmless: Iterable[Judgement],
    head: Head,
    threshold: float,
    rate: float,
) -> ShieldSettings:
    """Raises the discounts until parts alone flag at most `rate` of the harmless texts.

    Sentences get all of that share, since padding hides a whole sentence and not a window.
    """
    alarms: list[Alarm] = []
    count, longest, bar = 0, 1, math.log(threshold / (1 - threshold)) - _CLEARANCE
    for judgement in harmless:
        if not judgement.parts or np.isnan(judgement.logits()).any():
            continue
        excesses = zip(judgement.parts, head.log_odds(judgement.logits()) - bar, strict=True)
        alarms.append([(p.is_window, p.words, float(over)) for p, over in excesses if over > 0])
        count, longest = count + 1, max(longest, *(part.words for part in judgement.parts))
    allowed = math.floor(rate * count + 1e-9)

    def needs(discount: Discount, of_windows: bool) -> list[float]:
        return [_needed(alarm, discount, of_windows) for alarm in alarms]

    sentences = Discount(longest=longest)
    windows = settings.window_discount
    windows = windows.model_copy(update={"longest": max(longest, windows.longest)})
    by_text = zip(needs(sentences, False), needs(windows, True), strict=True)
    # No discount helps a text that is flagged whole, or beyond doubt.
    curable = [both for both in by_text if math.inf not in both]
    for_sentences = _least([need for need, _ in curable], allowed)
    left = [need for of_sentence, need in curable if of_sentence <= for_sentences]
    for_windows = _least(left, allowed - (len(curable) - len(left)))
    for_windows = max(for_windows, windows.per_doubling)
    learned = {
        "sentence_discount": sentences.model_copy(update={"per_doubling": for_sentences}),
        "window_discount": windows.model_copy(update={"per_doubling": for_windows}),
    }
    return settings.model_copy(update=learned)


def _needed(alarm: Alarm, discount: Discount, of_windows: bool) -> float:
    """Returns the discount for each doubling at which this sort of part no longer flags a text."""
    needs = [0.0]
    for is_window, words, excess in alarm:
        if is_window == of_windows and excess > discount.base:
            doublings = discount.doublings(words)
            is_curable = doublings and excess < MOST_DISCOUNT
            needs.append((excess - discount.base) / doublings if is_curable else math.inf)
    return max(needs)


def _least(needs: Sequence[float], allowed: int) -> float:
    """Returns the least value that no more than `allowed` of the needs exceed."""
    return sorted(needs, reverse=True)[allowed] if allowed < len(needs) else 0.0
