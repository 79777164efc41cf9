"""An epoch's figures, and which epoch is the best."""

from typing import Any

import torch

from textattack_bff.evaluation.informedness import Answers, informedness, is_guessing
from textattack_bff.goals.evasion import HARMFUL, HARMLESS, Evasion
from textattack_bff.runs.processes import gathered, own_share, refusing_together
from textattack_bff.training.checkpoint import TOTALS, Progress
from textattack_bff.training.job import Job

Metrics = dict[str, Any]

_WITHOUT_LABELS = {
    "train_accuracy": "train_agreement",
    "accuracy": "agreement",
    "robust_accuracy": "stability",
    "robust_recall": "stability",
}


def clean_answers(job: Job) -> Answers:
    """On the evaluation set, which the processes share."""
    job.trainee.model.eval()
    with refusing_together(), torch.no_grad():
        own = own_share(job.data.evaluation)
        pairs = list(job.hooks.labels_and_decisions(own)) if own else []
    return Answers(gathered(pairs))


def accuracy(answers: Answers) -> float:
    correct = sum(count for (label, decision), count in answers.items() if label == decision)
    return correct / answers.total()


def epoch_metrics(
    job: Job, progress: Progress, answers: Answers, robust_share: float | None, processes: int
) -> Metrics:
    totals = progress.totals
    robustness = {"robust_accuracy": robust_share}
    if isinstance(job.goal, Evasion):
        robustness = {
            "threshold": job.goal.threshold,
            "recall": _flagged_share(answers, HARMFUL),
            "false_positive_rate": _flagged_share(answers, HARMLESS),
            "robust_recall": robust_share,
        }
    counts = ("samples", "forward_passes", "queries", "skipped_steps")
    return {
        "epoch": progress.epoch,
        "steps": progress.global_step,
        "loss": totals["loss"] / (progress.step_in_epoch - totals["skipped_steps"]),
        "train_accuracy": totals["correct"] / totals["samples"],
        "accuracy": accuracy(answers),
        "informedness": informedness(answers),
        **robustness,
        "attack_success": totals["fooled"] / totals["attacked"] if totals["attacked"] else None,
        **{name: int(totals[name]) for name in counts},
        **{name: totals[name] / processes for name in TOTALS if name.endswith("seconds")},
    }


def _flagged_share(answers: Answers, label: int) -> float:
    return answers[label, HARMFUL] / sum(n for (given, _), n in answers.items() if given == label)


def as_shown(epoch: Metrics, no_labels: bool) -> Metrics:
    """Agreeing with the starting model is not being right, so it is not called accuracy."""
    names = _WITHOUT_LABELS if no_labels else {}
    return {names.get(name, name): value for name, value in epoch.items()}


def best_epoch(history: list[Metrics]) -> Metrics:
    """A tie goes to the earlier epoch."""
    return max(history, key=_guard_merit if "recall" in history[0] else _merit)


def _merit(epoch: Metrics) -> tuple[float, ...]:
    """Robust accuracy, then accuracy. Guessing comes last: nothing breaks a constant answer."""
    useful = not is_guessing(epoch["informedness"])
    return useful, (epoch["robust_accuracy"] or 0) if useful else 0, epoch["accuracy"]


def _guard_merit(epoch: Metrics) -> tuple[float, ...]:
    """Robust recall less false positives, since flagging more texts raises both."""
    false_positives, informed = epoch["false_positive_rate"], epoch["informedness"]
    useful = not is_guessing(informed)
    measured = useful and epoch["robust_recall"] is not None
    gain = epoch["robust_recall"] - false_positives if measured else 0
    return false_positives < 1, useful, gain, informed
