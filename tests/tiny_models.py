"""Small random classifiers of any architecture, and their plain forward pass."""

import inspect

import numpy as np
import torch
import transformers
from toys import tiny_bert

from textattack_bff.victim.base import Victim

_SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
_OWN_SIZES = {
    "xlnet": {"d_inner": 16, "d_head": 8, "d_model": 16, "n_head": 2},
    "t5": {"d_ff": 16, "d_kv": 8, "num_decoder_layers": 1, "decoder_start_token_id": 0},
    "bart": {"decoder_layers": 1, "decoder_attention_heads": 2, "init_std": 0.3},
    "longformer": {"attention_window": 4},
}


def tiny_classifier(kind, **settings):
    """With `tiny_bert`'s tokenizer, whose `[SEP]` is the end token."""
    _, tokenizer = tiny_bert()
    shared = {"vocab_size": 64, "pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}
    shared |= {"num_labels": 3, "initializer_range": 0.3, "intermediate_size": 32}
    config = transformers.AutoConfig.for_model(
        kind, **{**shared, **_SIZES, **_OWN_SIZES.get(kind, {}), **settings}
    )
    model = transformers.AutoModelForSequenceClassification.from_config(config).eval()
    if "token_type_ids" not in inspect.signature(model.forward).parameters:
        tokenizer.model_input_names = ["input_ids", "attention_mask"]
    return model, tokenizer


def with_lora(model):
    """A random adapter, so that it changes the answers."""
    import peft

    config = peft.LoraConfig(
        task_type="SEQ_CLS", r=2, target_modules=["query", "value"], init_lora_weights=False
    )
    return peft.get_peft_model(model, config).eval()


def one_by_one(model, tokenizer, texts):
    batches = (tokenizer([text], truncation=True, return_tensors="pt") for text in texts)
    with torch.no_grad():
        return torch.cat([model(**batch).logits for batch in batches]).numpy()


class OnTheBoundary(Victim):
    """Gives a text with "film" to class 1 when alone, and in any batch just barely to class 0."""

    module = torch.nn.Linear(1, 1)

    def _logits(self, inputs):
        edge = 1e-6 if len(inputs) == 1 else -1e-6
        return np.array([[0, 2 if "good" in t else edge if "film" in t else -2] for t in inputs])
