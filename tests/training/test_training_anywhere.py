"""`Adversary` and `AdversarialTrainer`, which need no TextAttack."""

import json
import random
from copy import deepcopy
from functools import partial

import numpy as np
import pytest
import torch
import trainer_script
import transformers
from datasets import Dataset
from tiny_models import one_by_one
from toys import REVIEWS, launch_two, members, tiny_bert
from trainer_script import TEXTS, in_order, lora_bert, make_trainer, steady_bert

import textattack_bff as bff
from textattack_bff.space.builder import SpaceBuilder
from textattack_bff.space.options import SpaceOptions
from textattack_bff.space.target import Target


@pytest.fixture
def make(space, tmp_path):
    return partial(make_trainer, tmp_path, **space)


def variants(space, text, **options):
    built = SpaceBuilder(SpaceOptions(**space | options)).space({"text": text})
    return [built.render(node)["text"] for node in members(built)]


def batches_of(trainer):
    """What the training steps give the model."""
    seen, stock = [], trainer.compute_loss

    def compute_loss(model, inputs, **keywords):
        seen.append(dict(inputs))
        return stock(model, inputs, **keywords)

    trainer.compute_loss = compute_loss
    trainer.train()
    return seen


def test_a_text_that_can_fool_the_model_does(space):
    model, tokenizer = tiny_bert()
    labels = one_by_one(model, tokenizer, TEXTS).argmax(1)
    labels[0] = 1 - labels[0]
    adversary = bff.Adversary(model, tokenizer, query_budget=500, **space)
    perturbed = adversary.perturb(TEXTS, torch.tensor(labels))
    assert perturbed[0] == TEXTS[0] and adversary.totals["fooled"]
    for text, label, result in zip(TEXTS, labels, perturbed, strict=True):
        every = variants(space, text)
        wrong = one_by_one(model, tokenizer, every).argmax(1) != label
        assert wrong[every.index(result)] == wrong.any()
    names = [model.config.id2label[label] for label in labels]
    assert adversary.perturb(TEXTS, names, step=0) == perturbed
    pairs = adversary.perturb([("a", text) for text in TEXTS], labels)
    assert {first for first, _ in pairs} == {"a"} and [second for _, second in pairs] != TEXTS


def test_an_attack_leaves_gradients_modes_and_generators_alone():
    def drawing(word):
        return ["good", "bad"] if random.random() + np.random.rand() + torch.rand(1) else []

    def state():
        generators = random.getstate(), np.random.get_state()[1:3], torch.get_rng_state()
        grads = [weight.grad for weight in model.parameters()]
        modes = [module.training for module in model.modules()]
        return deepcopy((hash(generators[0]), *generators[1:], grads, modes, model.state_dict()))

    model, tokenizer = tiny_bert()
    labels = one_by_one(model, tokenizer, TEXTS).argmax(1)
    model.train().classifier.eval()
    model(**tokenizer(TEXTS[0], return_tensors="pt")).logits.sum().backward()
    before = state()
    with torch.no_grad():
        perturbed = bff.Adversary(model, tokenizer, space=["typos", drawing]).perturb(TEXTS, labels)
    assert perturbed != TEXTS
    torch.testing.assert_close(state(), before, rtol=0, atol=0)


def test_weights_learn_after_an_attack_inside_autocast(space):
    model, tokenizer = tiny_bert()
    with torch.autocast("cpu", torch.bfloat16):
        texts = bff.Adversary(model, tokenizer, **space).perturb(TEXTS[:4], [0, 1, 0, 1])
        model(**tokenizer(texts, padding=True, return_tensors="pt")).logits.sum().backward()
    assert all(weight.grad is not None for weight in model.parameters())


def test_a_guard_is_asked_only_about_variants_of_harmful_texts():
    model, tokenizer = tiny_bert(("insult", "toxic", "fine"))
    model.config.problem_type = "multi_label_classification"
    adversary = bff.Adversary(model, tokenizer, space="typos", detect="toxic", threshold=1e-6)
    perturbed = adversary.perturb(TEXTS[:4:2], [[1.0, 0.0, 0.0], [0.0, 0.0, 1.0]])
    assert adversary.totals["queries"] == 2 and not set(perturbed) & set(TEXTS)
    adversary.perturb(TEXTS[:4:2], torch.tensor([[0.0, 1.0, 0.0], [0.0, 0.0, 0.0]]))
    assert adversary.totals["attacked"] == 1


@pytest.mark.parametrize(
    ("texts", "labels", "message"),
    [
        ("a good film", [1], "list of the raw texts"),
        ([[2, 9, 3]], [1], "a text is a string"),
        (["good", None], [1, 0], "a text is a string"),
        (["good"], [1, 0], "1 texts and 2 labels"),
        (["good"], [2], "classes 0 to 1"),
        (["good"], ["neutral"], "negative"),
    ],
)
def test_a_bad_batch_is_refused(texts, labels, message):
    with pytest.raises(bff.InputError, match=message):
        bff.Adversary(*tiny_bert(), space="typos").perturb(texts, labels)


