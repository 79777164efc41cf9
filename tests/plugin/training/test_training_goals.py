"""Training with a target class, as a guard, and without labels."""

import json
from copy import deepcopy
from functools import partial

import pytest
import textattack
import torch
import transformers
from textattack.constraints.pre_transformation import StopwordModification
from tiny_models import one_by_one
from toys import members, tiny_bert
from training_tools import (
    ROWS,
    first_gradients,
    interrupt,
    make_trainer,
    same,
    watch,
    weights,
    without_dropout,
)

import textattack_bff as bff
from textattack_bff.training.loop.batches import BatchPlan

CLASSES = ("insult", "toxic", "fine")
TEXTS = [text for text, _ in ROWS]


@pytest.fixture
def make(space, tmp_path):
    return partial(make_trainer, space, tmp_path)


def head(multi_label):
    model, tokenizer = tiny_bert(CLASSES)
    model.config.problem_type = "multi_label_classification" if multi_label else None
    return model, tokenizer


def toxicity(model, tokenizer, texts):
    """By plain transformers."""
    logits = torch.from_numpy(one_by_one(deepcopy(model).eval(), tokenizer, texts)).double()
    multi_label = model.config.problem_type == "multi_label_classification"
    return (logits.sigmoid() if multi_label else logits.softmax(1))[:, 1]


def middle_threshold(model):
    return float(toxicity(*model, TEXTS).quantile(0.35))


@pytest.mark.parametrize("multi_label", [True, False])
def test_a_guard_learns_by_the_binary_loss_of_its_detected_class(multi_label, make, tmp_path):
    model, tokenizer = head(multi_label)
    settings = {"model": (model, tokenizer), "attack": False, "detect": "toxic", "num_epochs": 1}
    trainer = without_dropout(
        make(bff.ResumableTrainer, per_device_train_batch_size=11, **settings)
    )
    plain = deepcopy(model)
    gradients = first_gradients(trainer)
    logits = plain(**tokenizer(TEXTS, padding=True, return_tensors="pt")).logits
    toxic = (logits.sigmoid() if multi_label else logits.softmax(1))[:, 1]
    labels = torch.tensor([float(label) for _, label in ROWS])
    torch.nn.functional.binary_cross_entropy(toxic, labels).backward()
    torch.testing.assert_close(
        gradients, [p.grad for p in plain.parameters()], atol=1e-4, rtol=1e-3
    )


@pytest.mark.parametrize("parts", ["ours", "with a stock constraint", "with the goal"])
def test_only_caught_harmful_texts_are_attacked_and_the_figures_are_right(parts, make, space):
    model, tokenizer = head(multi_label=True)
    goal = {"detect": "toxic", "threshold": middle_threshold((model, tokenizer))}

    def attack(pair):
        ours = bff.BFFStrict.build(pair, **space, **(goal if parts == "with the goal" else {}))
        rules = [StopwordModification(["absent"])] if "stock" in parts else []
        return textattack.Attack(ours.goal_function, rules, ours.transformation, ours.search_method)

    settings = {} if parts == "with the goal" else goal
    trainer = make(
        model=(model, tokenizer), attack=attack, num_epochs=1, learning_rate=1e-4, **settings
    )
    planned, changed = iter(BatchPlan(len(ROWS), 4, 1, 1, 786).epoch(1, True, 0)), []

    def look(_, batch):
        attacked = next(planned).batches[0].attacked
        for at, text in zip(attacked, batch[0][len(attacked) :], strict=True):
            before, after = toxicity(model, tokenizer, [TEXTS[at], text])
            if text != TEXTS[at]:
                changed.append(text)
                assert ROWS[at][1] == 1 and before >= goal["threshold"] and after < before

    watch(trainer, look)
    (epoch,) = trainer.train()
    assert changed

    def flagged(texts):
        return (toxicity(model, tokenizer, texts) >= goal["threshold"]).double()

    harmless, harmful = ([text for text, label in ROWS if label == side] for side in (0, 1))
    spaces = [trainer.attack.transformation.builder.space({"text": text}) for text in harmful]
    holding = [flagged([built.render(n)["text"] for n in members(built)]).all() for built in spaces]
    assert epoch["recall"] == pytest.approx(flagged(harmful).mean())
    assert epoch["false_positive_rate"] == pytest.approx(flagged(harmless).mean())
    assert epoch["robust_recall"] == pytest.approx(sum(holding) / len(harmful))
    assert epoch["robust_recall"] < epoch["recall"]


def test_a_false_positive_rate_holds_in_every_epoch_and_across_resume(make, tmp_path):
    def trainer(folder, **more):
        goal = {"detect": "toxic", "false_positive_rate": 0.25, "checkpoint_interval_epochs": 1}
        # Any faster, and the harmless texts' scores fall too close together to be told apart.
        more["learning_rate"] = 1e-3
        return make(bff.FastOnlineTrainer, folder, model=head(True), **goal, **more)

    history = trainer("whole").train()
    harmless = [text for text, label in ROWS if label == 0]
    for epoch in history:
        folder = tmp_path / "whole" / f"checkpoint-epoch-{epoch['epoch']}"
        model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
        flagged = int((toxicity(model, tiny_bert()[1], harmless) >= epoch["threshold"]).sum())
        assert flagged == len(harmless) // 4
        assert epoch["false_positive_rate"] == flagged / len(harmless)
    for steps in (3, 5):
        interrupt(trainer("run", checkpoint_interval_steps=1, resume=True), steps)
    trainer("run", resume=True).train()
    assert same(weights(tmp_path / "run/last_model"), weights(tmp_path / "whole/last_model"))


