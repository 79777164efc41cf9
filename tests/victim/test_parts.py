"""A victim's reading, account and gradients, alone and behind the normalizer."""

import pickle

import numpy as np
import pytest

from textattack_bff.errors import InputError
from textattack_bff.victim.base import Victim
from textattack_bff.victim.meter import Halt, Meter
from textattack_bff.victim.parts import Account, Reading
from textattack_bff.victim.shield.defended import Defended


class ByLength(Victim):
    def _logits(self, inputs):
        return np.array([[0.0, len(text)] for text in inputs])


@pytest.mark.parametrize("wrap", [lambda victim: victim, Defended], ids=["plain", "normalized"])
def test_a_subclass_needs_only_its_logits(wrap):
    victim, meter = pickle.loads(pickle.dumps(wrap(ByLength("length")))), Meter()
    meter.cap(2)
    victim.account.charge_to(meter)
    assert [row[1] for row in victim.answers(["a", "film"])] == [1, 4]
    with pytest.raises(Halt):
        victim.logits(["a"])
    assert victim.reading.keys(["a"]) == ["a"] and not victim.reading.is_cut("a")
    assert victim.account.facts() == {} and victim.weights_digest() is None
    assert victim.gradients is None
    with pytest.raises(InputError, match="only called, as a black box"):
        victim.check_gradients()


def test_the_normalizer_shows_what_its_victim_learns_later():
    inner = ByLength("length")
    victim = Defended(inner)
    inner.reading, inner.label_names = Reading(9, "<unk>"), ["short", "long"]
    assert (victim.reading.max_length, victim.reading.mask_token) == (9, "<unk>")
    assert victim.label_names == ["short", "long"]


def test_the_normalizer_leaves_out_no_member():
    def left_out(part, wrapper):
        return {name for name in vars(part) if name[0] != "_"} - set(vars(type(wrapper)))

    victim = Defended(ByLength("length"))
    built_on_the_rest = {"logits", "gradients", "check_gradients", "movable"}
    assert left_out(Victim, victim) - set(vars(victim)) == built_on_the_rest
    assert not left_out(Reading, victim.reading)
    assert not left_out(Account, victim.account)
