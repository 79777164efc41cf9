"""Attack results that say why they ended, and that TextAttack's loggers can print safely.

The stock `diff_color` first guesses the text's language, and raises if it has no letters.
"""

import html
from collections import OrderedDict
from collections.abc import Callable, Collection
from functools import partial

from textattack import attack_results
from textattack.shared import AttackedText
from textattack.shared.utils import color_text

from textattack_bff.plugin.attack.texts import Edit, added_words, spliced_columns, word_edit
from textattack_bff.text.unseen import printable, spelled_out, unseen

_EXPLANATIONS = {
    "budget": "the query budget is spent",
    "exhausted": "every text in the space was tried",
    "finished": "the search gave up, with texts untried",
    "unsteady": "the model's answers changed when it was asked again",
    "untested": "no word that the model reads can change",
    "refused": "the model gave no answer for most of the edits",
    "no_answer": "the model answered NaN or infinity, or refused",
}
_SHOWN_OF_FILLER = 100
"""So many characters of each end of a long addition are printed. The CSV file has all of it."""
_ESCAPES: dict[str | None, Callable[[str], str]] = {
    "html": partial(html.escape, quote=False),
    "ansi": printable,
}


class ExplainedResult(attack_results.AttackResult):
    """Says why an attack ended, and shows its texts with the changed words highlighted."""

    untested_cause: str | None = None
    """A key of `runs.untested.CAUSES`, where the cause is known."""

    @property
    def stop_reason(self) -> str | None:
        """A `StopReason` or `no_answer`. None if the example was not to be attacked."""
        # A search can hand back nothing but a goal function's result, so the reason rides on that.
        reason: str | None = vars(self.perturbed_result).get("stop_reason")
        return reason

    @property
    def is_untested(self) -> bool:
        """Whether the attack failed without really testing the example."""
        return self.stop_reason in ("untested", "refused")

    def diff_color(self, color_method: str | None = None) -> tuple[str, str]:
        before, after = self.original_result, self.perturbed_result
        old, new = before.attacked_text, after.attacked_text
        index_map = enumerate(new.attack_attrs["original_index_map"].tolist())
        same = {
            was: now
            for was, now in index_map
            if now >= 0 and new.words[now : now + 1] == old.words[was : was + 1]
            if not _is_joined(new, now)
        }
        return (
            _highlighted(old, same.keys(), before.get_text_color_input(), color_method),
            _highlighted(new, set(same.values()), after.get_text_color_perturbed(), color_method),
        )

    def original_text(self, color_method: str | None = None) -> str:
        text = self.original_result.attacked_text
        return _highlighted(text, range(text.num_words), "", color_method)

    def __str__(self, color_method: str | None = None) -> str:
        shown = "\n\n".join(self.str_lines(color_method))
        new, escape = self.perturbed_result.attacked_text, _ESCAPES.get(color_method, str)
        for addition in (word for at in added_words(new) for word in new.words[at : at + 1]):
            shown = shown.replace(escape(addition), escape(_shortened(addition)))
        # With colours, the texts were made printable before they were coloured.
        return shown if color_method == "ansi" else printable(shown)

    def _explained(self, headline: str) -> str:
        explanation = _EXPLANATIONS.get(self.stop_reason or "")
        return f"{headline} ({explanation})" if explanation else headline


# TextAttack's CSV logger writes these classes' names, so they are the stock ones.
class SuccessfulAttackResult(ExplainedResult, attack_results.SuccessfulAttackResult):
    pass


class MaximizedAttackResult(ExplainedResult, attack_results.MaximizedAttackResult):
    pass


class FailedAttackResult(ExplainedResult, attack_results.FailedAttackResult):
    def goal_function_result_str(self, color_method: str | None = None) -> str:
        headline = super().goal_function_result_str(color_method)
        if self.is_untested:
            headline = headline.replace("[FAILED]", "[UNTESTED]")
        return self._explained(headline)


class SkippedAttackResult(ExplainedResult, attack_results.SkippedAttackResult):
    def goal_function_result_str(self, color_method: str | None = None) -> str:
        if self.stop_reason == "no_answer":
            return self._explained(color_text("[SKIPPED]", "gray", color_method))
        return str(super().goal_function_result_str(color_method))


def explained_result(result: attack_results.AttackResult) -> ExplainedResult:
    """Returns our counterpart of any attack's result."""
    if isinstance(result, ExplainedResult):
        return result
    if isinstance(result, attack_results.SkippedAttackResult):
        return SkippedAttackResult(result.original_result)
    kind: type[ExplainedResult] = SuccessfulAttackResult
    if isinstance(result, attack_results.FailedAttackResult):
        kind = FailedAttackResult
    elif isinstance(result, attack_results.MaximizedAttackResult):
        kind = MaximizedAttackResult
    return kind(result.original_result, result.perturbed_result)


def _is_joined(text: AttackedText, index: int) -> bool:
    """Tells whether an edit took out the space after a word, which leaves the word as it was."""
    if index not in text.attack_attrs["modified_indices"]:
        return False
    end = word_edit(text, index, "").end
    return bool(text.text[end : end + 1].strip())


def _shortened(addition: str) -> str:
    start, end = addition[:_SHOWN_OF_FILLER], addition[-_SHOWN_OF_FILLER:]
    left_out = len(addition) - 2 * _SHOWN_OF_FILLER
    if left_out < _SHOWN_OF_FILLER:
        return addition
    return f"{start} … ({left_out:,} more characters) … {end}"


def _highlighted(
    text: AttackedText, unchanged: Collection[int], color: str, method: str | None
) -> str:
    if method is None:
        return str(text.printable_text())
    escape = _ESCAPES.get(method, str)
    edits = [
        word_edit(text, index, color_text(escape(word), color, method))
        for index, word in enumerate(text.words)
        if word and index not in unchanged
    ]
    inside = {at for start, end, _ in edits for at in range(start, end)}
    edits += [edit for edit in _escapes(text.text, method) if edit.start not in inside]
    columns = spliced_columns(text, sorted(edits))
    shown = AttackedText(OrderedDict((escape(name), content) for name, content in columns.items()))
    return str(shown.printable_text(key_color=("bold", "underline"), key_color_method=method))


def _escapes(text: str, method: str) -> list[Edit]:
    # Whether a character needs spelling out depends on its neighbours, as in an emoji.
    if method == "ansi":
        return [Edit(at, at + 1, spelled_out(text[at])) for at in unseen(text)]
    escape = _ESCAPES.get(method, str)
    return [Edit(at, at + 1, escape(char)) for at, char in enumerate(text) if escape(char) != char]
