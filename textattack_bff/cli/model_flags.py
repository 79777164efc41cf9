"""The flags that name a model and say how to ask it. It imports no large library."""

from argparse import ArgumentParser, BooleanOptionalAction, _ActionsContainer

from textattack_bff.victim.served.options import (
    APIS,
    DEFAULT_CONCURRENCY,
    DEFAULT_RETRY_FOR,
    DEFAULT_TIMEOUT,
    KEY_VARIABLE,
)

SERVED_FLAGS = (
    *("api", "served_model", "concurrency", "api_key_env"),
    *("request_timeout", "retry_for", "multi_label", "extra_body"),
)
MODEL_FLAGS = ("model_from_url", *SERVED_FLAGS, "prompt", "normalize", "shield", "max_queries")
"""The model flags that TextAttack's own commands lack."""


def add_model_flags(parser: ArgumentParser) -> None:
    """Adds TextAttack's model flags and ours to a command that runs without TextAttack."""
    group = parser.add_argument_group("the model").add_mutually_exclusive_group()
    group.add_argument("--model-from-huggingface", help="a hub name, or a folder")
    group.add_argument(
        "--model-from-file", help="a Python file that defines `model`; FILE^NAME for another name"
    )
    group.add_argument("--model", help="one of TextAttack's pretrained models, or a folder")
    add_own_model_flags(parser)


def add_own_model_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("asking the model")
    group.add_argument(
        "--prompt",
        metavar="FILE",
        help="makes a language model a classifier, with --label-names; the file holds {text}",
    )
    group.add_argument(
        "--normalize",
        action="store_true",
        default=None,
        help="undo disguised characters before the model reads a text",
    )
    group.add_argument(
        "--shield",
        nargs="?",
        const=True,
        metavar="FOLDER",
        help="put a Shield in front of the model: a default one, or the one saved in FOLDER",
    )
    group.add_argument(
        "--max-queries",
        type=int,
        metavar="N",
        help="stop before sending more than this many in all",
    )
    _add_served_flags(parser.add_argument_group("a model behind HTTP"))


def _add_served_flags(group: _ActionsContainer) -> None:
    group.add_argument("--model-from-url", metavar="URL", help="the server's address")
    group.add_argument("--api", type=str.lower, help=f"its protocol: {', '.join(APIS)}")
    group.add_argument("--served-model", metavar="NAME", help="the server's name for the model")
    group.add_argument(
        "--concurrency",
        type=int,
        metavar="N",
        help=f"requests at once; {DEFAULT_CONCURRENCY} by default",
    )
    group.add_argument(
        "--api-key-env",
        metavar="VARIABLE",
        help=f"the environment variable that holds the key; {KEY_VARIABLE} by default",
    )
    group.add_argument(
        "--request-timeout",
        type=float,
        metavar="SECONDS",
        help=f"try again after so long a silence; {DEFAULT_TIMEOUT:g} by default",
    )
    group.add_argument(
        "--retry-for",
        type=float,
        metavar="SECONDS",
        help=f"stop once the server has failed for so long; {DEFAULT_RETRY_FOR:g} by default",
    )
    group.add_argument(
        "--multi-label",
        action=BooleanOptionalAction,
        help="whether each class has a sigmoid of its own, where the server does not say",
    )
    group.add_argument(
        "--extra-body", metavar="JSON", help="more fields for each request; null leaves one out"
    )
