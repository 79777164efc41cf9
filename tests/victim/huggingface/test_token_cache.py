"""The quick ways to read a word, against the tokenizer itself."""

import string

import pytest
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from toys import DISTILBERT

from textattack_bff.victim.huggingface import token_cache
from textattack_bff.victim.huggingface.tokens import Tokenizer

PIECES = [*string.printable, "Good", "ing", "x" * 101, "[UNK]", "[NEW]", "[new]", "g00d", "é"]


@pytest.fixture(scope="module", params=["uncased", "cased", "[NEW]", "g00d"])
def tokenizer(request):
    lowers = request.param != "cased"
    source = transformers.AutoTokenizer.from_pretrained(DISTILBERT, do_lower_case=lowers)
    if request.param in PIECES:
        source.add_tokens([request.param])
    return Tokenizer(source, 4)


@settings(max_examples=150)
@given(st.lists(st.sampled_from(PIECES) | st.sampled_from(PIECES[-8:]), max_size=8).map("".join))
def test_a_chunk_has_the_tokenizer_s_ids_whatever_it_was_last_asked(tokenizer, text):
    expected = tokenizer.source(text, add_special_tokens=False)["input_ids"]
    tokenizer.source(["a"], truncation=True, max_length=3, padding="max_length")
    assert tokenizer.by_chunks
    assert tokenizer.chunk_ids(text) == expected


def test_the_cache_stays_small(monkeypatch):
    monkeypatch.setattr(token_cache, "_CACHED_CHUNKS", 3)
    cache = token_cache.ChunkIds(lambda chunk: [len(chunk)])
    for length in (*range(10), 65):
        assert cache["x" * length] == [length]
        assert len(cache) <= 3
    assert "x" * 65 not in cache
