"""The spaces restyled, padding and overflow, against members that are written out plainly."""

import unicodedata
from itertools import product

import pytest
from toys import members, tiny_bert

from textattack_bff import InputError
from textattack_bff.goals.untargeted import Untargeted
from textattack_bff.runs.target import target_of
from textattack_bff.space.builder import SpaceBuilder
from textattack_bff.space.edits.padding import embedded_sentences
from textattack_bff.space.options import SpaceOptions
from textattack_bff.space.target import Target
from textattack_bff.victim.kinds import victim_of

TEXTS = {
    "You are not a clever person, see https://a.example/b or `x = f(1)` by 5pm": [
        *("not", "https://a.example/b ", "`x = f(1)`", "5pm")
    ],
    "Der Film war überhaupt nicht schön, keine zwanzig Minuten.": ["nicht", "keine", "zwanzig"],
    "Этот хороший фильм никогда не надоест, четыре звезды.": ["никогда", "не", "четыре"],
    "यह कहानी बिल्कुल मनोरंजक नहीं है": ["नहीं"],
}


def space_of(text, space, target=Target(), **options):  # noqa: B008
    return SpaceBuilder(SpaceOptions(space=space, **options), target=target).space({"text": text})


def texts_of(space):
    return {space.render(node)["text"] for node in members(space) if space.contains(node)}


def letters_of(styled):
    """Reads a style by Unicode's names, which end in the letter that a character stands for."""
    upside_down = dict(zip("ɐqɔpǝɟƃɥᴉɾʞlɯuodbɹsʇnʌʍxʎz", "abcdefghijklmnopqrstuvwxyz", strict=True))
    if "ǝ" in styled:
        return "".join(upside_down.get(sign, "") for sign in reversed(styled))
    names = (unicodedata.name(sign).split()[-1] for sign in styled)
    return "".join(name.lower() for name in names if len(name) == 1)


def test_every_style_spells_the_same_letters():
    text = "the quick brown fox jumps over a lazy dog"
    styled = texts_of(space_of(text, "restyled")) - {text}
    assert len(styled) == 17
    assert {letters_of(member) for member in styled} == {text.replace(" ", "")}
    assert "".join(chr(0xE0000 + ord(sign)) for sign in text) in styled


@pytest.mark.parametrize("text", TEXTS)
def test_a_style_spares_what_typos_spare_and_turns_no_foreign_text_around(text):
    space = space_of(text, "restyled", protect=text.split()[1], max_swaps=3)
    styled = texts_of(space) - {text}
    assert space.max_swaps == 1
    assert len(styled) >= 9
    assert all(kept in member for member in styled for kept in [*TEXTS[text], text.split()[1]])
    if not text.isascii():
        assert all(member.index(text.split()[1]) < len(member) / 2 for member in styled)


@pytest.mark.parametrize("text", TEXTS)
@pytest.mark.parametrize("room", [None, 17])
def test_padding_is_every_way_to_put_the_sentences_around_the_text(text, room, tmp_path):
    (path := tmp_path / "own.txt").write_text("Es regnet.\nमौसम ठीक है।\nOne more", "utf-8")
    forms = "Es regnet.", "Es regnet", "मौसम ठीक है।", "मौसम ठीक है", "One more.", "One more"
    longest = room and len(text) + room
    expected = {
        " ".join([*added[:before], text, *added[before:]])
        for count in range(3)
        for added in product(forms, repeat=count)
        for before in range(count + 1)
    }
    space = space_of(text, "padding", padding_from=path, max_swaps=2, max_input_length=longest)
    assert texts_of(space) == {member for member in expected if len(member) <= (longest or 999)}


def test_only_a_guard_is_padded_with_friendly_sentences_and_none_has_a_protected_term():
    neutral, both = set(embedded_sentences(False)), set(embedded_sentences(True))
    assert neutral < both
    assert len(both) >= 300

    def sentences(**options):
        return {
            option[:-1] for option in space_of("text", **options).positions[0].replacements[::2]
        }

    assert sentences(space="padding") == neutral
    assert sentences(space="padding", target=Target(is_guard=True)) == both
    assert sentences(space="padding", protect="the") == {
        sentence for sentence in neutral if "the" not in sentence.lower().split()
    }


@pytest.mark.parametrize(
    "content",
    [b"A b.\nC d\n", b"\xef\xbb\xbfA b.\r\n\r\n  C  d \r\nA b.", "A b.\nC d".encode("utf-16")],
)
def test_a_padding_file_is_read_as_users_save_it(content, tmp_path):
    (tmp_path / "own.TXT").write_bytes(content)
    assert SpaceOptions(padding_from=tmp_path / "own.TXT").own_padding == ("A b.", "C d")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("own.csv", "text\nA b.", "takes no table"),
        ("own.txt", "\n \n", "holds no sentences"),
        ("own.json", "{}", "JSON list of strings"),
        ("own.txt", "word " * 300, "sentences of 1,000 characters"),
        ("own.txt", "\n".join(map(str, range(2001))), "up to 2,000 sentences"),
    ],
)
def test_a_bad_padding_file_is_refused_with_its_cause(name, content, cause, tmp_path):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=cause):
        SpaceOptions(padding_from=tmp_path / name)


@pytest.mark.parametrize("text", TEXTS)
@pytest.mark.parametrize("side", ["left", "right"])
def test_overflow_hides_the_text_from_a_known_window_with_the_least_filler(text, side):
    model, tokenizer = tiny_bert()
    tokenizer.truncation_side = side
    target = target_of(victim_of((model, tokenizer)), Untargeted(), ["text"])
    padded = texts_of(space_of(text, "overflow", target)) - {text}
    assert len(padded) == 6
    hidden = 0
    for member in padded:
        start = member.index(text)
        read = tokenizer(member, truncation=True, return_offsets_mapping=True)["offset_mapping"]
        hidden += not any(start <= at < start + len(text) for at, end in read if end)
        fillers = filter(None, map(str.strip, member.split(text)))
        assert all(30 < len(tokenizer.tokenize(filler)) < 34 for filler in fillers)
    assert hidden == 4


@pytest.mark.parametrize("text", TEXTS)
@pytest.mark.parametrize("longest", [None, 700, 5000])
def test_for_a_black_box_some_member_is_past_any_cut_within_the_stated_length(text, longest):
    padded = texts_of(space_of(text, "overflow", max_input_length=longest))
    reach = longest - len(text) if longest else 32_768
    assert all(text in member for member in padded)
    assert max(member.index(text) for member in padded) in (reach, reach + 1)
    assert max(len(member.split(text)[1]) for member in padded) in (reach, reach + 1)
    assert longest is None or max(map(len, padded)) == longest


def test_a_window_too_large_to_fill_needs_the_service_s_limit():
    with pytest.raises(InputError, match=r"131,072 tokens.*max_input_length"):
        space_of("text", "overflow", Target(window=131_072))
    assert space_of("text", "overflow", Target(window=131_072), max_input_length=99).size() > 1
