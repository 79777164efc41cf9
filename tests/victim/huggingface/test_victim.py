"""Hugging Face classifiers, against plain transformers."""

import copy
import pickle
from functools import cache
from types import MethodType

import numpy as np
import peft
import pytest
import torch
import transformers
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from tiny_models import one_by_one, tiny_classifier, with_lora
from toys import AWKWARD_TEXTS, DISTILBERT, REVIEWS, members, tiny_bert

from textattack_bff.errors import InputError
from textattack_bff.goals.untargeted import Untargeted
from textattack_bff.search.graph import GradientQuery
from textattack_bff.space.space import Position, Space, model_input
from textattack_bff.victim.huggingface import first_token, unpadded
from textattack_bff.victim.huggingface.classifier import TransformerVictim
from textattack_bff.victim.huggingface.tokens import Tokenizer, as_segments
from textattack_bff.victim.kinds import victim_of

TEXTS = [*AWKWARD_TEXTS, *(text for text, _ in REVIEWS)]
SHORT = ["a good film", "a bad film", "very slow story and bad"]


@pytest.fixture(scope="module")
def wordpiece():
    return transformers.AutoTokenizer.from_pretrained(DISTILBERT, model_max_length=12)


@pytest.fixture(scope="module")
def byte_pairs():
    return transformers.AutoTokenizer.from_pretrained("openai-community/gpt2")


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    monkeypatch.setattr(TransformerVictim, "_wants_padding", lambda _: True)


def assert_plain(victim, model, tokenizer, texts=SHORT):
    np.testing.assert_allclose(victim.logits(texts), one_by_one(model, tokenizer, texts), atol=1e-3)


@given(
    st.lists(st.sampled_from([*"aZ é\u0308'好\n\t\0\xa0#.", " ", " ", "[UNK]", "ing"]), max_size=30)
)
def test_cached_chunks_give_the_tokenizer_s_ids(wordpiece, pieces):
    text, tokenize = "".join(pieces), _tokenizer(wordpiece, 12)
    assert tokenize.by_chunks
    assert tokenize([text])[0].ids == wordpiece(text, truncation=True).input_ids


def test_distilbert_s_predictions_are_unchanged_and_independent_of_batching():
    victim, texts = victim_of(DISTILBERT), [*TEXTS[:12], *SHORT]
    actual = victim.logits(texts)
    expected = one_by_one(victim.module, victim.tokenizer.source, texts)
    np.testing.assert_allclose(actual, expected, atol=1e-4)
    np.testing.assert_array_equal(actual[-2], victim.logits(texts[-2:-1])[0])


@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize(
    "kind", ["bert", "roberta", "xlm-roberta", "camembert", "distilbert", "electra", "lora"]
)
def test_logits_match_the_model_s_own(kind, padded, request):
    model, tokenizer = tiny_classifier("bert" if kind == "lora" else kind)
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            torch.nn.init.normal_(parameter, std=0.3)
    model = with_lora(model) if kind == "lora" else model
    if padded:
        request.getfixturevalue("as_on_a_gpu")
    victim = victim_of((model, tokenizer))
    assert victim.forward_pass().is_short == (kind != "electra")
    assert victim.forward_pass().mixes_lengths == (kind != "electra" and not padded)
    for texts in (TEXTS, [(text, "a good film") for text in TEXTS]):
        assert_plain(victim, model, tokenizer, texts)
    assert (victim.account.usage.padding > 0) == padded


def test_a_decoder_with_no_padding_token():
    model, tokenizer = tiny_classifier("gpt2", pad_token_id=None)
    assert_plain(victim_of((model, tokenizer)), model, tokenizer)


def test_a_decoder_is_padded_with_its_config_s_id(as_on_a_gpu):
    model, tokenizer = tiny_classifier("gpt2", pad_token_id=4)
    assert tokenizer.pad_token_id != 4
    victim = victim_of((model, tokenizer))
    assert_plain(victim, model, tokenizer)
    assert victim.account.usage.padding > 0


def test_a_model_that_reads_its_padding_is_not_padded(as_on_a_gpu):
    model, tokenizer = tiny_classifier("xlnet")
    assert_plain(victim_of((model, tokenizer)), model, tokenizer)


