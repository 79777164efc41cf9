"""The natural space, with the real tagger, encoder and language model."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from toys import AWKWARD_TEXTS, NATURAL_DICTIONARY, NATURAL_TEXTS

from textattack_bff.space.builder import SpaceBuilder
from textattack_bff.space.models import (
    DEFAULT_ENCODER,
    load_language_model,
    load_sentence_transformer,
)
from textattack_bff.space.natural import context, evidence, word_rules
from textattack_bff.space.natural.narrowing import NATURAL_RULES
from textattack_bff.space.natural.sentences import in_sentence
from textattack_bff.space.options import SpaceOptions
from textattack_bff.space.words import SplitText, Swap

REFUSED = {
    "inflection": [
        "They [kill killed] him.",
        "It is a good [movie movies].",
        "She [began start] to sing.",
        "He had [taken took] it.",
        "Two [films movie] were shown.",
        "The house is [bigger large] now.",
        "It is a [good excellent] film.",
        'It is an "[awful terrible]" film.',
        "It is an [unusual unique] film.",
    ],
    "facts": [
        "I met [Michael Micheal] there.",
        "We saw The [Big Large] Sleep.",
        "see you on [monday thursday] .",
        "I saw [two three] films.",
        "It took an [hour minute].",
        "It is [her his] film.",
        "It is [hardly almost] fun.",
        "I saw [many several] films.",
    ],
    "antonyms": [
        "It is a [good bad] film.",
        "The plot is [unconvincing persuasive].",
        "The plot is [persuasive unconvincing].",
        "It is [conceivable inconceivable].",
        "It is [useful useless].",
    ],
    "english": ["It is a [good buena] film.", "It was [definitely definately] fun."],
    "context": [
        "She [plays gambles] the piano.",
        "Please [take carry] care of her.",
        "The river [runs operates] through the town.",
        "He went to high [school academy] in town.",
        "It is a [terrible wonderful] film.",
        "The acting is [superb dreadful].",
        "It was a [boring thrilling] story.",
        "The cast is [excellent awful].",
        "It is [beautifully badly] made.",
        "The [cat dog] sat by the door.",
    ],
}
NATURAL = [
    "It is a good [film movie].",
    "It is a [terrible horrible] film.",
    "They [began started] to sing.",
    "It is a [huge massive] house.",
    "I like old [films movies].",
]


def swap_in(marked, before="", after=""):
    left, rest = marked.split("[")
    pair, right = rest.split("]")
    word, replacement = pair.split()
    start = len(before + left)
    return Swap(
        SplitText(before + left + word + right + after), start, start + len(word), replacement
    )


@pytest.fixture
def options(tmp_path):
    path = tmp_path / "synonyms.json"
    path.write_text(json.dumps(NATURAL_DICTIONARY))
    store = str(tmp_path / "spaces.sqlite")
    return {"synonyms": str(path), "space_filters": "none", "space_store": store}


@pytest.mark.parametrize("name", NATURAL_RULES)
def test_each_rule_refuses_its_own_faults_and_no_sound_swap(name):
    texts = [*REFUSED[name], *NATURAL]
    verdicts = NATURAL_RULES[name].accepts([swap_in(each) for each in texts])
    assert [text for text, kept in zip(texts, verdicts, strict=True) if kept] == NATURAL


def test_the_text_around_a_sentence_changes_nothing():
    texts = [*REFUSED["context"], *NATURAL]
    around = "Nothing else happens. " * 200 + "Why<br /><br />", " Then it rains. " * 200
    far = [swap_in(each, *around) for each in texts]
    assert list(map(in_sentence, far)) == [in_sentence(swap_in(each)) for each in texts]
    assert context.ContextFilter().accepts(far) == [each in NATURAL for each in texts]


def test_a_text_with_no_full_stop_is_read_in_parts():
    place = in_sentence(swap_in("a good [film movie]", "and so " * 3000, " and on" * 3000))
    assert 32 <= len("".join(place).split()) <= 64


def test_added_losses_match_plain_gpt2():
    model, tokenizer = load_language_model(context.LANGUAGE_MODEL)

    def loss(text, more):
        ids = torch.tensor([tokenizer.bos_token_id, *tokenizer(text).input_ids, *more])
        with torch.no_grad():
            logits = model(ids[None]).logits[0, :-1]
        return torch.nn.functional.cross_entropy(logits, ids[1:], reduction="sum").item()

    sentence = "The {} was {} and the people in it were all quite dull."
    marked = [("[film movie]", "slow"), ("film", "[slow lackadaisical]")]
    swaps = [swap_in(sentence.format(*each)) for each in marked] + [swap_in(NATURAL[0])]
    for key, found in evidence.added_losses(swaps).items():
        before, word, after = in_sentence(swaps[key])
        own, total = (
            loss(before + swaps[key].replacement, more) - loss(before + word, more)
            for more in ([], tokenizer(after).input_ids[:4])
        )
        alone = loss(before + swaps[key].replacement, []) - loss(before.rstrip(), [])
        np.testing.assert_allclose(found, [alone, own, total], atol=1e-2)


def test_distances_in_place_match_the_encoder_s_own_token_vectors():
    encoder = load_sentence_transformer(DEFAULT_ENCODER)
    marked = ["It is [slow lackadaisical] now.", "[Films Movies] are fun.", NATURAL[0]]
    swaps = [swap_in(each) for each in marked]
    for swap, found in zip(swaps, evidence.distances_in_place(swaps), strict=True):
        before, word, after = in_sentence(swap)
        start, rest = (1 + len(encoder.tokenizer.tokenize(each)) for each in (before, after))
        own, offered = (
            encoder.encode(before + each + after, output_value="token_embeddings")[start:-rest]
            for each in (word, swap.replacement)
        )
        cosine = torch.cosine_similarity(own.mean(0), offered.mean(0), 0).item()
        assert found[-1] == pytest.approx(np.log(1.001 - cosine), abs=1e-3)


def test_a_sentence_too_long_for_gpt2_is_refused_alone():
    swaps = [swap_in(NATURAL[0]), swap_in(NATURAL[0], "x" + "#%" * 2000 + " ")]
    assert context.ContextFilter().accepts(swaps) == [True, False]


def test_natural_is_a_stored_subset_of_strict(options, monkeypatch):
    texts = [{"text": each} for each in [*NATURAL_TEXTS, *(t + " film" for t in AWKWARD_TEXTS)]]
    strict, natural = (
        SpaceBuilder(SpaceOptions(**options, space=s)) for s in ("strict", "natural")
    )
    assert strict.fingerprint != natural.fingerprint
    narrowed = list(natural.spaces(texts))
    for whole, part in zip(strict.spaces(texts), narrowed, strict=True):
        swaps = [
            {(p.start, word) for p in s.positions for word in p.synonyms} for s in (whole, part)
        ]
        assert swaps[1] <= swaps[0]
        assert sum(part.removed.values()) == len(swaps[0] - swaps[1])
        assert replace(part, positions=(), removed={}) == replace(whole, positions=(), removed={})
    assert [each.synonyms for each in narrowed[0].positions] == [("horrible",), ("movie",)]
    monkeypatch.setattr(word_rules, "in_sentence", None)
    assert list(natural.spaces(texts)) == narrowed
