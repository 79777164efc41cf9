"""Random augmentation, the paper's RandOff-L."""

from collections.abc import Callable, Sequence

from textattack_bff.data.examples import Example
from textattack_bff.search.driver import example_rng
from textattack_bff.training.loop.host import Threat
from textattack_bff.training.loop.settings import Settings
from textattack_bff.training.loop.trainee import Trainee
from textattack_bff.training.methods.offline import augmented_set
from textattack_bff.training.methods.plain import Method
from textattack_bff.training.methods.trainable_edits import UNLIKE_PLAIN_TEXT, TrainableEdits


class RandomAugment(Method):
    """Adds `samples` random members of each example's spaces, which take turns, with no query."""

    name = "random-augment"
    own_settings = ("samples",)
    attacks_training_set = True

    @classmethod
    def check(cls, settings: Settings, trainee: Trainee, threats: Sequence[Threat]) -> None:
        super().check(settings, trainee, threats)
        cls.check_whole_spaces(threats)

    def examples(self, train_first_round: Callable[[], None]) -> list[Example]:
        job, samples, variants = self.job, self.job.settings.samples, []
        names = [builder.options.name for builder in job.builders]
        edits = [TrainableEdits(job.trainee.victim, name) for name in names]
        edits_harmless = bool(job.goal.detected) and any(n in UNLIKE_PLAIN_TEXT for n in names)

        def is_edited(row: Example) -> bool:
            return edits_harmless or job.goal.applies_to(row.label)

        edited = [row.columns for row in job.data.training if is_edited(row)]
        built = [builder.spaces(edited, job.data.column) for builder in job.builders]
        for row in job.data.training:
            if not is_edited(row):
                # Repeated, so that the classes keep their shares.
                variants += [row] * samples
                continue
            rng = example_rng(job.settings.random_seed, row.id)
            spaces = [
                (chooser, chooser.to_search(next(stream), rng))
                for chooser, stream in zip(edits, built, strict=True)
            ]
            spaces = [(chooser, space) for chooser, space in spaces if space.positions] or spaces
            for turn in range(row.id, row.id + samples):
                chooser, space = spaces[turn % len(spaces)]
                variants.append(row._replace(columns=chooser.random_variant(space, rng)))
        return augmented_set(job, variants)
