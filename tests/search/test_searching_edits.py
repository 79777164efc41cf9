"""What the guided searches know of respellings and added words."""

import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import members, plain_logits, run_search, self_labelled, tiny_bert, toy_space

from textattack_bff.search.algorithms import effects as families
from textattack_bff.search.registry import SEARCHES
from textattack_bff.space.builder import SpaceBuilder
from textattack_bff.space.options import SpaceOptions
from textattack_bff.space.space import Position, Space
from textattack_bff.victim.kinds import victim_of

PIECES = ["good", "Film", "leisurely", "bad", " ", " ", "  ", ",", "\n", "a"]
REPLACEMENTS = ["GOOD", "göod", "g o o d", "film", "zzz", "qqq", "", " bad", "bad ", "leisure"]


@pytest.fixture(scope="module", params=["wordpiece", "bpe"])
def victim(request):
    import transformers

    if request.param == "wordpiece":
        return victim_of(tiny_bert())
    tokenizer = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2")
    config = transformers.GPT2Config(n_embd=4, n_layer=1, n_head=1)
    return victim_of((transformers.GPT2ForSequenceClassification(config), tokenizer))


def inputs_of(space, victim):
    texts = [space.render(node)["text"] for node in members(space)]
    return set(map(tuple, victim.tokenizer.source(texts)["input_ids"]))


@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=7), st.integers())
def test_merged_edits_give_the_model_every_input(victim, pieces, seed):
    rng, positions, start = random.Random(seed), [], 0
    for piece in pieces:
        if piece.isalpha() and len(positions) < 3:
            options = tuple(
                rng.sample([spelling for spelling in REPLACEMENTS if spelling != piece], 4)
            )
            positions.append(Position(start, start + len(piece), piece, options))
        start += len(piece)
    space = Space({"text": "".join(pieces)}, "text", tuple(positions), len(pieces), 2)
    assert inputs_of(victim.reading.distinct(space), victim) == inputs_of(space, victim)


def test_merging_proves_a_space_far_larger_than_the_budget(run):
    model = tiny_bert()
    plain, text = plain_logits(*model), "good film and a very funny story"
    options = {"space": "disguise", "max_swaps": 2, "max_rate": None}
    space = SpaceBuilder(SpaceOptions(**options)).space({"text": text})
    merged = victim_of(model).reading.distinct(space)
    assert 10 * merged.size() < space.size()
    model[0].classifier.bias.data[1] += 100
    rows = self_labelled(plain, ["a bad film", text, text + " a"])
    _, records = run(model, rows, query_budget=space.size() // 5, **options)
    assert records[1]["status"] == "proven"
    assert records[1]["model_queries"] <= merged.size() + 20


def test_an_edit_that_the_model_cannot_see_is_proven_harmless(run):
    model = tiny_bert()
    rows = self_labelled(plain_logits(*model), ["a bad film", "good film", "slow story"])
    summary, _ = run(model, rows, space=lambda word, *_: [word.upper()])
    assert summary["statuses"]["proven"] == 2


def test_an_added_word_is_learned_once_for_all_places(monkeypatch):
    words = tuple(f" w{number}" for number in range(100))
    space = Space({"text": "a"}, "text", (Position(1, 1, "", words),) * 5, 1, 5)

    def queries():
        total = 0
        for seed in range(8):
            rng = random.Random(seed)
            effects = {word: rng.gauss(0, 1) for word in words}
            start = 0.5 - 4.5 * min(effects.values())

            def score(node, effects=effects, start=start):
                return start + sum(effects[word] for _, word in node)

            total += run_search(SEARCHES["surrogate"], space, score, 600, seed)[0].queries
        return total

    by_word, as_made = queries(), families.Families.__init__
    monkeypatch.setattr(families.Families, "__init__", lambda s, swaps, _: as_made(s, swaps, set()))
    assert 1.3 * by_word < queries()


def test_many_edits_of_a_word_count_as_alike_and_a_few_do_not():
    space = toy_space([3, 8, 32], 1)
    swaps = [
        (at, word) for at, position in enumerate(space.positions) for word in position.replacements
    ]
    assert families.Families(swaps, set()).variety.tolist() == [1, 1, 0.25]


def test_the_sparse_fit_is_the_plain_bayesian_regression():
    space, rng = toy_space([3, 12, 2, 4], 3), np.random.default_rng(0)
    swaps = families.Swaps(space)
    nodes = random.Random(0).sample(sorted(members(space))[1:], 12)
    model = families.EffectModel(swaps, 1.0)
    model.observe(nodes, rng.random(len(nodes)).tolist())
    hint = rng.standard_normal(len(swaps.listed))
    model.take_hints([hint])
    hint, groups = hint / np.sqrt(np.mean(hint**2)), families.Families(swaps.listed, set())
    shared = model._variances[groups.of_swap]
    prior = np.diag(shared * groups.variety[groups.of_swap]) + 4 * np.outer(hint, hint)
    prior += shared * np.equal.outer(groups.of_swap, groups.of_swap)
    changes = np.array(
        [[(swap in node) - (swap in model.best) for swap in swaps.listed] for node in model.scores]
    )
    rises = np.array(list(model.scores.values())) - model.scores[model.best]
    targets = -np.log1p(-rises / (1.3 * rises.max()))
    kernel = changes @ prior @ changes.T
    kernel += np.diag(0.005 * kernel.diagonal() * abs(changes).sum(1) + 1e-4)
    gain = prior @ changes.T @ np.linalg.inv(kernel)
    magnitude = np.sqrt(targets @ np.linalg.solve(kernel, targets) / len(targets))

    fit = model.refit(rng, 20_000)
    assert fit.expected == pytest.approx(gain @ targets / magnitude)
    unexplained = np.eye(len(prior)) - gain @ changes
    assert np.cov(fit.deviations.T) == pytest.approx(unexplained @ prior @ unexplained.T, abs=0.1)
