"""A TextAttack transformation with constraints, as a space for `evaluate_robustness`."""

import math
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from more_itertools import ilen, longest_common_prefix, map_reduce
from textattack import Attack
from textattack.constraints import Constraint, PreTransformationConstraint
from textattack.shared import AttackedText
from textattack.transformations import Transformation

from textattack_bff.errors import InputError, option
from textattack_bff.plugin.attack.constraints import FilterConstraint
from textattack_bff.plugin.attack.limits import most_edits
from textattack_bff.plugin.attack.texts import Edit, column_offset, columns_of, edited, may_change
from textattack_bff.plugin.attack.transformation import WordSwapStrict
from textattack_bff.space.edits.code_digest import code_digest
from textattack_bff.space.edits.own import builders_in, row_of, seeded_by
from textattack_bff.space.named import SPACES, NamedSpace, RowOptions, no_proposers, share_of_words
from textattack_bff.space.options import SpaceOptions, has_constraints
from textattack_bff.space.space import EditKind, Limit
from textattack_bff.text.markup import NO_MARKUP_RULE
from textattack_bff.text.words import SplitText, Swap

_RUN_SETTINGS = "max_rate", "max_swaps", "max_input_length", "padding_from"


def space_row(space: Any) -> NamedSpace | None:
    """Returns the row of an attack, a transformation or `(transformation, [constraints])`.

    Any other object of TextAttack's gives None.
    """
    if isinstance(space, Attack):
        space = space.transformation, [*space.pre_transformation_constraints, *space.constraints]
    transformation, constraints = space if has_constraints(space) else (space, [])
    if not isinstance(transformation, Transformation):
        return None
    proposer = _Transformed(transformation, constraints)
    named = _row_behind(transformation)
    if named and named.proposers is no_proposers:
        return _with_own_settings(named, proposer)
    builders = builders_in(transformation)
    return replace(
        row_of(proposer),
        limit=proposer.limit,
        steps=proposer.steps,
        repeats_positions=bool(named and named.repeats_positions),
        markup=builders[0].markup if builders else NO_MARKUP_RULE,
    )


def _row_behind(transformation: Transformation) -> NamedSpace | None:
    is_ours = isinstance(transformation, WordSwapStrict)
    return SPACES.get(transformation.options.name) if is_ours else None


def _with_own_settings(named: NamedSpace, parts: "_Transformed") -> NamedSpace:
    """Returns the row of a space that places its edits, which keeps them unlisted.

    The transformation's settings hold unless the run names others.
    """
    own: SpaceOptions = parts.transformation.options

    def merged(run: RowOptions) -> SpaceOptions:
        given = {name: value for name in _RUN_SETTINGS if (value := getattr(run, name))}
        return replace(own, protect=(*own.protected_terms, *run.protected_terms), **given)

    has_rules = parts.on_places or parts.on_texts or own.max_input_length
    return replace(
        named,
        proposers=row_of(parts).proposers,
        placers=lambda run, target: named.placers(merged(run), target),
        limit=lambda run: named.limit(merged(run)),
        steps=parts.steps if has_rules else None,
        for_guard=named.for_guard and _with_own_settings(named.for_guard, parts),
    )


class _Transformed:
    """The proposer that stands for a transformation with its constraints."""

    kind = EditKind.CUSTOM
    english_only = False

    def __init__(self, transformation: Transformation, constraints: Sequence[Any]) -> None:
        for constraint in constraints:
            if not isinstance(constraint, Constraint | PreTransformationConstraint):
                raise InputError(f"{option('space')} lists {constraint!r}, which is no constraint")
        self.transformation = transformation
        self.on_places = [c for c in constraints if isinstance(c, PreTransformationConstraint)]
        self.on_texts = [c for c in constraints if isinstance(c, Constraint)]

    def identity(self) -> object:
        return [_identity(part) for part in (self.transformation, *self.on_places, *self.on_texts)]

    def limit(self, options: RowOptions) -> Limit:
        """One of our transformations brings its own, which holds unless another is named."""
        if not isinstance(self.transformation, WordSwapStrict):
            return share_of_words(options)
        built_in = self.transformation.builder.limit
        if (named := _row_behind(self.transformation)) and named.repeats_positions:
            return Limit(max_swaps=options.max_swaps or built_in.max_swaps)
        return share_of_words(options) if options.max_rate or options.max_swaps else built_in

    def propose(self, text: SplitText) -> Iterable[Swap]:
        return self.steps({"text": text.text}, "text").propose(text)

    def steps(self, columns: Mapping[str, str], column: str) -> "_Steps":
        return _Steps(self, columns, column)


