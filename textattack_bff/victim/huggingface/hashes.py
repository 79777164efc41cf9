"""Hashes of all that decides a Hugging Face classifier's answers.

They leave out paths, version numbers and whatever using the model changes, so that stored work
still applies to the same model in another folder or process.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import torch

from textattack_bff.digests import digest, tensors_digest, with_offloaded
from textattack_bff.victim.foreign import is_a, without_peft
from textattack_bff.victim.huggingface.tokens import Tokenizer
from textattack_bff.victim.probes import PROBE_TEXTS

_TOKENIZER_STEPS = ("added_tokens", "normalizer", "pre_tokenizer", "model", "post_processor")
"""Truncation and padding are left out, since each call sets them."""
_IRRELEVANT = {
    # Where it came from.
    *("name_or_path", "base_model_name_or_path", "revision", "auto_map", "auto_mapping"),
    *("transformers_version", "peft_version", "tokenizer_class", "is_local", "local_files_only"),
    # What saving or a training step fills in. The weights and `multi_label` cover these.
    *("architectures", "dtype", "torch_dtype", "problem_type", "inference_mode"),
    *("target_modules", "modules_to_save", "id2label", "label2id"),
    # What the forward pass returns beside its logits.
    *("use_cache", "return_dict", "output_attentions", "output_hidden_states"),
    # Covered by the length limit in force.
    "model_max_length",
}


def weights_digest(model: Any, tokenizer: Tokenizer) -> str:
    weights = tensors_digest(_tensors(with_offloaded(model, model.state_dict().items())))
    return digest([weights, tokenizer.source.get_vocab(), tokenizer.max_length])


def _tensors(values: Iterable[object]) -> Iterator[torch.Tensor]:
    """A quantized layer stores its dtype, and a tuple of its weight and bias."""
    for value in values:
        if isinstance(value, tuple):
            yield from _tensors(value)
        elif isinstance(value, torch.Tensor):
            yield value.dequantize() if value.is_quantized else value


def tokenizer_digest(tokenizer: Tokenizer) -> str:
    source = tokenizer.source
    texts = [*PROBE_TEXTS, f"a {source.unk_token} {source.sep_token} {source.eos_token}"]
    # The probes show what a subclass or an attribute changes, such as `split_special_tokens`.
    behaviour = [source(text, verbose=False).input_ids for text in texts]
    pair = source(*PROBE_TEXTS[:2], verbose=False)
    behaviour += [pair.input_ids, pair.get("token_type_ids")]
    cutting = tokenizer.max_length, tokenizer.truncation, source.truncation_side
    return digest([_recipe(source), behaviour, cutting, source.unk_token])


def _recipe(tokenizer: Any) -> object:
    if tokenizer.is_fast:
        recipe = json.loads(tokenizer.backend_tokenizer.to_str())
        return [recipe[step] for step in _TOKENIZER_STEPS]
    settings = {
        name: value
        for name, value in tokenizer.init_kwargs.items()
        if isinstance(value, bool | int | float | str | list) and not name.endswith("_file")
    }
    pieces = getattr(tokenizer, "sp_model", None)
    return [
        tokenizer.get_vocab(),
        _settings(settings),
        list(getattr(tokenizer, "bpe_ranks", ())),
        pieces and pieces.serialized_model_proto().hex(),
    ]


def config_digest(model: Any, multi_label: bool) -> str:
    adapters = {
        name: {key: value for key, value in adapter.to_dict().items() if value}
        for name, adapter in getattr(model, "peft_config", {}).items()
    }
    return digest(
        [
            type(without_peft(model)).__name__,
            _settings(_unusual_entries(model.config)),
            multi_label,
            _settings(adapters),
            _settings(_adapter_states(model)),
        ]
    )


def _unusual_entries(config: Any) -> dict[str, Any]:
    """Each version of transformers lists other defaults."""
    defaults = {"position_embedding_type": "absolute"}
    # A config that joins two others has no defaults.
    with suppress(TypeError, ValueError):
        defaults |= type(config)().to_dict()
    return {
        name: entry for name, entry in config.to_diff_dict().items() if entry != defaults.get(name)
    }


def _adapter_states(model: Any) -> dict[str, object]:
    """Returns which of PEFT's adapters each layer applies now, and how strongly."""
    return {
        name: [
            getattr(layer, state, None)
            for state in ("active_adapters", "disable_adapters", "merged_adapters", "scaling")
        ]
        for name, layer in model.named_modules()
        if is_a(layer, "peft.tuners.tuners_utils.BaseTunerLayer")
        or is_a(layer, "peft.utils.other.AuxiliaryTrainingWrapper")
        or is_a(layer, "peft.peft_model.PeftModel")
    }


def _settings(value: object) -> object:
    """Returns the value as JSON, without the entries that are private or irrelevant."""
    if isinstance(value, Mapping):
        return {
            str(name): _settings(entry)
            for name, entry in value.items()
            if name not in _IRRELEVANT and not str(name).startswith("_")
        }
    if isinstance(value, set):
        return sorted(map(str, value))
    if isinstance(value, list | tuple):
        return [_settings(entry) for entry in value]
    return value if value is None or isinstance(value, int | float) else str(value)
