"""`normalize_text` undoes every style of the `restyled` space."""

import pytest

from textattack_bff import normalize_text
from textattack_bff.space.builder import SpaceBuilder
from textattack_bff.space.options import SpaceOptions
from textattack_bff.text.styles import STYLES

TEXTS = [
    "It's not so, and I don't see 3 of them at https://example.org/a_page now.",
    "No one is as dull as you, so ask @bob_1 or me@example.org!",
    "the plot is thin , and it 's slow.<br />Nobody cares",
    "YOU ARE A FOOL",
    "Go to bed",
    "a no-good and good-for-nothing fool",
    "Der Film war wirklich schön und nicht langweilig.",
    "Это очень плохой фильм, и я не рад.",
    "यह फ़िल्म बहुत अच्छी है और मुझे पसंद आई",
]


def restyled(text):
    space = SpaceBuilder(SpaceOptions(space="restyled")).space({"text": text})
    return space.positions[0].replacements


@pytest.mark.parametrize("text", TEXTS)
def test_every_style_is_undone(text):
    # Some styles have only one case.
    plain = {normalize_text(styled).lower() for styled in restyled(text)}
    # Among hyphenated letters, a word's own hyphen cannot be told from the others.
    assert {found for found in plain if found.count("-") == text.count("-")} == {text.lower()}
    assert {found.replace("-", "") for found in plain} == {text.lower().replace("-", "")}


def test_an_english_text_takes_every_style():
    assert len(restyled(TEXTS[0])) == len(STYLES)


@pytest.mark.parametrize(
    "text",
    [
        "The word is said /ˈθɹʌʃ/ or /ɔːl/, and ɹ is an approximant.",
        "Me dɔ wo, na ɔdɔ yɛ ade pa.",
        "U.S. and U.K., e.g. N.A.T.O.",
        "Rename max_line_length to line_limit in the file",
        "Grades:   A   B   C",
        "https://example.org/the_long_way_home",
        "Choose Ⓐ Ⓑ Ⓒ or x\u0332",
    ],
)
def test_what_only_resembles_a_style_stays(text):
    assert normalize_text(text) == text
