"""Figure 4, success against budget, from the folder of a `textattack robustness --compare` run."""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt

from textattack_bff.evaluation.summary import interval

BUDGETS = (100, 200, 500, 1000, 2000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    args = parser.parse_args()
    lines = (args.run / "examples.jsonl").read_text(encoding="utf-8").splitlines()
    attacked = [each for line in lines if (each := json.loads(line)["attacks"])]
    figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
    print("| Search |", *(f"{budget:,} |" for budget in BUDGETS), "95% interval at 2,000 |")
    print("|---" * (len(BUDGETS) + 2) + "|")
    for name in attacked[0]:
        costs = sorted(e[name]["queries"] for e in attacked if e[name]["stop_reason"] == "success")
        rates = [100 * count / len(attacked) for count in range(len(costs) + 1)]
        style = "-" if name.startswith("bff") else "--"
        axes.step([0, *costs, BUDGETS[-1]], [*rates, rates[-1]], style, where="post", label=name)
        shares = (sum(cost <= budget for cost in costs) / len(attacked) for budget in BUDGETS)
        low, high = interval(len(costs), len(attacked))
        print(
            f"| `{name}` |", *(f"{share:.0%} |" for share in shares), f"{low:.0%} to {high:.0%} |"
        )
    axes.set(xlabel="Query budget", ylabel=f"Broken, % of {len(attacked)}", xlim=(0, BUDGETS[-1]))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right", ncols=2)
    figure.savefig(args.run / "figure4.png", dpi=110)


if __name__ == "__main__":
    main()
