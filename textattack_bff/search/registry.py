"""The searches, under the names that `--attacks` takes."""

from functools import partial

from textattack_bff.search.algorithms.bff import BestFirst
from textattack_bff.search.algorithms.exhaustive import exhaustive
from textattack_bff.search.algorithms.genetic import Genetic
from textattack_bff.search.algorithms.gradient import gradient_search
from textattack_bff.search.algorithms.greedy import greedy, optimistic
from textattack_bff.search.algorithms.group_testing import group_testing
from textattack_bff.search.algorithms.label_only.search import label_only_search
from textattack_bff.search.algorithms.sampling import random_sampling
from textattack_bff.search.algorithms.surrogate import surrogate_search
from textattack_bff.search.algorithms.textfooler import textfooler
from textattack_bff.search.algorithms.word_first.search import word_first
from textattack_bff.search.graph import Search

SEARCHES = {
    "bff": Search(BestFirst()),
    "bff-beam2": Search(BestFirst(beam_size=2)),
    "bff-no-backtracking": Search(BestFirst(backtracking=False)),
    "textfooler": Search(textfooler),
    "random": Search(random_sampling, sees="disturbing"),
    "greedy": Search(greedy),
    "optimistic": Search(optimistic),
    "genetic": Search(Genetic()),
    "exhaustive": Search(exhaustive, sees="all"),
    "surrogate": Search(surrogate_search, guided=True),
    "gradient": Search(gradient_search, needs_gradients=True, guided=True),
    "word-first": Search(
        word_first,
        guided=True,
        steps_with_gradients=partial(word_first, gradients=True),
        sees="disturbing",
    ),
    "label-only": Search(label_only_search, guided=True, labels_only=True, judged_whole=True),
    "group-testing": Search(group_testing, guided=True, labels_only=True),
}
