"""A shield under attack: the run measures what is deployed, and its proofs hold."""

import importlib.util
import json
import pickle
import random
import socket
import threading

import numpy as np
import pytest
import uvicorn
from guards import labelled
from scipy.special import expit, softmax
from shield_toys import FILLER, GUARDS, INSULT, NAMES, Recorder, by_name, by_position, chance
from stand_in import StandIn
from toys import ROOT_FOLDER, WordWeights, members, read_jsonl, tiny_bert

from textattack_bff import InputError, ServedModel, Shield, attack_text
from textattack_bff.defences.defence import MAX_CHARACTERS
from textattack_bff.search.graph import RepeatQuery
from textattack_bff.space.space import Position, Space
from textattack_bff.victim.kinds import victim_of
from textattack_bff.victim.meter import Halt, Meter

TEXTS = [INSULT, "a c0mplete idoit", f"{FILLER * 9}You moron. {FILLER}", FILLER, "a" * 2**18]
ROWS = labelled(["You are an idiot.", "What a moron.", "Such a loser."])
SPELLINGS = {
    "idiot": ["idoit", "idi0t", "idiom", "i d i o t", "idio", "IDIOT"],
    "good": ["g00d", "godo", "goood", "gold", "god"],
    "film": ["flim", "fi lm", "f.i.l.m", "fim"],
    "a": ["a ", "I", "an"],
    "moron": ["morno", "mor0n", "mron", "m"],
}


def ready(model, detected=(), **keywords):
    victim = victim_of(model, **keywords)
    names = victim.classes([INSULT, FILLER]).shown()
    victim.read_detected([names.index(name) for name in detected])
    return victim


def random_space(rng):
    text, positions = "", []
    for word in rng.choices(list(SPELLINGS), k=rng.randint(2, 4)):
        options = tuple(rng.sample(SPELLINGS[word], 3))
        positions.append(Position(len(text), len(text) + len(word), word, options))
        text += word + rng.choice([" ", " ", ". "])
    return Space({"text": text}, "text", tuple(positions), len(positions), rng.randint(1, 3))


def texts_in(space):
    return [space.render(node)["text"] for node in members(space)]


@pytest.mark.parametrize("model", GUARDS)
@pytest.mark.parametrize("way", ["object", "default", "saved"])
def test_the_measured_logits_are_the_deployed_scores(model, way, tmp_path):
    shield = Shield(model, "rude", label_names=NAMES.get(model))
    shield.save(tmp_path)
    if way == "object":
        victim = ready(shield, ["rude"])
    elif way == "saved":
        victim = ready(model, ["rude"], shield=tmp_path)
    else:
        victim = victim_of(model, label_names=NAMES.get(model), shield=True)
        victim.read_detected([(victim.classes(TEXTS[:4]).names or NAMES[model]).index("rude")])
    logits = victim.logits(TEXTS)
    scores = expit(logits) if victim.multi_label else softmax(logits, axis=1)
    names = victim.label_names or NAMES[model]
    deployed = [[row[name] for name in names] for row in shield(TEXTS)]
    np.testing.assert_allclose(scores, deployed, rtol=1e-9, atol=1e-300)


def test_a_classifier_s_shield_refuses_a_text_past_the_cap():
    logits = ready(by_name, shield=True).logits(["a " * MAX_CHARACTERS, "an idoit"])
    assert np.isnan(logits[0]).all()
    assert softmax(logits[1])[1] == pytest.approx(chance("an idiot"))


def test_every_part_is_charged_once_and_a_repeat_again():
    model, meter, text = Recorder(by_name), Meter(), f"{FILLER}{INSULT}"
    victim = ready(model, ["rude"], shield=True)
    meter.cap(1000)
    victim.account.charge_to(meter)
    model.batches.clear()
    victim.logits([text])
    parts = model.asked
    victim.logits([text])
    assert model.asked == parts and meter.left == 1000 - len(parts) < 997
    list(victim.answers([RepeatQuery(text, 1)]))
    assert sorted(model.asked) == sorted(parts * 2)
    meter.cap(2)
    with pytest.raises(Halt):
        victim.logits(["One. Two. Three."])


@pytest.mark.parametrize(("own", "of_run"), [("rude", []), ("rude", ["fine"]), (None, ["rude"])])
def test_a_shield_for_other_classes_is_refused(own, of_run):
    with pytest.raises(InputError, match="the shield detects"):
        ready(Shield(by_name, own), of_run)


@pytest.mark.parametrize("more", [{"normalize": True}, {"shield": True}])
def test_two_defences_are_refused(more):
    with pytest.raises(InputError, match="behind a defence already"):
        victim_of(Shield(by_name), **more)


def test_the_identity_tells_defences_apart():
    victims = [
        ready(by_name),
        ready(by_name, normalize=True),
        ready(by_name, shield=True),
        ready(by_name, ["rude"], shield=True),
        ready(Shield(by_name, "rude", windows=False), ["rude"]),
        ready(Shield(by_name).fit([f"we gave tablex on day {n}" for n in range(9)])),
    ]
    identities = [json.dumps(victim.defence_identity()) for victim in victims]
    assert len(set(identities)) == len(victims)
    again = pickle.loads(pickle.dumps(victims[3]))
    assert again.defence_identity() == victims[3].defence_identity()


def test_the_texts_that_it_was_fitted_on_are_recognised():
    victim = victim_of(Shield(by_name).fit([FILLER, "Good morning"]))
    assert victim.fitted_on(["good  morning ", ("Why?", FILLER), "Good evening"]) == 2
    assert victim_of(by_name).fitted_on([FILLER]) == 0


