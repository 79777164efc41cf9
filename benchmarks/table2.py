"""The paper's Table 2 and Figure 1 at CPU scale. Run it again to go on where it stopped."""

import argparse
import json
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
from common import data_set, parser_for, synonyms, wrapper_for
from textattack.datasets import Dataset
from transformers import set_seed

import textattack_bff as bff
from textattack_bff.data.labels import ModelLabels
from textattack_bff.runs.files import write_json

BASELINE = "Baseline"
LABELS = ["negative", "positive"]

# Each row's trainer, recipe and own settings, and the paper's IMDB figures for it: accuracy,
# robust accuracy and slowdown.
ROWS: dict[str, tuple[Any, Any, dict[str, float], tuple[float, ...]]] = {
    BASELINE: (bff.ResumableTrainer, None, {}, (93.4, 41.2, 1)),
    "BFFOn": (bff.OnlineAugmentTrainer, bff.BFFStrict, {}, (94.2, 78.9, 270.7)),
    # A quarter of the paper's noise, which leaves so small a model at chance.
    "FreeLB": (
        bff.FreeLBTrainer,
        None,
        {"freelb_init_magnitude": 0.05, "freelb_learning_rate": 0.05},
        (93.9, 62.5, 1.8),
    ),
    "RandOff-1": (bff.RandomAugmentTrainer, bff.RandomStrict, {"samples": 1}, (93.5, 50.3, 1.5)),
    "RandOff-4": (bff.RandomAugmentTrainer, bff.RandomStrict, {"samples": 4}, (93.7, 57.0, 4.5)),
    "RandOff-8": (bff.RandomAugmentTrainer, bff.RandomStrict, {"samples": 8}, (93.8, 60.9, 8.0)),
    "TxFOff": (bff.OfflineAugmentTrainer, bff.TextFoolerStrict, {}, (93.4, 49.0, 56.1)),
    "BFFOff": (bff.OfflineAugmentTrainer, bff.BFFStrict, {}, (93.7, 54.3, 60.0)),
    "RandOn": (
        bff.OnlineAugmentTrainer,
        bff.RandomStrict,
        {"query_budget_train": 250},
        (94.1, 68.5, 249.3),
    ),
    "TxFOn": (bff.OnlineAugmentTrainer, bff.TextFoolerStrict, {}, (93.8, 67.4, 58.0)),
    "Fast": (bff.FastOnlineTrainer, bff.GradientStrict, {}, ()),
}


def rows_of(args: argparse.Namespace, name: str, count: int) -> list[tuple[str, int]]:
    examples = data_set(args, name).examples(ModelLabels(2, LABELS)).all_usable()[:count]
    return [(text, each.label) for each in examples for text in each.columns.values()]


def train(args: argparse.Namespace, name: str, folder: Path) -> None:
    trainer, recipe, own_settings, _ = ROWS[name]
    set_seed(args.seed)
    model = wrapper_for(args.model)
    attack = recipe and recipe.build(model, synonyms=synonyms(args), space_filters="pos")
    settings = bff.RobustTrainingArgs(
        num_epochs=args.epochs,
        learning_rate=args.learning_rate,
        num_warmup_steps=0.1,
        per_device_train_batch_size=16,
        random_seed=args.seed,
        # The last epoch's model is the one measured, so nothing is chosen on the dev reviews.
        robust_eval_examples=0,
        output_dir=str(folder),
        resume=True,
        **own_settings,
    )
    training = Dataset(rows_of(args, "imdb-train", args.train_rows))
    evaluation = Dataset(rows_of(args, "imdb-dev", args.dev_rows))
    trainer(model, "classification", attack, training, evaluation, settings).train()


def cost(folder: Path) -> dict[str, float]:
    """Of every round and the attack between them; building spaces and evaluating are left out."""
    parts = [each for log in folder.rglob("metrics.json") for each in json.loads(log.read_text())]
    for journal in folder.rglob("attacked.jsonl"):
        parts += map(json.loads, journal.read_text().splitlines())
    return {
        "seconds": sum(each["seconds"] for each in parts),
        "passes": sum(each["queries"] + each.get("forward_passes", 0) for each in parts),
        "model_seconds": sum(each.get("model_seconds", 0) for each in parts),
    }


def measure(args: argparse.Namespace, folder: Path) -> dict[str, Any]:
    summary = bff.evaluate_robustness(
        wrapper_for(str(folder / "last_model")),
        rows_of(args, "imdb-dev", args.attacked_rows),
        attacks=args.attacks,
        synonyms=synonyms(args),
        output_dir=folder / "-".join(["robustness", *args.attacks]),
    )
    accuracy = json.loads((folder / "metrics.json").read_text())[-1]["accuracy"]
    figures = {key: summary[key] for key in ("robust_accuracy", "robust_accuracy_ci")}
    return {"accuracy": accuracy, **figures, **cost(folder)}


def report(results: dict[str, dict[str, Any]], picture: Path) -> None:
    base = results[BASELINE]
    figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
    print("| Method | Accuracy | Robust accuracy (95%) | Time | Forward passes | Paper |")
    print("|---" * 6 + "|")
    for name, row in results.items():
        robust, (low, high) = (
            100 * row["robust_accuracy"],
            (100 * x for x in row["robust_accuracy_ci"]),
        )
        slowdown, paper = row["seconds"] / base["seconds"], ROWS[name][3]
        print(
            f"| {name} | {100 * row['accuracy']:.1f} | {robust:.1f} ({low:.1f} to {high:.1f}) "
            f"| ×{slowdown:.1f} | ×{row['passes'] / base['passes']:.1f} "
            f"| {'{} / {} / ×{}'.format(*paper) if paper else ''} |"
        )
        axes.errorbar(slowdown, robust, [[robust - low], [high - robust]], fmt="o", capsize=3)
        axes.annotate(name, (slowdown, robust), xytext=(5, 3), textcoords="offset points")
    axes.set(
        xscale="log", xlabel="Training time, relative to Baseline", ylabel="Robust accuracy, %"
    )
    axes.grid(alpha=0.3)
    figure.savefig(picture, dpi=110)
    for name, row in results.items():
        if ROWS[name][0].method.online:
            print(f"{name}: {row['model_seconds'] / row['seconds']:.1%} of a step is in the model")


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--model", required=True, help="the model that every row starts from")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--train-rows", type=int, default=800)
    parser.add_argument("--dev-rows", type=int, default=200, help="for accuracy")
    parser.add_argument("--attacked-rows", type=int, default=100, help="for robust accuracy")
    parser.add_argument("--attacks", nargs="+", default=["standard"], help="that measure a row")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--learning-rate", type=float, default=3e-4)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    rows = [args.train_rows, args.dev_rows, args.attacked_rows]
    scale = [Path(args.model).name, *rows, args.epochs, args.learning_rate, args.seed]
    root = args.output_dir / "table2" / "_".join(map(str, scale))
    results, attacks = {}, "-".join(args.attacks)
    for name in ROWS:
        finished = root / name / f"{attacks}.json"
        if not finished.exists() and name in (BASELINE, *args.rows):
            train(args, name, root / name)
            write_json(finished, measure(args, root / name))
        if finished.exists():
            results[name] = json.loads(finished.read_text())
    report(results, root / "figure1.png")


if __name__ == "__main__":
    main()