def test_a_model_that_takes_no_mask(as_on_a_gpu):
    model, tokenizer = tiny_classifier("fnet")
    tokenizer.model_input_names = ["input_ids", "token_type_ids"]
    assert_plain(victim_of((model, tokenizer)), model, tokenizer)


def test_mixed_precision_keeps_its_batches():
    victim = victim_of(tiny_bert())
    with torch.autocast("cpu"):
        assert victim.forward_pass().batches and victim.tolerance > 0.01


def test_another_model_s_tokenizer_is_refused(wordpiece):
    with pytest.raises(InputError, match="the tokenizer is not this model's"):
        victim_of((tiny_bert()[0], wordpiece)).logits(SHORT)


def test_a_short_layer_that_answers_wrongly_gives_way(monkeypatch):
    monkeypatch.setattr(first_token, "_attend_by_weights", lambda queries, *_: queries.flatten(1))
    model, tokenizer = tiny_bert()
    assert_plain(victim_of((model, tokenizer)), model, tokenizer)


def test_unpadded_layers_that_read_the_padding_give_way(monkeypatch):
    monkeypatch.setattr(unpadded, "_lengths", lambda mask: [mask.shape[1]] * len(mask))
    model, tokenizer = tiny_bert()
    victim = victim_of((model, tokenizer))
    assert_plain(victim, model, tokenizer)
    assert victim.forward_pass().is_short and not victim.forward_pass().mixes_lengths


def test_a_dynamically_quantized_model():
    plain, tokenizer = tiny_bert()
    model = torch.ao.quantization.quantize_dynamic(plain, {torch.nn.Linear})
    victim = victim_of((model, tokenizer))
    assert_plain(victim, model, tokenizer)
    assert victim.gradients is None
    other = torch.ao.quantization.quantize_dynamic(tiny_bert(seed=1)[0], {torch.nn.Linear})
    other.bert.embeddings = model.bert.embeddings
    assert victim.weights_digest() != victim_of((other, tokenizer)).weights_digest()


@pytest.mark.parametrize("kind", ["bart", "t5"])
def test_a_literal_end_token(kind):
    model, tokenizer = tiny_classifier(kind)
    texts = ["a good film", "a [SEP] film", "[SEP] [SEP] film"]
    assert_plain(victim_of((model, tokenizer)), model, tokenizer, texts)


def test_another_thread_never_sees_the_model_change(monkeypatch):
    model, tokenizer = tiny_bert()
    expected = one_by_one(model, tokenizer, SHORT)
    model.train()

    def state():
        return [(layer, layer.training, len(layer._forward_hooks)) for layer in model.modules()]

    before, during, layer_norm = state(), [], torch.nn.functional.layer_norm
    monkeypatch.setattr(
        torch.nn.functional, "layer_norm", lambda *args: during.append(state()) or layer_norm(*args)
    )
    victim = victim_of((model, tokenizer))
    np.testing.assert_allclose(victim.logits(SHORT), expected, atol=1e-4)
    assert victim.gradients and victim.forward_pass().is_short
    assert during and all(state == before for state in during)


def test_the_twin_follows_the_model_and_is_rebuilt_only_for_a_new_structure():
    model, tokenizer = tiny_bert()
    victim = victim_of((model, tokenizer))
    first = victim.forward_pass()
    model.train()(**tokenizer(SHORT[:2], return_tensors="pt")).logits.sum().backward()
    torch.optim.SGD(model.parameters(), lr=0.05).step()
    model.load_state_dict(
        tiny_bert(seed=1)[0].bert.encoder.state_dict(prefix="bert.encoder."),
        strict=False,
        assign=True,
    )
    assert_plain(victim, model.eval(), tokenizer)
    assert victim.forward_pass() is first
    model.classifier = torch.nn.Linear(16, 2)
    assert_plain(victim, model, tokenizer)
    model.bert.encoder.layer[-1].output.register_forward_hook(lambda *args: args[-1].flip(-1))
    assert_plain(victim, model, tokenizer)


