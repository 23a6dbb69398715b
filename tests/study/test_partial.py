"""Results with some outputs missing: told, imported and completed."""

import json
from pathlib import Path

import pytest

from bocli import InputError, Optimizer
from tests.commands import X, bocli, configure, imported, trials

TWO = {"constraints": ["lift >= 1"], "budget": 5}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    configure(**TWO)


def spent():
    return json.loads(bocli("status", "--json"))["spent"]


def rows():
    return [(trial.status, dict(trial.outputs)) for trial in trials()]


def test_a_told_part_costs_budget_is_not_best_and_is_completed_later():
    bocli("ask")
    assert "partial" in bocli("tell", 1, "f=2", code=2)
    assert bocli("tell", 1, "f=2", "--partial") == "trial 1: partial\n"
    assert spent() == 1
    bocli("best", code=1)
    assert "needs a value for lift" in bocli("tell", 1, "f=3", code=2)
    assert bocli("tell", 1, "lift=4") == "trial 1: done\n"
    assert (rows(), spent()) == ([("done", {"f": 2, "lift": 4})], 1)


@pytest.mark.parametrize(
    ("words", "status"),
    [("f=1 lift=2", "done"), ("f=nan", "failed"), ("f=200", "failed"), ("lift=0", "partial")],
)
def test_a_part_is_judged_by_what_it_has(words, status):
    configure(**TWO, fail_if=["f > 100"])
    bocli("ask")
    bocli("tell", 1, *words.split(), "--partial")
    assert trials()[0].status == status


@pytest.mark.parametrize("words", ["seconds=3 --partial", "--failed --partial", "--partial"])
def test_a_part_needs_an_output(words):
    bocli("ask")
    bocli("tell", 1, *words.split(), code=2)
    assert trials()[0].status == "asked"


def test_a_derived_objective_gets_its_value_with_the_last_part():
    optimizer = Optimizer(X | {"derived": {"f": "drag / lift", "twice": "2 * x"}})
    trial = optimizer.ask()
    with pytest.raises(InputError):
        optimizer.tell(trial.id, {"drag": 1})
    assert optimizer.tell(trial.id, {"drag": 1}, partial=True).status == "partial"
    assert optimizer.predict({"x": 0.5})["drag_mean"] == pytest.approx(1)
    assert optimizer.best() == []
    assert optimizer.tell(trial.id, {"lift": 4}).outputs["f"] == 0.25
    assert [best.id for best in optimizer.best()] == [trial.id]


def test_imported_parts_cost_nothing_and_are_added_once():
    table = "x,f,lift\n0.1,5,2\n0.2,1,\n0.3,,3\n0.4,,\n"
    assert "1 done, 0 failed." in imported(table)
    assert "0 done, 0 failed, 2 partial." in imported(table, "--partial")
    bocli("tell", 2, "lift=7")
    assert "Left 3 rows: already" in imported(table, "--partial")
    assert rows() == [("done", {"f": 5, "lift": 2}), ("done", {"f": 1, "lift": 7}), ("partial", {"lift": 3})]
    assert spent() == 0


def test_a_second_file_completes_the_first():
    assert "--partial" in imported("x,f\n0.1,5\n0.2,6\n", code=2)
    imported("x,f\n0.1,5\n0.2,6\n", "--partial")
    assert "Filled in new results for 1 row" in imported("x,lift\n0.1,2\n", "--partial")
    imported("x,f,lift\n0.2,9,1\n")
    assert rows() == [("done", {"f": 5, "lift": 2}), ("partial", {"f": 6}), ("done", {"f": 9, "lift": 1})]


def test_another_studys_statuses_are_kept():
    table = "trial,status,x,f,lift,origin,note\n"
    table += "1,partial,0.1,5,2,model,\n2,rejected,0.2,,0,model,thin\n3,dropped,0.3,,,model,\n"
    assert "0 done, 0 failed, 1 partial, 1 rejected." in imported(table)
    imported(table)
    assert rows() == [("partial", {"f": 5, "lift": 2}), ("rejected", {"lift": 0})]
    assert trials()[1].note == "thin"
    assert "is unknown" in imported("status,x,f,lift\nrejected,0.2,1,0\n", code=2)


def test_a_column_added_to_a_stale_copy_does_not_undo_the_completion():
    bocli("ask")
    bocli("tell", 1, "f=2", "--partial")
    stale = Path("c.study/trials.csv").read_text()
    bocli("tell", 1, "lift=4")
    bocli("ask")
    Path("c.study/trials.csv").write_text(stale.replace("\n", ",mine\n"))
    bocli("ask")
    assert rows()[0] == ("done", {"f": 2, "lift": 4})
