"""augmented.jsonl: the training set, and the variants that a method made of it beforehand."""

from pathlib import Path

from textattack_bff.data.examples import Example
from textattack_bff.runs.files import write_jsonl
from textattack_bff.runs.processes import processes, refusing_together
from textattack_bff.training.job import Job


def augmented_set(job: Job, variants: list[Example]) -> list[Example]:
    """Save both and return both. A variant has the id of the example that it came from."""
    records = (
        {"id": row.id, **row.columns, "label": row.label, "augmented": augmented}
        for augmented, rows in ((False, job.data.training), (True, variants))
        for row in rows
    )
    with refusing_together():
        if processes().is_main_process:
            write_jsonl(Path(job.settings.output_dir) / "augmented.jsonl", records)
    return [*job.data.training, *variants]
