"""Every trainer in the spaces of characters, styles and padding."""

import pytest
import textattack
from textattack.constraints.pre_transformation import RepeatModification
from toys import tiny_bert
from training_tools import ROWS, interrupt, make_trainer, same, watch, weights

import textattack_bff as bff
from textattack_bff.goals.untargeted import Untargeted
from textattack_bff.space.builder import SpaceBuilder
from textattack_bff.space.options import SpaceOptions
from textattack_bff.training.methods.trainable_edits import training_target
from textattack_bff.victim.kinds import victim_of

TRAINERS = [
    bff.OnlineAugmentTrainer,
    bff.FastOnlineTrainer,
    bff.OfflineAugmentTrainer,
    bff.RandomAugmentTrainer,
]
SPACES = ["characters", "restyled", "padding", "mixed"]
QUICK = {"num_epochs": 1, "query_budget_train": 12, "robust_eval_examples": 2}
GUARD = {"detect": "positive", "threshold": 0.02}
TEXTS = {text for text, _ in ROWS}


def trained_on(trainer):
    """Returns the label of each edited text that the model learns from."""
    seen = {}
    watch(trainer, lambda _, batch: seen.update(zip(batch[0], batch[1].tolist(), strict=True)))
    trainer.train()
    return {text: label for text, label in seen.items() if text not in TEXTS}


def assert_read(edited, name):
    _, tokenizer = tiny_bert()
    for text in edited:
        tokens = tokenizer.tokenize(text)
        assert name != "padding" or len(tokens) <= 30
        assert name != "restyled" or {"good", "bad", "film", "story", "slow", "funny"} & {*tokens}


@pytest.mark.parametrize("kind", TRAINERS)
@pytest.mark.parametrize("name", SPACES)
@pytest.mark.parametrize("goal", [{}, GUARD])
def test_both_labels_are_edited_and_still_read(kind, name, goal, tmp_path):
    trainer = make_trainer({"space": name}, tmp_path, kind, **QUICK, **goal)
    edited = trained_on(trainer)
    assert_read(edited, name)
    if goal or kind is bff.RandomAugmentTrainer:
        assert 0 in edited.values()
    # Of the styles, this model reads only those that it cannot tell from the original.
    assert edited or name == "restyled"


@pytest.mark.parametrize("name", SPACES)
def test_an_attack_with_a_constraint_edits_harmless_texts_too(name, tmp_path):
    def attack(model):
        ours = bff.BFFStrict.build(model, space=name)
        parts = ours.goal_function, [RepeatModification()], ours.transformation, bff.BFF()
        return textattack.Attack(*parts)

    edited = trained_on(make_trainer({}, tmp_path, attack=attack, **QUICK, **GUARD))
    assert_read(edited, name)
    assert 0 in edited.values() or name == "restyled"


def test_online_augmentation_takes_the_search_for_characters(tmp_path):
    def attack(model):
        parts = bff.UntargetedLogits(model), [], bff.WordSwapCharacters(), bff.WordFirstSearch()
        return textattack.Attack(*parts)

    assert trained_on(make_trainer({}, tmp_path, attack=attack, **QUICK))


@pytest.mark.parametrize("name", ["characters", "padding"])
def test_a_resumed_run_ends_with_the_same_weights(name, tmp_path):
    def trainer(folder, **more):
        settings = QUICK | GUARD | {"checkpoint_interval_steps": 2} | more
        return make_trainer({"space": name}, tmp_path, bff.FastOnlineTrainer, folder, **settings)

    trainer("whole").train()
    interrupt(trainer("parts"), after_steps=3)
    trainer("parts", resume=True).train()
    assert same(*(weights(tmp_path / folder / "last_model") for folder in ("whole", "parts")))


def test_another_length_limit_is_another_run(tmp_path):
    interrupt(make_trainer({"space": "typos"}, tmp_path, checkpoint_interval_steps=1), 2)
    limited = {"space": "typos", "max_input_length": 30}
    with pytest.raises(bff.InputError, match="space"):
        make_trainer(limited, tmp_path, checkpoint_interval_steps=1, resume=True).train()


@pytest.mark.parametrize(
    ("attack", "remedy"),
    [
        (["online-fast", "--space", "typos", "overflow"], "Shield"),
        (["bff-overflow"], "Shield"),
        (["bff-restyled"], "online-fast"),
    ],
)
def test_a_space_that_would_teach_guessing_is_refused(
    attack, remedy, refusal, model_folder, data_file, tmp_path
):
    data = "--dataset-from-file", data_file, "--eval-from-file", data_file
    flags = "--model", model_folder, *data, "--output-dir", tmp_path / "run"
    assert remedy in refusal("train", *flags, "--attack", *attack)


def test_training_leaves_some_padding_for_a_later_run_to_measure_with():
    victim, options = victim_of(tiny_bert()), SpaceOptions(space="padding")
    builder = SpaceBuilder(options, target=training_target(victim, Untargeted(), ["text"]))
    trained, measured = (
        set(spaces.space({"text": "a film"}).positions[0].replacements)
        for spaces in (builder, SpaceBuilder(options))
    )
    assert trained < measured
    assert 0.4 < len(trained) / len(measured) < 0.6
