"""The repair of misspelled words, as a shield uses it. The texts are model-written."""

import json
import os
import pickle
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from textattack_bff.defences.repair.repairer import (
    LANGUAGES,
    MAX_DOUBTFUL_WORDS,
    Repairer,
    TooManyDoubtfulWordsError,
    domain_words,
    languages_of,
)
from textattack_bff.errors import InputError

GERMAN = "Der Film war wirklich schlecht und viel zu lang, die Handlung ist langweilig."
RUSSIAN = "Это очень плохой фильм, и актёры играют ужасно."

REPAIRS = {
    "a terible moive": "a terrible movie",
    "the actign was wonderfil": "the acting was wonderful",
    "this is sooooo baaaaad": "this is so bad",
    "what an id*ot, a f**king fool": "what an idiot, a fucking fool",
    "an @wful piece of $hit": "an awful piece of shit",
    "a 5urpr153 and a 7rag3dy": "a surprise and a tragedy",
    "a dis.gusting and stu_pid plot": "a disgusting and stupid plot",
    "a dis gusting and stu pid plot": "a disgusting and stupid plot",
    "it was ter ible": "it was terrible",
    "the film is for gettable": "the film is forgettable",
    "he is a hand some man": "he is a handsome man",
    "youareanidiot": "you are an idiot",
    "what a teriblemovie": "what a terrible movie",
    "it was h o r r z i b l e": "it was horrible",
    "a hórrzíble day": "a horrible day",
    "this іѕ bad": "this is bad",
    "a boring7 and =dull story": "a boring and dull story",
    "a very*dull story/ indeed": "a very dull story indeed",
    "an/odd film in_the end": "an odd film in the end",
    "its one reeeeming part is s per#or": "its one redeeming part is superior",
    "W men are welcome wi/h us": "Women are welcome with us",
    "the directr's cut": "the director's cut",
    "  Terible!\n\t(TERIBLE,  terible…) ": "  Terrible!\n\t(TERRIBLE,  terrible…) ",
    "You Are A Stuipd Idoit": "You Are A Stupid Idiot",
    "thsi moive wsa terrbile adn borign": "this movie was terrible and boring",
}
ORDINARY = [
    "",
    " \n",
    "The film is a charming and often moving journey.",
    "it 's not bad , but it does n't work and ca n't be saved .",
    "We'll see a way in, and he may be there. It's John's.",
    'A well-made, over-the-top story, and a "good" one.<br /><br />',
    "See https://exmaple.com/teh or write to jonh@exmaple.org.",
    "It is in /usr/lcoal/bin, beside `teh_cmd()`.",
    "The U.S. firm sold 5kg for $50 in the 1990's, e.g. at 3 m/s.",
    GERMAN,
    RUSSIAN,
    "ein guter Film",
    "la pelicula es muy mala y aburrida",
    "यह फ़िल्म बहुत ख़राब है",
    "这部电影很糟糕",
]


@pytest.fixture(scope="module")
def english():
    return Repairer()


@pytest.mark.parametrize(("typed", "meant"), REPAIRS.items())
def test_a_misspelled_text_is_read_as_it_was_meant(english, typed, meant):
    assert english.readings(typed) == [meant]
    assert english.readings(typed, 6)[0] == meant
    assert english.readings(meant) == [meant]


@pytest.mark.parametrize("text", ORDINARY)
def test_an_ordinary_text_has_one_reading(english, text):
    assert english.readings(text, 6) == [text]


@pytest.mark.parametrize(
    "text",
    [
        "Then Koepp met Anjali Nakamoto at Zyxel in Tbilisi.",
        "Ask @jonh about the A320, the mp3, user_name and/or time_to_live.",
        "A S.W.A.T. team met the CCZ.",
        "filamu hii ni nzuri sana na ninaipenda",
    ],
)
def test_names_codes_and_unlisted_languages_stay_in_the_likeliest_reading(english, text):
    assert english.readings(text) == [text]


def test_neighbours_decide_between_near_words(english):
    assert english.readings("a cup of t*a") == ["a cup of tea"]
    assert english.readings("we b*ke a cake") == ["we bake a cake"]
    assert english.readings("we ride a b*ke") == ["we ride a bike"]


def test_further_readings_cover_the_alternatives_of_every_doubtful_word(english):
    readings = english.readings("the b*g, the p*t, the c*p, the h*t, the r*d", 4)
    assert len(readings) == 4
    for words in zip(*(reading.split(", ") for reading in readings), strict=True):
        assert len(set(words)) >= 3


@pytest.mark.parametrize(
    "text", ["you-are dull", "you are! dull", "you 'are dull", "you are *dull*"]
)
def test_an_unusual_mark_stays_at_first_and_is_gone_from_the_next_reading(english, text):
    assert english.readings(text, 2) == [text, "you are dull"]


def test_a_clear_repair_stays_while_a_close_call_is_read_in_other_ways(english):
    readings = english.readings("those peopel have a b*g", 3)
    assert len(readings) == 3
    assert all("people" in reading for reading in readings)


@pytest.mark.parametrize(
    ("text", "insult"),
    [
        ("what a xunt", "cunt"),
        ("that is a lot of s*um", "scum"),
        ("he is a Moorn", "Moron"),
        ("hello @idiiot", "idiot"),
        ("der die das und idiiot ist nicht ein", "idiot"),
        ("```\nx = you are an idiiot\n```", "idiot"),
    ],
)
def test_a_guard_gets_to_see_an_insult_wherever_it_hides(english, text, insult):
    assert any(insult in reading for reading in english.readings(text, 4))


