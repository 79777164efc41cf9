"""What each interface adds to the model's own time, on short and on long texts.

The models are tiny and the space has no filter, so that our own cost is as plain to see as it gets.
"""

import argparse
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
import transformers
from common import data_set, parser_for, synonyms

import textattack_bff as bff
from textattack_bff.plugin.patches import RECIPES

# isort: split
from textattack.constraints.pre_transformation import RepeatModification, StopwordModification
from textattack.search_methods import GreedyWordSwapWIR
from textattack.transformations import WordSwapNeighboringCharacterSwap

BUDGET = 300
Texts = list[dict[str, str]]
Way = Callable[[Any, Texts, dict[str, Any]], None]


def robustness(model: Any, texts: Texts, space: dict[str, Any]) -> None:
    bff.evaluate_robustness(model, texts, no_labels=True, query_budget=BUDGET, **space)


def shielded(model: Any, texts: Texts, _: dict[str, Any]) -> None:
    options = {"no_labels": True, "query_budget": BUDGET, "space": "typos"}
    bff.evaluate_robustness(model, texts, shield=True, **options)


def one_at_a_time(model: Any, texts: Texts, space: dict[str, Any]) -> None:
    for columns in texts:
        bff.attack_text(model, columns, query_budget=BUDGET, **space)


def recipe(name: str, model: Any, texts: Texts, space: dict[str, Any]) -> None:
    attack = getattr(bff, RECIPES[name]).build(model, query_budget=BUDGET, **space)
    for result in attack.attack_all((OrderedDict(columns), None) for columns in texts):
        result.diff_color("file")


def composed(constraints: list[Any], transformation: Any, search: Any) -> Way:
    """With no `transformation`, our space."""

    def run(model: Any, texts: Texts, space: dict[str, Any]) -> None:
        goal = bff.UntargetedLogits(model, query_budget=BUDGET)
        swaps = transformation or bff.WordSwapStrict(**space)
        attack = bff.WordSwapAttack(goal, constraints, swaps, search)
        for columns in texts:
            attack.attack(OrderedDict(columns))

    return run


def ways() -> Iterator[tuple[str, Way]]:
    yield "`evaluate_robustness`", robustness
    yield "`evaluate_robustness`, `typos` behind a shield", shielded
    yield "`attack_text`", one_at_a_time
    for name in RECIPES:
        if name.endswith("strict"):
            yield f"`{name}`", partial(recipe, name)
    stock = [RepeatModification(), StopwordModification()]
    typos = WordSwapNeighboringCharacterSwap(random_one=False)
    for name, search in (("BFF", bff.BFF), ("gradient", bff.GradientSearch)):
        yield f"{name}, stock constraints", composed(stock, None, search(seed=0))
        yield f"{name}, stock transformation", composed([bff.SwapLimit()], typos, search(seed=0))
    yield "Stock search, our space", composed([], None, GreedyWordSwapWIR())
    limit = [RepeatModification(), bff.SwapLimit()]
    yield "Stock search, `SwapLimit`", composed(limit, typos, GreedyWordSwapWIR())


def with_bpe(model: Any) -> Any:
    """A model of the same size with RoBERTa's tokenizer, whose answer nothing changes."""
    tokenizer = transformers.AutoTokenizer.from_pretrained("FacebookAI/roberta-base")
    names = "hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size"
    sizes = {name: getattr(model.model.config, name) for name in names}
    config = transformers.RobertaConfig(len(tokenizer), max_position_embeddings=514, **sizes)
    torch.manual_seed(0)
    classifier = transformers.RobertaForSequenceClassification(config).eval()
    classifier.classifier.out_proj.bias.data[1] = 1
    return bff.DynamicPaddingWrapper(classifier, tokenizer)


def cell(way: Way, model: Any, texts: Texts, space: dict[str, Any]) -> str:
    way(model, texts[:1], space)
    usage = model.victim.account.usage
    queries, in_model, started = usage.texts, usage.seconds, time.perf_counter()
    way(model, texts[1:], space)
    seconds = time.perf_counter() - started
    share = (usage.seconds - in_model) / seconds
    return f"{1000 * seconds / (usage.texts - queries):.2f} ms, {share:.0%}"


def load(name: str) -> Any:
    classifier = transformers.AutoModelForSequenceClassification.from_pretrained(name)
    return bff.DynamicPaddingWrapper(classifier, transformers.AutoTokenizer.from_pretrained(name))


def main(args: argparse.Namespace) -> None:
    space = {"synonyms": synonyms(args), "space_filters": "none"}
    short, long = load(args.short_model), load(args.long_model)
    # The first text of each is a warm-up.
    counts = {"sst2-dev": args.sentences, "imdb-dev": args.reviews}
    sets = [data_set(args, name).first_texts(1 + count) for name, count in counts.items()]
    question = {"question": "is this a film that I would enjoy"}
    rows = [(name, way, [short, long], sets) for name, way in ways()]
    rows.append(("`evaluate_robustness`, BPE", robustness, [with_bpe(short)] * 2, sets))
    pairs = [
        [question | {"passage": text} for row in texts for text in row.values()] for texts in sets
    ]
    rows.append(("`evaluate_robustness`, pairs", robustness, [short, long], pairs))
    print("| Time a query, and the model's share of it | Sentences | Reviews |\n|---|---|---|")
    for name, way, models, data in rows:
        if args.only in name:
            cells = (cell(way, *inputs, space) for inputs in zip(models, data, strict=True))
            print(f"| {name} |", *(f"{figures} |" for figures in cells), flush=True)


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("--short-model", required=True, help="for SST-2")
    parser.add_argument("--long-model", required=True, help="for IMDB")
    parser.add_argument("--sentences", type=int, default=40)
    parser.add_argument("--reviews", type=int, default=6)
    parser.add_argument("--only", default="", help="the rows whose names hold this")
    main(parser.parse_args())
