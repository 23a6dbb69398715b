"""`stop: {converged: true}`, with a real command."""

import numpy as np
import pytest

from tests.commands import bocli, configure, imported, trials

PLANE = {"x": {"min": 0, "max": 1}, "y": {"min": 0, "max": 1}}
BOWL = "echo f = {{cosh(3 * (x - 0.3)) + (y - 0.6)**2}}"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("parallel", [1, 3])
@pytest.mark.slow
def test_a_converged_study_explores_and_then_ends_for_good(parallel):
    configure(parameters=PLANE, command=BOWL, budget=80, parallel=parallel, stop={"converged": True})
    assert "converged" in bocli("run")
    ended = [trial for trial in trials() if trial.status.ended]
    assert 13 <= len(ended) <= 45
    assert min(trial.outputs["f"] for trial in ended) == pytest.approx(1, abs=1e-3)
    assert min(np.hypot(each.parameters["x"] - 0.3, each.parameters["y"] - 0.6) for each in ended[-3:]) > 0.1
    assert "converged" in bocli("run")
    assert ended == [trial for trial in trials() if trial.status.ended]


@pytest.mark.slow
def test_a_study_that_still_gains_goes_on():
    valley = "echo f = {{100 * (u[1] - u[0]**2)**2 + 100 * (u[3] - u[2]**2)**2 + (1 - u[0])**2 + (1 - u[2])**2}}"
    configure(parameters={"u": {"size": 4, "min": -2, "max": 2}}, command=valley, budget=20, stop={"converged": True})
    assert "converged" not in bocli("run")
    assert len(trials()) == 20


@pytest.mark.parametrize("goal", ["learn", "minimize"])
def test_imported_rows_do_not_end_a_study_before_its_first_run(goal):
    configure(parameters=PLANE, command=BOWL, objectives={"f": goal}, budget=3, stop={"converged": True})
    corner = 0.2 * np.random.default_rng(0).random((20, 2))
    imported("x,y,f\n" + "".join(f"{x},{y},{np.cosh(3 * (x - 0.3)) + (y - 0.6) ** 2}\n" for x, y in corner))
    assert "converged" not in bocli("run")
    assert len(trials()) == 23
