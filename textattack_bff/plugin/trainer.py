"""The training loop that all our methods share: resumable, seeded, and run on Accelerate."""

import time
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import gather_object, set_seed
from more_itertools import consume
from textattack import Trainer
from textattack.datasets import Dataset
from tqdm.auto import tqdm

from textattack_bff.runs.files import sole_use
from textattack_bff.data.examples import Example
from textattack_bff.errors import InputError
from textattack_bff.evaluation.informedness import Answers, informedness
from textattack_bff.plugin.adversary import adversary_for
from textattack_bff.plugin.training_args import TRAINING_BUDGET, robust_args
from textattack_bff.plugin.training_data import read_training_data
from textattack_bff.plugin.training_identity import run_identity
from textattack_bff.plugin.training_output import TrainingOutput, best_epoch
from textattack_bff.plugin.transformation import WordSwapStrict
from textattack_bff.plugin.victims import victim_of
from textattack_bff.runs.processes import new_accelerator, own_share, summed
from textattack_bff.search.driver import example_rng
from textattack_bff.runs.fill_store import fill_store
from textattack_bff.space.space import ModelInput, model_input
from textattack_bff.training.adversary import Adversary
from textattack_bff.training.batches import Batch, BatchPlan, Step
from textattack_bff.training.checkpoint import TOTALS, Checkpoint, Progress, restore
from textattack_bff.training.gradients import share_weights, sum_gradients
from textattack_bff.victim.tokens import as_segments
from textattack_bff.victim.transformer import TransformerVictim

_CHECKPOINT_SECONDS = 600

Inputs = tuple[list[ModelInput], torch.Tensor, torch.Tensor]
"""TextAttack's batch: texts, labels, and which of them are adversarial."""


