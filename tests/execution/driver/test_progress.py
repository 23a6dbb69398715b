import subprocess
import sys
from pathlib import Path

import pytest

from bocli.config.load import load_config
from bocli.execution.driver import progress
from bocli.execution.driver.progress import Adviser, quick_advice
from bocli.study.study import Study
from tests.commands import bocli, configure, imported

pytestmark = pytest.mark.usefixtures("configured")

BOWL = "awk -v x={{x}} 'BEGIN { print \"f =\", 1 + (x - 0.3)^2 }'"
UNLIKELY = "More runs are unlikely to pay."


def study():
    return Study(load_config("c.yaml"))


def converged():
    imported("x,f\n" + "".join(f"{x},{(x - 0.3) ** 2}\n" for x in (0, 1, 0.5, 0.8, 0.1, 0.3, 0.2, 0.4, 0.6, 0.7, 0.9)))


@pytest.mark.slow
def test_run_status_and_the_report_give_one_verdict_and_status_needs_no_numpy_for_it():
    configure(command=BOWL, budget=14)
    (line,) = (line for line in bocli("run").splitlines() if line.startswith(UNLIKELY))
    call = [sys.executable, "-X", "importtime", "-m", "bocli", "status", "c.yaml"]
    status = subprocess.run(call, check=True, capture_output=True, text=True)
    assert f"Outlook: {line}" in status.stdout and "numpy" not in status.stderr
    page = Path(bocli("report").strip()).read_text()
    assert "Probably not" in page and line.removeprefix(UNLIKELY).split(".")[0].strip() in page


def test_without_a_driver_status_computes_the_advice_and_writes_nothing(monkeypatch):
    converged()
    before = set(Path("c.study").iterdir())
    assert UNLIKELY in bocli("status")
    assert set(Path("c.study").iterdir()) == before
    monkeypatch.setattr(progress, "_MOST_FOR_STATUS", 10)
    assert "Outlook" not in bocli("status")


def test_stored_advice_is_dropped_when_the_results_or_the_config_change(monkeypatch):
    converged()
    monkeypatch.setattr(progress, "_MOST_FOR_STATUS", 0)
    assert Adviser(study()).advise().startswith(UNLIKELY)
    assert quick_advice(study(), driven=False).startswith(UNLIKELY)
    imported("x,f\n0.95,-5\n")
    assert quick_advice(study(), driven=False) == ""
    assert quick_advice(study(), driven=True).startswith(UNLIKELY)
    configure(objectives={"f": "maximize"})
    assert quick_advice(study(), driven=True) == ""


@pytest.mark.parametrize("text", ["", "[]", "{}"])
def test_a_damaged_record_is_ignored(text):
    converged()
    Path("c.study/.advice.json").write_text(text)
    assert UNLIKELY in bocli("status")


def test_a_live_driver_stores_advice_only_when_it_is_due(monkeypatch):
    converged()
    adviser = Adviser(study())
    adviser.refresh()
    assert quick_advice(study(), driven=True) == ""
    monkeypatch.setattr(adviser, "_due", 0.0)
    adviser.refresh()
    assert quick_advice(study(), driven=True).startswith(UNLIKELY)
