"""Partial, rejected and dropped trials, from the file to the models."""

import json
from pathlib import Path

import numpy as np
import pytest

from bocli.config.load import load_config
from bocli.engine.surrogate.observe import observe
from bocli.problem.budget import budget_spent
from bocli.study.study import Study
from bocli.trial import History, Origin, Status, Trial
from tests.commands import X, bocli, configure, trials

GATED = {"constraints": ["gap >= 0"], "budget": 10}
ROWS = [
    Trial(1, Status.DONE, {"x": 0.1}, {"f": 3.0, "gap": 1.0}, Origin.DESIGN, seconds=9.0),
    Trial(2, Status.DONE, {"x": 0.2}, {"f": 2.0, "gap": 0.8}, Origin.DESIGN, seconds=9.0),
    Trial(3, Status.PARTIAL, {"x": 0.4}, {"f": 1.0}, Origin.MODEL, seconds=1.0),
    Trial(4, Status.REJECTED, {"x": 0.9}, {"gap": -0.6}, Origin.MODEL, seconds=0.1),
    Trial(5, Status.DROPPED, {"x": 0.5}, {"f": -9.0, "gap": 5.0}, Origin.MODEL),
    Trial(6, Status.PARTIAL, {"x": 0.3}, {"gap": 0.6}, Origin.IMPORT),
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def record(rows, **keys):
    configure(**GATED | keys)
    with Study(load_config("c.yaml")).editing() as history:
        for trial in rows:
            history.put(trial)


def modelled(dataset, name):
    return dataset.ids[dataset.observations(name).rows].tolist()


def test_each_informs_the_models_that_it_can_and_none_is_best_or_a_crash():
    problem = load_config(X | {"constraints": ["gap >= 0", "seconds <= 20"]}).problem
    dataset = observe(problem, History(ROWS))
    assert [modelled(dataset, name) for name in ("f", "gap", "seconds")] == [[1, 2, 3], [1, 2, 4, 6], [1, 2]]
    assert not dataset.crashed.any()
    assert dataset.ids[dataset.feasible].tolist() == [1, 2]
    assert dataset.progress.spent == budget_spent(problem, ROWS) == 3


def test_a_failed_trials_finished_cases_are_data():
    cases = {"cases": {"a": {"w": 1}, "b": {"w": 2}}, "outputs": {"cd": {}, "cm": {}}, "derived": {"f": "sum(w * cd)"}}
    problem = load_config(X | cases).problem
    whole = {"cd[a]": 1.0, "cm[a]": 2.0, "cd[b]": 3.0, "cm[b]": 4.0}
    kept = [whole, {name: whole[name] for name in ("cd[a]", "cm[a]", "cd[b]")}, {"cd[a]": 1.0}]
    rows = [
        Trial(number, Status.FAILED, {"x": 0.5}, problem.outputs_of({"x": 0.5}, outputs, None))
        for number, outputs in enumerate(kept, 1)
    ]
    dataset = observe(problem, History(rows))
    assert [modelled(dataset, name) for name in ("cd[a]", "cm[a]", "cd[b]", "f")] == [[2], [2], [], []]
    assert dataset.crashed.all()


def test_an_error_bar_reaches_what_is_derived_from_its_output():
    problem = load_config(X | {"outputs": {"a": {}, "b": {}}, "derived": {"f": "3 * a + b"}}).problem
    outputs = problem.outputs_of({"x": 0.5}, {"a": 1.0, "b": 1.0, "sd(a)": 1.0, "sd(b)": 4.0}, None)
    rows = [Trial(1, Status.PARTIAL, {"x": 0.5}, outputs), Trial(2, Status.DONE, {"x": 0.1}, {"a": 0, "b": 0, "f": 0})]
    dataset = observe(problem, History(rows))
    np.testing.assert_allclose([dataset.observations(name).error_bars for name in "abf"], [[1, 0], [4, 0], [5, 0]])


@pytest.mark.parametrize("row", ROWS[2:5], ids=lambda row: row.status)
def test_such_a_row_is_read_back_as_it_was_written(row):
    record([*ROWS[:2], row])
    assert trials()[-1] == row


def test_they_are_counted_only_where_there_is_one():
    record(ROWS[:2])
    usual = {"done", "failed", "running", "uncollected", "pending", "asked"}
    assert set(json.loads(bocli("status", "--json"))["counts"]) == usual
    record(ROWS[2:4])
    assert set(json.loads(bocli("status", "--json"))["counts"]) == usual | {"partial", "rejected"}
    record(ROWS[4:])
    status = bocli("status")
    assert "2 done, 2 partial, 1 rejected, 1 dropped" in status
    assert "3 of 10 spent" in status
    assert json.loads(bocli("best", "--json"))[0]["trial"] == 2
    bocli("report", "-o", "r.html")
    assert "2 partial · 1 rejected · 1 dropped" in Path("r.html").read_text()


def test_a_rejected_or_dropped_point_is_not_proposed_again():
    rows = [
        Trial(1, Status.DONE, {"x": 0}, {"f": 3.0, "gap": 1.0}),
        Trial(2, Status.DONE, {"x": 1}, {"f": 2.0, "gap": 1.0}),
        Trial(3, Status.REJECTED, {"x": 2}, {"gap": -1e-9}),
        Trial(4, Status.DROPPED, {"x": 3}),
    ]
    record(rows, parameters={"x": {"choices": [0, 1, 2, 3]}}, search={"noise": 0.1})
    assert {each["parameters"]["x"] for each in json.loads(bocli("ask", "-n", 2, "--json"))} == {0, 1}