class ResumableTrainer(Trainer):
    """Plain training, with `textattack.Trainer`'s constructor, step hooks and output folder.

    An `attack`, if given, only measures robust accuracy. Each method is a subclass that overrides
    `training_examples`, `make_batch` or `learn`.
    """

    online = False
    """Whether half of each batch is attacked."""
    needs_training_spaces = False
    default_budget = TRAINING_BUDGET
    _informedness: float | None = None

    def __init__(
        self,
        model_wrapper: Any,
        task_type: str = "classification",
        attack: Any = None,
        train_dataset: Any = None,
        eval_dataset: Any = None,
        training_args: Any = None,
    ) -> None:
        args = robust_args(training_args, self.default_budget)
        super().__init__(model_wrapper, task_type, attack, train_dataset, eval_dataset, args)
        self.check_settings()

    def check_settings(self) -> None:
        if self.task_type != "classification":
            raise InputError("--task-type must be classification")
        if self.attack is None and self.needs_training_spaces:
            raise InputError(f"{type(self).__name__} needs an attack, such as BFFStrict's")
        attacked = self.attack and getattr(self.attack.goal_function.model, "model", None)
        if self.attack and attacked is not self.model_wrapper.model:
            raise InputError("the attack must be built on the model that is being trained")

    def training_examples(self) -> list[Example]:
        """What the epochs run over. Any rows after the training set's count as adversarial."""
        return self.examples

    def make_adversary(self) -> Adversary:
        args = self.training_args
        return adversary_for(
            self.attack, self.victim, self.column, args.query_budget_train, args.random_seed
        )

    def make_batch(self, batch: Batch, examples: Sequence[Example]) -> Inputs:
        rows = [examples[index] for index in batch.clean]
        return self.inputs_of(rows, [index >= len(self.examples) for index in batch.clean])

    def learn(self, inputs: Inputs, weight: float) -> torch.Tensor:
        """Add a batch's gradients, times `weight`, and return its predictions."""
        wrapper = self.model_wrapper
        with self.accelerator.autocast():
            loss, predictions, _ = self.training_step(wrapper.model, wrapper.tokenizer, inputs)
        self.accelerator.backward(loss * weight)
        self.tally["loss"] += loss.item() * weight
        self.tally["forward_passes"] += len(predictions)
        return torch.as_tensor(predictions)

    def inputs_of(self, rows: Sequence[Example], adversarial: Sequence[bool]) -> Inputs:
        texts = [as_segments(model_input(row.columns)) for row in rows]
        return texts, torch.tensor([row.label for row in rows]), torch.tensor(adversarial)

    def train(self) -> list[dict[str, Any]]:
        """Train, or go on training, and return each epoch's metrics."""
        args = self.training_args
        self.folder = Path(args.output_dir)
        self.accelerator = new_accelerator(args.mixed_precision)
        self._read_data()
        checkpoint = Checkpoint(self.folder, run_identity(self))
        self.output = TrainingOutput(self, self.accelerator.is_main_process)
        with ExitStack() as stack:
            if self.accelerator.is_main_process:
                stack.enter_context(sole_use(self.folder))
            if not args.resume:
                self.output.refuse_to_overwrite()
            saved = checkpoint.read()
            self.accelerator.wait_for_everyone()
            stack.enter_context(self.output.logging())
            self._prepare_attack()
            history = self._run(checkpoint, saved)
            self.output.finish(history)
        return history

    def evaluate(self) -> float:
        """Clean accuracy, with the examples shared among the processes."""
        if not hasattr(self, "accelerator"):
            return float(super().evaluate())
        model, tokenizer = self.model_wrapper.model.eval(), self.model_wrapper.tokenizer
        own, answers = own_share(self.eval_examples), Answers()
        if own:
            texts, labels, _ = self.inputs_of(own, [])
            columns = ["first"] if isinstance(texts[0], str) else ["first", "second"]
            dataset = Dataset(list(zip(texts, labels.tolist(), strict=True)), columns)
            size = self.training_args.per_device_eval_batch_size
            with torch.no_grad(), warnings.catch_warnings():
                # TextAttack's loader pins its memory even with no GPU.
                warnings.filterwarnings("ignore", "'pin_memory'")
                for batch in self.get_eval_dataloader(dataset, size):
                    predictions, targets = self.evaluate_step(model, tokenizer, batch)
                    answers.update(zip(targets.tolist(), predictions.tolist(), strict=True))
        answers = sum(gather_object([answers]), Answers())
        self._informedness = informedness(answers)
        correct = sum(count for (label, given), count in answers.items() if label == given)
        return correct / len(self.eval_examples)

    def reseed(self, *occasion: object) -> None:
        """Seed the global generators for one piece of work, so that it can be redone exactly."""
        rng = example_rng(self.training_args.random_seed, self.accelerator.process_index, *occasion)
        set_seed(rng.getrandbits(32))

    def _read_data(self) -> None:
        wrapper = self.model_wrapper
        wrapper.model.to(self.accelerator.device).eval()
        self.victim = victim_of(wrapper)
        if isinstance(self.victim, TransformerVictim):
            # So that training cuts a text where the attack does.
            wrapper.tokenizer.model_max_length = self.victim.tokenizer.max_length
        transformation = getattr(self.attack, "transformation", None)
        self.strict = transformation if isinstance(transformation, WordSwapStrict) else None
        self.examples, self.eval_examples, self.column = read_training_data(
            self.train_dataset, self.eval_dataset, self.victim, self.strict
        )
        wanted = self.training_args.robust_eval_examples if self.attack else 0
        # The same for every seed, so that runs can be compared.
        self.robust_sample = example_rng(0).sample(
            self.eval_examples, min(wanted, len(self.eval_examples))
        )

    def _prepare_attack(self) -> None:
        if self.strict:
            rows = [*(self.examples if self.needs_training_spaces else ()), *self.robust_sample]
            texts = [row.columns for row in rows]
            fill_store(self.strict.builder, texts, self.column)
            if self.accelerator.num_processes > 1:
                # A machine with a store of its own builds the others' shares now, not in a step.
                consume(self.strict.builder.spaces(texts, self.column))
        if self.attack:
            self.adversary = self.make_adversary()

    def _run(self, checkpoint: Checkpoint, saved: dict[str, Any] | None) -> list[dict[str, Any]]:
        args, accelerator, model = self.training_args, self.accelerator, self.model_wrapper.model
        if accelerator.num_processes > 1:
            share_weights(model)
        examples = self.training_examples()
        plan = BatchPlan(
            len(examples),
            args.per_device_train_batch_size,
            args.gradient_accumulation_steps,
            accelerator.num_processes,
            args.random_seed,
        )
        online = {
            e: self.online and e > args.num_clean_epochs for e in range(1, args.num_epochs + 1)
        }
        total_steps = sum(map(plan.steps_in_epoch, online.values()))
        optimizer, self.scheduler = self.get_optimizer_and_scheduler(model, total_steps)
        self.optimizer = accelerator.prepare_optimizer(optimizer)
        named = {"model": model, "optimizer": optimizer, "schedule": self.scheduler}
        parts = {k: v for k, v in {**named, "scaler": accelerator.scaler}.items() if v is not None}
        progress = restore(saved, parts) if saved else Progress()
        if saved:
            saved.clear()
        self._global_step = progress.global_step
        self.output.begin(len(examples), total_steps, progress)

        def save() -> float:
            if accelerator.is_main_process:
                checkpoint.save(progress, parts)
            return time.monotonic()

        last_saved = save()
        while progress.epoch <= args.num_epochs and not self._stops_early(progress.history):
            steps = plan.epoch(progress.epoch, online[progress.epoch], accelerator.process_index)
            for step in tqdm(
                steps[progress.step_in_epoch :],
                f"Epoch {progress.epoch}",
                len(steps),
                initial=progress.step_in_epoch,
                disable=not accelerator.is_main_process,
            ):
                self._take(step, examples, progress)
                interval = args.checkpoint_interval_steps
                if due := interval and progress.global_step % interval == 0:
                    self.output.save_model(step=progress.global_step)
                if due or time.monotonic() - last_saved > _CHECKPOINT_SECONDS:
                    last_saved = save()
            progress.history.append(self._epoch_metrics(progress))
            self.output.end_epoch(progress.history)
            progress = Progress(
                progress.epoch + 1, 0, progress.global_step, history=progress.history
            )
            last_saved = save()
        return progress.history

    def _take(self, step: Step, examples: Sequence[Example], progress: Progress) -> None:
        started, model = time.perf_counter(), self.model_wrapper.model
        self.tally = dict.fromkeys(TOTALS, 0.0)
        self.optimizer.zero_grad()
        for number, batch in enumerate(step.batches):
            self.reseed("attack", progress.global_step, number)
            inputs = self.make_batch(batch, examples)
            self.reseed("dropout", progress.global_step, number)
            model.train()
            learning = time.perf_counter()
            # Every sample of a step weighs the same, in a short batch too.
            predictions = self.learn(inputs, len(inputs[0]) / step.samples)
            self.tally["model_seconds"] += time.perf_counter() - learning
            self.tally["samples"] += len(predictions)
            self.tally["correct"] += int((predictions == inputs[1]).sum())
        if self.accelerator.num_processes > 1:
            sum_gradients(model)
        self.optimizer.step()
        if self.scheduler:
            self.scheduler.step()
        self.tally["seconds"] = time.perf_counter() - started
        tally = summed(self.tally)
        for name, amount in tally.items():
            progress.totals[name] += amount
        progress.step_in_epoch += 1
        self._global_step = progress.global_step = progress.global_step + 1
        self.output.end_step(tally["loss"])

    def _epoch_metrics(self, progress: Progress) -> dict[str, Any]:
        self.reseed("evaluation")
        accuracy, robust_accuracy = self.evaluate(), None
        if self.robust_sample:
            robust = self.adversary.count_robust(own_share(self.robust_sample))
            robust_accuracy = summed({"robust": robust})["robust"] / len(self.robust_sample)
        totals, processes = progress.totals, self.accelerator.num_processes
        return {
            "epoch": progress.epoch,
            "steps": progress.global_step,
            "loss": totals["loss"] / progress.step_in_epoch,
            "train_accuracy": totals["correct"] / totals["samples"],
            "accuracy": accuracy,
            "informedness": self._informedness,
            "robust_accuracy": robust_accuracy,
            "attack_success": totals["fooled"] / totals["attacked"] if totals["attacked"] else None,
            **{name: int(totals[name]) for name in ("samples", "forward_passes", "queries")},
            **{name: totals[name] / processes for name in TOTALS if name.endswith("seconds")},
        }

    def _stops_early(self, history: list[dict[str, Any]]) -> bool:
        patience = self.training_args.early_stopping_epochs
        return bool(patience and history and len(history) - best_epoch(history)["epoch"] > patience)