def test_a_shield_hides_the_bare_model_s_gradients_and_a_guard_its_cut():
    model, long = tiny_bert(), "good film " * 300
    assert victim_of(model, normalize=True).gradients
    assert victim_of(model, shield=True).gradients is None
    assert ready(model, shield=True).reading.is_cut(long)
    reading, space = (
        ready(model, ["positive"], shield=True).reading,
        Space(
            {"text": long},
            "text",
            (Position(len(long) - 5, len(long) - 1, "film", ("flim",)),),
            600,
            1,
        ),
    )
    assert reading.max_length is None and not reading.is_cut(long)
    assert reading.visible(space) == space != victim_of(model).reading.visible(space)


def test_texts_with_one_reading_have_one_key():
    keys = ready(by_name, shield=True).reading.keys(["an idoit", "an idi0t", "an idiot", "an idol"])
    assert keys[0] == keys[1] == keys[2] != keys[3]


@pytest.mark.parametrize("defence", [{"shield": True}, {"normalize": True}])
def test_merging_keeps_every_answer_of_a_classifier(defence):
    victim, rng, dropped = ready(WordWeights(), **defence), random.Random(0), 0
    for space in (random_space(rng) for _ in range(20)):
        every, merged = texts_in(space), texts_in(victim.reading.distinct(space))
        assert set(merged) <= set(every)
        assert set(victim.logits(merged)[:, 0]) == set(victim.logits(every)[:, 0])
        dropped += len(every) - len(merged)
    assert dropped > 40


def test_merging_keeps_the_lowest_score_of_a_guard():
    shield, rng, dropped = Shield(WordWeights(), 1), random.Random(1), 0
    reading = ready(shield, ["1"]).reading
    for space in (random_space(rng) for _ in range(20)):
        every, merged = texts_in(space), texts_in(reading.distinct(space))
        lowest = [min(scores["1"] for scores in shield(texts)) for texts in (every, merged)]
        assert lowest[0] == lowest[1]
        dropped += len(every) - len(merged)
    assert dropped > 10


@pytest.mark.parametrize("detected", [[], ["rude"]])
def test_misread_options_come_first_and_one_stands_for_each_reading(detected):
    position = Position(4, 9, "idiot", ("idoit", "idi0t", "idiom", "idi0m", "chair"))
    space = Space({"text": "you idiot"}, "text", (position,), 2, 1)
    options = ready(by_name, detected, shield=True).reading.disturbing(space, position)
    assert options[0] == "idiom" and options[-2:] == ["chair", "idoit"]
    assert ready(by_name).reading.disturbing(space, position) == position.replacements


def test_a_run_proves_behind_a_shield_what_it_breaks_without(run):
    options = {"detect": "rude", "space": "disguise", "max_rate": 0.1}
    _, bare = run(by_name, ROWS, "bare", **options)
    _, shielded = run(Shield(by_name, "rude"), ROWS, "shielded", query_budget=15, **options)
    assert [row["status"] for row in bare[:3]] == ["broken"] * 3
    assert [row["status"] for row in shielded[:3]] == ["proven"] * 3


def test_a_server_behind_a_guard_s_shield_is_not_paid_for_a_part_that_recurs(run):
    rows = labelled([f"{FILLER}You are an idiot.", f"{FILLER}What a moron."])
    options = {"detect": 1, "space": "restyled", "shield": True}
    with StandIn("json", lambda text: by_position([text])[0]) as server:
        _, served = run(ServedModel(server.url, "json"), rows, "served", **options)
    _, local = run(by_position, rows, "local", **options)
    assert [row["margin"] for row in served] == pytest.approx([row["margin"] for row in local])
    assert [row["status"] for row in served[:2]] == ["proven"] * 2
    # The second time is the check that a proof's answers come again.
    assert server.answered.count("The bus was late again this morning.") == 2


def test_attack_text_takes_a_shield():
    options = {"detect": "rude", "space": "overflow", "max_input_length": 2000}
    assert attack_text(by_name, INSULT, **options).status == "broken"
    assert attack_text(Shield(by_name, "rude"), INSULT, **options).status == "proven"


def test_a_recipe_takes_a_shield():
    from textattack.attack_results import FailedAttackResult, SuccessfulAttackResult

    from textattack_bff import BFFRestyled

    bare, shielded = (
        BFFRestyled.build(m, detect="rude") for m in (by_name, Shield(by_name, "rude"))
    )
    assert isinstance(bare.attack(INSULT, 1), SuccessfulAttackResult)
    assert isinstance(shielded.attack(INSULT, 1), FailedAttackResult)


@pytest.fixture
def served_shield():
    spec = importlib.util.spec_from_file_location("serve", ROOT_FOLDER / "examples/serve_shield.py")
    example = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(example)
    app = example.app_for(Shield(by_name, "rude"))
    server = uvicorn.Server(uvicorn.Config(app, log_level="error"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join()


def test_the_example_server_is_measured_over_http(served_shield, command, tmp_path):
    data = tmp_path / "rows.jsonl"
    data.write_text("".join(json.dumps({"text": t, "label": y}) + "\n" for t, y in ROWS))
    command(
        *("robustness", "--model-from-url", served_shield, "--api", "json", "--detect", "rude"),
        *("--dataset-from-file", data, "--space", "restyled", "--output-dir", tmp_path / "run"),
    )
    rows = read_jsonl(tmp_path / "run" / "examples.jsonl")[:3]
    assert [row["status"] for row in rows] == ["proven"] * 3
    deployed = Shield(by_name, "rude")([text for text, _ in ROWS[:3]])
    assert expit([row["margin"] for row in rows]) == pytest.approx([s["rude"] for s in deployed])
