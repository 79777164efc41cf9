"""Which attacks run, in which order, on what budget."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from more_itertools import always_iterable

from textattack_bff.data.columns import split_list
from textattack_bff.digests import digest
from textattack_bff.errors import InputError, option
from textattack_bff.files import JsonObject
from textattack_bff.search.registry import SEARCHES


class Preset(NamedTuple):
    version: int
    """It rises whenever the preset's attacks change, so that published numbers stay comparable."""
    attacks: tuple[str, ...]
    in_rounds: bool = False
    """Whether it shares out its queries as standard.py does, unless it is compared."""


_FOR_SCORES = ("exhaustive", "gradient", "surrogate", "bff", "textfooler")
_FOR_LABELS = ("label-only", "group-testing")

PRESETS = {
    "standard": Preset(7, (*_FOR_SCORES, *_FOR_LABELS), True),
    "paper": Preset(1, ("bff", "textfooler")),
}
_STANDARD_FOR_LABELS = Preset(6, ("exhaustive", *_FOR_LABELS), True)


@dataclass(frozen=True)
class Plan:
    attacks: tuple[str, ...]
    """Every search that may run."""
    listed: tuple[str, ...]
    """The searches that run one after the other on a whole budget each, after any rounds."""
    in_rounds: bool
    preset: str | None
    preset_version: int | None
    query_budget: int
    seed: int
    compare: bool
    needs_gradients: bool
    """Whether a search that needs gradients was asked for by name. A preset goes without."""
    label_rounds: bool = False
    """Whether the rounds are those for a model that gives only labels."""

    @staticmethod
    def from_json(fields: JsonObject) -> "Plan":
        plan = Plan(**fields)
        return replace(plan, attacks=tuple(plan.attacks), listed=tuple(plan.listed))

    @cached_property
    def effort(self) -> str:
        """A hash of what an unbroken example has withstood once this plan is done with it."""
        rounds = _STANDARD_FOR_LABELS if self.label_rounds else PRESETS["standard"]
        return digest([self.listed, self.in_rounds and rounds.version, self.query_budget])

    def for_model(self, labels_only: bool) -> "Plan":
        """Turns the rounds to the label-only searches, where no scores can guide the others."""
        if not (labels_only and self.in_rounds):
            return self
        return replace(
            self,
            attacks=_searches([*_STANDARD_FOR_LABELS.attacks, *self.listed]),
            preset_version=_STANDARD_FOR_LABELS.version if self.preset else None,
            label_rounds=True,
        )


def make_plan(attacks: str | Sequence[str], query_budget: int, seed: int, compare: bool) -> Plan:
    """Checks the settings. `attacks` lists presets and searches by name."""
    for attack in always_iterable(attacks):
        if not isinstance(attack, str):
            raise InputError(
                f"{option('attacks')} takes names such as 'bff', not a {type(attack).__name__}; "
                "run a search object inside a textattack.Attack"
            )
    given = [name.lower() for name in split_list(attacks)]
    for name in given or [""]:
        if name not in PRESETS and name not in SEARCHES:
            choices = ", ".join([*PRESETS, *SEARCHES])
            raise InputError(f"unknown attack {name!r}; choose from {choices}")
    if query_budget < 1:
        raise InputError(f"{option('query_budget')} must be at least 1, not {query_budget}")
    rounds = [name for name in given if name in PRESETS and PRESETS[name].in_rounds and not compare]
    preset = given[0] if len(given) == 1 and given[0] in PRESETS else None
    return Plan(
        attacks=_searches(given),
        listed=_searches([name for name in given if name not in rounds]),
        in_rounds=bool(rounds),
        preset=preset,
        preset_version=PRESETS[preset].version if preset else None,
        query_budget=query_budget,
        seed=seed,
        compare=compare,
        needs_gradients=any(name in SEARCHES and SEARCHES[name].needs_gradients for name in given),
    )


def _searches(names: Sequence[str]) -> tuple[str, ...]:
    parts = (PRESETS[name].attacks if name in PRESETS else [name] for name in names)
    return tuple(dict.fromkeys(name for part in parts for name in part))
