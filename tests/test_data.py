import csv
import io

import datasets
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from textattack_bff import InputError
from textattack_bff.data.labels import classes_for_training
from textattack_bff.data.sources import load_source

NAMES = ["NEGATIVE", "POSITIVE"]
EXPECTED = [("NA", 1), ('a "bad", slow film; 007', 0)]
QUOTED = '"a ""bad"", slow film; 007"'


def read(tmp_path, name, content, names=NAMES, classes=2, **columns):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_source(tmp_path / name, **columns).examples(classes, names)


def pairs(examples):
    return [(*each.columns.values(), each.label) for each in examples.all_usable()]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", f"text,label\nNA,1\n{QUOTED},0\n"),
        ("a.CSV", f"\ufeffText;Label\r\nNA;Positive\r\n\r\n;\r\n{QUOTED};negative\r\n"),
        ("a.csv", f"Reviews, March,,\n\n,text,label,\n0,NA,1.0,\n1,{QUOTED},0.0,\n"),
        ("a.csv", f"sep=;\nopinion;label\nNA;TRUE\n{QUOTED};false\n"),
        ("a.csv", f"text,label\rNA,1\r{QUOTED},0\r"),
        ("a.tsv", f"Sentiment\tText\nPositive\tNA\nNegative\t{QUOTED}\n"),
        ("a.tsv", 'idx\tsentence\tlabel\n0\tNA\t1\n1\ta "bad", slow film; 007\t0'),
        (
            "a.jsonl",
            '\ufeff{"text": "NA", "label": true}\n\n'
            '{"label": false, "text": "a \\"bad\\", slow film; 007"}',
        ),
    ],
)
def test_files_as_users_save_them(tmp_path, name, content):
    assert pairs(read(tmp_path, name, content)) == EXPECTED


def test_parquet_frames_and_hub_data_sets(tmp_path):
    table = pd.DataFrame(EXPECTED, columns=["text", "label"])
    table.to_parquet(tmp_path / "a.parquet")
    for data in (tmp_path / "a.parquet", table, datasets.Dataset.from_pandas(table), EXPECTED):
        assert pairs(load_source(data).examples(2, NAMES)) == EXPECTED
    reversed_names = datasets.ClassLabel(names=["positive", "negative"])
    hub = datasets.Dataset.from_pandas(table).cast_column("label", reversed_names)
    assert [row.label for row in load_source(hub).examples(2, NAMES).usable] == [0, 1]


@given(st.lists(st.text('a1 ,;"\n\u2028|'), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_whatever_csv_writes_is_read_back(tmp_path_factory, texts, separator):
    if not "".join(texts).strip():
        texts = [*texts, "a"]  # A file of blank texts alone is refused.
    content = io.StringIO()
    csv.writer(content, delimiter=separator).writerows(
        [("text", "label"), *((t, 1) for t in texts)]
    )
    found = read(tmp_path_factory.mktemp("csv"), "a.csv", content.getvalue())
    assert pairs(found) == [(text, 1) for text in texts]


def test_a_tsv_with_bare_quotation_marks_keeps_every_row(tmp_path):
    found = read(tmp_path, "a.tsv", 'text\tlabel\n"open\t1\n"shut" it\t0\n')
    assert pairs(found) == [('"open', 1), ('"shut" it', 0)]


def test_boolq_s_columns_are_obvious(tmp_path):
    row = '{"question": "q", "title": "t", "answer": "True", "passage": "p"}'
    assert pairs(read(tmp_path, "a.jsonl", row)) == [("q", "p", 1)]


@pytest.mark.parametrize(
    ("labels", "names", "expected"),
    [
        ("true false", ["True", "False"], [0, 1]),
        ("true false", ["yes", "no"], [0, 1]),
        ("true false", ["positive", "negative"], [0, 1]),
        ("1 2", ["1", "2"], [0, 1]),
        ("-1 1", ["1", "-1"], [1, 0]),
        ("ham SPAM", ["spam", "ham"], [1, 0]),
    ],
)
def test_labels_follow_the_names(labels, names, expected):
    source = load_source([("text", label) for label in labels.split()])
    assert [row.label for row in source.examples(2, names).usable] == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "text,label\na,good\nb,bad\n", r"row 1 .*'good'.*--label-names"),
        ("a.csv", "text,label\na,1\nb,2\n", r"row 2 .*--label-names"),
        ("a.csv", "text,label\na,-1\nb,1\n", r"row 1 .*--label-names"),
        ("a.csv", "text,label\na,1\nb,\n", r"row 2 .* no label"),
        ("a.csv", "text,review,label\na,b,1\n", "--text-columns"),
        ("a.csv", "text,class,target\na,0,1\n", "--label-column"),
        ("a.csv", "good film,1\nbad film,0\n", "header"),
        ("a.csv", "text,text,label\na,b,1\n", "two columns"),
        ("a.csv", "text,label\na,1\nb, c,0\n", "line 3"),
        ("a.csv", 'text,label\na,1\n"b,0\nc,1\n', "line 3"),
        ("a.tsv", 'text\tlabel\n"a\t1\nb"\t0\n', "row 1"),
        ("a.csv", "text,label\ncafé,1\n".encode("cp1252"), "line 2 is not UTF-8"),
        ("a.csv", "text,label\n", "no rows"),
        ("a.csv", "", "no rows"),
        ("a.jsonl", '{"text": "a", "label": 1}\n{"text', "line 2"),
        ("a.jsonl", '{"text": "a", "label": 1}\n{"text": null, "label": 0}', "row 2"),
        ("a.jsonl", '{"text": "\\ud800", "label": 1}', "surrogate"),
        ("a.parquet", "nonsense", r"a\.parquet"),
        ("a.xlsx", "", "must end in"),
    ],
)
def test_ambiguity_and_damage_name_their_place(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message) as error:
        read(tmp_path, name, content).all_usable()
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("labels", "head", "expected"),
    [
        ([0, 2, 1], (2, NAMES), (3, None)),
        ([1, 0], (2, NAMES), (2, NAMES)),
        (["Spam", "ham"], None, (2, ["ham", "Spam"])),
        (["Spam", "ham"], (2, None), (2, None)),
        ([10, 1, 2], None, (3, ["1", "2", "10"])),
        ([True, False], None, (2, ["False", "True"])),
    ],
)
def test_classes_for_training(labels, head, expected):
    assert classes_for_training(labels, None, None, head) == expected


def test_data_with_no_text_at_all_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"every text in the columns \['text'\] is empty"):
        read(tmp_path, "a.csv", "text,label\n,1\n ,0\n")
    assert pairs(read(tmp_path, "a.csv", "text,label\n,1\nfine,0\n")) == [("", 1), ("fine", 0)]
    untitled = read(tmp_path, "a.csv", "text1,text2,label\n,good,1\n,bad,0\n")
    assert pairs(untitled) == [("", "good", 1), ("", "bad", 0)]
