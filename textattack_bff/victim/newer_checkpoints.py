"""Checkpoints saved by transformers 5 that transformers 4 would read as another model."""

from typing import Any

from textattack_bff.errors import InputError


def check_config(config: Any, name: str) -> None:
    import transformers

    if transformers.__version__.startswith("4.") and getattr(config, "rope_parameters", None):
        raise needs_transformers_5(name, "would ignore its rope_parameters")


def needs_transformers_5(name: str, fault: str) -> InputError:
    import transformers

    return InputError(
        f"{name} was saved by transformers 5, and transformers {transformers.__version__} {fault}; "
        "use the install for transformers 5 in docs/install.md"
    )
