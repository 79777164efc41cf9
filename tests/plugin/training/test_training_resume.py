"""What a run may continue, and what it may write over."""

import resource
import shutil
import signal
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import pytest
import textattack
import torch
import transformers
from safetensors.torch import load_file
from textattack.constraints.pre_transformation import MaxModificationRate, StopwordModification
from textattack.goal_functions import UntargetedClassification
from textattack.models.wrappers import HuggingFaceModelWrapper
from textattack.search_methods import BeamSearch
from textattack.transformations import WordSwapQWERTY
from toys import ROOT_FOLDER, tiny_bert
from training_tools import ROWS, interrupt, make_trainer, same, watch, weights

import textattack_bff as bff
from textattack_bff.migrations.spaces import released_identity
from textattack_bff.training.loop.checkpoint import read_checkpoint
from textattack_bff.training.methods import fast_recipe

RELEASED = ROOT_FOLDER / "tests/released/training_0_1_0"
"""From version 0.1.0: a starting model, its checkpoint after 8 of 12 steps, and the end weights.

`fast_resume.pt` is the checkpoint of `online-fast` after 6 steps.
"""
RELEASED_0_2_0 = ROOT_FOLDER / "tests/released/training_0_2_0"
"""From that starting model by `online-fast`: the checkpoint after 8 of 18 steps."""


@pytest.fixture
def make(space, tmp_path):
    return partial(make_trainer, space, tmp_path)


def released_model():
    model = transformers.AutoModelForSequenceClassification.from_pretrained(RELEASED / "start")
    return model, tiny_bert()[1]


def assert_released_weights(folder, file):
    trained, expected = weights(folder / "last_model"), load_file(file)
    # The key's bias has no effect, so Adam scales up its gradient's rounding, which CPUs differ in.
    for name in (name for name in expected if "key.bias" not in name):
        torch.testing.assert_close(trained[name], expected[name], atol=1e-4, rtol=0)


@pytest.mark.parametrize("steps", [4, 12])
def test_the_release_s_run_is_resumed_and_repeated_to_its_weights(steps, make, tmp_path):
    def trainer(**settings):
        return make(model=released_model(), resume=True, **settings)

    if steps == 4:
        (tmp_path / "run").mkdir()
        shutil.copy(RELEASED / "resume.pt", tmp_path / "run")
        with pytest.raises(bff.InputError, match=r"differs in its goal$"):
            trainer(target_class="positive").train()
    # A resumed run keeps the settings that it began with, whatever today's defaults are.
    open_settings = ("learning_rate", "num_warmup_steps", "num_epochs") if steps == 4 else ()
    run, taken = trainer(**dict.fromkeys(open_settings)), []
    watch(run, lambda *_: taken.append(1))
    assert [epoch["steps"] for epoch in run.train()] == [6, 12]
    assert len(taken) == steps
    assert_released_weights(tmp_path / "run", RELEASED / "end.safetensors")


@pytest.mark.parametrize("by_way_of_0_2_0", [False, True])
def test_a_fast_run_of_release_0_1_0_goes_on_with_today_s_recipe(
    by_way_of_0_2_0, make, monkeypatch, tmp_path
):
    def trainer():
        return make(bff.FastOnlineTrainer, model=released_model(), resume=True)

    (tmp_path / "run").mkdir()
    path = shutil.copy(RELEASED / "fast_resume.pt", tmp_path / "run/resume.pt")
    (stored_epoch,) = torch.load(path)["progress"]["history"]
    if by_way_of_0_2_0:
        # That release rewrote the checkpoint in its own format, with one more key.
        interrupt(trainer(), after_steps=0)
        saved = torch.load(path)
        saved["identity"]["first_recipe"], saved["format_version"] = True, 3
        torch.save(saved, path)
    monkeypatch.setattr(fast_recipe, "level_synonyms", level := Mock())
    run, with_dropout = trainer(), []
    watch(run, lambda model, _: with_dropout.append(model.training))
    first, _ = run.train()
    assert first == stored_epoch | {"skipped_steps": 0}
    assert with_dropout == [False] * 6 and level.call_count == 1
    assert (run.training_args.query_budget_train, run.training_args.robust_eval_budget) == (
        22,
        1000,
    )


