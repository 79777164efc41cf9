"""TextAttack's model wrappers. One with a `__call__` of its own is called as any function is."""

from functools import partial
from typing import Any

from textattack_bff.space.space import ModelInput
from textattack_bff.victim.base import HoldsVictim, Victim, VictimOptions
from textattack_bff.victim.foreign import is_stock, is_tokenizer, is_transformer
from textattack_bff.victim.functions.black_box import BlackBoxVictim
from textattack_bff.victim.functions.scikit import ScikitVictim


def from_wrapper(wrapper: Any, options: VictimOptions) -> Victim | None:
    if isinstance(wrapper, HoldsVictim) and not _has_user_s_call(wrapper):
        if options.batch_size is not None:
            wrapper.victim.limit_batches(options.batch_size)
        if isinstance(wrapper.victim, BlackBoxVictim):
            wrapper.victim.given_names = wrapper.victim.given_names or options.label_names
        return wrapper.victim
    if _is_stock(wrapper, "HuggingFaceModelWrapper"):
        model, tokenizer = wrapper.model, wrapper.tokenizer
        if is_transformer(model) and is_tokenizer(tokenizer):
            from textattack_bff.victim.huggingface.classifier import TransformerVictim

            return TransformerVictim(model, tokenizer, options.batch_size)
    elif _is_stock(wrapper, "SklearnModelWrapper"):
        return ScikitVictim(wrapper.model, options, partial(_features, wrapper))
    elif _is_stock(wrapper, "PyTorchModelWrapper"):
        victim = BlackBoxVictim(partial(_scores, wrapper), options, type(wrapper.model).__name__)
        victim.learn_from(wrapper)
        return victim
    return None


def _is_stock(wrapper: Any, name: str) -> bool:
    return is_stock(wrapper, f"textattack.models.wrappers.{name}", "__call__")


def _has_user_s_call(wrapper: HoldsVictim) -> bool:
    return callable(wrapper) and not wrapper.__call__.__module__.startswith("textattack_bff.")


def _features(wrapper: Any, texts: list[ModelInput]) -> Any:
    """The wrapper itself calls `get_feature_names`, which scikit-learn no longer has."""
    features = wrapper.tokenizer.transform(texts).toarray()
    if not hasattr(wrapper.model, "feature_names_in_"):
        return features
    import pandas as pd

    return pd.DataFrame(features, columns=wrapper.model.feature_names_in_)


def _scores(wrapper: Any, texts: list[ModelInput]) -> Any:
    """The wrapper itself converts the scores to NumPy, which has no bfloat16."""
    import torch

    weight = next(wrapper.model.parameters())
    return wrapper.model(torch.tensor(wrapper.tokenizer(texts)).to(weight.device))
