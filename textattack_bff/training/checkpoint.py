"""resume.pt: all that a run needs to go on. The format is described in docs/training.md."""

import pickle
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from textattack_bff.runs.files import replacing
from textattack_bff.errors import InputError

FORMAT_VERSION = 1
TOTALS = (
    *("loss", "samples", "correct", "forward_passes"),
    *("attacked", "fooled", "queries", "attack_seconds", "model_seconds", "seconds"),
)


@dataclass
class Progress:
    """The data order and every generator are derived from the seed and these counters."""

    epoch: int = 1
    step_in_epoch: int = 0
    global_step: int = 0
    totals: dict[str, float] = field(default_factory=lambda: dict.fromkeys(TOTALS, 0.0))
    """Of the current epoch."""
    history: list[dict[str, Any]] = field(default_factory=list)
    """The metrics of each finished epoch."""


class Checkpoint:
    def __init__(self, folder: Path, identity: dict[str, Any]) -> None:
        self.path = folder / "resume.pt"
        self._identity = identity

    def save(self, progress: Progress, parts: dict[str, Any]) -> None:
        """`parts` have a `state_dict`: the model, the optimizer and so on."""
        state = {name: part.state_dict() for name, part in parts.items()}
        header = {"format_version": FORMAT_VERSION, "identity": self._identity}
        with replacing(self.path) as file:
            torch.save({**header, "progress": vars(progress), "parts": state}, file)

    def read(self) -> dict[str, Any] | None:
        """What was saved, if anything, once it is known to belong to this run."""
        if not self.path.exists():
            return None
        try:
            saved: dict[str, Any] = torch.load(self.path, map_location="cpu", weights_only=True)
            version = saved["format_version"]
        except (RuntimeError, OSError, EOFError, KeyError, pickle.UnpicklingError) as error:
            raise InputError(f"{self.path} is damaged, and was left as it is") from error
        if version > FORMAT_VERSION:
            raise InputError(f"{self.path} was written by a newer release of textattack-bff")
        different = [
            name for name, now in self._identity.items() if saved["identity"].get(name) != now
        ]
        if different:
            raise InputError(
                f"cannot resume: the run in {self.path.parent} differs in its "
                f"{', '.join(name.replace('_', ' ') for name in different)}"
            )
        return saved


def restore(saved: dict[str, Any], parts: dict[str, Any]) -> Progress:
    for name, part in parts.items():
        part.load_state_dict(saved["parts"][name])
    return Progress(**saved["progress"])
