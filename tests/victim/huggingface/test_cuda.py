"""A real GPU, against the CPU. Without one, all of these are skipped."""

from contextlib import contextmanager
from copy import deepcopy

import accelerate
import numpy as np
import pytest
import torch
from gpu import DEVICE, MIXED_PRECISIONS, not_rehearsed, on_the_device
from test_placed_models import multiplying, swap_effects
from tiny_language_models import CHAT, KINDS, plain_scores, tiny_language_model
from tiny_models import one_by_one, tiny_classifier
from toys import REVIEWS, plain_logits, self_labelled, tiny_bert
from training.trainer_script import make_trainer

from textattack_bff import InputError, PromptedModel
from textattack_bff.victim.kinds import victim_of

pytestmark = on_the_device

TEXTS = [text for text, _ in REVIEWS]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize(
    "kind", ["bert", "roberta", "distilbert", "modernbert", "llama", "xlnet", "bart", "t5"]
)
def test_logits_and_gradients_are_the_cpu_s(kind, dtype):
    torch.manual_seed(0)
    # With larger random weights, BART's own half precision is beyond the tolerance.
    model, tokenizer = tiny_classifier(kind, **{"init_std": 0.1} if kind == "bart" else {})
    # Before its first use on a CPU, after which ModernBERT would no longer compile itself.
    victim = victim_of((deepcopy(model).to(DEVICE, dtype), tokenizer))
    expected = one_by_one(model.to(dtype).float(), tokenizer, TEXTS)
    effects = swap_effects(victim_of((model, tokenizer)), blend=0.5)
    allowed = victim.tolerance * max(1, np.abs(expected).max())
    np.testing.assert_allclose(victim.logits(TEXTS), expected, atol=allowed)
    assert victim.forward_pass().batches
    error = np.linalg.norm(swap_effects(victim, blend=0.5) - effects) / np.linalg.norm(effects)
    assert error < 5 * victim.tolerance


@pytest.mark.skipif(torch.__version__ < "2.9", reason="needs torch's fp32_precision")
@pytest.mark.parametrize("products", ["ieee", "tf32"])
def test_a_run_has_the_cpu_s_statuses(products, run, monkeypatch):
    model, tokenizer = tiny_bert()
    rows = self_labelled(plain_logits(model, tokenizer))
    with monkeypatch.context() as patch:
        patch.setenv("TA_DEVICE", "cpu")
        _, expected = run((model, tokenizer), rows, "cpu")
    with multiplying(torch.backends.cuda, products):
        _, actual = run((model, tokenizer), rows, "device")
    assert model.device.type == DEVICE
    assert [row["status"] for row in actual] == [row["status"] for row in expected]


@pytest.mark.parametrize("kind", KINDS)
def test_a_prompted_model_has_the_cpu_s_scores(kind):
    pair = tiny_language_model(kind, chat=None if kind in ("gpt2", "t5", "bart") else CHAT)
    prompt, labels = "Is the film good or bad? {text}\nSay:", ["a", "very bad film"]
    expected = [plain_scores(*pair, prompt.format(text=text), labels) for text in TEXTS]
    pair[0].to(DEVICE)
    actual = PromptedModel(pair, prompt, labels).log_probabilities(TEXTS)
    np.testing.assert_allclose(actual, expected, atol=1e-3)


@contextmanager
def with_room_for(model, size):
    """Leaves a GPU so many bytes. A CPU fails as a GPU would, once a layer's output is larger."""

    def fail_if_large(_, __, output):
        if output.nbytes > size // 16:
            raise torch.OutOfMemoryError

    if DEVICE == "cpu":
        model.bert.encoder.layer[0].intermediate.register_forward_hook(fail_if_large)
        yield
        return
    torch.cuda.empty_cache()
    room = torch.cuda.memory_reserved() + size
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.mem_get_info()[1])
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def test_batches_are_halved_when_the_memory_is_full(caplog):
    model, tokenizer = tiny_classifier("bert", intermediate_size=8192)
    texts = ["a good film and a very slow story " * 3] * 2000
    expected = one_by_one(model, tokenizer, texts[:1])
    victim = victim_of((model.to(DEVICE), tokenizer))
    victim.forward_pass()
    with with_room_for(model, 2**28):
        actual = victim.logits(texts)
    assert "Out of GPU memory" in caplog.text
    np.testing.assert_allclose(actual, expected.repeat(len(texts), 0), atol=1e-3)


@not_rehearsed
@pytest.mark.parametrize("kept_on", ["cpu", "disk"])
def test_a_model_with_offloaded_layers_has_the_whole_one_s_results(kept_on, run, tmp_path):
    model, tokenizer = tiny_bert()
    rows = self_labelled(plain_logits(model, tokenizer))[:8]
    _, expected = run(tiny_bert(), rows, "whole")
    places = {"bert.embeddings": 0, "bert.encoder": kept_on, "bert.pooler": 0, "classifier": 0}
    accelerate.dispatch_model(model, places, offload_dir=tmp_path / "weights")
    _, actual = run((model, tokenizer), rows, "offloaded")
    assert [row["status"] for row in actual] == [row["status"] for row in expected]
    assert victim_of((model, tokenizer)).weights_digest() == victim_of(tiny_bert()).weights_digest()


@pytest.mark.parametrize("precision", MIXED_PRECISIONS)
def test_adversarial_trainer_resumes_in_mixed_precision(precision, space, tmp_path):
    args = {"use_cpu": DEVICE == "cpu", precision: True, "save_strategy": "steps", "save_steps": 3}
    whole = make_trainer(tmp_path, args=args, **space)
    before = deepcopy(whole.model.classifier.weight)
    whole.train()
    assert whole.adversary.totals["fooled"] and not whole.model.classifier.weight.equal(before)
    resumed = make_trainer(tmp_path, args=args, **space)
    resumed.train(str(tmp_path / "checkpoint-3"))
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict())


def test_another_model_s_tokenizer_is_refused_before_it_fails_the_gpu():
    model, tokenizer = tiny_classifier("bert", vocab_size=12)
    with pytest.raises(InputError, match="the tokenizer is not this model's"):
        victim_of((model.to(DEVICE), tokenizer)).logits(TEXTS)
    assert torch.ones(2, device=DEVICE).sum() == 2
