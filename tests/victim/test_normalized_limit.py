"""Behind `normalize_text`, the positions past a model's length limit are dropped, and no others."""

import random

import pytest
from toys import members, plain_logits, self_labelled, tiny_bert

from textattack_bff.space.builder import SpaceBuilder
from textattack_bff.space.options import SpaceOptions
from textattack_bff.space.space import Position, Space
from textattack_bff.victim.huggingface.classifier import TransformerVictim
from textattack_bff.victim.shield.defended import Defended

WORDS = [
    "good",
    "film",
    "bad",
    "a",
    "b",
    "I",
    "s l o w",
    "b.a.d",
    "g00d",
    "fi\u200blm",
    "gоod",
    "`",
]
REPLACEMENTS = ["story", "s t o r y", "d", "a d", "", "b4d", "slow,", "`x=", "хороший хороший"]


def behind_normalizer(limit):
    return Defended(TransformerVictim(*tiny_bert(), max_length=limit))


def random_space(rng):
    text, positions = "", []
    for word in rng.choices(WORDS, k=rng.randint(6, 16)):
        if word.isalpha() and rng.random() < 0.6:
            options = tuple(rng.sample(REPLACEMENTS, 2))
            positions.append(Position(len(text), len(text) + len(word), word, options))
        text += word + rng.choice("     .\n")
    return Space({"text": text}, "text", tuple(positions), len(positions), rng.randint(1, 2))


def readings(victim, space):
    return set(victim.reading.keys([space.render(node)["text"] for node in members(space)]))


@pytest.mark.parametrize("limit", [5, 8])
def test_no_position_is_dropped_that_cleaning_can_bring_into_reach(limit):
    victim, rng, dropped = behind_normalizer(limit), random.Random(limit), 0
    for space in (random_space(rng) for _ in range(100)):
        visible = victim.reading.visible(space)
        assert readings(victim, visible) == readings(victim, space)
        dropped += len(space.positions) - len(visible.positions)
    assert dropped > 10


@pytest.mark.parametrize("name", ["typos", "appended"])
def test_plain_text_loses_the_same_positions_as_without_the_normalizer(name):
    victim = behind_normalizer(12)
    builder = SpaceBuilder(SpaceOptions(space=name, max_swaps=1))
    space = builder.space({"text": "good film , " * 20})
    assert victim.reading.visible(space) == victim.inner.reading.visible(space) != space


def test_spaced_letters_do_not_hide_what_follows_them():
    victim = behind_normalizer(8)
    space = SpaceBuilder(SpaceOptions(space="typos")).space({"text": "g o o d , s l o w film"})
    assert not victim.inner.reading.visible(space).positions
    assert victim.reading.visible(space) == space


def test_a_text_whose_editable_words_lie_past_the_limit_is_untested(run):
    model = tiny_bert()
    texts = ["good film", "a bad story", "slow film", "the " * 600 + "good film"]
    rows = self_labelled(plain_logits(*model), texts)
    _, records = run(model, rows, space="typos", normalize=True, query_budget=20)
    assert [record["status"] == "untested" for record in records] == [False, False, False, True]


def test_a_stop_is_heeded_between_the_texts_of_one_step():
    victim, checks = behind_normalizer(8), iter([None, None])
    victim.account.meter.while_waiting = lambda: next(checks)
    with pytest.raises(StopIteration):
        victim.reading.keys(["g00d", "b4d", "sl0w"])