def _identity(part: Any) -> object:
    """Our own parts remember their latest text, so their attributes are no guide."""
    if isinstance(part, WordSwapStrict):
        return part.builder.identity()
    return part.rule.identity() if isinstance(part, FilterConstraint) else code_digest(part)


class _Steps:
    """Checks each step as `Attack` does."""

    def __init__(self, parts: _Transformed, columns: Mapping[str, str], column: str) -> None:
        self._parts, self._column = parts, column
        self._original = AttackedText(OrderedDict(columns))
        self._origin = column_offset(self._original, column)
        self._most_edits = most_edits([*parts.on_places, *parts.on_texts], self._original)
        self._reached = {columns[column]: self._original}
        self._refused: set[tuple[str, str]] = set()
        self._modifiable: dict[str, set[int]] = {}
        is_ours = isinstance(parts.transformation, WordSwapStrict)
        self._max_length = (is_ours and parts.transformation.options.max_input_length) or math.inf
        self._makers: dict[str, Transformation] = {}
        """The part of a composite transformation that gave each replacement."""

    def propose(self, text: SplitText) -> Iterator[Swap]:
        with seeded_by(text.text):
            edits = map_reduce(self._edits(text), lambda edit: edit[:2], lambda edit: edit[2])
        for (start, end), replacements in edits.items():
            for replacement in self.allowed(text.text, start, end, replacements):
                yield Swap(text, start, end, replacement)

    def allowed(self, text: str, start: int, end: int, replacements: Sequence[str]) -> list[str]:
        results = {new: text[:start] + new + text[end:] for new in replacements}
        unknown = [
            new
            for new, result in results.items()
            if result not in self._reached and (text, result) not in self._refused
            if len(result) <= self._max_length
        ]
        if unknown:
            for child in self._passing(text, self._origin + start, self._origin + end, unknown):
                self._reached[columns_of(child)[self._column]] = child
            self._refused.update((text, results[new]) for new in unknown)
        return [new for new, result in results.items() if result in self._reached]

    def is_reached(self, text: str) -> bool:
        return text in self._reached

    def _passing(self, text: str, start: int, end: int, new: list[str]) -> list[AttackedText]:
        parent, transformation = self._reached[text], self._parts.transformation
        if len(parent.attack_attrs["modified_indices"]) >= self._most_edits:
            return []
        if text not in self._modifiable:
            self._modifiable[text] = set(range(parent.num_words)).intersection(
                *(constraint(parent, transformation) for constraint in self._parts.on_places)
            )
        if not may_change(parent, start, end, self._modifiable[text]):
            return []
        children = [
            edited(
                parent,
                [Edit(start, end, replacement)],
                self._makers.get(replacement, transformation),
            )
            for replacement in new
        ]
        for constraint in self._parts.on_texts:
            reference = self._original if constraint.compare_against_original else parent
            children = children and constraint.call_many(children, reference)
        return children

    def _edits(self, text: SplitText) -> Iterator[Edit]:
        transformation, columns = self._parts.transformation, columns_of(self._original)
        if isinstance(transformation, WordSwapStrict):
            space = transformation.builder.space(columns, self._column)
            for start, end, _, options in space.positions:
                yield from (Edit(start, end, replacement) for replacement in options)
            return
        for candidate in transformation(
            self._original, pre_transformation_constraints=self._parts.on_places
        ):
            changed = columns_of(candidate)[self._column]
            if changed != text.text:
                edit = _edit_between(text, changed)
                self._makers[edit.replacement] = candidate.attack_attrs["last_transformation"]
                yield edit


def _edit_between(original: SplitText, changed: str) -> Edit:
    """Returns the shortest edit of whole words that turns the original into the changed text."""
    text = original.text
    start = ilen(longest_common_prefix([text, changed]))
    start = next((first for first, last in original.spans if first < start <= last), start)
    same_tail = ilen(longest_common_prefix([text[start:][::-1], changed[start:][::-1]]))
    end = len(text) - same_tail
    # An insertion goes with the word after it.
    reach = max(end, start + 1)
    end = next((last for first, last in original.spans if first < reach <= last), end)
    return Edit(start, end, changed[start : len(changed) - (len(text) - end)])