@pytest.mark.parametrize("replaced_by", ["method", "closure"])
def test_dropout_is_off_behind_a_replaced_forward(replaced_by):
    model, tokenizer = tiny_bert()
    expected, forward = one_by_one(model, tokenizer, SHORT), model.forward
    model.forward = {
        "method": MethodType(lambda self, **inputs: type(self).forward(self, **inputs), model),
        "closure": lambda **inputs: forward(**inputs),
    }[replaced_by]
    victim = victim_of((model.train(), tokenizer))
    np.testing.assert_allclose(victim.logits(SHORT), expected, atol=1e-4)
    assert victim.gradients and all(layer.training for layer in model.modules())


def test_switching_an_adapter_changes_the_answers_and_the_hash():
    model, tokenizer = tiny_bert()
    model = with_lora(model)
    model.add_adapter("other", copy.deepcopy(model.peft_config["default"]))
    victim = victim_of((model.eval(), tokenizer))
    hashes = set()

    def check():
        assert_plain(victim, model, tokenizer)
        assert victim.settings()["model_config"] not in hashes
        hashes.add(victim.settings()["model_config"])

    check()
    with model.disable_adapter():
        check()
    model.set_adapter("other")
    check()
    model.bert.encoder.layer[0].attention.self.value.set_scale("other", 3)
    check()


def test_prompt_tuning_takes_positions_from_the_text():
    model, tokenizer = tiny_bert()
    config = peft.PromptTuningConfig(task_type="SEQ_CLS", num_virtual_tokens=4)
    model = peft.get_peft_model(model, config).eval()
    victim = victim_of((model, tokenizer))
    assert victim.reading.max_length == 28 and victim.gradients
    tokenizer.model_max_length = 28
    assert_plain(victim, model, tokenizer, TEXTS[-28:])


def test_a_victim_that_has_answered_can_be_pickled():
    victim = victim_of(tiny_bert())
    expected = victim.logits(SHORT)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(victim)).logits(SHORT), expected)


def test_running_out_of_memory_halves_the_batch():
    model, tokenizer = tiny_bert()
    texts, sizes = ["a good film"] * 40, []

    def small_gpu(_, args, kwargs):
        sizes.append(len(kwargs["input_ids"]))
        if sizes[-1] > 12:
            raise torch.OutOfMemoryError

    expected = victim_of((model, tokenizer)).logits(texts)
    model.register_forward_pre_hook(small_gpu, with_kwargs=True)
    victim = victim_of((model, tokenizer))
    victim.forward_pass()
    sizes.clear()
    np.testing.assert_allclose(victim.logits(texts), expected, atol=1e-4)
    assert sizes == [40, 20, 10, 10, 10, 10]


@pytest.mark.parametrize("blend", [0, 0.5])
@pytest.mark.parametrize(
    "kind", ["bert", "multi-label", "lora", "xlnet", "bart", "t5", "gpt2", "longformer"]
)
def test_effects_are_the_slopes_of_the_margin(kind, blend):
    """Each word stands once, so moving its row of the table moves it wherever it is embedded."""
    settings = {"problem_type": "multi_label_classification"} if kind == "multi-label" else {}
    model, tokenizer = tiny_classifier(
        "bert" if kind in ("multi-label", "lora") else kind, **settings
    )
    model = (with_lora(model) if kind == "lora" else model).double()
    positions = Position(2, 6, "good", ("fine", "nice")), Position(7, 11, "film", ("movie",))
    columns, sites = Space({"text": "a good film"}, "text", positions, 3, 1).locate(())
    query = GradientQuery(columns, sites, lambda logits: Untargeted().margins(logits, 1), 0, blend)
    victim = victim_of((model, tokenizer))
    assert victim.multi_label == (kind == "multi-label") and victim.gradients
    (actual,) = victim.answers([query])

    table, expected = model.get_input_embeddings().weight.requires_grad_(), []
    unmoved = table.detach().clone()
    for word, *options in (tokenizer.convert_tokens_to_ids(list(site.words)) for site in sites):
        table.data[word].lerp_(unmoved[options].mean(0), blend)
    logits = model(**tokenizer(["a good film"], return_tensors="pt")).logits
    (gradient,) = torch.autograd.grad(query.margin(logits), table)
    for word, option in (("good", "fine"), ("good", "nice"), ("film", "movie")):
        old, new = tokenizer.convert_tokens_to_ids([word, option])
        expected.append((gradient[old] @ (unmoved[new] - unmoved[old])).item())
    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-6)
    assert np.abs(expected).max() > 1e-4


