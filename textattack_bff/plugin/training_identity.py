"""What a resumed run must have in common with the run that it continues."""

from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from textattack_bff.digests import digest, rows_digest, tensors_digest

_STARTED_FROM: WeakKeyDictionary[Any, tuple[Path, str]] = WeakKeyDictionary()
"""A notebook resumes with the very model whose weights the interrupted run has moved."""


def run_identity(trainer: Any) -> dict[str, Any]:
    attack, strict, wrapper = trainer.attack, trainer.strict, trainer.model_wrapper
    space = strict and [strict.builder.fingerprint, strict.options.max_rate]
    rules = attack and [*attack.constraints, *attack.pre_transformation_constraints]
    return {
        **trainer.training_args.decisive(),
        "mixed_precision": trainer.accelerator.mixed_precision,
        "method": type(trainer).__name__,
        "model": _starting_model(wrapper.model, trainer.folder, trainer.training_args.resume),
        "model_max_length": getattr(wrapper.tokenizer, "model_max_length", None),
        "data_set": rows_digest([*trainer.examples, *trainer.eval_examples]),
        "search": attack and str(attack.search_method),
        "space": digest([space, trainer.column, rules and [type(each).__name__ for each in rules]]),
        "number_of_processes": trainer.accelerator.num_processes,
    }


def _starting_model(model: Any, folder: Path, resume: bool) -> str:
    """Its shapes, and the weights of its pretrained body. A head or a pooler may be drawn anew."""
    earlier_folder, known = _STARTED_FROM.get(model, (None, ""))
    if resume and earlier_folder == folder.resolve():
        return known
    shapes = {name: list(each.shape) for name, each in model.state_dict().items()}
    body = model.base_model.state_dict() if hasattr(model, "base_model") else {}
    weights = tensors_digest(each for name, each in body.items() if "pooler" not in name)
    found = digest([shapes, weights])
    if earlier_folder is None or not resume or not (folder / "resume.pt").exists():
        _STARTED_FROM[model] = folder.resolve(), found
    return found
