"""Random augmentation, the paper's RandOff-L."""

from collections.abc import Callable

from textattack_bff.data.examples import Example
from textattack_bff.search.driver import example_rng
from textattack_bff.search.sampling import random_member
from textattack_bff.training.augmented_set import augmented_set
from textattack_bff.training.host import Threat
from textattack_bff.training.methods.plain import Method
from textattack_bff.training.settings import Settings
from textattack_bff.training.trainee import Trainee


class RandomAugment(Method):
    """Adds `samples` random members of each example's space, with no query."""

    name = "random-augment"
    own_settings = ("samples",)
    attacks_training_set = True

    @classmethod
    def check(cls, settings: Settings, trainee: Trainee, threat: Threat | None) -> None:
        super().check(settings, trainee, threat)
        cls.whole_space(threat)

    def examples(self, train_first_round: Callable[[], None]) -> list[Example]:
        job, samples, variants = self.job, self.job.settings.samples, []
        attacked = (row.columns for row in job.data.training if job.goal.applies_to(row.label))
        spaces = self.whole_space(job.threat).spaces(attacked, job.data.column)
        for row in job.data.training:
            if not job.goal.applies_to(row.label):
                # Repeated, so that the classes keep their shares.
                variants += [row] * samples
                continue
            space, rng = next(spaces), example_rng(job.settings.random_seed, row.id)
            visible = job.trainee.victim.visible(space)
            members = (random_member(visible, rng) for _ in range(samples))
            variants += [row._replace(columns=space.render(member)) for member in members]
        return augmented_set(job, variants)
