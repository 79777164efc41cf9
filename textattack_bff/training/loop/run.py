"""A whole training run: its refusals, its folder, its spaces, and then the loop."""

import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from more_itertools import consume

from textattack_bff.files import sole_use
from textattack_bff.migrations.checkpoint import changed_method_notice
from textattack_bff.runs.identity import Identity
from textattack_bff.runs.processes import from_main, processes, refusing_together
from textattack_bff.runs.searches import fill_store
from textattack_bff.runs.untested import cause_of, refuse_if_mostly_untested
from textattack_bff.space.builder import Columns, SpaceBuilder
from textattack_bff.space.candidates import in_batches, judge_wholly
from textattack_bff.training.loop.checkpoint import Checkpoint, Start, read_checkpoint
from textattack_bff.training.loop.data import check_labels
from textattack_bff.training.loop.defaults import choose_defaults
from textattack_bff.training.loop.epochs import Loop
from textattack_bff.training.loop.identity import (
    continued_identity,
    note_moved_model,
    training_identity,
)
from textattack_bff.training.loop.job import Job
from textattack_bff.training.loop.measuring import count_flags, measure, threshold_for_rate
from textattack_bff.training.loop.trainee import share_weights
from textattack_bff.training.methods.plain import Method
from textattack_bff.training.output import wording
from textattack_bff.training.output.folder import FIRST_ROUND, check_free, checkpoint_folder
from textattack_bff.training.output.metrics import best_epoch
from textattack_bff.training.output.output import Output, check_installed


def run_training(job: Job, kind: type[Method], host_identity: Identity) -> list[dict[str, Any]]:
    """Trains, or goes on training, and returns each epoch's metrics as users get them."""
    settings, trainee, folder = job.settings, job.trainee, Path(job.settings.output_dir)
    with refusing_together():
        check_installed(settings)
        method = kind(job)
    with ExitStack() as stack:
        with refusing_together():
            if processes().is_main_process:
                stack.enter_context(sole_use(folder))
                check_free(folder, settings.resume)
        with refusing_together():
            source = checkpoint_folder(folder)
            saved = read_checkpoint(source) if source else None
            stored = saved.identity if saved else {}
            choose_defaults(method, stored)
            method.check(settings, trainee, job.threats)
            identity = {**training_identity(job, kind.name), **host_identity}
            if saved:
                identity = continued_identity(stored, identity, job, folder)
        if processes().num_processes > 1:
            share_weights(trainee.model)
        start = _start(job, saved)
        _build_spaces(method)
        if source != folder:
            saved = None
        output = Output(job)
        with output.opened():
            if saved and (notice := changed_method_notice(saved.format_version, kind.name)):
                output.say(notice, logging.WARNING)
            start = _measured(start, method, output)
            stack.callback(note_moved_model, trainee, folder)
            examples = method.examples(partial(_train_first_round, job, identity, start))
            history = Loop(job, method, examples, output, identity, start).run(saved)
            output.finish(history, kind.name)
        trainee.model.eval().zero_grad()
        if settings.load_best_model_at_end:
            trainee.load(folder / "best_model")
            job.use_threshold(best_epoch(history, job.goal).threshold)
    return [epoch.as_json(job.shown_names) for epoch in history]


def _start(job: Job, saved: Checkpoint | None) -> Start:
    """Takes the starting model's labels and threshold, from the checkpoint if there is one."""
    no_labels = job.settings.no_labels
    labels = saved.start.labels if saved else from_main(job.data.labels() if no_labels else None)
    if labels is not None:
        job.data = job.data.relabelled(labels)
    check_labels(job.data, job.goal, no_labels)
    threshold = saved.start.threshold if saved else threshold_for_rate(job)
    job.use_threshold(threshold)
    return Start(labels, threshold, saved.start.measurement if saved else None)


def _build_spaces(method: Method) -> None:
    """Builds the spaces before the first step, in which no process should wait for another."""
    job, column = method.job, method.job.data.column
    measured = [row.columns for row in method.robust_sample() if job.goal.applies_to(row.label)]
    with refusing_together():
        for builder in job.builders:
            for rows in filter(None, (job.data.training, job.data.evaluation)):
                builder.check_texts([row.columns for row in rows], column)
        for builder in job.builders if measured else ():
            refuse_if_mostly_untested(_untested(job, builder, measured), len(measured))
    if not method.attacks_training_set:
        return
    texts = [row.columns for row in job.data.training if job.goal.applies_to(row.label)]
    for builder in (builder for builder in job.builders if builder.is_stored):
        fill_store(builder, texts, column)
        if processes().num_processes > 1:
            # A machine with a store of its own has built only its share.
            with refusing_together():
                consume(builder.spaces(texts, column))


def _untested(job: Job, builder: SpaceBuilder, texts: Sequence[Columns]) -> Counter[str]:
    """Counts the texts with no edit, by cause. A long text is judged only until one edit passes."""
    causes, visible = Counter[str](), job.trainee.victim.reading.visible
    for batch in in_batches(builder.candidates(text, job.data.column) for text in texts):
        judge_wholly([candidates for candidates in batch if not candidates.on_demand])
        for candidates in batch:
            if not any(visible(part).positions for part in candidates.growing_parts()):
                causes[cause_of(candidates.whole)] += 1
    return causes


def _measured(start: Start, method: Method, output: Output) -> Start:
    job = method.job
    if not job.data.evaluation:
        return start
    if method.robust_sample():
        output.say(wording.how_measured(method))
    measurement = start.measurement or measure(method)
    if measurement.flags is None:
        # An earlier release counted none, and the checkpoint's weights are not yet loaded.
        measurement = measurement._replace(flags=count_flags(job, job.data.evaluation))
    output.say(wording.starting_line(job, measurement))
    return replace(start, measurement=measurement)


def _train_first_round(job: Job, identity: Identity, start: Start) -> None:
    """Trains plainly, inside the run's folder and with the same hooks. It can be resumed too."""
    folder, settings = Path(job.settings.output_dir) / FIRST_ROUND, job.settings
    job.settings = replace(settings, output_dir=str(folder), log_to_tb=False, log_to_wandb=False)
    try:
        with refusing_together():
            saved = read_checkpoint(folder)
        method, output = Method(job), Output(job)
        with output.opened():
            history = Loop(job, method, job.data.training, output, identity, start).run(saved)
            output.finish(history, method.name)
    finally:
        job.settings = settings
