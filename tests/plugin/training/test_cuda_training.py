"""Our own training loop on a real GPU. Without one, all of these are skipped."""

from functools import partial

import pytest
import torch
from gpu import MIXED_PRECISIONS, on_the_device
from toys import tiny_bert
from training_tools import interrupt, make_trainer, same, weights

import textattack_bff as bff

pytestmark = on_the_device


@pytest.mark.parametrize("precision", ["no", *MIXED_PRECISIONS])
@pytest.mark.parametrize(
    "trainer", ["OnlineAugment", "FastOnline", "OfflineAugment", "RandomAugment", "FreeLB"]
)
def test_each_method_resumes_to_the_same_weights(trainer, precision, space, tmp_path):
    kind = getattr(bff, f"{trainer}Trainer")
    make = partial(make_trainer, space, tmp_path, kind, mixed_precision=precision, num_epochs=4)
    make("whole").train()
    interrupt(make("resumed", checkpoint_interval_steps=2), after_steps=9)
    make("resumed", resume=True).train()
    whole, resumed = (weights(tmp_path / name / "last_model") for name in ("whole", "resumed"))
    assert not same(whole, tiny_bert()[0].state_dict())
    torch.testing.assert_close(resumed, whole)