def test_a_fast_run_of_release_0_2_0_goes_on_and_says_that_the_method_changed(make, tmp_path):
    (tmp_path / "run").mkdir()
    path = shutil.copy(RELEASED_0_2_0 / "resume.pt", tmp_path / "run")
    saved = torch.load(path)
    (stored_epoch,) = saved["progress"]["history"]
    run, taken = make(bff.FastOnlineTrainer, model=released_model(), num_epochs=3, resume=True), []
    watch(run, lambda model, _: taken.append(same(saved["parts"]["model"], model.state_dict())))
    history = run.train()
    assert taken == [True, *[False] * 9] and history[0] == stored_epoch
    assert [set(epoch) for epoch in history[1:]] == [{*stored_epoch, "flags"}] * 2
    assert "online-fast has changed since" in (tmp_path / "run/train_log.txt").read_text()


@pytest.mark.parametrize(("version", "writer"), [(2, "an unreleased version"), (5, "a newer")])
def test_a_checkpoint_of_an_unknown_format_is_refused(version, writer, tmp_path):
    torch.save({"format_version": version}, tmp_path / "resume.pt")
    with pytest.raises(bff.InputError, match=f"was written by {writer}"):
        read_checkpoint(tmp_path)


def test_a_run_in_the_typos_of_release_0_2_0_goes_on(make, space, tmp_path):
    def attack(model, name="typos", released=False):
        built = bff.BFFStrict.build(model, **space, space=name, query_budget=20)
        if released:
            built.transformation.configure(attack_column="text")
            builder = built.transformation.builder
            builder.fingerprint = released_identity(builder)["space_fingerprint"]
        return built

    settings = {"resume": True, "checkpoint_interval_steps": 1, "robust_eval_examples": 0}
    trainer = partial(make, query_budget_train=10, num_epochs=1, **settings)
    interrupt(trainer(attack=partial(attack, released=True)), after_steps=2)
    stored = read_checkpoint(tmp_path / "run").identity
    with pytest.raises(bff.InputError, match="differs in its space"):
        trainer(attack=partial(attack, name="disguise")).train()
    trainer(attack=attack).train()
    assert read_checkpoint(tmp_path / "run").identity["space"] != stored["space"]


def test_a_run_in_the_release_s_natural_space_is_refused_with_that_cause(make, space, tmp_path):
    # Such a checkpoint differs from this one only in its space's hash.
    (tmp_path / "run").mkdir()
    shutil.copy(RELEASED / "resume.pt", tmp_path / "run")
    natural = partial(bff.BFFNatural.build, **space)
    with pytest.raises(bff.InputError, match="natural space of an earlier release"):
        make(model=released_model(), attack=natural, resume=True).train()


@pytest.mark.parametrize("steps", [6, 7])
def test_a_pair_s_synonyms_are_levelled_once_across_a_resumed_run(steps, make, space, tmp_path):
    def attacks(model):
        return [bff.BFFStrict.build(model, **space, space=name) for name in ("typos", "strict")]

    rows = [{"question": "a film", "passage": text, "label": label} for text, label in ROWS]
    settings = {"resume": True, "checkpoint_interval_steps": 1, "robust_eval_examples": 0}
    trainer = partial(make, bff.FastOnlineTrainer, attack=attacks, data=rows, **settings)
    trainer(folder="whole").train()
    interrupt(trainer(), after_steps=steps)
    trainer().train()
    assert same(weights(tmp_path / "run/last_model"), weights(tmp_path / "whole/last_model"))


def test_resume_refuses_another_tokenizer_config_or_goal(make):
    interrupt(make(), after_steps=1)
    model, tokenizer = tiny_bert()
    tokenizer.backend_tokenizer.normalizer.lowercase = False
    other_config = tiny_bert()
    other_config[0].config.layer_norm_eps = 0.1
    for difference, settings in {
        "tokenizer": {"model": (model, tokenizer)},
        "model config": {"model": other_config},
        "goal": {"detect": "positive"},
    }.items():
        with pytest.raises(bff.InputError, match=f"differs in its {difference}$"):
            make(resume=True, **settings).train()


