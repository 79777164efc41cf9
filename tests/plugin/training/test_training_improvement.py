"""Several spaces, the defaults, and what a run says of its starting model."""

import json
from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest
from scipy.stats import binomtest
from tiny_models import one_by_one
from toys import REVIEWS, members, read_jsonl, tiny_bert
from training_tools import ROWS, interrupt, make_trainer, same, watch, weights

import textattack_bff as bff
from textattack_bff.space.filters.part_of_speech import PartOfSpeechFilter
from textattack_bff.training.methods.attackers import BatchedAttacker

TEXTS = [text for text, _ in ROWS]


@pytest.fixture
def make(space, tmp_path):
    return partial(make_trainer, space, tmp_path, bff.FastOnlineTrainer)


def log_of(folder):
    return (folder / "train_log.txt").read_text().splitlines()


def variants(attack, text):
    built = attack.transformation.builder.space({"text": text})
    return [built.render(node)["text"] for node in members(built)]


def two_spaces(space, model):
    one_swap = {**space, "max_swaps": 1}
    return [bff.BFFStrict.build(model, **one_swap, space=name) for name in ("strict", "typos")]


def test_an_epoch_is_paired_with_the_start_in_the_worst_case_of_its_spaces(make, space):
    model, tokenizer = tiny_bert()
    data = list(zip(TEXTS, one_by_one(model, tokenizer, TEXTS).argmax(1).tolist(), strict=True))
    settings = {"data": data, "num_epochs": 1, "robust_eval_budget": 1000}
    trainer = make(model=(model, tokenizer), attack=partial(two_spaces, space), **settings)
    every = [{text: variants(attack, text) for text in TEXTS} for attack in trainer.attack]

    def outcomes():
        def right(texts, label):
            return bool((one_by_one(model, tokenizer, texts).argmax(1) == label).all())

        return {
            "accuracy": [right([text], label) for text, label in data],
            "robust_accuracy": [right(every[0][t] + every[1][t], label) for t, label in data],
        }

    seen, before = set(), outcomes()
    watch(trainer, lambda _, batch: seen.update(batch[0]))
    (epoch,) = trainer.train()
    swapped, mistyped = (
        {v for texts in by_text.values() for v in texts} - {*TEXTS} for by_text in every
    )
    assert seen & swapped and seen & mistyped and seen <= {*TEXTS, *swapped, *mistyped}
    for name, after in outcomes().items():
        pairs, change = list(zip(before[name], after, strict=True)), epoch["against_start"][name]
        gained, lost = pairs.count((False, True)), pairs.count((True, False))
        assert gained + lost and (change["gained"], change["lost"]) == (gained, lost)
        assert (change["start"], epoch[name]) == pytest.approx(np.mean(pairs, axis=0))
        assert change["p_value"] == pytest.approx(binomtest(gained, gained + lost).pvalue)


def test_unchanged_weights_gain_and_lose_nothing_and_the_last_line_says_so(
    make, monkeypatch, tmp_path
):
    monkeypatch.setattr(bff.FastOnlineTrainer.method, "at_halfway", lambda _: None)
    history = make(learning_rate=0).train()
    for epoch in history:
        assert not epoch["better"]
        assert {(c["gained"], c["lost"]) for c in epoch["against_start"].values()} == {(0, 0)}
    log = log_of(tmp_path / "run")
    assert "64 queries" in log[0] and "strict space" in log[0]
    assert log[1].startswith("Starting model: accuracy")
    assert log[-1].startswith("No epoch is better than the starting model")


@pytest.mark.parametrize(("held", "better"), [(6, False), (7, True)])
def test_a_gain_counts_only_if_it_is_unlikely_over_all_epochs(
    held, better, make, monkeypatch, tmp_path
):
    # Six to none has p = 0.031, which one of two epochs reaches too often.
    holding = [[at < count for at in range(len(ROWS))] for count in (0, held, 1)]
    monkeypatch.setattr(BatchedAttacker, "holding", Mock(side_effect=holding))
    monkeypatch.setattr("textattack_bff.training.loop.measuring.informedness", lambda _: 0.9)
    assert [epoch["better"] for epoch in make(learning_rate=0).train()] == [better, False]
    assert log_of(tmp_path / "run")[-1].startswith("No epoch is better") != better