def test_with_no_adversarial_share_it_is_the_stock_trainer(make, tmp_path):
    stock = make_trainer(tmp_path, tiny_bert(), kind=transformers.Trainer)
    stock.train()
    ours = make(tiny_bert(), adversarial_share=0)
    ours.train()
    torch.testing.assert_close(ours.model.state_dict(), stock.model.state_dict(), rtol=0, atol=0)
    assert ours.evaluate()["eval_loss"] == stock.evaluate()["eval_loss"]


@pytest.mark.parametrize("form", ["cut and padded", "left padded", "streamed", "collator"])
def test_each_row_is_a_member_of_its_text_s_space_tokenized_as_before(form, space, make):
    model, tokenizer = steady_bert()
    tokenizer.padding_side = "left" if form == "left padded" else "right"
    cut = {"max_length": 7, "padding": "max_length"} if form == "cut and padded" else {}
    labels = one_by_one(model, tokenizer, TEXTS).argmax(1).tolist()
    data = Dataset.from_dict({"sentence": TEXTS, "labels": labels})
    args, keywords = {"max_steps": 4, "learning_rate": 0}, {"adversarial_share": 1}
    if form == "collator":
        args["remove_unused_columns"] = False
        keywords["data_collator"] = lambda rows: {
            **tokenizer([row["sentence"] for row in rows], padding=True, return_tensors="pt"),
            "labels": torch.tensor([row["labels"] for row in rows]),
        }
    else:
        data = data.map(lambda row: tokenizer(row["sentence"], truncation=True, **cut))
    data = data.to_iterable_dataset() if form == "streamed" else data
    seen = batches_of(in_order(make((model, tokenizer), data, args=args, **keywords)))
    rows = [
        ids[mask == 1].tolist()
        for batch in seen
        for ids, mask in zip(batch["input_ids"], batch["attention_mask"], strict=True)
    ]
    encode = partial(tokenizer, truncation=True, max_length=cut.get("max_length"))
    assert rows != encode(TEXTS).input_ids
    for text, row in zip(TEXTS, rows, strict=True):
        assert row in encode(variants(space, text)).input_ids
    assert torch.cat([batch["labels"] for batch in seen]).tolist() == labels
    edge = -1 if form == "left padded" else 0
    assert all(batch["attention_mask"][:, edge].all() for batch in seen)


@pytest.mark.parametrize("restarts", [False, True])
def test_a_stream_loses_no_row_to_the_checks_or_to_levelling(restarts, make):
    model, tokenizer = steady_bert()
    rows = [{"text": text, "label": 0, **tokenizer(text)} for text in TEXTS]
    unread = iter(rows)

    class Stream(torch.utils.data.IterableDataset):
        def __iter__(self):
            yield from rows if restarts else unread

    args = {"max_steps": 8 if restarts else 4}
    trainer = make((model, tokenizer), Stream(), args=args, adversarial_share=1e-9)
    seen = [ids[ids > 0].tolist() for batch in batches_of(trainer) for ids in batch["input_ids"]]
    assert seen == [row["input_ids"] for row in rows] * (2 if restarts else 1)
    assert isinstance(trainer.train_dataset, Stream)


def test_a_pair_s_columns_are_found_in_their_order(make):
    model, tokenizer = steady_bert()
    rows = [
        {"passage": text, "question": "a good", "label": label, **tokenizer("a good", text)}
        for text, label in REVIEWS[:8]
    ]
    seen = batches_of(make((model, tokenizer), rows, adversarial_share=1))
    question = tokenizer("a good").input_ids
    assert all(ids[:4].tolist() == question for batch in seen for ids in batch["input_ids"])
    assert all(batch["token_type_ids"][:, 4].all() for batch in seen)


def test_text_that_is_missing_or_was_not_the_one_tokenized_is_refused(make):
    data = make().train_dataset
    with pytest.raises(bff.InputError, match="keep the text"):
        make(data=data.remove_columns(["text", "source"]))
    with pytest.raises(bff.InputError, match="does not turn the columns"):
        make(text_columns="source")
    with pytest.raises(bff.InputError, match="did you mean text_columns"):
        make(text_column="text")


def test_lora_resumes_from_a_checkpoint_to_the_same_weights(make, tmp_path):
    def trainer():
        args = {"save_strategy": "steps", "save_steps": 3, "logging_steps": 8}
        args["gradient_checkpointing_kwargs"] = {"use_reentrant": False}
        return make(lora_bert(), args=args | {"gradient_checkpointing": True})

    whole, resumed = trainer(), trainer()
    before = deepcopy(whole.model.state_dict())
    whole.train()
    moved = {
        name for name, weight in whole.model.state_dict().items() if not weight.equal(before[name])
    }
    assert any("lora" in name for name in moved)
    assert all("lora" in name or "classifier" in name for name in moved)
    assert 0 < whole.state.log_history[0]["attack_success"] < 1
    resumed.train(str(tmp_path / "checkpoint-3"))
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict(), rtol=0, atol=0)


