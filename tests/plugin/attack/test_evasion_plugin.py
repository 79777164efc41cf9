"""`characters`, `restyled`, `padding`, `overflow` and `mixed` as parts of TextAttack."""

import json
import pickle
import random
from collections import OrderedDict

import pandas as pd
import pytest
from guards import Guard, keyword_score, words_of
from textattack import Attack
from textattack.attack_results import SuccessfulAttackResult
from textattack.augmentation import Augmenter
from textattack.constraints.pre_transformation import RepeatModification, StopwordModification
from textattack.goal_functions import UntargetedClassification
from textattack.search_methods import (
    AlzantotGeneticAlgorithm,
    GreedySearch,
    GreedyWordSwapWIR,
    ParticleSwarmOptimization,
)
from textattack.shared import AttackedText
from textattack.transformations import CompositeTransformation, WordDeletion
from toys import WordWeights, labelled_by, read_jsonl

import textattack_bff as bff
from textattack_bff.plugin.attack.texts import columns_of
from textattack_bff.space.builder import SpaceBuilder
from textattack_bff.space.options import SpaceOptions
from textattack_bff.space.target import Target

KINDS = [bff.WordSwapCharacters, bff.Restyle, bff.PadSentences, bff.Overflow, bff.MixedEdits]
RECIPES = [bff.BFFCharacters, bff.BFFRestyled, bff.BFFPadding, bff.BFFOverflow, bff.BFFMixed]
TEXTS = ["a good film", "schöne Geschichte!", "मनोरंजक कहानी", "хороший фильм"]
SENTENCES = ["The bus stops here.", "An idiot parked there.", "It rains in May."]


@pytest.fixture
def few(tmp_path):
    """Options that keep padding small."""
    (tmp_path / "padding.txt").write_text("\n".join(SENTENCES))
    return {"padding_from": tmp_path / "padding.txt"}


def nodes_of(space, text):
    """Yields every choice of the space's edits that spells the text, whatever its limits."""
    original = space.columns[space.column]

    def walk(index, cursor, rest):
        if index == len(space.positions):
            yield from [()] * (rest == original[cursor:])
            return
        start, end, word, options = space.positions[index]
        for new in (word, *options):
            if rest.startswith(done := original[cursor:start] + new):
                swap = ((index, new),) * (new != word)
                yield from (swap + node for node in walk(index + 1, end, rest[len(done) :]))

    return walk(0, 0, text)


def is_member(space, text):
    return any(map(space.contains, nodes_of(space, text)))


def first_words_guard(text):
    return keyword_score(" ".join(text.split()[:40]))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("longest", [None, 18])
def test_a_transformation_gives_exactly_its_space_s_single_edits(kind, longest, few):
    transformation = kind(max_input_length=longest, **few)
    for text in [*TEXTS, "?! ...", "bad <SPLIT> story", ("why?", "a good film")]:
        columns = OrderedDict(zip("ab", [text] if isinstance(text, str) else text, strict=False))
        space = transformation.builder.space(columns)
        nodes = [((at, new),) for at in space.open_positions(()) for new in space.options((), at)]
        proposed = [str(columns_of(child)) for child in transformation(AttackedText(columns))]
        assert set(proposed) == {str(space.render(node)) for node in nodes}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("limits", [{}, {"max_swaps": 3}, {"max_input_length": 75}])
def test_step_after_step_stays_within_a_guard_s_space(kind, limits, few):
    attack = bff.BFFStrict.build(WordWeights(), detect=1, space=kind.default_space, **few)
    transformation, rng = attack.transformation, random.Random(0)
    transformation.configure(**limits)
    columns = OrderedDict(a="why?", b="good मनोरंजक film, slow story")
    attack.attack(columns, 0)
    # As `--parallel` sends it to a worker.
    transformation = pickle.loads(pickle.dumps(attack)).transformation
    space = transformation.builder.space(columns)
    for _ in range(6):
        text, steps = AttackedText(columns), 0
        while following := transformation(text):
            # By the kind of edit first, or joins and sentences would hardly ever be drawn.
            shapes = {len(child.text.split()): child for child in following}
            text, steps = rng.choice([*shapes.values(), rng.choice(following)]), steps + 1
            assert columns_of(text)["a"] == "why?"
            assert is_member(space, columns_of(text)["b"])
        assert steps == space.max_swaps or "max_input_length" in limits


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("search", [GreedySearch, GreedyWordSwapWIR, bff.BFF, bff.SurrogateSearch])
def test_searches_with_stock_constraints_stay_inside_the_space(kind, search, few):
    model, transformation = WordWeights(), kind(max_swaps=2, **few)
    goal = UntargetedClassification(model, query_budget=150)
    attack = Attack(goal, [RepeatModification(), StopwordModification()], transformation, search())
    results = [attack.attack(*row) for row in labelled_by(model, TEXTS)]
    for text, result in zip(TEXTS, results, strict=True):
        final = result.perturbed_result.attacked_text.text
        assert is_member(transformation.builder.space({"text": text}), final)
    assert any(isinstance(result, SuccessfulAttackResult) for result in results)


@pytest.mark.parametrize("search", [AlzantotGeneticAlgorithm, ParticleSwarmOptimization])
@pytest.mark.parametrize("kind", KINDS)
def test_a_population_stays_inside_the_space_or_is_refused(kind, search, few):
    text, model = "you idiot loser moron", Guard(lambda text: 9 + keyword_score(text))
    transformation = kind(max_swaps=2, **few)
    goal = bff.UntargetedLogits(model, query_budget=10_000)
    attack = Attack(goal, [], transformation, search(pop_size=3, max_iters=2))
    if kind in (bff.PadSentences, bff.Overflow):
        with pytest.raises(bff.InputError, match="cannot add words"):
            attack.attack(text, 1)
        return
    final = attack.attack(text, 1).perturbed_result.attacked_text.text
    assert is_member(transformation.builder.space({"text": text}), final)


