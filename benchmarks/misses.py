"""How often each search misses an adversarial example that a robustness run found."""

import json
from pathlib import Path

from common import DISTILBERT, parser_for, synonyms, wrapper_for

from textattack_bff import evaluate_robustness
from textattack_bff.search.registry import SEARCHES


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("run", type=Path, help="the folder of the robustness run")
    parser.add_argument("--model", default=DISTILBERT, help="that run's model")
    parser.add_argument("--found-by", help="one of that run's attacks; any by default")
    parser.add_argument("--attacks", nargs="+", default=[n for n in SEARCHES if n != "exhaustive"])
    parser.add_argument("-n", "--num-examples", type=int, help="only the run's first rows")
    args = parser.parse_args()
    with (args.run / "examples.jsonl").open(encoding="utf-8") as lines:
        records = [json.loads(line) for line in lines][: args.num_examples]
    breakable = [
        (record["columns"], record["label"])
        for record in records
        if record["status"] == "broken" and args.found_by in (None, record["attack"])
    ]
    summary = evaluate_robustness(
        wrapper_for(args.model),
        breakable,
        attacks=args.attacks,
        compare=True,
        synonyms=synonyms(args),
        output_dir=args.run / f"misses-of-{args.found_by or 'any'}",
    )
    print(f"| Search | Missed, of {len(breakable)} | Mean queries |\n|---|---|---|")
    for name, attack in summary["attacks"].items():
        missed, share = attack["attacked"] - attack["broken"], 1 - attack["success_rate"]
        print(f"| `{name}` | {missed} ({share:.1%}) | {attack['mean_queries']:.0f} |")


if __name__ == "__main__":
    main()