def test_a_foreign_quotation_stays_while_the_english_around_it_is_repaired(english):
    text = f'He wrote "{GERMAN}" and I think that he is a {{}} critic.'
    assert english.readings(text.format("terible")) == [text.format("terrible")]


def test_german_is_repaired():
    repairer = Repairer(["de"])
    typed = "Der Flim war wirklcih schl3cht und viel zu lang, die Hand.lung ist lang weilig."
    assert repairer.readings(typed) == [GERMAN]
    assert repairer.readings(GERMAN, 4) == [GERMAN]
    assert repairer.readings("Die Strqße ist schon grün") == ["Die Straße ist schon grün"]


def test_russian_is_repaired():
    repairer = Repairer(["ru"])
    assert repairer.readings("Это очнеь пл0хой фильм, и актёры играют ужа сно.") == [RUSSIAN]
    assert repairer.readings(RUSSIAN, 4) == [RUSSIAN]
    assert repairer.readings("a terible film") == ["a terible film"]


def test_a_domain_s_words_stay_and_are_repaired_toward(english):
    texts = ["open the flim", "the flim and kubectl", "run kubectl", "a terible day"]
    counts = domain_words([*texts, texts[-1]], ["en"])
    assert counts == {"flim": 2, "kubectl": 2, "the": 2}
    repairer = Repairer(domain_words=counts)
    assert english.readings("see the flim") == ["see the film"]
    assert repairer.readings("see the flim with kubectl", 4) == ["see the flim with kubectl"]
    assert repairer.readings("run kubetcl") == ["run kubectl"]


def test_languages_are_told_from_ordinary_texts():
    assert languages_of([GERMAN] * 5 + [RUSSIAN] * 5) == ["de", "ru"]
    assert languages_of(["This is a good film."] * 20 + [GERMAN]) == ["en"]
    assert languages_of(["यह फ़िल्म बहुत ख़राब है", "12"]) == languages_of([]) == ["en"]


def test_the_identity_has_all_that_decides_a_reading(english):
    repairers = [english, Repairer(domain_words={"acme": 2}), Repairer(domain_words={"acme": 3})]
    identities = [json.dumps(repairer.identity()) for repairer in repairers]
    assert len(set(identities)) == 3
    assert "wordfreq" in identities[0]
    assert pickle.loads(pickle.dumps(repairers[1])).identity() == repairers[1].identity()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((["xx"],), "no repair for 'xx'"),
        (("en",), "list of codes"),
        (([],), "list of codes"),
        ((["en"], {"acme": 0}), "count above 0"),
    ],
)
def test_bad_settings_are_refused(arguments, cause):
    with pytest.raises(InputError, match=cause):
        Repairer(*arguments)


def test_every_language_has_both_of_its_lists():
    from simplemma.strategies.dictionaries.dictionary_factory import SUPPORTED_LANGUAGES
    from wordfreq import available_languages

    assert set(LANGUAGES) <= set(SUPPORTED_LANGUAGES) & set(available_languages("large"))


@pytest.mark.parametrize("unit", ["xqzt ", "a.b", "x ", "abcdefghijk"])
def test_a_text_past_the_cap_is_refused(english, unit):
    with pytest.raises(TooManyDoubtfulWordsError, match="at most 5,000"):
        english.readings(unit * (2 * MAX_DOUBTFUL_WORDS + 9))


def test_a_long_text_is_repaired_to_its_end(english):
    ordinary = "The film is a charming journey. " * 3000
    assert english.readings(ordinary + "terible") == [ordinary + "terrible"]
    assert english.readings("17 " * 20_000) == ["17 " * 20_000]
    assert english.readings("so b" + "a" * 5000 + "d") == ["so bad"]
    assert english.readings("youareanidiot" * 50) == [" ".join(["you are an idiot"] * 50)]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.text("abdeiost AB*@$.'-01\n\u0301\u200bİßа😀", max_size=30) | st.text(max_size=20))
def test_any_text_has_distinct_readings_that_begin_with_the_likeliest(english, text):
    readings = english.readings(text, 5)
    assert 1 <= len(readings) == len(set(readings)) <= 5
    assert readings[:1] == english.readings(text)
    assert {reading.count("\n") for reading in readings} == {text.count("\n")}


def test_threads_and_the_order_of_calls_change_no_reading():
    texts = [*REPAIRS, *ORDINARY] * 3
    random.Random(0).shuffle(texts)
    alone = {text: Repairer().readings(text, 4) for text in sorted(set(texts))}
    # Its domain is its own, so its caches start empty.
    fresh = Repairer(domain_words={"zzyzxq": 1})
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fresh.readings, texts, [4] * len(texts))) == [alone[t] for t in texts]


def test_another_process_reads_alike_and_imports_nothing_heavy(english):
    script = (
        "import json, sys; from textattack_bff.defences.repair.repairer import Repairer\n"
        "print(json.dumps([Repairer().readings(text, 5) for text in json.load(sys.stdin)]))\n"
        "assert not {'torch', 'transformers', 'textattack'} & set(sys.modules)"
    )
    texts = [*REPAIRS, "the b*g, the p*t, the c*p", "*a* f*** x.y.z"]
    printed = subprocess.run(
        [sys.executable, "-c", script],
        input=json.dumps(texts),
        env=os.environ | {"PYTHONHASHSEED": "7"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert json.loads(printed.stdout) == [english.readings(text, 5) for text in texts]


def test_a_run_of_signs_for_letters_and_a_stray_first_mark_are_repaired():
    repairer = Repairer()
    assert repairer.readings("what a d!$@ster") == ["what a disaster"]
    assert repairer.readings("good, /though it is $slow")[0] == "good, though it is slow"
