"""A served model's answers in a run's folder, so that none is paid for twice."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from textattack_bff.digests import digest
from textattack_bff.errors import InputError, option
from textattack_bff.files import Journal
from textattack_bff.search.graph import RepeatQuery, TextQuery, text_of
from textattack_bff.space.space import ModelInput
from textattack_bff.victim.served.protocols.base import Answer

_SAMPLE_SIZE = 16


def key_of(query: TextQuery) -> str:
    return digest([text_of(query), query.number if isinstance(query, RepeatQuery) else 0])[:24]


class AnswerCache:
    """One model's answers in a folder. `identity` is a hash of all that is known to decide them."""

    def __init__(self, folder: Path, identity: str) -> None:
        self._folder = folder
        self._answers = Journal(folder, f"answers-{identity[:12]}")
        self._server = Journal(folder, f"server-{identity[:12]}")
        """It holds the model's name in the replies."""
        self._texts = Journal(folder, f"texts-{identity[:12]}")
        """It holds each text that was ever in the sample. Their number grows as a logarithm."""
        self._sampled = sorted(self._texts)[:_SAMPLE_SIZE]
        """The sample is the smallest keys, which as hashes are an even draw from the whole run."""
        self.inherited = len(self)
        """How many answers came from earlier runs, when the server may have held another model."""

    def __len__(self) -> int:
        return len(self._answers)

    def __contains__(self, key: str) -> bool:
        return key in self._answers

    def __getitem__(self, key: str) -> Answer:
        return Answer(*self._answers[key])

    def __iter__(self) -> Iterator[Answer]:
        return (Answer(*fields) for fields in self._answers.values())

    def check_model(self, model: str) -> None:
        """Refuses a reply that names another model than the earlier replies did."""
        if "model" not in self._server:
            self._server.add({"model": model})
        if model != (earlier := self._server["model"]):
            raise self.refusal(f"{earlier!r:.60}, but the server now has {model!r:.60}")

    def add(self, answers: Mapping[TextQuery, Answer]) -> None:
        by_key = {key_of(query): query for query in answers}
        self._answers.add({key: answers[query] for key, query in by_key.items()})
        texts = {
            key: query
            for key, query in by_key.items()
            if not isinstance(query, RepeatQuery) and answers[query].is_verdict
        }
        self._sampled = sorted({*self._sampled, *texts})[:_SAMPLE_SIZE]
        self._texts.add({key: texts[key] for key in self._sampled if key in texts})

    def sample(self) -> list[ModelInput]:
        """Returns a few texts that got a verdict, most of which are edited ones."""
        texts = (self._texts[key] for key in self._sampled)
        return [text if isinstance(text, str) else tuple(text) for text in texts]

    def read_others(self) -> None:
        self._answers.read_others()

    def refusal(self, model: str) -> InputError:
        return InputError(
            f"{self._folder} holds the answers of {model}; choose another {option('output_dir')}"
        )
