"""Why a text could not be attacked, and the refusal of a run in which that is the rule."""

from collections import Counter

from textattack_bff.errors import DoesNotApply, option
from textattack_bff.space.space import EditKind, Space

CAUSES = {
    "language": "the text is not in English",
    "dictionary": "the space has no edit for any of its words",
    "filters": "the filters refuse every swap",
    "truncation": "every word that could change lies past the model's length limit",
    "full": "the text fills the model's length limit, so no appended word is read",
    "too_long": "the text is longer than the service takes",
    "no_room": "every edit would make the text longer than the service takes",
    "attack": "the transformation and constraints leave no change to try",
    "refused": "the model gave no answer for most of its edits",
}


def cause_of(space: Space) -> str:
    """Returns the key of `CAUSES` for a space with no position that the model can read."""
    if space.foreign_language:
        return "language"
    if space.is_too_long:
        return "too_long"
    if space.positions and space.size(at_most=2) == 1:
        return "no_room"
    if space.positions:
        only_appends = all(position.kind is EditKind.ADDITION for position in space.positions)
        return "full" if only_appends else "truncation"
    return "filters" if any(space.removed.values()) else "dictionary"


def refuse_if_mostly_untested(causes: Counter[str], attacked: int) -> None:
    """Refuses a run if `causes` counts over half of the examples that were to be attacked."""
    # That nothing can be added to a text is a true result, and no sign of a wrong setting.
    causes = Counter({c: count for c, count in causes.items() if c not in ("full", "no_room")})
    if 2 * causes.total() <= attacked:
        return
    ((cause, _),) = causes.most_common(1)
    column = f"{option('text_columns')} and {option('attack_column')}"
    space = ", ".join(map(option, ("space", "synonyms", "protect")))
    advice = {
        "language": f"give a dictionary for its language as {option('synonyms')}",
        "dictionary": f"check the language, {space}, {column}",
        "filters": f"check the language, {option('space_filters')} and {option('space')}",
        "truncation": f"check {column}",
        "too_long": f"check {option('max_input_length')}, which counts characters",
        "attack": "check the language, the text columns and the constraints",
        "refused": "check what it answers for an edited text",
    }
    raise DoesNotApply(
        f"{causes.total()} of {attacked} examples to attack are untested, so a robust "
        f"accuracy would mean nothing: {CAUSES[cause]}; {advice[cause]}"
    )
