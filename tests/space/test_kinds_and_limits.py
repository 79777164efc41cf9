"""A space says what kind each edit is, and holds its members to all of its limits."""

import math
import pickle
import random
from itertools import product

import pytest

from textattack_bff.search.graph import neighbours
from textattack_bff.space.builder import SpaceBuilder
from textattack_bff.space.options import SpaceOptions
from textattack_bff.space.space import ROOT, Caps, EditKind, Position, Site, Space


@pytest.mark.parametrize(
    ("given", "kind"),
    [
        ("strict", EditKind.SYNONYM),
        ("typos", EditKind.RESPELLING),
        ("disguise", EditKind.RESPELLING),
        ("appended", EditKind.ADDITION),
        ({"good": ["fine"]}, EditKind.CUSTOM),
        (str.upper, EditKind.CUSTOM),
    ],
)
def test_positions_and_sites_have_their_proposer_s_kind(given, kind, space):
    builder = SpaceBuilder(SpaceOptions(**space | {"space": given, "space_filters": "pos"}))
    columns = {"text": "a good film"}
    unjudged, judged, stored = (
        builder.proposed(columns, "text"),
        builder.space(columns),
        builder.space(columns),
    )
    for built in (unjudged, judged, stored):
        assert {position.kind for position in built.positions} == {kind}
        assert {site.kind for site in built.locate(ROOT)[1]} == {kind}


def test_a_kind_survives_copies_and_stays_out_of_a_site_s_stored_key():
    position = Position(2, 6, "good", ("fine", "nice"), EditKind.SYNONYM)
    site = Site("text", 2, 6, ("good", "fine"), EditKind.SYNONYM)
    for original in (position, site):
        assert original._replace(start=0).kind is EditKind.SYNONYM
        assert pickle.loads(pickle.dumps(original)).kind is EditKind.SYNONYM
    assert repr(site) == "Site(column='text', start=2, end=6, words=('good', 'fine'))"


def test_an_edit_of_nothing_is_an_addition_whoever_proposed_it():
    assert Position(4, 4, "", (" too",), EditKind.CUSTOM).kind is EditKind.ADDITION
    assert Site("text", 4, 8, ("", " too")).kind is EditKind.ADDITION


def limited_space(seed):
    """Its words can grow or shrink, so a member may need one edit to make room for another."""
    rng = random.Random(seed)
    words = [
        Position(4 * at, 4 * at + 3, "abc", tuple(rng.sample(["x", "xyz", "wxyz", "uvwxyz"], 2)))
        for at in range(3)
    ]
    positions = Position(0, 0, "", ("a ", "bcd ")), *words, *[Position(11, 11, "", (" e",))] * 2
    caps = Caps(rng.choice([1, 2, math.inf]), rng.choice([1, 2, math.inf]))
    longest = rng.choice([11, 12, 14, 17, math.inf])
    columns = {"text": "abc abc abc"}
    return Space(columns, "text", positions, 3, rng.randint(1, 4), caps=caps, max_length=longest)


def combinations_and_members(space):
    choices = product(*([None, *position.replacements] for position in space.positions))
    nodes = [tuple((at, word) for at, word in enumerate(words) if word) for words in choices]

    def is_member(node):
        added = sum(not space.positions[at].word for at, _ in node)
        return (
            len(node) <= space.max_swaps
            and added <= space.caps.additions
            and len(node) - added <= space.caps.edits
            and len(space.render(node)["text"]) <= space.max_length
        )

    return nodes, set(filter(is_member, nodes))


@pytest.mark.parametrize("seed", range(40))
def test_caps_and_a_length_limit_give_the_members_of_brute_force(seed):
    space = limited_space(seed)
    nodes, members = combinations_and_members(space)
    assert set(filter(space.contains, nodes)) == members
    assert space.size() == len(members)
    assert space.size(at_most=7) == min(7, len(members))
    assert {space.assemble(node) for node in nodes} <= members
    reached, level = {ROOT}, {ROOT}
    while level := {child for node in level for child in neighbours(space, node)}:
        reached |= level
    assert reached == members


@pytest.mark.parametrize(
    ("space", "kinds"),
    [
        ("typos", {"stpid": "dropped letters", "stuupid": "repeated letters"}),
        ("typos", {"sutpid": "transposed letters", "stypid": "neighbouring keys"}),
        ("disguise", {"57up1d": "leetspeak", "s.t.u.p.i.d": "separated letters"}),
        (
            "disguise",
            {"ｓｔｕｐｉｄ": "look-alike letters", "stu\u200bpid": "invisible characters"},
        ),
        ("characters", {"stu pid": "split words", "st*pid": "starred letters"}),
        ("characters", {"stuxpid": "added letters", "stu.pid": "added marks"}),
        ("mixed", {"stu pid": "split words", "STUPID": "letter case"}),
        ("restyled", {"ⓢⓣⓤⓟⓘⓓ": "circled style", "pᴉdnʇs": "upside down style"}),
        ("appended", {" table": "appended words"}),
        ({"stupid": ["dim"]}, {"dim": "your own edits"}),
    ],
)
def test_an_edit_s_kind_is_named_in_plain_words(space, kinds):
    builder = SpaceBuilder(SpaceOptions(space=space))
    position = builder.space({"text": "stupid"}).positions[0]
    for replacement, kind in kinds.items():
        assert replacement in position.replacements
        assert builder.kind_of(position, replacement) == kind
