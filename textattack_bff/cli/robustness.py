"""`textattack robustness`: a model's robust accuracy."""

import time
from argparse import Namespace
from pathlib import Path
from typing import Any

from accelerate.utils import broadcast_object_list
from textattack import DatasetArgs, ModelArgs
from textattack.commands import TextAttackCommand

from textattack_bff.cli import inputs
from textattack_bff.evaluation.plan import PRESETS, make_plan
from textattack_bff.evaluation.summary import shows_marks
from textattack_bff.plugin.robustness import evaluate_robustness
from textattack_bff.runs.processes import processes
from textattack_bff.search.driver import DEFAULT_BUDGET, DEFAULT_SEED
from textattack_bff.search.registry import SEARCHES


class RobustnessCommand(TextAttackCommand):
    def run(self, args: Namespace) -> None:
        # These fail in no time, so they come before the model is loaded.
        make_plan(args.attacks, args.query_budget, args.random_seed, args.compare)
        space = inputs.space_keywords(args)
        source = inputs.load_selection(args)
        state = processes()
        (stamp,) = broadcast_object_list([time.strftime("%Y-%m-%d-%H-%M-%S")])
        folder = Path(args.output_dir or f"outputs/robustness-{stamp}").expanduser()
        if state.is_main_process and not args.output_dir:
            print(f"To continue this run if it stops, add --output-dir {folder}")
        summary = evaluate_robustness(
            inputs.load_model(args),
            source,
            output_dir=folder,
            attacks=args.attacks,
            query_budget=args.query_budget,
            random_seed=args.random_seed,
            compare=args.compare,
            num_examples=args.num_examples,
            label_names=args.label_names,
            model_batch_size=args.model_batch_size,
            **space,
        )
        if state.is_main_process:
            _print_summary(summary)
            print(f"Report: {folder / 'report.html'}")

    @staticmethod
    def register_subcommand(main_parser: Any) -> None:
        parser = main_parser.add_parser(
            "robustness", help="measure a classifier's robust accuracy, with a report"
        )
        ModelArgs._add_parser_args(parser)
        DatasetArgs._add_parser_args(parser)
        inputs.add_selection_flags(parser)
        parser.add_argument(
            "--attacks",
            nargs="+",
            default="standard",
            help=f"a list from {', '.join([*PRESETS, *SEARCHES])}; standard by default",
        )
        parser.add_argument(
            "--compare", action="store_true", help="run every attack on every example"
        )
        parser.add_argument(
            "-q",
            "--query-budget",
            type=int,
            default=DEFAULT_BUDGET,
            help="for each attack on each example; %(default)s by default",
        )
        parser.add_argument("--random-seed", type=int, default=DEFAULT_SEED)
        parser.add_argument("--output-dir", help="a run that was interrupted there is continued")
        parser.add_argument("--model-batch-size", type=int, help="the most texts in one batch")
        inputs.add_file_flags(parser)
        inputs.add_space_flags(parser)
        parser.set_defaults(func=RobustnessCommand())


def _print_summary(summary: dict[str, Any]) -> None:
    low, high = summary["robust_accuracy_ci"]
    unusable = (
        [("Unusable rows, left out", str(summary["unusable"]))] if summary["unusable"] else []
    )
    natural = []
    if shows_marks(summary):
        share = f"{summary['broken_natural']:,} of {summary['statuses']['broken']:,}"
        natural = [("Adversarial examples that are natural", share)]
    inputs.print_table(
        [
            ("Examples", f"{summary['examples']:,}"),
            *unusable,
            ("Accuracy", f"{summary['accuracy']:.1%}"),
            ("Robust accuracy (upper bound)", f"{summary['robust_accuracy']:.1%}"),
            ("  its 95% interval", f"{low:.1%} to {high:.1%}"),
            ("Proven robust (lower bound)", f"{summary['proven_robust']:.1%}"),
            *natural,
        ]
    )
    rows = [("Attack", "Attacked", "Success", "Mean queries")]
    for name, attack in summary["attacks"].items():
        figures = "n/a", "n/a"
        if attack["attacked"]:
            figures = f"{attack['success_rate']:.1%}", f"{attack['mean_queries']:,.0f}"
        rows.append((name, f"{attack['attacked']:,}", *figures))
    inputs.print_table(rows)
