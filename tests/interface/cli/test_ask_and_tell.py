import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.commands import bocli, configure, process, trials

pytestmark = pytest.mark.usefixtures("configured")


@pytest.mark.parametrize(
    ("words", "message"),
    [("1 ff=1 g=1", "Did you mean 'f'"), ("1 f=1", "value for g"), ("1 f=1,234 g=1", "could be"), ("7 --failed", "7")],
)
def test_a_slip_in_tell_records_nothing(words, message):
    configure(constraints=["g <= 1"])
    bocli("ask")
    assert message in bocli("tell", *words.split(), code=2)
    assert trials()[0].status == "asked"
    assert "failed (f is nan)" in bocli("tell", 1, "f=nan", "g=1")


def test_ask_prints_a_choice_with_every_character():
    configure(parameters={"size": {"choices": ["10\xa0mm"]}})
    assert bocli("ask") == "trial 1: 'size=10\xa0mm'\n"


def test_help_and_tell_load_no_numpy():
    bocli("ask")
    for words in (["--help"], ["tell", "c.yaml", "1", "f=1"]):
        call = [sys.executable, "-X", "importtime", "-m", "bocli", *words]
        assert "numpy" not in subprocess.run(call, check=True, capture_output=True, text=True).stderr


def ask_and_tell(_):
    (asked,) = json.loads(process("ask", "--json"))
    process("tell", str(asked["trial"]), f"f={asked['parameters']['x']}")
    return asked["trial"]


@pytest.mark.slow
def test_twenty_processes_beside_a_live_run_lose_nothing():
    waiting = "until [ -e go ]; do sleep 0.1; done; echo f={{x}}"
    configure(command=waiting, timeout=300, budget=25, search={"design_size": 25}, seed=None)
    with ThreadPoolExecutor(21) as pool:
        running = pool.submit(process, "run")
        try:
            numbers = list(pool.map(ask_and_tell, range(20)))
        finally:
            Path("go").touch()
        running.result()
    assert len(set(numbers)) == 20
    assert len({trial.parameters["x"] for trial in trials()}) == 25
    assert all(trial.outputs["f"] == trial.parameters["x"] for trial in trials())
