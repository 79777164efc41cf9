"""A classifier and its tokenizer from a hub name or a folder, whole or not at all."""

import json
import pickle
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from os import PathLike, fspath
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

from safetensors import SafetensorError

from textattack_bff.errors import InputError, explained, first_line
from textattack_bff.victim.newer_checkpoints import (
    blaming_the_version,
    check_config,
    check_tokenizer,
    is_newer,
    needs_transformers_5,
    tokenizer_keywords,
)

_HUB_KEYWORDS = ("revision", "token", "cache_dir", "local_files_only", "subfolder")
_OTHER_HEADS = ("ForTokenClassification", "ForMultipleChoice")
"""Their weights have a text classifier's names, so they can load with none missing."""
_OUTPUT_LAYER = re.compile(
    r"\.(classifier|score|logits_proj|(classifier|classification_head)\.out_proj)\.weight$"
)
_ADAPTER_PREFIX = "base_model.model."


def load_classifier(
    name: str | PathLike[str], *, head_may_be_new: bool = False, **keywords: Any
) -> tuple[Any, Any]:
    """`keywords` go to the model's `from_pretrained`. Only training may start from a new head."""
    name = fspath(name)
    hub = _hub_part(keywords)
    if not Path(name).is_dir() and (Path(name).exists() or name.startswith((".", "/", "~"))):
        raise InputError(f"cannot load the model {name}: there is no such folder")
    with _loading(f"cannot load the model {name}"):
        if _file(name, "adapter_config.json", hub):
            model, base_name = _load_adapter(name, head_may_be_new, keywords, hub)
            has_tokenizer = _file(name, "tokenizer_config.json", hub)
            return model, load_tokenizer(name, **hub) if has_tokenizer else load_tokenizer(
                base_name
            )
        model, untrained = _load_model(name, keywords)
    _check_trained(name, model, untrained, head_may_be_new)
    other = [each for each in model.config.architectures or () if each.endswith(_OTHER_HEADS)]
    if other and not head_may_be_new:
        raise InputError(f"{name} is a {other[0]}, whose head does not classify whole texts")
    return model, load_tokenizer(name, **hub)


def load_tokenizer(name: str, **hub: Any) -> Any:
    import transformers

    with _loading(f"cannot load the tokenizer of {name}"):
        settings = _settings(name, "tokenizer_config.json", hub)
        with blaming_the_version(name, settings):
            tokenizer = transformers.AutoTokenizer.from_pretrained(
                name, **hub, **tokenizer_keywords(settings)
            )
        if is_newer(settings) and (saved := _file(name, "tokenizer.json", hub)):
            check_tokenizer(tokenizer, saved, name)
    # Given no files, transformers 5 makes a tokenizer that knows no word.
    if len(tokenizer.get_vocab().keys() - tokenizer.get_added_vocab().keys()) <= 1:
        raise InputError(f"{name} holds no tokenizer; save it there with save_pretrained")
    return tokenizer


@contextmanager
def _loading(failure: str) -> Iterator[None]:
    with explained(failure):
        try:
            yield
        except (SafetensorError, RuntimeError, ImportError, KeyError) as error:
            raise InputError(f"{failure}: {first_line(error)}") from error


@contextmanager
def _blaming_damage(name: str, hub: dict[str, Any]) -> Iterator[None]:
    """Torch fails on a cut-off archive in many ways, none of which says so."""
    try:
        yield
    except (SafetensorError, OSError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
        archive = Path(name, hub.get("subfolder", ""), "pytorch_model.bin")
        if isinstance(error, OSError | RuntimeError) and (
            not archive.exists() or is_zipfile(archive)
        ):
            raise
        raise InputError(
            f"cannot load the model {name}: its weights are cut off or damaged "
            f"({first_line(error)})"
        ) from error


def _file(name: str, file: str, hub: dict[str, Any]) -> str | None:
    from transformers.utils import cached_file

    try:
        path: str | None = cached_file(name, file, **hub)
    except OSError:
        # If the name itself is at fault, loading the model says so.
        return None
    return path


def _settings(name: str, file: str, hub: dict[str, Any]) -> dict[str, Any]:
    path = _file(name, file, hub)
    return dict(json.loads(Path(path).read_bytes())) if path else {}


def _hub_part(keywords: dict[str, Any]) -> dict[str, Any]:
    return {key: keywords[key] for key in _HUB_KEYWORDS if key in keywords}


def _load_model(name: str, keywords: dict[str, Any]) -> tuple[Any, set[str]]:
    """Also the names of the weights that the checkpoint did not supply."""
    import transformers

    hub = _hub_part(keywords)
    with _blaming_damage(name, hub), blaming_the_version(name, _settings(name, "config.json", hub)):
        model, report = transformers.AutoModelForSequenceClassification.from_pretrained(
            name, output_loading_info=True, **{"ignore_mismatched_sizes": True, **keywords}
        )
    check_config(model.config, name)
    # Transformers 5 lists the two shapes beside each name.
    resized = {each if isinstance(each, str) else each[0] for each in report["mismatched_keys"]}
    return model, {*report["missing_keys"], *resized}


def _check_trained(
    name: str, model: Any, untrained: Collection[str], head_may_be_new: bool
) -> None:
    body = f"{model.base_model_prefix}."
    in_body = [key for key in untrained if key.startswith(body) and ".pooler." not in key]
    if in_body and is_newer(vars(model.config)):
        raise needs_transformers_5(name, f"does not find its weight {min(in_body)}")
    if in_body:
        raise InputError(
            f"{name} lacks {len(in_body)} of the weights that its config describes, such as "
            f"{min(in_body)}, so they would be random"
        )
    if untrained and not head_may_be_new:
        raise InputError(
            f"{name} has no trained head for classifying texts: {min(untrained)} would be random; "
            "name a fine-tuned classifier"
        )


def _load_adapter(
    name: str, head_may_be_new: bool, keywords: dict[str, Any], hub: dict[str, Any]
) -> tuple[Any, str]:
    """A PEFT adapter on its base model, and the base's name."""
    if find_spec("peft") is None:
        raise InputError(f"{name} is a PEFT adapter, which needs `pip install peft`")
    import peft
    import transformers

    base_name = peft.PeftConfig.from_pretrained(name, **hub).base_model_name_or_path
    if not base_name:
        raise InputError(f"the adapter {name} names no base model; pass (model, tokenizer)")
    saved = peft.load_peft_weights(name, device="cpu", **hub)
    settings = {key: value for key, value in keywords.items() if key not in hub}
    if "config" not in settings:
        # PEFT saves no config, so the number of classes shows only in the head's weights.
        own = _file(name, "config.json", hub)
        config = transformers.AutoConfig.from_pretrained(
            name if own else base_name, **(hub if own else {})
        )
        for key in filter(_OUTPUT_LAYER.search, saved):
            config.num_labels = len(saved[key])
        settings["config"] = config
    with _loading(f"cannot load {base_name}, the base model of the adapter {name}"):
        base, untrained = _load_model(base_name, settings)
    untrained -= {key.removeprefix(_ADAPTER_PREFIX) for key in saved}
    _check_trained(name, base, untrained, head_may_be_new)
    model = peft.PeftModel.from_pretrained(base, name, is_trainable=head_may_be_new, **hub)
    expected = peft.get_peft_model_state_dict(model, save_embedding_layers=False)
    if lacking := expected.keys() - saved.keys():
        raise InputError(f"the adapter {name} lacks weights, such as {min(lacking)}")
    # Summaries name the model by its config.
    model.config.name_or_path = name
    return model.eval(), base_name
