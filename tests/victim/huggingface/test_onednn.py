import weakref

import numpy as np
import pytest
import torch
from more_itertools import chunked
from tiny_language_models import plain_scores, tiny_language_model
from tiny_models import one_by_one, tiny_classifier

from textattack_bff import PromptedModel, devices, onednn
from textattack_bff.search.graph import GradientQuery, RoughQuery
from textattack_bff.space.space import Site
from textattack_bff.victim.huggingface import forward
from textattack_bff.victim.kinds import victim_of

TEXTS = ["a good film", "a bad film", "the very slow story"]
MANY_TEXTS = [" ".join(["a good", *["very slow", "film"] * (n % 7), "bad " * n]) for n in range(40)]
SITES = [Site("text", 2, 6, ("good", "fine", "bad"))]
QUERY = GradientQuery({"text": TEXTS[0]}, SITES, lambda logits: logits[:, 0] - logits[:, 1])


@pytest.fixture
def everywhere(monkeypatch):
    """Call it to send tiny layers through oneDNN too, on any processor."""
    if not torch.backends.mkldnn.is_available():
        pytest.skip("this build of torch has no oneDNN")

    def switch_on():
        monkeypatch.setattr(devices, "_LEAST_WEIGHTS", 1)
        monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")

    return switch_on


@pytest.fixture
def in_bfloat16(everywhere, monkeypatch):
    if not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        pytest.skip("oneDNN has no bfloat16 on this processor")
    everywhere()
    monkeypatch.setattr(onednn, "_LEAST_ROUGH_WEIGHTS", 1)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)


def query_at(text):
    return QUERY._replace(columns={"text": text})


def test_a_classifier_keeps_its_logits_and_gradients(everywhere):
    model, _ = pair = tiny_classifier("bert")
    effects = victim_of(pair).gradients.swap_effects([QUERY])
    everywhere()
    victim = victim_of(pair)
    np.testing.assert_allclose(victim.logits(TEXTS), one_by_one(*pair, TEXTS), atol=1e-4)
    np.testing.assert_allclose(victim.gradients.swap_effects([QUERY]), effects, atol=1e-4)
    assert victim.forward_pass().uses_onednn
    assert not any("forward" in vars(layer) for layer in model.modules())
    assert all(weight.grad is None for weight in model.parameters())


def test_a_prompted_model_keeps_its_scores_and_gradients(everywhere):
    pair, labels = tiny_language_model(), ["very good", "a bad"]
    effects = victim_of(PromptedModel(pair, "{text}?", labels)).gradients.swap_effects([QUERY])
    everywhere()
    victim = victim_of(PromptedModel(pair, "{text}?", labels))
    expected = [plain_scores(*pair, f"{text}?", labels) for text in TEXTS]
    np.testing.assert_allclose(victim.log_probabilities(TEXTS), expected, atol=2e-4)
    np.testing.assert_allclose(victim.gradients.swap_effects([QUERY]), effects, atol=1e-4)
    assert victim.label_pass().uses_onednn


def test_it_gives_way_where_the_answers_change(everywhere, monkeypatch):
    everywhere()
    monkeypatch.setattr(
        onednn.OneDnnForward, "_weights", lambda self, *_: 2 * self._parameters["weight"]
    )
    pair = tiny_classifier("bert")
    victim = victim_of(pair)
    np.testing.assert_allclose(victim.logits(TEXTS), one_by_one(*pair, TEXTS), atol=1e-4)
    assert not victim.forward_pass().uses_onednn


@pytest.mark.parametrize("kind", ["bert", "roberta", "distilbert"])
def test_no_digit_of_a_text_s_logits_or_gradients_depends_on_its_batch(kind):
    if torch.backends.cpu.get_cpu_capability() != "AVX512":
        pytest.skip("only AVX-512 takes this path")
    # Wide enough for bfloat16, where the processor has it.
    sizes = {"hidden_size": 128, "intermediate_size": 1024, "initializer_range": 0.05}
    model, tokenizer = tiny_classifier(kind, **sizes)
    tokenizer.model_max_length = 64
    victim, queries = victim_of((model, tokenizer)), [*MANY_TEXTS, *map(query_at, MANY_TEXTS)]
    together = victim.answers(queries)
    assert victim.forward_pass().mixes_lengths and victim.forward_pass().uses_onednn
    for size in (1, 7):
        parts = [answer for part in chunked(queries, size) for answer in victim.answers(part)]
        assert [answer.tolist() for answer in parts] == [answer.tolist() for answer in together]


def test_texts_of_any_lengths_share_a_batch_and_so_do_their_gradients(everywhere, monkeypatch):
    pair, texts = tiny_classifier("bert"), MANY_TEXTS[:6]
    monkeypatch.setattr(forward, "unpad", lambda _: None)
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: False)
    expected = victim_of(pair).answers(list(map(query_at, texts)))
    monkeypatch.undo()
    everywhere()
    victim, batches = victim_of(pair), []
    embeddings = victim.forward_pass().copy.model.bert.embeddings
    embeddings.register_forward_hook(lambda *args: batches.append(len(args[-1])))
    answers = victim.answers([*texts, *map(query_at, texts)])
    np.testing.assert_allclose(answers[:6], one_by_one(*pair, texts), atol=1e-4)
    np.testing.assert_allclose(answers[6:], expected, atol=1e-4)
    assert batches == [6, 6]


