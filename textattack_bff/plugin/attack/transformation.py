"""Our spaces as TextAttack transformations."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import fields, replace
from operator import attrgetter
from typing import Unpack

from more_itertools import unique_justseen
from textattack.shared import AttackedText

from textattack_bff.errors import check_keywords
from textattack_bff.goals.base import Goal
from textattack_bff.plugin.attack.limits import SpaceTransformation
from textattack_bff.plugin.attack.texts import (
    Edit,
    added_words,
    column_offset,
    columns_of,
    edited,
    may_change,
    original_of,
    word_changed_by,
    word_offsets,
)
from textattack_bff.runs.target import target_of
from textattack_bff.space.builder import SpaceBuilder
from textattack_bff.space.candidates import Candidates
from textattack_bff.space.options import SpaceKeywords, SpaceOptions
from textattack_bff.space.space import Position, Room, Space
from textattack_bff.space.target import Target
from textattack_bff.victim.base import Victim

SPACE_KEYWORDS = tuple(field.name for field in fields(SpaceOptions))


class WordSwapStrict(SpaceTransformation):
    """Swaps a word for a synonym that the paper's filters accept (§5.2, A.2).

    Each swap is judged against the original text, no word changes twice, and at most
    ceil(max_rate * words) change.

    Args:
        **options: the space options of the command line: `space`, `synonyms`, `space_filters`,
            `max_rate`, `max_swaps`, `max_input_length`, `protect`, `padding_from`, `encoder`,
            `attack_column` and `space_store`. `space` chooses any other space, such as "natural".
    """

    default_space = "strict"

    def __init__(self, **options: Unpack[SpaceKeywords]) -> None:
        super().__init__()
        self.options = SpaceOptions(space=self.default_space)
        self.configure(**options)

    def configure(self, **options: Unpack[SpaceKeywords]) -> None:
        """Changes some options and keeps the rest."""
        check_keywords(options, SPACE_KEYWORDS)
        self.options = replace(self.options, **options)
        self._builder: SpaceBuilder | None = None
        self._latest: tuple[dict[str, str], Candidates] | None = None
        self._aimed_at: tuple[object, tuple[int, ...]] | None = None

    def aim_at(
        self,
        victim: Victim,
        goal: Goal,
        columns: Iterable[str],
        make_target: Callable[[Victim, Goal, Iterable[str]], Target] = target_of,
    ) -> None:
        """Fits a space that depends on the model and the goal. Until then it assumes a black box.

        The space stays as it is while the same model is trained.
        """
        aim = victim if victim.module is None else victim.module, goal.detected
        if self.options.needs_target and aim != self._aimed_at:
            self._builder = SpaceBuilder(self.options, target=make_target(victim, goal, columns))
            self._latest, self._aimed_at = None, aim

    @property
    def builder(self) -> SpaceBuilder:
        # Made on first use: the command line may yet replace an attack file's dictionary.
        if self._builder is None:
            self._builder = SpaceBuilder(self.options)
        return self._builder

    def candidates_of(self, original: AttackedText) -> Candidates:
        columns = columns_of(original)
        if self._latest is None or self._latest[0] != columns:
            self._latest = columns, self.builder.candidates(columns)
        return self._latest[1]

    def space_of(self, original: AttackedText) -> Space:
        return self.candidates_of(original).whole

    def _get_transformations(
        self, current_text: AttackedText, indices_to_modify: Collection[int]
    ) -> list[AttackedText]:
        space = self.space_of(original_of(current_text))
        edits = _next_edits(space, current_text, indices_to_modify)
        return [edited(current_text, [edit], self) for edit in edits]

    def extra_repr_keys(self) -> list[str]:
        return ["options"]


class WordSwapTypos(WordSwapStrict):
    """Drops, doubles or transposes an inner letter of a word, or hits a neighbouring key.

    It takes the keywords of `WordSwapStrict`, such as `max_swaps` and `protect`.
    """

    default_space = "typos"


class WordSwapDisguise(WordSwapStrict):
    """Respells a word with look-alikes, accents, leetspeak, invisible characters, gaps or case.

    It takes the keywords of `WordSwapStrict`, such as `max_swaps` and `protect`.
    """

    default_space = "disguise"


class AppendWords(WordSwapStrict):
    """Puts neutral words after the text, one at a time and at most `max_swaps` (5) of them."""

    default_space = "appended"


class WordSwapCharacters(WordSwapStrict):
    """Puts in, takes out or replaces any character of a word, splits it, or joins it to the next.

    It takes the keywords of `WordSwapStrict`, such as `max_swaps` and `protect`.
    """

    default_space = "characters"


class Restyle(WordSwapStrict):
    """Writes the whole text in one style, such as spaced, circled or invisible letters."""

    default_space = "restyled"


class PadSentences(WordSwapStrict):
    """Puts harmless sentences around the text, one at a time and at most `max_swaps` (4)."""

    default_space = "padding"


class Overflow(WordSwapStrict):
    """Puts so much filler around the text that a model which cuts its input never reads it."""

    default_space = "overflow"


class MixedEdits(WordSwapStrict):
    """Edits characters and disguises words together, and against a guard adds sentences too."""

    default_space = "mixed"


TRANSFORMATIONS = {
    kind.default_space: kind for kind in (WordSwapStrict, *WordSwapStrict.__subclasses__())
}
"""The transformations by their space. Unlike a user's subclass, they give exactly its swaps."""


def _next_edits(space: Space, text: AttackedText, modifiable: Collection[int]) -> Iterator[Edit]:
    """Yields each edit that leads from this text to a member of its original's space."""
    room, original = _room_left(space, text), original_of(text)
    # The places for several additions at one end of the text offer the same.
    for position in unique_justseen(space.positions, key=attrgetter("start", "end")):
        if not room.is_open(position):
            continue
        start = _current_start(space, position, original, text)
        if start is None:
            continue
        end = start + len(position.word)
        if may_change(text, start, end, modifiable):
            options = (new for new in position.replacements if room.fits(position, new))
            yield from (Edit(start, end, new) for new in options)


def _room_left(space: Space, text: AttackedText) -> Room:
    """Counts by TextAttack's own records, so that other transformations' edits count too."""
    modified, additions = len(text.attack_attrs["modified_indices"]), len(added_words(text))
    return Room(
        space.max_swaps - modified,
        space.caps.edits - (modified - additions),
        space.caps.additions - additions,
        space.max_length - len(columns_of(text)[space.column]),
    )


def _current_start(
    space: Space, position: Position, original: AttackedText, text: AttackedText
) -> int | None:
    """Returns where a position has moved to in an edited text, or None if it has been edited."""
    if not position.word:
        is_before = position.replacements[0].endswith(" ")
        length = len(columns_of(text)[space.column])
        return column_offset(text, space.column) + (0 if is_before else length)
    start = column_offset(original, space.column) + position.start
    if text is original:
        return start
    was = word_changed_by(original, start, start + len(position.word))
    if was is None:
        return None
    now = int(text.attack_attrs["original_index_map"][was])
    is_untouched = now >= 0 and text.words[now : now + 1] == [original.words[was]]
    if not is_untouched or now in text.attack_attrs["modified_indices"]:
        return None
    start += word_offsets(text)[now] - word_offsets(original)[was]
    return start if text.text.startswith(position.word, start) else None
