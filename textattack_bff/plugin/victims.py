"""From a user's model, in whatever wrapper, to a victim."""

from typing import Any

import torch
import transformers
from textattack.models.wrappers import HuggingFaceModelWrapper

from textattack_bff.errors import InputError
from textattack_bff.space.space import ModelInput
from textattack_bff.victim.base import Victim
from textattack_bff.victim.black_box import BlackBoxVictim
from textattack_bff.victim.transformer import TransformerVictim, class_names


class DynamicPaddingWrapper(HuggingFaceModelWrapper):
    """TextAttack's wrapper without its padding to the maximum length, for any attack."""

    def __init__(self, model: Any, tokenizer: Any) -> None:
        super().__init__(model, tokenizer)
        self._victim = TransformerVictim(model, tokenizer)

    def __call__(self, text_input_list: list[ModelInput]) -> torch.Tensor:
        self._victim.model = self.model
        return torch.from_numpy(self._victim.logits(text_input_list)).float()


def victim_of(wrapper: Any, batch_size: int | None = None) -> Victim:
    """A Hugging Face wrapper is bypassed only if its `__call__` is one that we know."""
    if isinstance(wrapper, Victim):
        return wrapper
    model = getattr(wrapper, "model", wrapper)
    if hasattr(wrapper, "predict_proba"):
        wrapper = wrapper.predict_proba
    if not callable(wrapper) or isinstance(wrapper, transformers.PreTrainedModel):
        raise InputError(
            "the model must be a TextAttack model wrapper, a scikit-learn pipeline or a function "
            f"from texts to scores, not a {type(wrapper).__name__}"
        )
    is_transformer = isinstance(model, transformers.PreTrainedModel)
    known_calls = HuggingFaceModelWrapper.__call__, DynamicPaddingWrapper.__call__
    if is_transformer and type(wrapper).__call__ in known_calls and not model.can_generate():
        return TransformerVictim(model, wrapper.tokenizer, batch_size)
    victim = BlackBoxVictim(wrapper, batch_size or 32)
    victim.mask_token = (
        getattr(getattr(wrapper, "tokenizer", None), "unk_token", None) or victim.mask_token
    )
    if is_transformer:
        victim.label_names = class_names(model.config)
    elif hasattr(model, "classes_"):
        victim.label_names = [str(name) for name in model.classes_]
    return victim


def move_to(wrapper: Any, device: torch.device) -> None:
    """As TextAttack's `Attacker` does; a model that is spread over devices stays so."""
    model = getattr(wrapper, "model", None)
    spread = getattr(model, "hf_device_map", None)
    if isinstance(model, torch.nn.Module) and device.type != "cpu" and not spread:
        model.to(device)
