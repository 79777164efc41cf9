"""Figure 4, success against budget, from `textattack robustness --compare` runs on one data set."""

import argparse
import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

from textattack_bff.evaluation.summary import interval

BUDGETS = (25, 100, 200, 500, 1000, 2000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, nargs="+", help="the picture goes into the first")
    args = parser.parse_args()
    by_id: dict[int, dict[str, Any]] = defaultdict(dict)
    for run in args.runs:
        for line in (run / "examples.jsonl").read_bytes().splitlines():
            record = json.loads(line)
            by_id[record["id"]] |= record["attacks"]
    attacked = [each for each in by_id.values() if each]
    figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
    print("| Search |", *(f"{budget:,} |" for budget in BUDGETS), "95% interval at 2,000 |")
    print("|---" * (len(BUDGETS) + 2) + "|")
    for name in attacked[0]:
        costs = sorted(e[name]["queries"] for e in attacked if e[name]["stop_reason"] == "success")
        rates = [100 * count / len(attacked) for count in range(len(costs) + 1)]
        style = "-" if name in ("bff", "surrogate", "gradient") else "--"
        axes.step([0, *costs, BUDGETS[-1]], [*rates, rates[-1]], style, where="post", label=name)
        shares = (sum(cost <= budget for cost in costs) / len(attacked) for budget in BUDGETS)
        low, high = interval(len(costs), len(attacked))
        print(
            f"| `{name}` |", *(f"{share:.0%} |" for share in shares), f"{low:.0%} to {high:.0%} |"
        )
    axes.set(xlabel="Query budget", ylabel=f"Broken, % of {len(attacked)}", xlim=(0, BUDGETS[-1]))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right", ncols=2)
    figure.savefig(args.runs[0] / "figure4.png", dpi=110)


if __name__ == "__main__":
    main()
