"""What `evaluate_robustness` returns."""

import gzip
import html
import io
import json
import shutil
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from textattack_bff.evaluation.records import Record


class RobustnessResult(dict[str, Any]):
    """The summary, as in summary.json. It also holds the examples and the report."""

    def __init__(self, summary: dict[str, Any], folder: Path) -> None:
        super().__init__(json.loads(json.dumps(summary)))
        # Copies, since the folder may be a temporary one, or be extended later.
        self._examples = _packed(folder / "examples.jsonl")
        self._report = _packed(folder / "report.html")

    @cached_property
    def examples(self) -> pd.DataFrame:
        """The rows of examples.jsonl, with class names, and each text in a column of its own."""
        with gzip.open(io.BytesIO(self._examples)) as lines:
            return pd.DataFrame([self._row(json.loads(line)) for line in lines])

    @property
    def report(self) -> str:
        """What report.html holds."""
        return gzip.decompress(self._report).decode()

    def _repr_html_(self) -> str:
        # In a frame, so that the report's styles and the notebook's leave each other alone.
        return (
            f'<iframe sandbox srcdoc="{html.escape(self.report)}" title="Robustness report" '
            'style="width: 100%; height: 46rem; border: 0"></iframe>'
        )

    def _row(self, record: Record) -> dict[str, Any]:
        for name in ("label", "prediction", "adversarial_prediction"):
            if record[name] is not None:
                record[name] = self["label_names"][record[name]]
        columns, adversarial = record.pop("columns"), record["adversarial"]
        texts = {f"{name}_text" if name in record else name: each for name, each in columns.items()}
        changed = adversarial and adversarial[self["attack_column"]]
        return {"id": record["id"], **texts, **record, "adversarial": changed}


def _packed(path: Path) -> bytes:
    packed = io.BytesIO()
    with path.open("rb") as source, gzip.open(packed, "wb", compresslevel=1) as target:
        shutil.copyfileobj(source, target)
    return packed.getvalue()
