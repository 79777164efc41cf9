"""Online augmentation with a few gradient steps and exact checks for each example."""

from textattack_bff.search.registry import SEARCHES
from textattack_bff.training.adversary import Adversary, BatchedAdversary
from textattack_bff.training.host import Threat
from textattack_bff.training.methods.online import OnlineAugment
from textattack_bff.training.settings import Settings
from textattack_bff.training.trainee import Trainee


class FastOnline(OnlineAugment):
    """The attack gives only the space; its search is not used."""

    name = "online-fast"
    own_settings = ()
    default_budget = 22

    @classmethod
    def check(cls, settings: Settings, trainee: Trainee, threat: Threat | None) -> None:
        super().check(settings, trainee, threat)
        cls.whole_space(threat)
        trainee.victim.check_gradients()

    def adversary(self) -> Adversary:
        job = self.job
        return BatchedAdversary(
            job.trainee.victim,
            job.goal,
            self.whole_space(job.threat),
            job.data.column,
            SEARCHES["gradient"],
            self.budget,
            job.settings.random_seed,
            # So small a budget would flatter the model.
            measuring_budget=max(self.budget, OnlineAugment.default_budget),
        )