def test_the_synonyms_are_levelled_once_across_a_resumed_run(make, space, tmp_path):
    def table(trainer):
        return trainer.model.get_input_embeddings().weight

    args = {"learning_rate": 0, "max_steps": 4, "save_strategy": "steps", "save_steps": 1}
    args["gradient_accumulation_steps"] = 2
    by_hand = make()
    bff.Adversary(by_hand.model, by_hand.processing_class, **space).level_synonyms(TEXTS)
    assert not table(by_hand).equal(table(make()))
    for checkpoint in (None, "checkpoint-2", "checkpoint-3"):
        trainer = make(args=args)
        trainer.train(checkpoint and str(tmp_path / checkpoint))
        assert table(trainer).equal(table(by_hand))


def test_a_multi_label_guard_learns_from_harmful_or_not(make):
    model, tokenizer = steady_bert()
    model.config.problem_type = "multi_label_classification"
    rows = [{"text": text, "label": label, **tokenizer(text)} for text, label in REVIEWS[:8]]
    plain = deepcopy(model)
    args = {"gradient_accumulation_steps": 2, "max_steps": 1, "max_grad_norm": 0}
    make((model, tokenizer), rows, args=args, detect="positive", adversarial_share=0).train()
    batch = tokenizer([row["text"] for row in rows], padding=True, return_tensors="pt")
    harmful = torch.tensor([float(row["label"]) for row in rows])
    flagged = plain(**batch).logits[:, 1].sigmoid()
    torch.nn.functional.binary_cross_entropy(flagged, harmful).backward()
    expected = [weight - 0.01 * weight.grad for weight in plain.parameters()]
    torch.testing.assert_close(list(model.parameters()), expected)


@pytest.mark.parametrize("no_labels", [False, True])
def test_what_no_label_gives_is_learned_from_the_start_on_the_unedited_text(no_labels, make):
    model, tokenizer = steady_bert()
    model.config.problem_type = "multi_label_classification"
    texts = sorted({text for text, _ in REVIEWS})[:8]
    expected = torch.as_tensor(one_by_one(model, tokenizer, texts)).float().sigmoid()
    label = {} if no_labels else {"label": 1}
    rows = [{"text": text, **label, **tokenizer(text)} for text in texts]
    keywords = {"detect": "positive", "threshold": 0.01, "adversarial_share": 1}
    trainer = make((model, tokenizer), rows, args={"max_steps": 4}, no_labels=no_labels, **keywords)
    batches = batches_of(in_order(trainer))
    if not no_labels:
        expected[:, 1] = 1
    learned = torch.cat([batch["labels"] for batch in batches])
    torch.testing.assert_close(learned, expected.repeat(len(learned) // 8, 1))
    assert len(learned) > 8 and trainer.adversary.totals["queries"] > len(learned)
    with pytest.raises(bff.InputError, match="no_labels"):
        make((model, tokenizer), rows, no_labels=not no_labels, **keywords)


def test_two_processes_learn_as_one_does_though_one_has_nothing_to_search(make, space, tmp_path):
    launch_two(trainer_script.__file__, tmp_path, json.dumps(space))
    for name, model in (("ddp", steady_bert), ("lora", lora_bert), ("fsdp", steady_bert)):
        alone = in_order(make(model()))
        if name == "fsdp":
            alone.adversary.level_synonyms = lambda _: None
        alone.train()
        (weights, busy), (_, idle) = (torch.load(tmp_path / f"{name}-{at}.pt") for at in (0, 1))
        assert busy["fooled"] == alone.adversary.totals["fooled"] > 0 == idle["fooled"]
        assert idle["queries"] <= len(TEXTS) < busy["queries"]
        torch.testing.assert_close(weights, alone.model.state_dict(), atol=1e-5, rtol=0)


@pytest.mark.parametrize("name", ["characters", "padding", "mixed"])
def test_an_adversary_meets_ever_new_members_of_a_wide_space(name):
    model, tokenizer = tiny_bert()
    adversary = bff.Adversary(model, tokenizer, space=name, max_swaps=1, detect="positive")
    space = SpaceBuilder(SpaceOptions(space=name, max_swaps=1), target=Target(is_guard=True)).space(
        {"text": "story"}
    )
    every = {
        space.render(((at, new),))["text"]
        for at, position in enumerate(space.positions)
        for new in position.replacements
    }
    drawn = {adversary.perturb(["story"], [0])[0] for _ in range(80)}
    assert len(drawn) > 50 and drawn <= every


def test_a_new_head_that_flags_every_sentence_still_trains_on_padding():
    adversary = bff.Adversary(*tiny_bert(), space="padding", detect="positive", threshold=1e-9)
    assert adversary.perturb(["story"], [0]) != ["story"]


@pytest.mark.parametrize("name", ["characters", "restyled", "padding", "mixed"])
def test_the_trainer_takes_the_evaders_spaces(name, tmp_path):
    trainer = make_trainer(tmp_path, space=name)
    trainer.train()
    assert trainer.adversary.totals["attacked"]


def test_overflow_is_refused():
    with pytest.raises(bff.InputError, match="past its window"):
        bff.Adversary(*tiny_bert(), space="overflow")