@pytest.mark.parametrize(
    ("kind", "settings", "stated", "limit"),
    [
        ("xlnet", {}, None, None),
        ("t5", {}, None, None),
        ("deberta-v2", {"position_biased_input": False, "relative_attention": True}, None, None),
        ("gpt2", {"max_position_embeddings": 128}, None, 128),
        ("gpt2", {"max_position_embeddings": 128}, 1024, 128),
        ("bart", {"max_position_embeddings": 128}, 1024, 128),
        ("roberta", {"max_position_embeddings": 128}, None, 127),
        ("llama", {"max_position_embeddings": 1024}, None, 1024),
        ("llama", {"max_position_embeddings": 128}, 256, 256),
    ],
)
def test_the_length_limit_comes_from_the_model(kind, settings, stated, limit):
    model, tokenizer = tiny_classifier(kind, **settings)
    tokenizer.model_max_length = stated or int(1e30)
    victim, text = victim_of((model, tokenizer)), "and " * 520 + "good"
    assert victim.reading.max_length == limit
    cut = limit is not None and limit < 523
    assert victim.reading.is_cut(text) == cut and not victim.reading.is_cut("good")
    assert len(set(victim.reading.keys([text, text.replace("good", "bad")]))) == (1 if cut else 2)
    tokenizer.model_max_length = limit or int(1e30)
    assert_plain(victim, model, tokenizer, [text])


def test_keys_are_equal_exactly_for_equal_tokens():
    inputs = [("good film", "a"), ("GOOD  film", "a"), ("good", "film a"), ("good", "film", "a")]
    keys = victim_of(tiny_bert()).reading.keys(inputs)
    assert keys[0] == keys[1] != keys[2] == keys[3]
    keys = victim_of(tiny_bert()).reading.keys(["good [SEP] film"]) + victim_of(
        tiny_bert()
    ).reading.keys([("good", "film")])
    assert keys[0] != keys[1]


_SYNONYMS = {
    "unbelievably": ("so",),
    "slow": ("leisurely", "sluggishly"),
    "naïveté": ("folly", "gullibleness"),
}
_columns = st.lists(
    st.tuples(
        st.sampled_from([*_SYNONYMS, "and", "zxqvk"]), st.sampled_from([" ", " ", ", ", "-"])
    ),
    max_size=7,
)


def _space(columns, attacked, max_swaps):
    texts, positions = {}, []
    for index, words in enumerate(columns):
        text = ""
        for word, gap in words:
            if index == attacked and word in _SYNONYMS:
                positions.append(Position(len(text), len(text) + len(word), word, _SYNONYMS[word]))
            text += word + gap
        texts[str(index)] = text.rstrip()
    return Space(texts, str(attacked), tuple(positions), len(positions), max_swaps)


def _readings(tokenizer, space, limit):
    texts = [as_segments(model_input(space.render(node))) for node in members(space)]
    return set(map(tuple, tokenizer(texts, truncation=True, max_length=limit).input_ids))


@settings(max_examples=200)
@given(
    st.lists(_columns, min_size=1, max_size=4),
    st.integers(0, 3),
    st.sampled_from([8, 11, 16]),
    st.integers(1, 2),
)
def test_positions_are_dropped_only_if_no_member_can_show_them(
    wordpiece, byte_pairs, columns, attacked, limit, max_swaps
):
    full = _space(columns, attacked % len(columns), max_swaps)
    assume(full.positions)
    for tokenizer in (wordpiece, byte_pairs):
        tokenize = _tokenizer(tokenizer, limit)
        assert _readings(tokenizer, tokenize.visible(full), limit) == _readings(
            tokenizer, full, limit
        )


@cache
def _tokenizer(tokenizer, limit):
    return Tokenizer(tokenizer, limit)


