import base64
import hashlib
import re
from collections import Counter
from html.parser import HTMLParser

import numpy as np
import pytest
from toys import REVIEWS, WordWeights, self_labelled

from textattack_bff import attack_text, compare_runs, evaluate_robustness
from textattack_bff.evaluation.report import charts, wording
from textattack_bff.evaluation.report.edited_text import edited_html, edited_line, visible_html
from textattack_bff.evaluation.results.summary import Summary
from textattack_bff.text.unseen import printable

ORDINARY = [
    "Это очень хороший фильм, лучше чем Netflix",
    "यह फ़िल्म बहुत अच्छी है, क्\u200dष",
    "این فیلم را نمی\u200cخواهم",
    "סרט טוב!\u200f",
    "ภาพยนตร์\u200bดี",
    "Größe, naïve, tiếng Việt, 5 μm, TNFα, Tシャツ",
    "👩\u200d👩\u200d👧 ❤\ufe0f\u200d🔥 👍🏽 1\ufe0f\u20e3",
    "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
    "two\r\nlines\tand\u00a0more",
]


def needs_plain_good(texts):
    return np.array([[0, 2 if "good" in text and text.isascii() else -2] for text in texts])


def parsed(page):
    tags, words, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append(tag)
    parser.handle_data = words.append
    parser.feed(page)
    return Counter(tags), "".join(words)


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_text_looks_ordinary(text):
    assert printable(text) == visible_html(text) == text


@pytest.mark.parametrize(
    ("text", "original", "shown"),
    [
        ("go\u200bod", "", r"go\u200bod"),
        ("go\u200dod\u00ad\U000e0041", "", r"go\u200dod\xad\U000e0041"),
        ("a \u202edoog\u202c\rb", "", r"a \u202edoog\u202c\x0db"),
        ("a g\u043eod film", "", r"a g\u043eod film"),
        ("хор\x6fший", "", r"хор\x6fший"),
        ("\u0441\u043e\u0440", "cop", r"\u0441\u043e\u0440"),
        ("\u0261ood", "good", r"\u0261ood"),
        ("\U0001d420ood", "good", r"\U0001d420ood"),
        ("अच्\u200dछी", "अच्छी", r"अच्\u200dछी"),
        ("хорощий", "хороший", "хорощий"),
        ("góod", "good", "góod"),
        ("Straße", "Weg", "Straße"),
    ],
)
def test_what_a_reader_would_miss_is_spelled_out(text, original, shown):
    assert printable(text, original) == shown
    assert visible_html(text, original).count("<mark") == shown.count("\\")


@pytest.mark.parametrize(
    ("start", "end", "replacement", "shown"),
    [
        (0, 0, "Hello there. ", "[+ Hello there.] so bad"),
        (6, 6, ". Bye", "so bad[+ . Bye]"),
        (2, 3, "", "so[␣ → ]bad"),
        (3, 6, "badd", "so [bad → badd]"),
        (0, 6, "s o   b a d", "[so bad → s o   b a d]"),
        (0, 6, f"{'x' * 64_000} so bad", f"[+ {'x' * 48}… (64,000 characters)] so bad"),
        (0, 6, "a b so bad c d", "[+ a b] so bad [+ c d]"),
        (0, 6, "\u200b" * 30, "[so bad → " + "\\u200b" * 24 + "… (30 characters)]"),
    ],
    ids=range(8),
)
def test_only_what_changed_is_shown_and_briefly(start, end, replacement, shown):
    swap = {"column": "text", "start": start, "end": end, "word": "so bad"[start:end]}
    swaps = [swap | {"replacement": replacement}]
    assert edited_line("so bad", "text", swaps) == shown
    tags, _ = parsed(page := edited_html("so bad", "text", swaps))
    assert tags["del"] == shown.count("→") and len(page) < 2000