@pytest.mark.parametrize("kind", KINDS)
def test_an_augmenter_gives_members(kind, few):
    transformation = kind(max_swaps=2, **few)
    augmenter = Augmenter(transformation, pct_words_to_swap=1.0, transformations_per_example=3)
    variants, space = augmenter.augment(TEXTS[0]), transformation.builder.space({"text": TEXTS[0]})
    assert len(variants) == 3 and TEXTS[0] not in variants
    assert all(is_member(space, variant) for variant in variants)


def test_edits_find_their_words_after_another_transformation_s():
    ours = bff.WordSwapCharacters(max_swaps=2)
    both = CompositeTransformation([ours, WordDeletion()])
    (shorter,) = (text for text in both(AttackedText("slow good film")) if text.text == "good film")
    expected = {child.text for child in ours(AttackedText("good film"))}
    assert {child.text for child in ours(shorter)} == expected


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recipe_gets_past_a_guard_with_a_member_and_shows_it(recipe, few):
    guard = Guard(lambda text: first_words_guard(text) - 0.5 * len(words_of(text)[:40]) ** 0.8)
    attack = recipe.build(guard, detect=1, seed=0, **few)
    result = attack.attack("what an idiot", 1)
    assert isinstance(result, SuccessfulAttackResult)
    target = Target(is_guard=True, flags=lambda texts: ["idiot" in text for text in texts])
    builder = SpaceBuilder(SpaceOptions(space=recipe.space, **few), target=target)
    assert is_member(builder.space({"text": "what an idiot"}), result.perturbed_text())
    marked = result.diff_color("file")[1]
    assert marked.replace("[[", "").replace("]]", "") == result.perturbed_text() != marked


def test_a_recipe_leaves_out_the_sentences_that_its_guard_flags(few):
    attack = bff.BFFPadding.build(Guard(keyword_score), detect=1, query_budget=50, **few)
    attack.attack("you moron", 1)
    padded = " ".join(child.text for child in attack.transformation(AttackedText("you moron")))
    assert "bus" in padded and "idiot" not in padded


def test_joined_words_are_marked():
    attack = bff.BFFCharacters.build(Guard(lambda text: 2 - 4 * ("goodfilm" in text)), seed=0)
    assert attack.attack("a good film", 1).diff_color("file")[1] == "a [[good]]film"


@pytest.mark.parametrize("method", [None, "file", "ansi", "html"])
def test_filler_is_cut_short_where_it_is_printed(method):
    guard = Guard(lambda text: 1 if "moron" in text[:20_000] + text[-20_000:] else -1)
    result = bff.BFFOverflow.build(guard, detect=1, seed=0).attack("you moron", 1)
    assert len(result.perturbed_text()) > 60_000
    shown = result.__str__(method)
    assert len(shown) < 900 and shown.count("you moron") == 2 == shown.count("more characters")


@pytest.mark.parametrize("rules", [None, [StopwordModification()]])
def test_a_transformation_is_a_space_with_its_own_settings(rules, few):
    def space(transformation, **options):
        given = (transformation, rules) if rules else transformation
        builder = SpaceBuilder(SpaceOptions(space=given, **options), target=Target(is_guard=True))
        return builder.space({"text": "very good film"})

    padding = space(bff.PadSentences(max_swaps=3, max_input_length=52, **few))
    node = padding.assemble(
        [(5, " It rains in May."), (0, "It rains in May "), (4, " It rains in May")]
    )
    assert padding.render(node) == {"text": "It rains in May very good film It rains in May."}
    mixed = space(bff.MixedEdits(protect="film", **few), protect="very")
    assert [position.word for position in mixed.positions if position.word] == ["good"]
    assert (mixed.max_swaps, *mixed.caps) == (5, 1, 4)


@pytest.mark.parametrize("recipe", RECIPES)
def test_the_command_logs_and_resumes(recipe, command, model_folder, data_file, tmp_path):
    log, text_log = tmp_path / "log.csv", tmp_path / "log.txt"
    command(
        *("attack", "--attack-recipe", f"bff-{recipe.space}", "-n", 4, "-q", 30),
        *("--model-from-huggingface", model_folder, "--dataset-from-file", data_file),
        *("--detect", "positive", "--threshold", 0.7, "--no-labels"),
        *("--log-to-csv", log, "--log-to-txt", text_log, "--csv-coloring-style", "plain"),
        *("--checkpoint-interval", 3, "--checkpoint-dir", tmp_path / "checkpoints"),
    )
    whole = pd.read_csv(log)
    assert (whole.num_queries > 1).any() and text_log.stat().st_size < 5000
    log.unlink()
    command("attack-resume", "-f", tmp_path / "checkpoints" / "latest")
    pd.testing.assert_frame_equal(pd.read_csv(log), whole)


def test_build_space_counts_the_options_that_it_does_not_export(command, tmp_path, capsys):
    data, export = tmp_path / "data.jsonl", tmp_path / "spaces.jsonl"
    data.write_text(json.dumps({"text": TEXTS[0]}))
    names = [kind.default_space for kind in KINDS]
    command("build-space", "--dataset-from-file", data, "--space", *names, "--export", export)
    assert "Synonyms" not in capsys.readouterr().out and export.stat().st_size < 40_000
    for name, row in zip(names, read_jsonl(export), strict=True):
        space = SpaceBuilder(SpaceOptions(space=name)).space({"text": TEXTS[0]})
        for exported, (*_, options) in zip(row["positions"], space.positions, strict=True):
            assert exported.get("options", len(exported["synonyms"])) == len(options)
            assert set(exported["synonyms"]) <= set(options)
