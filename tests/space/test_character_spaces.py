"""The spaces characters and mixed, against every edit written out plainly."""

import pickle
import string
from functools import cache

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st
from simplemma.strategies.dictionaries import DefaultDictionaryFactory

from textattack_bff.space.builder import SpaceBuilder
from textattack_bff.space.edits import characters
from textattack_bff.space.edits.character_spellings import ALPHABETS, MARKS
from textattack_bff.space.options import SpaceOptions
from textattack_bff.space.target import Target
from textattack_bff.text.word_lists import must_stay

TEXTS = {
    "en": ("a stupid and notable film", "LATIN"),
    "de": ("Der Film war wirklich schön und lustig", "LATIN"),
    "ru": ("Этот хороший фильм очень плохой", "CYRILLIC"),
    "hi": ("यह कहानी बहुत मनोरंजक फिल्म है", "DEVANAGARI"),
}


def space_of(text, space="characters", is_guard=False, **options):
    builder = SpaceBuilder(SpaceOptions(space=space, **options), target=Target(is_guard))
    return builder.space({"text": text})


def options_of(text, space="characters", **options):
    positions = space_of(text, space, **options).positions
    return {position.word: set(position.replacements) for position in positions}


@cache
def words_of(language):
    codes = {language, "en" if language == "de" else language}
    lists = map(DefaultDictionaryFactory().get_dictionary, codes)
    return {word.lower() for listed in lists for word in listed}


def single_edits(word, alphabet):
    letters = regex.findall(r"\X", word)
    size, signs = len(letters), [*alphabet, *letters[1:], *string.digits, *MARKS]
    for at in range(size + 1):
        before, after = "".join(letters[:at]), "".join(letters[at + 1 :])
        is_inner = 0 < at < size
        yield from (before + sign + word[len(before) :] for sign in signs + [" "] * is_inner)
        if at == size:
            break
        yield from (before + letters[at] * times + after for times in (2, 3, 5))
        if size >= 7 or (size >= 4 and at):
            is_inner = 0 < at < size - 1
            yield from (before + sign + after for sign in ["", *signs] + [" "] * is_inner)
        if size >= 7 and 0 < at < size - 2:
            yield before + "**" + "".join(letters[at + 2 :])


def reads_as_another(spelling, word, language):
    def is_other(reading):
        return reading != word and reading.lower() in words_of(language)

    parts = regex.findall(r"\p{L}[\p{L}\p{M}]*", spelling)
    return (
        is_other(spelling)
        or is_other("".join(sign for sign in spelling if sign == "*" or sign not in MARKS + " "))
        or all(is_other(part) and len(part) > 1 for part in parts)
        or any(must_stay(part, language) for part in [spelling, *parts])
    )


@pytest.mark.parametrize("language", TEXTS)
def test_a_word_has_every_single_edit_that_reads_as_no_other_word(language):
    text, script = TEXTS[language]
    options = options_of(text)
    words = [word for word in text.split() if len(word) > 2]
    assert set(words) <= options.keys()
    for word in words:
        edits = set(single_edits(word, ALPHABETS[script])) - {word}
        expected = {edit for edit in edits if not reads_as_another(edit, word, language)}
        assert expected <= options[word]
        twice = options[word] - expected
        assert bool(twice) == (len(word) >= 8)
        assert not any(reads_as_another(edit, word, language) for edit in twice)


def test_what_would_change_the_meaning_is_left_out():
    options = options_of("the notable form is good")
    assert {"not able", "no table", "not-able"}.isdisjoint(options["notable"])
    assert {"firm", "for.", "for", "xorm", "f**m"}.isdisjoint(options["form"])
    assert {"g*od", "go0d", "goood", "g ood"} <= options["good"]
    assert "go d" not in options["good"]


def test_words_are_joined_unless_that_makes_a_word_or_touches_what_must_stay():
    space = space_of("a part time is not over 5 acme fools", protect="acme")
    gaps = {at.start: at.replacements for at in space.positions if at.word == " "}
    assert list(gaps) == [1, 6, 11]
    assert ("" in gaps[1], "-" in gaps[1], "" in gaps[11]) == (False, True, True)


@pytest.mark.parametrize("space", ["characters", "mixed"])
def test_all_that_typos_protect_stays(space):
    kept = "never twenty 5kg https://a.example/bad `x = bad(1)` <br /> {name} Acme"
    positions = space_of(f"{kept} rubbish", space, protect="acme").positions
    assert [position.word for position in positions] == ["rubbish"]


@pytest.mark.parametrize("language", TEXTS)
def test_mixed_has_both_spaces_and_both_in_one_word(language):
    text, _ = TEXTS[language]
    mixed, edited, disguised = (options_of(text, s) for s in ("mixed", "characters", "disguise"))
    for word in text.split():
        apart = edited.get(word, set()) | disguised.get(word, set())
        assert apart <= mixed.get(word, set())
        assert bool(mixed.get(word, set()) - apart) == (word in edited)


@pytest.mark.parametrize(
    ("options", "words", "sentences", "both"),
    [({}, 2, 4, 6), ({"max_swaps": 3}, 3, 3, 3), ({"max_swaps": 5, "max_rate": 0.05}, 1, 5, 5)],
)
def test_a_guard_s_mixed_space_holds_words_and_sentences_to_their_limits(
    options, words, sentences, both
):
    text = "what a stupid film " * 5
    space = space_of(text, "mixed", is_guard=True, **options)
    swaps = [(at, position.replacements[0]) for at, position in enumerate(space.positions)]
    edits = [swap for swap in swaps if space.positions[swap[0]].word]
    assert len(space.assemble(edits)) == words
    assert len(space.assemble(sorted(set(swaps) - set(edits)))) == sentences
    assert len(space.assemble(swaps)) == both
    assert all(position.word for position in space_of(text, "mixed", **options).positions)


def test_a_long_text_s_options_are_listed_only_where_they_are_used():
    characters._all_options.cache_clear()
    space = space_of("a truly wonderful and moving picture " * 300)
    assert all(position.replacements[:8] for position in space.positions)
    assert characters._all_options.cache_info().misses == 0
    assert space.size(at_most=2001) == 2001
    assert characters._all_options.cache_info().misses <= 2


@given(st.integers(-40, 40), st.none() | st.integers(-40, 40), st.sampled_from([None, 2, -1]))
def test_lazy_options_are_indexed_as_their_list_is(start, stop, step):
    options = space_of("stupid").positions[0].replacements
    listed = tuple(pickle.loads(pickle.dumps(options)))
    assert len(listed) == len(set(listed)) == len(options)
    assert (options[start], options[start:stop:step]) == (listed[start], listed[start:stop:step])
