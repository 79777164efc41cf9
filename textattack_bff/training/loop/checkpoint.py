"""resume.pt: all that a run needs to go on."""

import pickle
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from textattack_bff.errors import InputError
from textattack_bff.files import replacing, writing
from textattack_bff.migrations.checkpoint import upgrade_format_1
from textattack_bff.runs.identity import Identity
from textattack_bff.training.output.metrics import EpochMetrics, Measurement, Tally

FORMAT_VERSION = 4
FILE_NAME = "resume.pt"
_DAMAGE = RuntimeError, OSError, EOFError, LookupError, TypeError, pickle.UnpicklingError


@dataclass
class Progress:
    """How far a run is. The data order and every generator follow from this and the seed."""

    epoch: int = 1
    step_in_epoch: int = 0
    global_step: int = 0
    totals: Tally = field(default_factory=Tally)
    """What the steps of the current epoch add up to."""
    history: list[EpochMetrics] = field(default_factory=list)
    past_halfway: bool = False


@dataclass(frozen=True)
class Start:
    """What was taken from the starting model, whose weights a resumed run no longer has."""

    labels: list[int] | None = None
    """The starting model's answers, where the data has no labels."""
    threshold: float | None = None
    """The first epoch's threshold, where a false-positive rate sets it."""
    measurement: Measurement | None = None


@dataclass
class Checkpoint:
    identity: Identity
    start: Start
    progress: Progress
    parts: dict[str, Any]
    """The `state_dict` of the model, the optimizer and so on."""
    format_version: int = FORMAT_VERSION

    def write(self, folder: Path) -> None:
        content = dict(vars(self))
        measurement = self.start.measurement and tuple(self.start.measurement)
        content["start"] = {**vars(self.start), "measurement": measurement}
        totals, history = self.progress.totals, [epoch.as_json() for epoch in self.progress.history]
        content["progress"] = {**vars(self.progress), "totals": vars(totals), "history": history}
        with writing(folder / FILE_NAME, RuntimeError), replacing(folder / FILE_NAME) as file:
            torch.save(content, file)


def read_checkpoint(folder: Path) -> Checkpoint | None:
    path = folder / FILE_NAME
    if not path.exists():
        return None
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True)
        if saved["format_version"] == 1:
            upgrade_format_1(saved)
        elif saved["format_version"] not in (3, FORMAT_VERSION):
            newer = saved["format_version"] > FORMAT_VERSION
            writer = "a newer release" if newer else "an unreleased version"
            raise InputError(f"{path} was written by {writer} of textattack-bff")
        start, progress = saved["start"], saved["progress"]
        if measurement := start.get("measurement"):
            start["measurement"] = Measurement(*measurement)
        progress["totals"] = Tally(**progress["totals"])
        progress["history"] = list(map(EpochMetrics.from_json, progress["history"]))
        parts, version = saved["parts"], saved["format_version"]
        return Checkpoint(saved["identity"], Start(**start), Progress(**progress), parts, version)
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged, and was left as it is") from error
