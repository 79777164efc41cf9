"""Graded substitutes for common words. resources/thesaurus.txt explains its format."""

from collections.abc import Mapping
from functools import cache
from importlib import resources

GRADES = ("suits nearly every use", "suits most uses", "suits some uses")


@cache
def thesaurus_text() -> str:
    return (resources.files("textattack_bff") / "resources" / "thesaurus.txt").read_text("utf-8")


def substitutes(lemma: str, part: str) -> Mapping[str, int]:
    """The lemmas that can stand for this one, each with its place in `GRADES`."""
    return _entries().get((lemma, part), {})


@cache
def _entries() -> dict[tuple[str, str], dict[str, int]]:
    entries, part = {}, ""
    for line in thesaurus_text().splitlines():
        if line.startswith("["):
            part = line.strip("[]")
        elif line and not line.startswith("#"):
            lemma, listed = line.split(":")
            grades = enumerate(listed.split("|"))
            entries[lemma, part] = {each: at for at, words in grades for each in words.split()}
    return entries