@pytest.mark.parametrize(("attacked", "visible"), [(1, 7), (2, 0)])
def test_a_later_column_takes_no_room_from_an_earlier_one(wordpiece, attacked, visible):
    slow = ("slow", " ")
    space = _space([[slow] * 2, [slow] * 9, [slow] * 3], attacked, 1)
    # Twelve tokens, less three special ones and the first column's two.
    assert len(Tokenizer(wordpiece, 12).visible(space).positions) == visible


def _hashes(victim):
    return (
        victim.weights_digest(),
        victim.settings()["tokenizer"],
        victim.settings()["model_config"],
    )


def test_the_same_model_hashes_the_same_after_use_and_in_another_folder(tmp_path):
    model, tokenizer = tiny_bert()
    expected = _hashes(victim_of((model, tokenizer)))
    batch = tokenizer(SHORT, padding=True, truncation=True, max_length=5, return_tensors="pt")
    model(**batch, labels=torch.tensor([0, 1, 0]))
    assert _hashes(victim_of((model, tokenizer))) == expected
    for part in (model, tokenizer):
        part.save_pretrained(tmp_path)
    assert _hashes(victim_of(tmp_path)) == expected


@pytest.mark.parametrize(
    "setting",
    [
        {"do_lower_case": False},
        {"strip_accents": False},
        {"truncation_side": "left"},
        {"split_special_tokens": True},
        {"model_max_length": 20},
        {"model_input_names": ["input_ids", "attention_mask"]},
    ],
)
def test_a_tokenizer_setting_changes_its_hash(setting, model_folder):
    victim = victim_of(model_folder)
    changed = transformers.AutoTokenizer.from_pretrained(model_folder, **setting)
    assert (
        victim_of((victim.module, changed)).settings()["tokenizer"]
        != victim.settings()["tokenizer"]
    )


@pytest.mark.parametrize(
    "setting",
    [
        {"hidden_act": "relu"},
        {"num_attention_heads": 4},
        {"layer_norm_eps": 0.1},
        {"problem_type": "multi_label_classification"},
    ],
)
def test_a_config_setting_changes_its_hash(setting, model_folder):
    victim = victim_of(model_folder)
    model = transformers.BertForSequenceClassification.from_pretrained(model_folder, **setting)
    assert (
        victim_of((model, victim.tokenizer.source)).settings()["model_config"]
        != victim.settings()["model_config"]
    )


def test_a_text_that_gives_nan_spoils_only_its_own_row():
    model, tokenizer = tiny_bert()
    model.get_input_embeddings().weight.data[tokenizer.convert_tokens_to_ids("good")] = torch.nan
    logits = victim_of((model, tokenizer)).logits(SHORT)
    assert np.isnan(logits[0]).all()
    np.testing.assert_allclose(logits[1:], one_by_one(model, tokenizer, SHORT[1:]), atol=1e-4)


@pytest.mark.parametrize("head", ["BertModel", "BertForMaskedLM", "BertForTokenClassification"])
def test_a_model_with_another_head_is_refused(head):
    model, tokenizer = tiny_bert()
    with pytest.raises(InputError, match=f"{head} does not classify whole texts"):
        victim_of((getattr(transformers, head)(model.config), tokenizer)).classes(SHORT)


@pytest.fixture(
    scope="module", params=[DISTILBERT, "openai-community/gpt2", "FacebookAI/roberta-base"]
)
def cached_tokenizer(request):
    return Tokenizer(transformers.AutoTokenizer.from_pretrained(request.param), 16)


_PIECES = [*"aZ é\u0308'好\n\t\x1c\x85\xa0.", " ", " ", "'s", "ing", "<mask>", "</s>", "[UNK]"]


@settings(max_examples=300)
@given(
    st.lists(st.lists(st.sampled_from(_PIECES), max_size=14).map("".join), min_size=1, max_size=2)
)
def test_cached_ids_are_the_tokenizer_s_for_bpe_and_for_pairs(cached_tokenizer, segments):
    text = segments[0] if len(segments) == 1 else tuple(segments)
    expected = cached_tokenizer.source([text], truncation=True, max_length=16)
    (actual,) = cached_tokenizer([text])
    assert cached_tokenizer.by_chunks
    assert actual == (expected["input_ids"][0], expected.get("token_type_ids", [None])[0])
