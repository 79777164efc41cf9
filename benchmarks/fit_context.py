"""Fits the context rule's networks to the tuning labels, and writes them into the package.

A label's `draw` says where its swap is from: the strict space (`uniform`), the paper's dictionary
with a leaning to pairs that had few labels (`rare`), `wordnet`, a `neighbour` by MiniLM, or `any`
word with the same tag. The last two teach what a dictionary seldom offers, such as opposites.

It first prints cross-validated figures for some thresholds. The evidence is kept in the output
folder; empty that after changing how it is gathered.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from common import parser_for
from naturalness import LABELS, SWAP, swaps_of
from scipy.special import logit
from sklearn.model_selection import GroupKFold
from torch.nn import functional

from textattack_bff.space.models import DEFAULT_ENCODER, load_encoder
from textattack_bff.space.natural.context import SCREEN_MARGIN, WEIGHTS_FILE, ContextFilter, Network
from textattack_bff.space.natural.evidence import sentence_evidence, word_evidence

HIDDEN_UNITS, EPOCHS, BATCH, JUDGES = 64, 16, 256, 4


def gather(args: argparse.Namespace, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The cheap evidence and the costly one."""
    swaps, saved = list(swaps_of(args, table)), args.output_dir / "sentence-evidence.csv"
    known = pd.read_csv(saved, keep_default_na=False) if saved.exists() else table[SWAP][:0]
    missing = np.flatnonzero(table.merge(known, "left", SWAP, indicator=True)._merge != "both")
    args.output_dir.mkdir(parents=True, exist_ok=True)
    for start in range(0, len(missing), 1000):
        part = missing[start : start + 1000]
        found = pd.DataFrame(sentence_evidence([swaps[at] for at in part]), part).rename(
            columns=str
        )
        known = pd.concat([known, table.loc[part, SWAP].join(found)])
        known.to_csv(saved, index=False)
    costly = table[SWAP].merge(known, "left", SWAP).drop(columns=SWAP).to_numpy(float)
    return word_evidence(swaps), costly


def trained(evidence: np.ndarray, valid: np.ndarray, seed: int = 0) -> Network:
    torch.manual_seed(seed)
    vectors = 2 * load_encoder(DEFAULT_ENCODER)(["word"]).shape[1]
    # A floor, since a few of the encoder's dimensions never vary.
    mean, spread = evidence.mean(0), evidence.std(0).clip(0.03)
    rows, targets = torch.tensor((evidence - mean) / spread).float(), torch.tensor(valid).float()
    hidden, output = torch.nn.Linear(len(mean), HIDDEN_UNITS), torch.nn.Linear(HIDDEN_UNITS, 1)
    direct = torch.zeros(len(mean) - vectors, requires_grad=True)
    weights = [*hidden.parameters(), *output.parameters(), direct]
    optimizer = torch.optim.AdamW(weights, 3e-3, weight_decay=0.3)
    batches = [each for _ in range(EPOCHS) for each in torch.randperm(len(rows)).split(BATCH)]
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, len(batches))
    for batch in batches:
        words, rest = rows[batch].tensor_split([vectors], 1)
        # Heavy dropout makes it learn from what words have in common, more than from each pair.
        active = hidden(torch.cat([functional.dropout(words, 0.5), rest], 1)).relu()
        odds = output(active)[:, 0] + rest @ direct
        optimizer.zero_grad()
        functional.binary_cross_entropy_with_logits(odds, targets[batch]).backward()
        optimizer.step()
        schedule.step()
    first, first_bias, second, bias, last = (each.detach().numpy() for each in weights)
    # The scaling goes into the weights, so that the network reads raw evidence.
    first, last = first / spread, np.pad(last, (vectors, 0)) / spread
    return Network(first.T, first_bias - first @ mean, second[0], last, bias[0] - last @ mean)


def averaged(networks: list[Network]) -> Network:
    hidden, hidden_bias, output, direct, bias = zip(*networks, strict=True)
    output = np.hstack(output) / len(networks)
    return Network(
        np.hstack(hidden), np.hstack(hidden_bias), output, np.mean(direct, 0), np.mean(bias)
    )


def verdicts(scored: pd.DataFrame, probability: float) -> tuple[pd.Series, pd.Series]:
    """Which swaps get past the screen at this threshold, and which past the judge too."""
    hopeful = scored.screen >= logit(probability) - SCREEN_MARGIN
    return hopeful, hopeful & (scored.judge >= logit(probability))


def cross_validate(table: pd.DataFrame, cheap: np.ndarray, full: np.ndarray) -> None:
    """Folds share no text. The figures are of uniformly drawn swaps that pass the other rules."""
    valid, scores = table.valid.to_numpy(), np.empty((2, len(table)))
    for own, held_out in GroupKFold(4).split(table, groups=table.data_set + table.row.astype(str)):
        for score, evidence in zip(scores, (cheap, full), strict=True):
            score[held_out] = trained(evidence[own], valid[own]).log_odds(evidence[held_out])
    table = table.assign(screen=scores[0], judge=scores[1])
    _, passed = verdicts(table, ContextFilter.min_probability)
    for draw, part in table.groupby("draw"):
        wrong = passed[part.index[part.valid == 0]]
        print(f"Of {len(wrong)} invalid swaps drawn as {draw}, {wrong.mean():.1%} pass.")
    table = table[table.draw == "uniform"]
    print("| Threshold | Past the screen | Valid | Valid swaps kept |\n|---|---|---|---|")
    for probability in (0.5, 0.6, 0.65, 0.7, 0.75, 0.8, 0.9):
        hopeful, passed = verdicts(table, probability)
        kept = table.valid[passed]
        shares = hopeful.mean(), kept.mean(), kept.sum() / table.valid.sum()
        print(f"| {probability} |", *(f"{share:.1%} |" for share in shares))


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--labels", type=Path, default=LABELS / "tuning.csv")
    parser.add_argument("--weights", type=Path, default=WEIGHTS_FILE)
    args = parser.parse_args()
    table = pd.read_csv(args.labels, keep_default_na=False)
    cheap, costly = gather(args, table)
    full, valid = np.c_[cheap, costly], table.valid.to_numpy()
    cross_validate(table, cheap, full)
    networks = {
        "screen": trained(cheap, valid),
        "judge": averaged([trained(full, valid, seed) for seed in range(JUDGES)]),
    }
    arrays = {
        f"{name}.{part}": np.asarray(values, np.float16)
        for name, network in networks.items()
        for part, values in network._asdict().items()
    }
    np.savez_compressed(args.weights, **arrays)


if __name__ == "__main__":
    main()
