import json

import pytest
from hypothesis import settings
from toys import DICTIONARY, REVIEWS, read_jsonl, tiny_bert

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def synonyms(tmp_path_factory):
    path = tmp_path_factory.mktemp("dictionary") / "synonyms.json"
    path.write_text(json.dumps(DICTIONARY))
    return str(path)


@pytest.fixture
def space(synonyms, tmp_path):
    """Options for a space that needs no filter model."""
    store = str(tmp_path / "spaces.sqlite")
    return {"synonyms": synonyms, "space_filters": "none", "max_rate": 0.3, "space_store": store}


@pytest.fixture
def space_flags(space):
    return [f"--{name.replace('_', '-')}={value}" for name, value in space.items()]


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    for part in tiny_bert():
        part.save_pretrained(folder)
    return str(folder)


@pytest.fixture
def wrapper():
    from textattack.models.wrappers import HuggingFaceModelWrapper

    return HuggingFaceModelWrapper(*tiny_bert())


@pytest.fixture
def data_file(tmp_path):
    path = tmp_path / "reviews.jsonl"
    path.write_text("".join(json.dumps({"text": t, "label": y}) + "\n" for t, y in REVIEWS))
    return str(path)


@pytest.fixture
def run(space, tmp_path):
    """Runs `evaluate_robustness`, and returns its summary and records."""
    from textattack_bff import evaluate_robustness

    def evaluate(model, rows, folder="run", **options):
        summary = evaluate_robustness(model, rows, output_dir=tmp_path / folder, **space | options)
        assert summary == json.loads((tmp_path / folder / "summary.json").read_text())
        return summary, read_jsonl(tmp_path / folder / "examples.jsonl")

    return evaluate


@pytest.fixture
def command():
    from textattack_bff.cli.main import main

    return lambda *arguments: main([str(each) for each in arguments])


@pytest.fixture
def refusal(command, capsys):
    """Runs a command that must fail, and returns its one line of error."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            command(*arguments)
        assert stop.value.code == 2
        last = capsys.readouterr().err.splitlines()[-1]
        assert last.startswith("textattack-bff: error: ")
        return last

    return run
