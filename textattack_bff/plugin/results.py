"""Attack results that TextAttack's loggers can print whatever the text.

The stock `diff_color` first guesses the text's language, and raises if it has no letters.
"""

import html
from collections import OrderedDict
from typing import Any

from textattack import Attack, attack_results
from textattack.shared import AttackedText
from textattack.shared.utils import color_text

from textattack_bff.plugin.texts import Edit, spliced_columns, word_edit


class _ExactDiff(attack_results.AttackResult):
    def diff_color(self, color_method: str | None = None) -> tuple[str, str]:
        before, after = self.original_result, self.perturbed_result
        old, new = before.attacked_text, after.attacked_text
        index_map = enumerate(new.attack_attrs["original_index_map"].tolist())
        same = {
            was: now
            for was, now in index_map
            if now >= 0 and new.words[now : now + 1] == [old.words[was]]
        }
        return (
            _marked(old, set(same), before.get_text_color_input(), color_method),
            _marked(new, set(same.values()), after.get_text_color_perturbed(), color_method),
        )


def _marked(text: AttackedText, unchanged: set[int], color: str, method: str | None) -> str:
    if method is None:
        return str(text.printable_text())
    escape = html.escape if method == "html" else str
    edits = [
        word_edit(text, index, color_text(escape(word), color, method))
        for index, word in enumerate(text.words)
        if word and index not in unchanged
    ]
    if method == "html":
        inside = {at for start, end, _ in edits for at in range(start, end)}
        special = [(at, char) for at, char in enumerate(text.text) if char in "<>&"]
        edits += [Edit(at, at + 1, escape(char)) for at, char in special if at not in inside]
    columns = spliced_columns(text, sorted(edits))
    marked = AttackedText(OrderedDict((escape(name), each) for name, each in columns.items()))
    return str(marked.printable_text(key_color=("bold", "underline"), key_color_method=method))


# The CSV logger writes these classes' names, so they are the stock ones.
class SuccessfulAttackResult(_ExactDiff, attack_results.SuccessfulAttackResult):
    pass


class FailedAttackResult(_ExactDiff, attack_results.FailedAttackResult):
    pass


class SkippedAttackResult(_ExactDiff, attack_results.SkippedAttackResult):
    pass


class MaximizedAttackResult(_ExactDiff, attack_results.MaximizedAttackResult):
    pass


_OURS = {each.__name__: each for each in _ExactDiff.__subclasses__()}


class WordSwapAttack(Attack):
    """An `Attack` whose results can always be logged, and which takes NumPy and boolean labels."""

    def attack(self, example: Any, ground_truth_output: Any) -> attack_results.AttackResult:
        label = getattr(ground_truth_output, "item", lambda: ground_truth_output)()
        result = super().attack(example, int(label) if isinstance(label, bool) else label)
        result.__class__ = _OURS[type(result).__name__]
        return result