def fused_step(model, tokenizer):
    model(**tokenizer(TEXTS[:2], return_tensors="pt")).logits.sum().backward()
    torch.optim.AdamW(model.parameters(), lr=0.05, fused=True).step()


def first_weights(model):
    return model.bert.encoder.layer[0].intermediate.dense.weight


@pytest.mark.parametrize(
    "change",
    [
        fused_step,
        lambda model, _: first_weights(model).detach()[1:, 1:].neg_(),
        lambda model, _: first_weights(model).data[5].neg_(),
        lambda model, _: first_weights(model).data[:, 5].neg_(),
        lambda model, _: setattr(first_weights(model), "data", first_weights(model).data.flip(0)),
    ],
)
def test_packed_weights_follow_the_model_s(change, everywhere):
    everywhere()
    pair = tiny_classifier("bert")
    victim = victim_of(pair)
    before, _ = victim.logits(TEXTS), victim.answers([QUERY])
    change(*pair)
    assert not np.allclose(one_by_one(*pair, TEXTS), before, atol=1e-3)
    np.testing.assert_allclose(victim.logits(TEXTS), one_by_one(*pair, TEXTS), atol=1e-4)
    np.testing.assert_array_equal(victim.answers([QUERY]), victim_of(pair).answers([QUERY]))


def test_packed_copies_go_with_their_victim(everywhere):
    everywhere()
    victim = victim_of(tiny_classifier("bert"))
    victim.answers([TEXTS[0], QUERY])
    packed = weakref.ref(victim.forward_pass().copy.model.classifier.forward)
    del victim
    assert packed() is None


@pytest.mark.parametrize("shape", [(), (1,), (1, 1), (3,), (2, 3, 2), (0,)])
def test_a_layer_takes_any_shape_and_its_output_may_change_in_place(shape, everywhere):
    everywhere()
    layer, states = torch.nn.Linear(5, 4), torch.randn(*shape, 10)[..., ::2].requires_grad_()

    def output_and_gradient():
        output = layer(states).mul_(2)
        return output, *torch.autograd.grad(output.sum(), states)

    expected = output_and_gradient()
    assert devices.use_onednn(layer)
    torch.testing.assert_close(output_and_gradient(), expected)


def test_a_large_model_keeps_no_packed_copies(everywhere, monkeypatch):
    everywhere()
    pair = tiny_classifier("bert")
    expected = victim_of(pair).answers([TEXTS[0], QUERY])
    monkeypatch.setattr(devices, "_MOST_PACKED_WEIGHTS", 0)
    victim = victim_of(pair)
    for answer, packed in zip(victim.answers([TEXTS[0], QUERY]), expected, strict=True):
        np.testing.assert_allclose(answer, packed, atol=1e-4)
    layers = [m for m in victim.forward_pass().copy.own_modules if type(m) is torch.nn.Linear]
    assert layers and not any(layer.forward._packed for layer in layers)


@pytest.mark.parametrize("kind", ["bert", "electra"])
def test_bfloat16_gives_the_gradients_and_never_the_logits(kind, request):
    pair = tiny_classifier(kind, initializer_range=0.1)
    (exact,) = victim_of(pair).answers([QUERY])
    request.getfixturevalue("in_bfloat16")
    victim = victim_of(pair)
    effects, *logits = victim.answers([QUERY, *TEXTS])
    assert 1e-4 < np.abs(effects - exact).max() / np.abs(exact).max() < 0.1
    np.testing.assert_allclose(logits, one_by_one(*pair, TEXTS), atol=1e-6)


def test_bfloat16_gives_way_where_it_moves_the_logits_too_far(in_bfloat16):
    model, tokenizer = tiny_classifier("bert")
    # The classifier takes away what the pooler adds, which needs more digits than bfloat16 has.
    model.bert.pooler.activation = torch.nn.Identity()
    model.bert.pooler.dense.bias.data += 50
    model.classifier.bias.data -= 50 * model.classifier.weight.data.sum(1)
    fast = victim_of((model, tokenizer)).forward_pass()
    assert fast.uses_onednn and not fast.has_rough_products


def test_only_a_rough_query_gets_rough_logits(in_bfloat16):
    pair = tiny_classifier("bert", initializer_range=0.1)
    rough, exact = victim_of(pair).answers([RoughQuery(TEXTS[0]), TEXTS[0]])
    np.testing.assert_allclose(exact, one_by_one(*pair, TEXTS[:1])[0], atol=1e-6)
    assert 1e-5 < np.abs(rough - exact).max() < 0.01
