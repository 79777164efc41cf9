"""One robustness run, from checked examples to the three output files."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from textattack_bff.runs.files import sole_use, write_json, write_jsonl, write_text
from textattack_bff.data.examples import Examples, row_name
from textattack_bff.digests import rows_digest
from textattack_bff.errors import InputError
from textattack_bff.evaluation.ensemble import Record, assess
from textattack_bff.evaluation.marks import natural_marks
from textattack_bff.evaluation.plan import Plan
from textattack_bff.evaluation.report import render_report
from textattack_bff.evaluation.run_folder import RunFolder, same_answers
from textattack_bff.evaluation.summary import reasons_for_doubt, summarize
from textattack_bff.runs.processes import own_share, processes
from textattack_bff.space.builder import SpaceBuilder
from textattack_bff.space.space import model_input
from textattack_bff.victim.base import Victim

logger = logging.getLogger(__name__)

_PACKAGES = (
    *("textattack-bff", "textattack", "torch", "transformers", "tokenizers"),
    *("spacy", "sentence-transformers", "accelerate", "numpy"),
)
_PROBE_TEXTS = 8
_UNUSABLE_SHOWN = 10


def run_robustness(
    victim: Victim,
    examples: Examples,
    label_names: Sequence[str],
    builder: SpaceBuilder,
    column: str,
    plan: Plan,
    output_dir: Path,
) -> dict[str, Any]:
    """Finish the run in `output_dir`, and return its summary in every process."""
    state = processes()
    probes = [model_input(example.columns) for example in examples.usable[:_PROBE_TEXTS]]
    answers = victim.logits(probes)
    steady = all(same_answers(answers, victim.logits(probes)) for _ in range(2))
    identity = {
        "model": victim.weights_digest(),
        "data_set": rows_digest([*examples.usable, *examples.unusable]),
        "space_fingerprint": builder.fingerprint,
        "max_rate": builder.options.max_rate,
        "attack_column": column,
        **asdict(plan),
    }
    folder = RunFolder(output_dir)
    with sole_use(output_dir) if state.is_main_process else nullcontext():
        if state.is_main_process:
            folder.claim(identity, answers)
            _report_unusable(examples)
        state.wait_for_everyone()
        folder.check_shared()
        finished = folder.finished()
        state.wait_for_everyone()
        pending = [example for example in examples.usable if example.id not in finished]
        own = own_share(pending)
        done_before = len(finished) // state.num_processes
        for record in tqdm(
            assess(own, victim, builder, column, plan),
            desc="Attacking",
            unit="example",
            initial=done_before,
            total=done_before + len(own),
            smoothing=0,
            disable=not state.is_main_process,
        ):
            folder.append(record, state.process_index)
        state.wait_for_everyone()
        marks = natural_marks(folder, builder)

        def records() -> Iterator[Record]:
            return (each | {"natural": marks.get(each["id"])} for each in folder.records())

        summary = summarize(records(), plan)
        if summary["examples"] != len(examples.usable):
            raise InputError(f"some results have not reached {output_dir}; run the command again")
        summary |= {
            "unusable": len(examples.unusable),
            "unusable_rows": [row._asdict() for row in examples.unusable],
            "warnings": reasons_for_doubt(summary, answers.shape[1], steady),
            **{name: value for name, value in identity.items() if name != "attacks"},
            "space": builder.options.space,
            "synonyms": Path(builder.options.synonyms).name,
            "space_filters": list(builder.filters),
            "label_names": list(label_names),
            "versions": {package: metadata.version(package) for package in _PACKAGES},
        }
        if state.is_main_process:
            write_jsonl(output_dir / "examples.jsonl", records())
            write_text(output_dir / "report.html", render_report(summary, records))
            write_json(output_dir / "summary.json", summary)
            for warning in summary["warnings"]:
                logger.warning("Warning: %s", warning)
        state.wait_for_everyone()
    return summary


def _report_unusable(examples: Examples) -> None:
    for row in examples.unusable[:_UNUSABLE_SHOWN]:
        logger.warning("Unusable: %s %s.", row_name(row.id), row.reason)
    if len(examples.unusable) > _UNUSABLE_SHOWN:
        logger.warning("summary.json lists all %d unusable rows.", len(examples.unusable))
