"""The two parts of `online-fast`, each against a slow version in plain transformers."""

from collections import Counter, defaultdict

import numpy as np
import torch
from toys import DICTIONARY, REVIEWS, plain_logits, tiny_bert

from textattack_bff.data.examples import Example
from textattack_bff.goals.choice import Classes, choose_goal
from textattack_bff.goals.options import GoalOptions
from textattack_bff.goals.untargeted import Untargeted
from textattack_bff.search.driver import GRADIENT_COST
from textattack_bff.space.builder import SpaceBuilder
from textattack_bff.space.options import SpaceOptions
from textattack_bff.training.methods import fast_recipe, levelling
from textattack_bff.victim.huggingface.classifier import TransformerVictim

TEXTS = [{"text": text} for text, _ in REVIEWS]
ONE_GRADIENT = 1 + GRADIENT_COST + 1


def token_ids(tokenizer, word):
    return tokenizer(word, add_special_tokens=False).input_ids


def plain_gradient(model, tokenizer, text, moves=0):
    """Of the likeliest class's lead over the next, at each token's embedding plus its move."""
    ids = tokenizer(text, return_tensors="pt").input_ids
    classes = model(ids).logits[0].topk(2).indices
    vectors = (model.get_input_embeddings()(ids) + moves).float().detach().requires_grad_()
    first, second = model(inputs_embeds=vectors).logits[0, classes]
    return torch.autograd.grad(first - second, vectors)[0][0].double()


def plainly_levelled(model, tokenizer, texts):
    """Moves one token at a time, by the rule that the module states."""
    table, vocabulary = model.get_input_embeddings().weight.detach().double(), tokenizer.vocab
    uses = Counter(token for text in texts for token in tokenizer(text["text"]).input_ids)
    pulls = defaultdict(dict)
    for word, synonyms in DICTIONARY.items():
        for synonym in (synonym for synonym in synonyms if {word, synonym} <= vocabulary.keys()):
            pull = levelling.PULL * uses[vocabulary[word]] + levelling.LEAST_PULL
            pulls[vocabulary[synonym]][vocabulary[word]] = pull
    moved = table.clone()
    for token, by_word in pulls.items():
        # No word of this dictionary is another's synonym, so one round is all.
        total = sum(by_word.values())
        aim = sum(pull * table[word] for word, pull in by_word.items()) / total
        vector = table[token].lerp(aim, min(0.5, total / (total + 1 + uses[token])))
        moved[token] = vector * table[token].norm() / vector.norm()
    return moved.float()


def edit(model, tokenizer, options, goal=None, texts=TEXTS):
    """The names of the weights that change."""
    before = {name: weight.clone() for name, weight in model.state_dict().items()}
    builders = [SpaceBuilder(SpaceOptions(**options)).unfiltered()]
    victim = TransformerVictim(model, tokenizer)
    fast_recipe.at_halfway(victim, goal or Untargeted(), builders, texts)
    return [name for name, weight in model.state_dict().items() if not weight.equal(before[name])]


def test_a_synonym_moves_toward_its_word_by_their_uses_and_halfway_at_most(space):
    model, tokenizer = tiny_bert()
    texts = [*TEXTS, *[{"text": "fine movie"}] * 200]
    expected = plainly_levelled(model, tokenizer, texts)
    changed = edit(model.train(), tokenizer, space, texts=texts)
    assert changed == ["bert.embeddings.word_embeddings.weight"]
    torch.testing.assert_close(model.get_input_embeddings().weight, expected)
    assert model.training and all(weight.grad is None for weight in model.parameters())


def test_a_word_that_moves_draws_its_synonyms_along():
    moved = levelling.levelled(np.eye(3), np.zeros(3), np.array([[0, 1], [1, 2]]))
    assert moved[0].tolist() == [1, 0, 0] and moved[2, 2] > moved[2, 0] > moved[2, 1] > 0


def test_levelling_leaves_guards_typos_and_frozen_embeddings_alone(space):
    model, tokenizer = tiny_bert()
    guard = choose_goal(GoalOptions(detect="bad"), Classes(2, ["fine", "bad"], False))
    assert edit(model, tokenizer, space, guard) == []
    assert edit(model, tokenizer, {"space": "typos"}) == []
    model.get_input_embeddings().requires_grad_(False)
    assert edit(model, tokenizer, space) == []


def test_the_attack_takes_the_swaps_that_the_blended_gradient_ranks_first(space):
    model, tokenizer = tiny_bert()
    table, logits = model.get_input_embeddings().weight.double(), plain_logits(model, tokenizer)
    builder, victim = SpaceBuilder(SpaceOptions(**space)), TransformerVictim(model, tokenizer)
    attacker = fast_recipe.fast_attacker(victim, Untargeted(), [builder], "text", ONE_GRADIENT, 0)
    changed = 0
    for columns, built in zip(TEXTS, builder.spaces(TEXTS), strict=True):
        text, effects = columns["text"], {}
        moves, sites = table.new_zeros(len(tokenizer(text).input_ids), table.shape[1]), []
        for start, _, word, synonyms in built.positions:
            first, ids = 1 + len(token_ids(tokenizer, text[:start])), token_ids(tokenizer, word)
            swaps = {
                s: table[token_ids(tokenizer, s)].mean(0) - table[ids].mean(0) for s in synonyms
            }
            sites.append((slice(first, first + len(ids)), swaps))
            moves[first : first + len(ids)] = 0.5 * sum(swaps.values()) / len(swaps)
        gradient = plain_gradient(model, tokenizer, text, moves)
        for at, (tokens, swaps) in enumerate(sites):
            slope = gradient[tokens].sum(0) + fast_recipe.TEXT_WEIGHT * gradient[1:-1].mean(0)
            effects |= {(at, synonym): (slope @ move).item() for synonym, move in swaps.items()}
        harmful = sorted((swap for swap in effects if effects[swap] < 0), key=effects.get)
        advised = built.render(built.assemble(harmful))
        before, after = logits([text, advised["text"]])
        label = int(before.argmax())
        helps = after[label] - after[1 - label] < before[label] - before[1 - label]
        (attempt,) = attacker.attack([Example(0, columns, label)], step=0)
        assert attempt.columns == (advised if helps else columns)
        changed += helps
    assert changed >= len(TEXTS) / 2


def test_long_texts_get_one_gradient_and_short_ones_three():
    assert fast_recipe.budget_for(["word " * 100, "word " * 30]) == ONE_GRADIENT
    assert fast_recipe.budget_for(["word " * 100, "a", "b"]) == 1 + 3 * (GRADIENT_COST + 1)