def test_resume_refuses_an_attack_whose_parts_have_other_settings(make):
    def attack(wrapper, stopwords=("a",), rate=0.5, first_letter=True, beam=1):
        rules = [StopwordModification(stopwords), MaxModificationRate(rate)]
        swaps = WordSwapQWERTY(skip_first_char=first_letter)
        return textattack.Attack(UntargetedClassification(wrapper), rules, swaps, BeamSearch(beam))

    usual = {"resume": True, "num_epochs": 1, "query_budget_train": 3, "robust_eval_examples": 0}
    first = make(attack=attack, **usual)
    interrupt(first, after_steps=1)
    for difference, change in [
        ("constraints", {"stopwords": ["the"]}),
        ("constraints", {"rate": 0.4}),
        ("transformation", {"first_letter": False}),
        ("search settings", {"beam": 2}),
    ]:
        with pytest.raises(bff.InputError, match=f"{difference}$"):
            make(attack=partial(attack, **change), **usual).train()
    # An attack that has been used is still the same attack.
    assert make(model=first.model_wrapper, attack=lambda _: first.attack, **usual).train()


def test_resume_refuses_another_seed_of_our_search(make, space):
    interrupt(make(attack=partial(bff.BFFStrict.build, seed=1, **space)), after_steps=1)
    with pytest.raises(bff.InputError, match="search settings"):
        make(attack=partial(bff.BFFStrict.build, seed=2, **space), resume=True).train()


def test_a_run_s_own_last_model_does_not_resume_it(make, tmp_path):
    make(bff.ResumableTrainer, attack=False).train()
    again = make(bff.ResumableTrainer, attack=False, model=tmp_path / "run/last_model", resume=True)
    with pytest.raises(bff.InputError, match="differs in its model"):
        again.train()


@pytest.mark.parametrize("resume", [False, True])
@pytest.mark.parametrize(
    "name",
    [
        *("metrics.json", "training_args.json", "train_log.txt", "augmented.jsonl"),
        *("best_model/config.json", "checkpoint-epoch-1/config.json"),
    ],
)
def test_a_file_that_is_not_the_run_s_is_never_replaced(name, resume, make, tmp_path):
    users_file = tmp_path / "run" / name
    users_file.parent.mkdir(parents=True)
    users_file.write_text("mine")
    with pytest.raises(bff.InputError, match=f"would overwrite .*{Path(name).parts[0]}"):
        make(resume=resume).train()
    assert users_file.read_text() == "mine"


def test_a_user_s_readme_stays(make, command, refusal, model_folder, data_file, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    files = ["--dataset-from-file", data_file, "--eval-from-file", data_file]
    train = ["train", "--model", model_folder, *files, "--epochs", 1, "--output-dir", tmp_path]
    assert "README.md" in refusal(*train, "--attack", "bff-strict")
    command(*train)
    assert (tmp_path / "README.md").read_text() == "mine"
    assert (tmp_path / "best_model").exists()


def test_a_run_that_died_before_its_first_checkpoint_starts_again(make):
    first = make(bff.RandomAugmentTrainer, samples=1, num_epochs=1)
    first.get_optimizer_and_scheduler = None
    with pytest.raises(TypeError):
        first.train()
    assert make(bff.RandomAugmentTrainer, samples=1, num_epochs=1).train()


@pytest.mark.parametrize("name", ["resume.pt", "best_model"])
def test_a_full_disk_is_one_line_and_the_run_can_go_on(name, make):
    def fill_disk(*_):
        resource.setrlimit(resource.RLIMIT_FSIZE, (15_000, limits[1]))

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    trainer = make(bff.ResumableTrainer, attack=False)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    try:
        fill_disk() if name == "resume.pt" else watch(trainer, fill_disk)
        with pytest.raises(bff.InputError, match=f"^cannot write .*{name}: .*File too large.*$"):
            trainer.train()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    wrapper = HuggingFaceModelWrapper(*tiny_bert())
    assert len(make(bff.ResumableTrainer, attack=False, model=wrapper, resume=True).train()) == 2
