"""Undoes disguised spellings, and leaves ordinary text in any language as it is."""

from collections.abc import Callable
from functools import partial

import regex

from textattack_bff.defences import unmasking, unstyling
from textattack_bff.defences.unmasking import WholeText
from textattack_bff.errors import InputError

NORMALIZE_VERSION = 3
"""Raise this with any change of code that can change a result."""

_Rule = Callable[[str, WholeText], str]

_ALPHABETIC = r"[\p{Latin}\p{Cyrillic}\p{Greek}\U0001d400-\U0001d7cb]"
# Thai and its neighbours mark the ends of words with U+200B.
_OTHER_LETTER = r"[[\p{L}\p{M}\d]--[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]]"
# Only between the letters of an alphabet are all of them idle: Persian, Hindi and emoji need
# the joiners, and Chinese the variation selectors.
_INVISIBLE = regex.compile(
    rf"""(?V1x) \p{{Default_Ignorable_Code_Point}} (?<={_ALPHABETIC}\p{{M}}{{0,3}}.)
                (?<!\p{{Emoji}}.) \p{{Default_Ignorable_Code_Point}}*+ (?={_ALPHABETIC})
              | [\u200b\u00ad\u2060\ufeff] (?<={_OTHER_LETTER}.)
                [\u200b\u00ad\u2060\ufeff]*+ (?={_OTHER_LETTER})"""
)

# No spelling stacks so many marks, and Unicode's own normalization is quadratic in their number.
_STACKED_MARKS = regex.compile(
    rf"\p{{M}}(?:(?<={_ALPHABETIC}.)(?:\p{{Cf}}*+\p{{M}}){{3,}}+|\p{{M}}{{30,}}+)"
)

_TAG = r"[\U000e0001\U000e0020-\U000e007f]"
_WITH_TAGS = regex.compile(rf"{unstyling.FLAG}(*SKIP)(*FAIL)|(?<!\w)\w*+{_TAG}(?:\w|{_TAG})*+")

# An underscore parts words here, as a space does.
_IN_WORD = r"[^\W_]"
_LETTER = rf"{_ALPHABETIC}\p{{M}}{{0,3}}+(?!{_IN_WORD})"
_LONE_LETTER = rf"(?<!{_IN_WORD}|['’]){_LETTER}"
_LONE_EDGE = regex.compile(rf"^{_LETTER}|{_LONE_LETTER}$")
_SEPARATED = regex.compile(
    rf"{_LONE_LETTER}([{unmasking.SEPARATORS}]){_LETTER}(?:\1{_LETTER})++\.?"
)
_DETERMINERS = "the|an|this|any|each|every|my|our|your|its|their"
_NEVER_AFTER_ARTICLE = "and|as|at|by|for|has|in|is|of|on|or|that|to|was|where|which|with"
# "the a r e a is" has no article.
_BEFORE_ARTICLE = regex.compile(
    rf"{_LONE_LETTER}(?<!\b(?i:\p{{L}}|{_DETERMINERS}) .)(?: {_LETTER}){{1,9}}"
    rf"(?= a (?!(?:{_NEVER_AFTER_ARTICLE})\b)\p{{L}}{{2}})"
)
_SIGNS = rf"[@$!]{{1,2}}(?={_IN_WORD})"
_WITH_SIGNS = regex.compile(
    rf"(?<!{_IN_WORD}|[@$])[^\W\d_]*+(?:\d|{_SIGNS})(?:{_IN_WORD}|{_SIGNS})*+"
)
_ALTERNATING = regex.compile(
    rf"(?<!{_IN_WORD})\p{{Lu}}?+(?:\p{{Ll}}\p{{Lu}})++\p{{Ll}}?+(?!{_IN_WORD})"
)
_ANY_LETTER = rf"[\p{{L}}\p{{M}}{unmasking.ENCLOSED}]"
_BEYOND_ASCII = regex.compile(rf"(?<!{_ANY_LETTER})[A-Za-z]*+{_ANY_LETTER}++")

_RULES: tuple[tuple[regex.Pattern[str], _Rule], ...] = (
    (_BEYOND_ASCII, unmasking.in_plain_letters),
    (_BEYOND_ASCII, unmasking.in_one_alphabet),
    (_BEFORE_ARTICLE, unmasking.joined_before_article),
    (_SEPARATED, unmasking.joined),
    (_WITH_SIGNS, unmasking.without_leetspeak),
    (_ALTERNATING, unmasking.in_even_case),
    (_BEYOND_ASCII, unmasking.without_stray_accents),
)
"""What may be a disguise, and the rule that decides."""


def normalize_text(text: str) -> str:
    """The text with its disguised words spelled plainly. Use it before a classifier.

    It undoes invisible characters, look-alike and circled letters, spaced or dotted letters,
    leetspeak, alternating case and stray accents, each only where ordinary text is not spelled
    that way. It also undoes a style of the whole text, such as underscored or upside down.
    URLs, addresses, paths and markup stay. A second call changes nothing.
    """
    if not isinstance(text, str):
        raise InputError(f"normalize_text takes one string, not a {type(text).__name__}")
    # One disguise can hide another, as in "g\u200b0\u200b0d".
    while (plainer := _once(text)) != text:
        text = plainer
    return text


def is_always_kept(stretch: str) -> bool:
    """Returns whether this stretch between two spaces stays as it is, in whatever text it stands.

    Only a lone letter at its edge can still be joined to others: see `has_lone_edge`.
    """
    if any(pattern.search(stretch) for pattern in (_SEPARATED, _WITH_SIGNS, _ALTERNATING)):
        return False
    if unstyling.may_take_part(stretch):
        return False
    if stretch.isascii():
        return True
    if any(pattern.search(stretch) for pattern in (_WITH_TAGS, _INVISIBLE, _STACKED_MARKS)):
        return False
    return all(map(unmasking.is_plainly_foreign, _BEYOND_ASCII.findall(stretch)))


def has_lone_edge(stretch: str) -> bool:
    """Returns whether a stretch begins or ends with a lone letter, as "a" and "(b" do."""
    return bool(_LONE_EDGE.search(stretch))


def _once(text: str) -> str:
    text = unstyling.without_styles(text)
    if not text.isascii():
        text = _WITH_TAGS.sub(lambda match: unmasking.with_tags_shown(match[0]), text)
        text = _STACKED_MARKS.sub("", _INVISIBLE.sub("", text))
    whole = WholeText(text)
    for pattern, rule in _RULES:
        if pattern is _BEYOND_ASCII and text.isascii():
            continue
        if (changed := pattern.sub(partial(_replacement, rule, whole), text)) != text:
            text, whole = changed, WholeText(changed)
    return text


def _replacement(rule: _Rule, whole: WholeText, match: regex.Match[str]) -> str:
    plain = rule(match[0], whole)
    return match[0] if plain == match[0] or whole.is_markup(match.start()) else plain
