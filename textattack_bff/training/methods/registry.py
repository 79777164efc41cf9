"""The training methods, under the names that `train --attack` takes."""

from textattack_bff.training.methods.fast_online import FastOnline
from textattack_bff.training.methods.freelb import FreeLB
from textattack_bff.training.methods.offline import OfflineAugment
from textattack_bff.training.methods.online import OnlineAugment
from textattack_bff.training.methods.plain import Method
from textattack_bff.training.methods.random_augment import RandomAugment

METHODS: dict[str, type[Method]] = {
    method.name: method
    for method in (OnlineAugment, FastOnline, OfflineAugment, RandomAugment, FreeLB)
}
