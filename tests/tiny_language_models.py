"""Small random language models, and the slow plain way to score a label with one."""

import copy
import math
from functools import cache

import tokenizers
import torch
import transformers
from toys import REVIEWS

from textattack_bff.victim.probes import PROBE_TEXTS

CHAT = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content | trim }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
SPECIAL = ["<pad>", "<|start|>", "<|end|>"]

_SHARED = {"hidden_size": 16, "num_hidden_layers": 2, "initializer_range": 0.3}
_ATTENTION = {"num_attention_heads": 2, "num_key_value_heads": 1, "intermediate_size": 32}
_LONG_ROPE = {"type": "longrope", "short_factor": [1.0] * 4, "long_factor": [4.0] * 4}
_OWN = {
    "gpt2": {"num_attention_heads": 2},
    "llama": _ATTENTION,
    "mistral": {**_ATTENTION, "sliding_window": 6},
    "gemma2": {**_ATTENTION, "sliding_window": 40, "head_dim": 8, "final_logit_softcapping": 2.0},
    "phi3": {**_ATTENTION, "original_max_position_embeddings": 70, "rope_scaling": _LONG_ROPE},
    "mamba": {"state_size": 4},
    "t5": {"num_heads": 2, "d_ff": 16, "d_kv": 8, "decoder_start_token_id": 0},
    "bart": {
        **{"decoder_layers": 1, "encoder_attention_heads": 2, "decoder_attention_heads": 2},
        **{"encoder_ffn_dim": 16, "decoder_ffn_dim": 16, "init_std": 0.3},
    },
}
KINDS = list(_OWN)


def tiny_tokenizer(chat=CHAT, special=SPECIAL):
    """Byte-level BPE, with one token for each word of `REVIEWS`."""
    backend = tokenizers.Tokenizer(tokenizers.models.BPE())
    backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        special_tokens=special,
        initial_alphabet=tokenizers.pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator([*(text for text, _ in REVIEWS), " fine poor movie"], trainer)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, chat_template=chat)


def tiny_language_model(kind="llama", chat=CHAT, **settings):
    tokenizer = tiny_tokenizer(chat)
    ids = {"vocab_size": len(tokenizer), "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    config = transformers.AutoConfig.for_model(kind, **{**_SHARED, **ids, **_OWN[kind], **settings})
    auto = "AutoModelForSeq2SeqLM" if config.is_encoder_decoder else "AutoModelForCausalLM"
    torch.manual_seed(0)
    return getattr(transformers, auto).from_config(config).eval(), tokenizer


def answering_model(form="{}", exceptions=(), kind="llama"):
    """A model that answers with `form`, filled with "bad" if the text has that word, or "good".

    `exceptions` are (text, answer) pairs that it has learned too.
    """
    return copy.deepcopy(_trained(form, exceptions, kind))


@cache
def _trained(form, exceptions, kind):
    model, tokenizer = tiny_language_model(kind, hidden_size=32, initializer_range=0.1)
    texts = [*(text for text, _ in REVIEWS[:12]), *PROBE_TEXTS]
    answers = {text: form.format("bad" if "bad" in text.lower() else "good") for text in texts}
    prompts, written = [], []
    for text, answer in (answers | dict(exceptions)).items():
        prompts.append(plain_ids(tokenizer, text))
        written.append(tokenizer(answer + "<|end|>").input_ids)
    if not model.config.is_encoder_decoder:
        rows = list(zip(prompts, written, strict=True))
        prompts = [prompt + answer for prompt, answer in rows]
        written = [[-100] * len(prompt) + answer for prompt, answer in rows]
    ids, labels = _padded(prompts, 0), _padded(written, -100)
    optimizer = torch.optim.Adam(model.parameters(), 1e-2)
    for _ in range(100):
        optimizer.zero_grad()
        model(input_ids=ids, attention_mask=ids > 0, labels=labels).loss.backward()
        optimizer.step()
    return model, tokenizer


def _padded(rows, value):
    return torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, rows)), True, value)


def plain_ids(tokenizer, content):
    if not tokenizer.chat_template:
        return tokenizer(content).input_ids
    messages = [{"role": "user", "content": content}] if isinstance(content, str) else content
    whole = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    return tokenizer(whole, add_special_tokens=False).input_ids


def log_probability(model, prompt_ids, label_ids):
    """By the model's own loss, which is the mean over the label's tokens."""
    labels = label_ids
    if not model.config.is_encoder_decoder:
        prompt_ids, labels = prompt_ids + label_ids, [-100] * len(prompt_ids) + label_ids
    output = model(input_ids=torch.tensor([prompt_ids]), labels=torch.tensor([labels]))
    return -output.loss * len(label_ids)


def plain_scores(model, tokenizer, content, labels):
    space = "" if tokenizer.chat_template or model.config.is_encoder_decoder else " "
    tokens = [tokenizer(space + each, add_special_tokens=False).input_ids for each in labels]
    return [log_probability(model, plain_ids(tokenizer, content), ids).item() for ids in tokens]


def without(whole, *parts):
    return math.log(math.exp(whole) - sum(map(math.exp, parts)))