def test_the_edits_chart_counts_the_breaks_within_each_limit(run):
    summary, records = run(WordWeights(), self_labelled(WordWeights()), detect=1)
    harmful = [each for each in records if each["label"] == 1]
    edits = Counter(len(each["swaps"]) for each in harmful if each["status"] == "broken")
    (line,) = charts.edits_chart(Summary.from_json(summary), {"strict": edits}).lines.values()
    assert len(line) > 2
    for allowed, point in enumerate(line):
        falls = [r["status"] == "misclassified" or 0 < len(r["swaps"]) <= allowed for r in harmful]
        assert point.y == pytest.approx(1 - np.mean(falls))
    assert (line[0].y, line[-1].y) == tuple(
        summary["guard"][k] for k in ("recall", "robust_recall")
    )


def test_several_spaces_share_a_report_and_a_table(space):
    rows = [("a good film", 1), ("good \u202estory", 0), ("slow", 0)]
    result = evaluate_robustness(needs_plain_good, rows, space="appended,disguise", **space)
    assert wording.threat_table(Summary.from_json(result))[2:] == [
        [name, "1", "66.7%", f"{part['proven_robust']:.1%}", limit]
        for name, part, limit in [
            ("disguise", result["spaces"]["disguise"], "up to 30% of the words, rounded up"),
            ("worst case", result, "each threat's"),
        ]
    ]
    _, words = parsed(result.report)
    assert words.index("Robust accuracy by threat") < words.index("on the original texts")
    assert "U+202E" in words and "\u202e" not in result.report
    first = result.examples.iloc[0]
    assert (first.space, first.disguise_status) == ("disguise", "broken")
    assert first.adversarial == first.disguise_adversarial != first.text
    assert first.appended_status != "broken"


def test_a_long_list_gets_one_script_which_the_policy_names(space):
    nasty = "</script><script>alert(1)</script> <img src=x> {{ 7 * 7 }}"
    rows = [(f"good {nasty} {n}", 1) for n in range(60)] + [("bad", 0)]
    weak = evaluate_robustness(needs_plain_good, rows, query_budget=20, **space)
    strong = evaluate_robustness(
        lambda texts: np.array([[0, 2 if "alert" in text else -2] for text in texts]),
        rows,
        query_budget=20,
        **space,
    )
    for page in (weak.report, compare_runs(weak, strong).report):
        tags, words = parsed(page)
        assert (tags["script"], tags["img"], words.count(nasty)) == (1, 0, 60)
        (script,) = re.findall("<script [^>]*>(.*?)</script>", page, re.DOTALL)
        hashed = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
        assert f"script-src 'sha256-{hashed}'\"" in page


def test_the_report_says_how_the_model_was_reached(space):
    def labels(texts):
        return ["no" if "bad" in text else "yes" for text in texts]

    rows, names = [(text, labels([text])[0]) for text, _ in REVIEWS[:8]], ["no", "yes"]
    options = {"label_names": names, "query_budget": 20, "normalize": True}
    _, words = parsed(evaluate_robustness(labels, rows, **options, **space).report)
    assert "Only labels were seen" in words and "behind normalize_text" in words


def test_one_text_in_several_spaces(space):
    def model(texts):
        return np.array([[0, 2 if t.isascii() and len(t.split()) < 7 else -2] for t in texts])

    options = space | {"max_rate": None}
    result = attack_text(model, "a good film", space="appended,disguise", **options)
    assert (result.status, result.space, len(result.swaps)) == ("broken", "disguise", 1)
    assert result.queries == sum(each.queries for each in result.spaces.values())
    assert re.match(
        r"appended, broken: 1 → 0\na good film( \[\+ \w+\]){4}\ndisguise, ", str(result)
    )
    behind = attack_text(needs_plain_good, "go\u200bod", space="strict", normalize=True, **options)
    assert (behind.prediction, behind.spaces) == ("1", {})
    assert "U+200B" in behind._repr_html_() and r"\u200b" in str(behind)
