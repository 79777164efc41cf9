"""Which attacks run, in which order, on what budget."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from textattack_bff.data.columns import split_list
from textattack_bff.errors import InputError
from textattack_bff.search.graph import needs_gradients
from textattack_bff.search.registry import SEARCHES


class Preset(NamedTuple):
    version: int
    """Raised whenever the preset's attacks change, so that published numbers stay comparable."""
    attacks: tuple[str, ...]


PRESETS = {
    "standard": Preset(2, ("exhaustive", "gradient", "surrogate", "bff", "textfooler")),
    "paper": Preset(1, ("bff", "textfooler")),
}


@dataclass(frozen=True)
class Plan:
    attacks: tuple[str, ...]
    preset: str | None
    preset_version: int | None
    query_budget: int
    seed: int
    compare: bool

    @property
    def white_box(self) -> tuple[str, ...]:
        return tuple(name for name in self.attacks if needs_gradients(SEARCHES[name]))


def make_plan(attacks: str | Sequence[str], query_budget: int, seed: int, compare: bool) -> Plan:
    """`attacks` lists presets and searches."""
    given = [name.lower() for name in split_list(attacks)]
    for name in given or [""]:
        if name not in PRESETS and name not in SEARCHES:
            choices = ", ".join([*PRESETS, *SEARCHES])
            raise InputError(f"unknown attack {name!r}; choose from {choices}")
    if query_budget < 1:
        raise InputError(f"--query-budget must be at least 1, not {query_budget}")
    names = [each for n in given for each in (PRESETS[n].attacks if n in PRESETS else [n])]
    preset = given[0] if len(given) == 1 and given[0] in PRESETS else None
    version = PRESETS[preset].version if preset else None
    return Plan(tuple(dict.fromkeys(names)), preset, version, query_budget, seed, compare)
