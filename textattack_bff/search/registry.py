"""The searches, under the names that `--attacks` takes."""

from textattack_bff.search.bff import BestFirst
from textattack_bff.search.exhaustive import exhaustive
from textattack_bff.search.genetic import Genetic
from textattack_bff.search.gradient import Gradient
from textattack_bff.search.graph import Search
from textattack_bff.search.greedy import greedy, optimistic
from textattack_bff.search.sampling import random_sampling
from textattack_bff.search.surrogate import Surrogate
from textattack_bff.search.textfooler import textfooler

SEARCHES: dict[str, Search] = {
    "bff": BestFirst(),
    "bff-beam2": BestFirst(beam_size=2),
    "bff-no-backtracking": BestFirst(backtracking=False),
    "textfooler": textfooler,
    "random": random_sampling,
    "greedy": greedy,
    "optimistic": optimistic,
    "genetic": Genetic(),
    "exhaustive": exhaustive,
    "surrogate": Surrogate(),
    "gradient": Gradient(),
}
