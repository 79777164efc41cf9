"""A `textattack.Trainer` for each training method."""

from textattack_bff.plugin.trainer import ResumableTrainer
from textattack_bff.training.methods.fast_online import FastOnline
from textattack_bff.training.methods.freelb import FreeLB
from textattack_bff.training.methods.offline import OfflineAugment
from textattack_bff.training.methods.online import OnlineAugment
from textattack_bff.training.methods.plain import Method
from textattack_bff.training.methods.random_augment import RandomAugment


class OnlineAugmentTrainer(ResumableTrainer):
    """Half of every batch is attacked against the weights of that step (§2, A.1)."""

    method: type[Method] = OnlineAugment


class FastOnlineTrainer(OnlineAugmentTrainer):
    """Online augmentation with a few gradient steps and exact checks for each example.

    The attack gives only the space and the goal; its search is not used.
    """

    method = FastOnline


class OfflineAugmentTrainer(ResumableTrainer):
    """Trains the model, attacks it once, and trains its untouched weights on both sets."""

    method = OfflineAugment


class RandomAugmentTrainer(ResumableTrainer):
    """RandOff-L: adds `samples` random members of each example's space, with no query."""

    method = RandomAugment


class FreeLBTrainer(ResumableTrainer):
    """Adversarial noise on the word embeddings (Zhu et al., 2020). An attack only measures."""

    method = FreeLB
