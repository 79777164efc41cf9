"""Names, identities and loaders of the models behind the filters.

Each library is imported inside its loader: a run whose spaces are all stored needs none of them.
"""

import importlib
import importlib.metadata
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from more_itertools import map_reduce

from textattack_bff.digests import folder_digest
from textattack_bff.errors import InputError, first_line

logger = logging.getLogger(__name__)

TAGGER = "en_core_web_sm"
LANGUAGE_MODEL = "openai-community/gpt2"
DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
USE_HANDLE = "https://tfhub.dev/google/universal-sentence-encoder/4"

_PINNED_REVISIONS = {
    LANGUAGE_MODEL: "607a30d783dfa663caf39e06633721c8d4cfcd7e",
    DEFAULT_ENCODER: "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
}

Encoder = Callable[[list[str]], np.ndarray]


def tagger_identity() -> str:
    """The spaCy model's name and version. Fetches the model if it is missing."""
    try:
        return f"{TAGGER}=={importlib.metadata.version(TAGGER)}"
    except importlib.metadata.PackageNotFoundError:
        _download_tagger()
        return f"{TAGGER}=={importlib.metadata.version(TAGGER)}"


def _download_tagger() -> None:
    from spacy.cli.download import download

    logger.info("Fetching spaCy's %s.", TAGGER)
    try:
        download(TAGGER)
    except (OSError, SystemExit) as error:  # spaCy's downloader exits when pip fails
        raise InputError(
            f"cannot download spaCy's {TAGGER}; run `python -m spacy download {TAGGER}` "
            f"when online, or install conda-forge's spacy-model-{TAGGER}"
        ) from error
    importlib.invalidate_caches()


@cache
def load_tagger() -> Any:
    return _load_spacy("parser", "ner")


@cache
def load_parser() -> Any:
    """The tagger with its dependencies and entities, which take longer."""
    return _load_spacy()


def _load_spacy(*left_out: str) -> Any:
    import spacy

    tagger_identity()
    return spacy.load(TAGGER, exclude=[*left_out, "lemmatizer", "senter"])


def model_identity(name: str) -> str:
    """What pins a model down, found without loading it: a folder's content or a hub commit."""
    if Path(name).is_dir():
        return folder_digest(Path(name))
    return USE_HANDLE if name == "use" else f"{name}@{_revision(name)}"


@cache
def _revision(name: str) -> str | None:
    if name in _PINNED_REVISIONS or Path(name).is_dir():
        return _PINNED_REVISIONS.get(name)
    from huggingface_hub import hf_hub_download

    with _loading(name):
        return Path(hf_hub_download(name, "config.json")).parent.name


@cache
def load_language_model(name: str = LANGUAGE_MODEL) -> tuple[Any, Any]:
    """A GPT-2 model and its tokenizer."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    with _loading(name):
        model: Any = AutoModelForCausalLM.from_pretrained(name, revision=_revision(name))
        tokenizer = AutoTokenizer.from_pretrained(name, revision=_revision(name))
    if model.config.model_type != "gpt2":
        raise InputError(f"the perplexity filter needs a GPT-2 model, and {name} is not one")
    return model.to(_device()).eval(), tokenizer


@cache
def load_sentence_transformer(name: str) -> Any:
    from sentence_transformers import SentenceTransformer

    with _loading(name):
        return SentenceTransformer(name, revision=_revision(name), device=_device()).eval()


@cache
def load_encoder(name: str = DEFAULT_ENCODER) -> Encoder:
    """`use`, a TensorFlow SavedModel folder, or any sentence-transformers model."""
    if name == "use" or (Path(name) / "saved_model.pb").is_file():
        return _load_tensorflow_encoder(USE_HANDLE if name == "use" else name)
    model = load_sentence_transformer(name)
    on_cpu = _device() == "cpu"

    def encode(texts: list[str]) -> np.ndarray:
        if not on_cpu or not callable(model.tokenizer):
            return np.asarray(model.encode(texts, batch_size=512, show_progress_bar=False))
        # The library batches by length in characters, which leaves a fifth of the tokens padding.
        tokens = model.tokenizer(texts, verbose=False)["input_ids"]
        vectors: dict[int, np.ndarray] = {}
        for indices in map_reduce(range(len(texts)), lambda index: len(tokens[index])).values():
            group = [texts[index] for index in indices]
            encoded = model.encode(group, batch_size=48, show_progress_bar=False)
            vectors.update(zip(indices, encoded, strict=True))
        return np.stack([vectors[index] for index in range(len(texts))])

    return encode


def _load_tensorflow_encoder(handle: str) -> Encoder:
    try:
        import tensorflow
        import tensorflow_hub
    except ImportError as error:
        raise InputError(
            f"this encoder needs tensorflow-hub ({first_line(error)}); "
            'install textattack-bff with its extra: pip install ".[use]"'
        ) from error
    # TensorFlow otherwise takes all GPU memory, and leaves none for GPT-2 and the victim.
    with _loading(handle):
        for gpu in tensorflow.config.list_physical_devices("GPU"):
            tensorflow.config.experimental.set_memory_growth(gpu, True)
        model = tensorflow_hub.load(handle)
    return lambda texts: np.asarray(model(tensorflow.constant(texts)))


def _device() -> str:
    import torch

    return f"cuda:{torch.cuda.current_device()}" if torch.cuda.is_available() else "cpu"


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot load the model {name} ({first_line(error)}); "
            "check its name and the network, or leave its filter out of --space-filters"
        ) from error
