"""Reads wordfreq's lists of how common words are in web text, books and subtitles.

Its own functions take a tenth of a second to import, unpack whole files and keep them for good.
"""

import gzip
from functools import cache
from importlib import metadata
from itertools import islice
from pathlib import Path
from typing import Literal

import msgpack

Size = Literal["small", "large"]


def listed_languages(size: Size) -> list[str]:
    files = _folder().glob(f"{size}_*.msgpack.gz")
    return sorted(file.name.removeprefix(f"{size}_").split(".")[0] for file in files)


def word_costs(language: str, size: Size, rarest: float) -> dict[str, float]:
    """Returns the words that cost less than `rarest`, with their costs, the commonest first."""
    costs: dict[str, float] = {}
    with gzip.open(_folder() / f"{size}_{language}.msgpack.gz") as file:
        # After a header comes one list of words for each hundredth of a cost.
        lists = msgpack.Unpacker(file, read_size=1 << 13)
        lists.read_array_header()
        for hundredths, words in enumerate(islice(lists, 1, 1 + round(100 * rarest))):
            costs.update(dict.fromkeys(words, hundredths / 100))
    return costs


@cache
def _folder() -> Path:
    return Path(str(metadata.distribution("wordfreq").locate_file("wordfreq/data")))
