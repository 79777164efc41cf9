"""One evaluation on the CPU and on a GPU in each precision: its speed, and which statuses agree.

`--device cpu` rehearses it with no GPU.
"""

import argparse
import os
from pathlib import Path

import torch
from common import DISTILBERT, timed
from torch.profiler import DeviceType, ProfilerActivity, profile

from textattack_bff import evaluate_robustness
from textattack_bff.victim.huggingface.classifier import TransformerVictim
from textattack_bff.victim.huggingface.loading.classifier import load_classifier

REVIEWS = Path(__file__).parents[1] / "examples/reviews_train.csv"
PRECISIONS = {
    "float32": (torch.float32, "ieee"),
    "TF32": (torch.float32, "tf32"),
    "float16": (torch.float16, "ieee"),
    "bfloat16": (torch.bfloat16, "ieee"),
}


def statuses_of(victim: TransformerVictim, args: argparse.Namespace) -> list[str]:
    result = evaluate_robustness(
        victim, args.file, num_examples=args.num_examples, query_budget=args.query_budget
    )
    return [record["status"] for record in result.records()]


def busy_seconds(victim: TransformerVictim, args: argparse.Namespace) -> float:
    """Adds up the device's own time in a second run, since profiling slows the rest down."""
    on_gpu = args.device == "cuda"
    with profile(activities=[ProfilerActivity.CUDA if on_gpu else ProfilerActivity.CPU]) as run:
        statuses_of(victim, args)
    events = run.key_averages()
    if on_gpu:
        kernels = (event for event in events if event.device_type == DeviceType.CUDA)
        return sum(kernel.self_device_time_total for kernel in kernels) / 1e6
    return sum(event.self_cpu_time_total for event in events) / 1e6


def warm_victim(device: str, precision: str, args: argparse.Namespace) -> TransformerVictim:
    os.environ["TA_DEVICE"] = device
    dtype, torch.backends.cuda.matmul.fp32_precision = PRECISIONS[precision]
    victim = TransformerVictim(*load_classifier(args.model, dtype=dtype))
    # A short run pays for the imports and the device's start.
    evaluate_robustness(victim, args.file, num_examples=2, query_budget=20)
    return victim


def measured(victim: TransformerVictim, args: argparse.Namespace) -> tuple[list[str], int, float]:
    """Returns the statuses, the texts that went through the model, and the seconds."""
    before = victim.account.usage.texts
    statuses, seconds = timed(statuses_of, victim, args)
    return statuses, victim.account.usage.texts - before, seconds


def main(args: argparse.Namespace) -> None:
    name = torch.cuda.get_device_name() if args.device == "cuda" else "No GPU"
    print(f"{name}, {torch.get_num_threads()} CPU threads")
    expected, texts, seconds = measured(warm_victim("cpu", "float32", args), args)
    print(f"The CPU in float32: {texts / seconds:,.0f} queries a second", flush=True)
    for precision in PRECISIONS:
        victim = warm_victim(args.device, precision, args)
        statuses, texts, seconds = measured(victim, args)
        print(
            f"{args.device} in {precision}: {texts / seconds:,.0f} queries a second, "
            f"busy {busy_seconds(victim, args) / seconds:.0%} of the time, "
            f"{sum(map(str.__eq__, statuses, expected))} of {len(expected)} statuses as on the CPU",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DISTILBERT)
    parser.add_argument("--file", type=Path, default=REVIEWS)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("-n", "--num-examples", type=int, default=72)
    parser.add_argument("-q", "--query-budget", type=int, default=64)
    main(parser.parse_args())
