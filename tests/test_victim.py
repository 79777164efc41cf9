import random

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from toys import AWKWARD_TEXTS, DISTILBERT, REVIEWS, members, tiny_bert

from textattack_bff import InputError
from textattack_bff.space.builder import SpaceBuilder
from textattack_bff.space.options import SpaceOptions
from textattack_bff.victim.black_box import BlackBoxVictim
from textattack_bff.victim.first_token import first_token_only
from textattack_bff.victim.tokens import Tokenizer
from textattack_bff.victim.transformer import TransformerVictim

TEXTS = [*AWKWARD_TEXTS, *(text for text, _ in REVIEWS)]


def one_by_one(model, tokenizer, texts):
    batches = (tokenizer([text], truncation=True, return_tensors="pt") for text in texts)
    with torch.no_grad():
        return torch.cat([model(**batch).logits for batch in batches]).numpy()


@pytest.fixture(scope="module")
def wordpiece():
    return transformers.AutoTokenizer.from_pretrained(DISTILBERT, model_max_length=12)


@given(
    st.lists(st.sampled_from([*"aZ é\u0308'好\n\t\0\xa0#.", " ", " ", "[UNK]", "ing"]), max_size=30)
)
def test_cached_chunks_give_the_tokenizer_s_ids(wordpiece, pieces):
    text = "".join(pieces)
    assert Tokenizer(wordpiece, None)([text])[0].ids == wordpiece(text, truncation=True).input_ids


def test_distilbert_s_predictions_are_unchanged():
    model = transformers.AutoModelForSequenceClassification.from_pretrained(DISTILBERT)
    tokenizer, texts = transformers.AutoTokenizer.from_pretrained(DISTILBERT), TEXTS[:12]
    found = TransformerVictim(model, tokenizer).logits(texts)
    np.testing.assert_allclose(found, one_by_one(model, tokenizer, texts), atol=1e-4)


@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize("kind", ["bert", "roberta", "xlm-roberta", "distilbert", "electra"])
def test_logits_match_the_model_s_own(kind, padded, monkeypatch):
    _, tokenizer = tiny_bert()
    if kind == "distilbert":
        tokenizer.model_input_names = ["input_ids", "attention_mask"]
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "num_labels": 3}
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=64, pad_token_id=0, initializer_range=0.3, **sizes
    )
    model = transformers.AutoModelForSequenceClassification.from_config(config).eval()
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            torch.nn.init.normal_(parameter, std=0.3)
    with first_token_only(model) as short_layer:
        assert (short_layer is None) == (kind == "electra")
    victim = TransformerVictim(model, tokenizer)
    if padded:
        as_on_gpu = victim._padded_length
        monkeypatch.setattr(victim, "_padded_length", lambda length, _: as_on_gpu(length, False))
    for texts in (TEXTS, [(text, "a good film") for text in TEXTS]):
        expected = one_by_one(model, tokenizer, texts)
        np.testing.assert_allclose(victim.logits(texts), expected, atol=1e-3)
    assert (victim.usage.padding > 0) == padded


def test_a_decoder_with_no_padding_token():
    tokenizer = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2")
    config = transformers.GPT2Config(n_embd=8, n_layer=1, n_head=1)
    model, texts = transformers.GPT2ForSequenceClassification(config).eval(), ["a b", "c d", "e"]
    found = TransformerVictim(model, tokenizer).logits(texts)
    np.testing.assert_allclose(found, one_by_one(model, tokenizer, texts), atol=1e-5)


def test_a_query_turns_dropout_off_and_leaves_the_model_as_it_was():
    model, tokenizer = tiny_bert()
    victim, names = TransformerVictim(model, tokenizer), list(model.state_dict())
    expected = victim.logits(TEXTS)
    model.train()
    np.testing.assert_array_equal(victim.logits(TEXTS), expected)
    assert all(module.training for module in model.modules())
    assert list(model.state_dict()) == names


def test_running_out_of_memory_halves_the_batch():
    model, tokenizer = tiny_bert()
    texts, sizes = ["a good film"] * 40, []
    expected = TransformerVictim(model, tokenizer).logits(texts)

    def small_gpu(_, args, kwargs):
        sizes.append(len(kwargs["input_ids"]))
        if sizes[-1] > 12:
            raise torch.OutOfMemoryError

    model.register_forward_pre_hook(small_gpu, with_kwargs=True)
    np.testing.assert_allclose(
        TransformerVictim(model, tokenizer).logits(texts), expected, atol=1e-4
    )
    assert sizes == [40, 20, 10, 10, 10, 10]


def test_positions_are_dropped_only_if_no_member_can_show_them(space):
    model, tokenizer = tiny_bert()
    tokenizer.model_max_length = 6
    tokenize = TransformerVictim(model, tokenizer).tokenizer
    builder, rng, dropped = SpaceBuilder(SpaceOptions(**space)), random.Random(0), 0
    for _ in range(40):
        text = " ".join(rng.choices(["nai\u0308ve", "bad", "slow,", "and", "very"], k=7))
        builder.dictionary["leisurely"] = ("slow",)
        full = builder.space({"text": text.replace("and", "leisurely", 1)})
        visible = tokenize.visible(full)
        dropped += len(full.positions) - len(visible.positions)
        seen = [
            {tuple(row.ids) for row in tokenize([each.render(n)["text"] for n in members(each)])}
            for each in (full, visible)
        ]
        assert seen[0] == seen[1]
    assert dropped > 40


def test_black_box_scores():
    def logits(answer):
        return BlackBoxVictim(lambda texts: answer).logits(["text"])

    np.testing.assert_array_equal(logits([[3, -2]]), [[3, -2]])
    np.testing.assert_allclose(logits([[0.25, 0.75]]), np.log([[0.25, 0.75]]))
    assert logits(torch.tensor([[0, 1]], dtype=torch.bfloat16)).argmax() == 1
    for bad in ([0.3], [["a", "b"]], [[float("nan"), 1]]):
        with pytest.raises(InputError):
            logits(bad)