def test_a_guard_that_gains_by_flagging_more_is_not_better(make, monkeypatch, tmp_path):
    data = [(text, int(at < 13)) for at, (text, _) in enumerate(REVIEWS)]
    monkeypatch.setattr(BatchedAttacker, "holding", Mock(side_effect=[[False] * 13, [True] * 13]))
    trainer = make(data=data, detect="positive", num_epochs=1, learning_rate=0)
    trainer.labels_and_decisions = Mock(
        side_effect=[
            [(y, int(at < flagged)) for at, (_, y) in enumerate(data)] for flagged in (13, 20)
        ]
    )
    (epoch,) = trainer.train()
    assert epoch["robust_recall"] == 1 and not epoch["better"]
    assert "The price: false positive rate 53.8%" in log_of(tmp_path / "run")[-1]


def test_a_resumed_run_keeps_its_start_its_spaces_and_its_defaults(make, space, tmp_path):
    usual = {"attack": partial(two_spaces, space), "resume": True, "checkpoint_interval_steps": 1}
    whole = make("whole", **usual).train()
    first = make(**usual)
    interrupt(first, after_steps=3)
    with pytest.raises(bff.InputError, match="space"):
        make(resume=True).train()
    left_out = {"learning_rate": None, "per_device_train_batch_size": None}
    resumed = make(model=first.model_wrapper, **usual, **left_out).train()
    assert [epoch["against_start"] for epoch in resumed] == [
        epoch["against_start"] for epoch in whole
    ]
    assert same(weights(tmp_path / "run/last_model"), weights(tmp_path / "whole/last_model"))


def test_fast_training_runs_only_the_filters_that_are_named(make, space, monkeypatch, tmp_path):
    accepts = Mock(side_effect=lambda swaps: [True] * len(swaps))
    monkeypatch.setattr(PartOfSpeechFilter, "accepts", accepts)

    def attack(filters):
        return partial(bff.BFFStrict.build, **space | {"space_filters": filters})

    make(attack=attack(None), num_epochs=1).train()
    assert not accepts.called and "no filter" in log_of(tmp_path / "run")[0]
    with pytest.raises(bff.InputError, match="use of filters"):
        make(attack=attack("pos,similarity,perplexity"), num_epochs=1, resume=True).train()
    make("named", attack=attack("pos"), num_epochs=1).train()
    assert accepts.called and "no filter" not in log_of(tmp_path / "named")[0]


@pytest.mark.parametrize(
    ("kind", "rows", "expected"),
    [
        (bff.FastOnlineTrainer, 600, (3, 8, 100)),
        (bff.FastOnlineTrainer, 100_000, (1, 32, 1000)),
        (bff.OnlineAugmentTrainer, 3_000, (3, 8, 100)),
    ],
)
def test_the_defaults_suit_the_size_of_the_data(kind, rows, expected, space):
    from textattack_bff.training.loop.defaults import choose_defaults

    model, data = tiny_bert(), [("a good film", at % 2) for at in range(rows)]
    trainer = kind(model, "classification", bff.BFFStrict.build(model, **space), data, ROWS)
    choose_defaults(trainer.method(trainer._new_job()), {})
    args = trainer.training_args
    assert (
        args.num_epochs,
        args.per_device_train_batch_size,
        args.robust_eval_examples,
    ) == expected
    _, schedule = trainer.get_optimizer_and_scheduler(model[0], 450)
    assert [schedule.lr_lambdas[0](step) for step in (0, 45, 450)] == [0, 1, 0]


def test_a_guard_sees_edits_in_harmless_texts_too(make, space):
    model, tokenizer = tiny_bert()
    attack, seen = partial(bff.BFFTypos.build, **space), []
    trainer = make(model=(model, tokenizer), attack=attack, detect="positive", num_epochs=1)
    watch(trainer, lambda _, batch: seen.extend(zip(batch[0], batch[1].tolist(), strict=True)))
    trainer.train()
    assert {label for text, label in seen if text not in TEXTS} == {0, 1}


def test_the_command_takes_several_spaces(command, model_folder, data_file, space_flags, tmp_path):
    files = ["--dataset-from-file", data_file, "--eval-from-file", data_file, *space_flags]
    train = ["train", "--model", model_folder, *files, "--space", "strict", "typos", "--epochs", 1]
    quick = ["--robust-eval-budget", 5, "--samples", 2]
    command(*train, "--attack", "random-augment", *quick, "--output-dir", tmp_path / "run")
    assert "strict space" in log_of(tmp_path / "run")[0] and "typos" in log_of(tmp_path / "run")[0]
    known = set(tiny_bert()[1].vocab) | {"leisurely"}
    rows = [row for row in read_jsonl(tmp_path / "run/augmented.jsonl") if row["id"] == 0]
    assert [set(row["text"].split()) <= known for row in rows] == [True, True, False]
    assert json.loads((tmp_path / "run/training_args.json").read_text())["num_warmup_steps"] == 0.1