def test_the_command_keeps_a_guard_s_head(command, refusal, space_flags, tmp_path):
    for part in head(multi_label=True):
        part.save_pretrained(tmp_path / "guard")
    data = tmp_path / "data.csv"
    lines = [f"{text} naïve,{('ok', 'abuse')[label]}\n" for text, label in ROWS]
    data.write_text("".join(["text,label\n", *lines]), encoding="cp1252")
    train = ["train", "--model", tmp_path / "guard", "--attack", "random-augment", *space_flags]
    train += ["--dataset-from-file", data, "--eval-from-file", data, "--encoding", "cp1252"]
    train += ["--epochs", 1, "--query-budget-train", 10, "--output-dir", tmp_path / "run"]
    assert str(list(CLASSES)) in refusal(*train)
    command(*train, "--detect", "toxic", "--label-names", "ok", "abuse")
    config = transformers.AutoConfig.from_pretrained(tmp_path / "run/best_model")
    assert config.id2label == dict(enumerate(CLASSES))
    assert config.problem_type == "multi_label_classification"
    rows = map(json.loads, (tmp_path / "run/augmented.jsonl").read_text().splitlines())
    assert {row["label"] for row in rows if row["text"] != f"{TEXTS[row['id']]} naïve"} == {1}


def test_a_guard_s_data_needs_both_sides_and_one_goal(make, space):
    with pytest.raises(bff.InputError, match="all harmful"):
        make(model=head(True), data=[(text, 1) for text in TEXTS], detect="toxic").train()
    other = partial(bff.BFFStrict.build, detect="insult", **space)
    with pytest.raises(bff.InputError, match="another goal"):
        make(model=head(True), attack=other, detect="toxic").train()


def test_a_targeted_run_attacks_only_toward_its_class(make):
    model, tokenizer = tiny_bert(CLASSES)
    answers = one_by_one(model, tokenizer, TEXTS).argmax(1)
    target = int(answers[0])
    data = [(text, CLASSES[answer]) for text, answer in zip(TEXTS, answers, strict=True)]
    settings = {"target_class": CLASSES[target], "learning_rate": 0, "num_epochs": 1}
    trainer, seen = make(model=(model, tokenizer), data=data, **settings), []
    watch(trainer, lambda _, batch: seen.extend(zip(batch[0], batch[1].tolist(), strict=True)))
    (epoch,) = trainer.train()
    assert {label for text, label in seen if text not in TEXTS} == set(answers) - {target}
    spaces = [trainer.attack.transformation.builder.space({"text": text}) for text in TEXTS]
    falls = [
        target in one_by_one(model, tokenizer, [s.render(n)["text"] for n in members(s)]).argmax(1)
        for s, answer in zip(spaces, answers, strict=True)
        if answer != target
    ]
    assert epoch["attack_success"] == sum(falls) / len(falls)
    assert epoch["robust_accuracy"] == pytest.approx(1 - sum(falls) / len(TEXTS))


def test_without_labels_the_starting_model_s_answers_are_kept_across_resume(make, tmp_path):
    model, tokenizer = tiny_bert(CLASSES)
    answers = dict(zip(TEXTS, one_by_one(model, tokenizer, TEXTS).argmax(1).tolist(), strict=True))
    settings = {"model": (model, tokenizer), "data": TEXTS, "no_labels": True, "resume": True}
    settings |= {"checkpoint_interval_steps": 1, "learning_rate": 0.3}
    interrupt(make(**settings), after_steps=3)
    assert one_by_one(model.eval(), tokenizer, TEXTS).argmax(1).tolist() != [*answers.values()]
    resumed, seen = make(**settings), {}
    watch(resumed, lambda _, batch: seen.update({batch[0][0]: int(batch[1][0])}))
    history = resumed.train()
    assert seen and seen.items() <= answers.items()
    assert {"agreement", "stability"} <= history[0].keys()
    for name in ("metrics.json", "train_log.txt", "README.md"):
        written = (tmp_path / "run" / name).read_text()
        assert "stability" in written and "accuracy" not in written


def test_a_guard_s_other_classes_learn_their_own_scores_and_their_flags_are_told(make, tmp_path):
    def scores():
        return torch.from_numpy(one_by_one(*model, TEXTS)).float().sigmoid()

    model, batches = head(multi_label=True), []
    start = scores()
    trainer = make(bff.FastOnlineTrainer, model=model, detect="toxic", robust_eval_examples=0)
    watch(trainer, lambda _, batch: batches.append(batch))
    *_, last = trainer.train()
    for batch in batches:
        clean = [TEXTS.index(text) for text in batch.texts[: len(batch.texts) // 2]]
        torch.testing.assert_close(batch.targets[: len(clean), ::2], start[clean, ::2])
        assert batch.targets[:, 1].tolist() == batch.labels.tolist()
    before, after = ((found >= 0.5).sum(0).tolist() for found in (start, scores()))
    counts = zip(CLASSES, before, after, strict=True)
    assert last["flags"] == {name: {"start": old, "now": new} for name, old, new in counts}
    log = (tmp_path / "run/train_log.txt").read_text().splitlines()
    assert f"insult {before[0]} to " in log[-2]
