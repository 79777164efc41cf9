"""Several processes, and writes that fail."""

import json
import resource
import signal

import pytest
import torch
from toys import launch_two

from textattack_bff import files
from textattack_bff.errors import InputError
from textattack_bff.runs import processes

SCRIPT = """
import json, os, sys, time
from pathlib import Path
from textattack_bff.errors import InputError
from textattack_bff.runs import processes as p

folder, rank, seen = Path(sys.argv[1]), int(os.environ["RANK"]), []

def alone(marker):
    if rank == 0:
        patience, p._ARRIVAL_SECONDS = p._ARRIVAL_SECONDS, 2
        try:
            p.require_all_ranks()
        except InputError as error:
            seen.append(str(error))
        p._ARRIVAL_SECONDS = patience
        (folder / marker).touch()
    while not (folder / marker).exists():
        time.sleep(0.05)

alone("before joining")
p.require_all_ranks()
alone("after joining")
p.require_all_ranks()
try:
    with p.refusing_together():
        if rank == 0:
            raise InputError("no")
except InputError as error:
    seen.append(str(error))
seen += [p.gathered([rank] * (rank + 1)), p.from_main(rank)]
(folder / f"{rank}.json").write_text(json.dumps(seen))
"""


def test_no_process_waits_for_one_that_refused_or_never_came(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    launch_two(tmp_path / "script.py", tmp_path)
    main, other = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in (0, 1))
    assert ["every rank" in message for message in main[:2]] == [True, True]
    assert main[2:] == other == ["no", [0, 1, 1], 0]


@pytest.fixture
def two_old_cards(monkeypatch):
    """Two RTX 40 cards under a driver that Accelerate refuses."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr("accelerate.state.check_cuda_p2p_ib_support", lambda: False)


@pytest.mark.parametrize(
    ("environment", "device"),
    [
        ({}, "cuda:0"),
        ({"TA_DEVICE": "cuda:1"}, "cuda:1"),
        ({"TA_DEVICE": "cpu"}, "cpu"),
        ({"ACCELERATE_USE_CPU": "True"}, "cpu"),
    ],
)
def test_one_process_gets_the_chosen_device(environment, device, two_old_cards, monkeypatch):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    state = processes.processes()
    assert (state.device, state.process_index, state.num_processes) == (torch.device(device), 0, 1)


def test_a_failed_write_names_its_file_and_keeps_the_old_one(tmp_path):
    path = tmp_path / "summary.json"
    files.write_json(path, "old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(InputError, match=r"summary\.json: File too large$"):
            files.write_json(path, "new" * 1000)
        with pytest.raises(InputError, match=r"rows\.jsonl: File too large$"):
            files.append_jsonl(tmp_path / "rows.jsonl", ["new" * 1000])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert json.loads(path.read_text()) == "old"
    assert {file.name for file in tmp_path.iterdir()} == {"summary.json", "rows.jsonl"}
