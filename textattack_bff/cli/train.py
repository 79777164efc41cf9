"""`textattack train`, with our methods and data files."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import textattack
import transformers
from accelerate.utils import set_seed
from textattack import CommandLineTrainingArgs, TrainingArgs
from textattack.attack_args import ATTACK_RECIPE_NAMES
from textattack.commands import train_model_command
from textattack.models.wrappers import HuggingFaceModelWrapper

from textattack_bff.cli import inputs
from textattack_bff.data.columns import split_list
from textattack_bff.data.labels import classes_for_training
from textattack_bff.data.sources import Source, load_source
from textattack_bff.errors import InputError, flag
from textattack_bff.plugin.patches import RECIPES, StockDefault
from textattack_bff.plugin.recipes import strict_attack
from textattack_bff.plugin.search_methods import SEARCH_METHODS
from textattack_bff.plugin.trainer import ResumableTrainer
from textattack_bff.plugin.training_args import RobustTrainingArgs, robust_args
from textattack_bff.plugin.training_methods import (
    FastOnlineTrainer,
    FreeLBTrainer,
    OfflineAugmentTrainer,
    OnlineAugmentTrainer,
    RandomAugmentTrainer,
)
from textattack_bff.victim.transformer import class_names

_FREELB_FLAGS = ("freelb_init_magnitude", "freelb_steps", "freelb_learning_rate")

# Each method's trainer, and the flags that only some methods take.
METHODS: dict[str | None, tuple[type[ResumableTrainer], tuple[str, ...]]] = {
    None: (ResumableTrainer, ()),
    "online-augment": (OnlineAugmentTrainer, ("search",)),
    "online-fast": (FastOnlineTrainer, ()),
    "offline-augment": (OfflineAugmentTrainer, ("search",)),
    "random-augment": (RandomAugmentTrainer, ("samples",)),
    "freelb": (FreeLBTrainer, _FREELB_FLAGS),
}

_STOCK_SETTINGS = {each.name for each in fields(TrainingArgs)}
_SETTINGS = tuple(f.name for f in fields(RobustTrainingArgs) if f.name not in _STOCK_SETTINGS)
_OUR_FLAGS = (*inputs.SPACE_FLAGS, *inputs.FILE_FLAGS, *_SETTINGS, "search", "eval_from_file")


class TrainCommand(train_model_command.TrainModelCommand):
    def run(self, args: Namespace) -> None:
        given = [name for name in _OUR_FLAGS if getattr(args, name) is not None]
        if args.attack not in {None, *METHODS, *ATTACK_RECIPE_NAMES}:
            methods = ", ".join(filter(None, METHODS))
            raise InputError(f"unknown --attack {args.attack!r}; choose {methods} or a recipe")
        ours = args.attack and args.attack in (*METHODS, *RECIPES)
        if not (given or ours or inputs.is_table(args.dataset_from_file)):
            super().run(inputs.without(args, _OUR_FLAGS))
            return
        _check_flags(args, given)
        space = inputs.space_keywords(args)
        trainer, _ = METHODS.get(args.attack, METHODS[None])
        settings = robust_args(args, trainer.default_budget) if args.attack in METHODS else None
        sources = _load_sources(args)
        # Before the model is made, since that draws the classifier head.
        set_seed(args.random_seed)
        model, classes, names = _load_model(args, sources[0])
        datasets = [inputs.as_dataset(each, classes, names) for each in sources]
        if settings is None:
            _train_between_epochs(args, model, datasets)
            return
        attack = None
        measured = settings.robust_eval_examples and (args.attack or space)
        if measured or trainer.needs_training_spaces:
            search = SEARCH_METHODS[args.search or "bff"]()
            attack = strict_attack(model, search, settings.query_budget_train, **space)
        trainer(model, args.task_type, attack, datasets[0], datasets[1], settings).train()

    @staticmethod
    def register_subcommand(main_parser: Any) -> None:
        train_model_command.TrainModelCommand.register_subcommand(main_parser)
        parser = main_parser.choices["train"]
        group = parser.add_argument_group(
            "robust training", f"--attack also takes {', '.join(filter(None, METHODS))}."
        )
        group.add_argument("--search", choices=SEARCH_METHODS, help="the attack's; bff by default")
        group.add_argument(
            "--eval-from-file", help="the evaluation set, beside --dataset-from-file"
        )
        group.add_argument(
            "--resume", action="store_true", default=None, help="continue the run in --output-dir"
        )
        group.add_argument("--mixed-precision", choices=["no", "bf16", "fp16"])
        for name, meaning in {
            "robust_eval_examples": "evaluation examples to attack after each epoch",
            "samples": "random-augment's variants of each example",
            "freelb_init_magnitude": "the size of FreeLB's first noise",
            "freelb_steps": "FreeLB's passes over each batch",
            "freelb_learning_rate": "the length of each step of FreeLB's noise",
        }.items():
            default = getattr(RobustTrainingArgs, name)
            group.add_argument(
                flag(name), type=type(default), help=f"{meaning}; {default} by default"
            )
        inputs.add_file_flags(parser)
        inputs.add_space_flags(parser)
        parser.set_defaults(func=TrainCommand(), num_clean_epochs=StockDefault(1))


def _check_flags(args: Namespace, given: Sequence[str]) -> None:
    """A flag that would have no effect is refused."""
    if args.attack in METHODS:
        idle = {name for _, own in METHODS.values() for name in own} - set(METHODS[args.attack][1])
    else:
        idle = {*_SETTINGS, "search", *(() if args.attack in RECIPES else inputs.SPACE_FLAGS)}
    for name in idle.intersection(given):
        raise InputError(f"{flag(name)} does not apply to --attack {args.attack}")
    if args.task_type != "classification":
        raise InputError("--task-type must be classification")


def _load_sources(args: Namespace) -> list[Source]:
    data: Sequence[Any]
    if inputs.is_table(args.dataset_from_file):
        if not args.eval_from_file:
            raise InputError("name the evaluation set with --eval-from-file")
        data = args.dataset_from_file, args.eval_from_file
    elif args.dataset_from_file:
        stock = CommandLineTrainingArgs(args.model_name_or_path, None)
        stock.dataset_from_file = args.dataset_from_file
        with inputs.explained(f"cannot load {args.dataset_from_file}"):
            training, evaluation = CommandLineTrainingArgs._create_dataset_from_args(stock)
        data = training, args.eval_from_file or evaluation
    elif args.dataset:
        usual = ["dev", "eval", "validation", "test"]
        splits = [args.dataset_eval_split] if args.dataset_eval_split else usual
        data = (
            inputs.load_hub_data(args.dataset, [args.dataset_train_split]),
            args.eval_from_file or inputs.load_hub_data(args.dataset, splits),
        )
    else:
        raise InputError("name the data with --dataset-from-file or --dataset")
    wanted = args.filter_train_by_labels, args.filter_eval_by_labels
    return [
        load_source(each, args.text_columns, args.label_column).only(labels)
        for each, labels in zip(data, wanted, strict=True)
    ]


def _load_model(args: Namespace, training: Source) -> tuple[Any, int, Sequence[str] | None]:
    """The model, with a new head if the data has other classes than its own; and those classes."""
    name, labels = args.model_name_or_path, [row.label for row in training.rows]
    given = split_list(args.label_names)
    if name in ("lstm", "cnn"):
        classes, names = classes_for_training(
            labels, given or training.names, args.model_num_labels
        )
        stock = CommandLineTrainingArgs(name, None, model_max_length=args.model_max_length)
        stock.model_num_labels = classes
        return CommandLineTrainingArgs._create_model_from_args(stock), classes, names
    with inputs.explained(f"cannot load the model {name}"):
        config = transformers.AutoConfig.from_pretrained(name)
    has_head = any("SequenceClassification" in each for each in config.architectures or ())
    head = (config.num_labels, class_names(config)) if has_head else None
    classes, names = classes_for_training(
        labels, given or None, args.model_num_labels, head, training.names
    )
    config.num_labels = classes
    shown = names or [f"LABEL_{index}" for index in range(classes)]
    config.id2label, config.label2id = dict(enumerate(shown)), {n: i for i, n in enumerate(shown)}
    config.problem_type = "single_label_classification"
    length = {"model_max_length": args.model_max_length} if args.model_max_length else {}
    with inputs.explained(f"cannot load the model {name}"):
        model = transformers.AutoModelForSequenceClassification.from_pretrained(
            name, config=config, ignore_mismatched_sizes=True
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **length)
    if tokenizer.pad_token is None:
        tokenizer.pad_token, model.config.pad_token_id = tokenizer.eos_token, tokenizer.eos_token_id
    return HuggingFaceModelWrapper(model, tokenizer), classes, names


def _train_between_epochs(args: Namespace, model: Any, datasets: Sequence[Any]) -> None:
    """A recipe's name asks for TextAttack's own trainer, here with our data or space flags."""
    with inputs.explained("bad setting"):
        stock = CommandLineTrainingArgs(**vars(inputs.without(args, _OUR_FLAGS)))
    attack = CommandLineTrainingArgs._create_attack_from_args(stock, model)
    if args.attack in RECIPES:
        attack.transformation.configure(**inputs.space_keywords(args))
    textattack.Trainer(model, args.task_type, attack, *datasets, stock).train()
