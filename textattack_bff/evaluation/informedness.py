"""Whether a model tells the classes apart. One that does not is robust to no purpose."""

from collections import Counter
from statistics import fmean

Answers = Counter[tuple[int, int]]
"""How often each label met each prediction."""

_LEAST_USEFUL = 0.2


def informedness(answers: Answers) -> float | None:
    """The classes' mean recall, scaled so that any blind guess gets 0 and a perfect model 1.

    None where the labels hold only one class.
    """
    sizes = Counter(label for label, _ in answers.elements())
    if len(sizes) < 2:
        return None
    recall = fmean(answers[label, label] / size for label, size in sizes.items())
    return (recall * len(sizes) - 1) / (len(sizes) - 1)


def is_guessing(informedness: float | None) -> bool:
    return informedness is not None and informedness < _LEAST_USEFUL
