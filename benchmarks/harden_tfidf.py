"""Hardens TF-IDF with logistic regression on SST-2, and judges it on dev rows that it never saw."""

import json

from common import data_set, parser_for
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from textattack_bff import Shield, compare_runs, evaluate_robustness, harden
from textattack_bff.data.labels import ModelLabels


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--time-limit", type=float, default=1800)
    parser.add_argument("--rows", type=int, default=400, help="dev rows to judge by")
    parser.add_argument("--offset", type=int, default=0, help="dev rows to skip")
    parser.add_argument("--query-budget", type=int, default=2000, help="for those rows")
    parser.add_argument("--attacks", nargs="+", default="standard", help="for those rows")
    args = parser.parse_args()

    training = data_set(args, "sst2-train").examples(ModelLabels(2)).usable
    rows = [(*row.columns.values(), row.label) for row in training]
    model = make_pipeline(TfidfVectorizer(), LogisticRegression(max_iter=1000))
    model.fit(*zip(*rows, strict=True))
    result = harden(
        model,
        rows,
        space="characters",
        time_limit=args.time_limit,
        output_dir=args.output_dir / "harden_tfidf",
    )
    print(result["headline"], result["scope"], *result["notes"], sep="\n")
    print(f"harden took {result['seconds']:.0f} seconds.")

    before, after = (
        evaluate_robustness(
            judged,
            data_set(args, "sst2-dev"),
            space="characters",
            num_examples=args.rows,
            num_examples_offset=args.offset,
            attacks=args.attacks,
            query_budget=args.query_budget,
        )
        for judged in (model, Shield.load(result.model))
    )
    comparison = compare_runs(before, after)
    figures = {name: [change["a"], change["b"]] for name, change in comparison["figures"].items()}
    won_back = {name: comparison[name] for name in ("broken_in_a", "won_back", "won_back_share")}
    print(json.dumps(figures | won_back))


if __name__ == "__main__":
    main()
