"""Edits of trials.csv and of the config, with real drivers and solvers."""

import json

import pytest

from bocli.config.load import load_config
from bocli.study.study import Study
from bocli.study.verdict import Outcome
from bocli.trial import Status
from tests.bench import GATED, ledgered, until

pytestmark = pytest.mark.slow
X = {"x": {"min": 0, "max": 10}}


def test_a_copy_from_between_two_runs_is_saved_with_notes_during_the_second(bench):
    bench.configure(ledgered("[ {{x}} != 4 ] || until [ -e {{config_dir}}/go ]; do sleep 0.05; done"), [1, 2, 3, 4, 5])
    bench.call("run", "--budget", "2")
    header, first, second = (bench.study / "trials.csv").read_text().splitlines()
    driver = bench.spawn()
    bench.await_starts(4)
    bench.write("saved", f"{header},notes\n{first},good\n{second},\n").replace(bench.study / "trials.csv")
    assert len(Study(load_config(bench.config)).read()) == 4
    bench.write("go", "")
    assert driver.wait() == 0
    bench.assert_each_ran_once(5)
    assert bench.column("notes") == ["good", "", "", "", ""]


def test_a_row_that_breaks_a_constraint_stops_no_command(bench):
    bench.configure(GATED, [1, 2], constraints=["x <= 5"])
    driver = bench.spawn()
    bench.await_starts(1)
    with (bench.study / "trials.csv").open("a") as stream:
        stream.write(",,9\n")
    until(lambda: "trials.csv:3: this pending row breaks" in bench.log())
    assert "trials.csv:3" in bench.call("status")
    bench.call("stop")
    driver.wait()
    until(lambda: not bench.processes())
    assert bench.log().count("is skipped") == 1
    bench.write("go", "")
    bench.call("run")
    assert (bench.column("x"), bench.column("status")) == (["1", "2", "9"], ["done", "done", ""])


@pytest.mark.parametrize("typed", ["2,runing,2,", "1,running,2,", "22,running,2,", "2,running,2o,", '2,running,"2,'])
def test_a_damaged_row_does_not_cost_its_running_trial(bench, typed):
    bench.configure(GATED, [1, 2, 3], parallel=2)
    driver = bench.spawn()
    bench.await_starts(2)
    bench.edit("2,running,2,", typed)
    until(lambda: "trials.csv:3" in bench.log())
    bench.write("go", "")
    assert driver.wait() == 0
    trials = Study(load_config(bench.config)).read()
    assert [(trial.id, trial.outputs["value"]) for trial in trials] == [(1, 1), (2, 2), (3, 3)]
    assert len(bench.ledger("start")) == 3
    assert typed in (bench.study / "trials.csv").read_text().splitlines()[-1]


@pytest.mark.parametrize(
    ("command", "keys"),
    [
        ("echo {{r}}", {}),
        ("echo {{area}}", {}),
        ("echo $R", {"env": {"R": "{{r}}"}}),
        ("cat input", {"template": "case"}),
    ],
)
def test_a_constant_that_reaches_the_solver_keeps_its_value_in_earlier_trials(bench, command, keys):
    bench.write("case/input", "{{r}}\n")
    bench.configure(command, [1], derived={"r": 1, "area": "r * x", "price": 2}, **keys)
    bench.call("run")
    bench.configure(command, [1, 2], derived={"r": 1.6, "area": "r * x", "price": 3}, **keys)
    assert Study(load_config(bench.config)).read().get(1).outputs["r"] == 1
    assert "Earlier trials keep the r that they ran with" in bench.call("run")
    assert [bench.column(name)[:2] for name in ("r", "area", "price")] == [["1", "1.6"], ["1", "3.2"], ["3", "3"]]
    bench.configure(command, parameters=X | {"r": {"min": 1, "max": 2}}, derived={"area": "r * x"}, **keys)
    bench.call("ask")
    assert bench.column("r")[:2] == ["1", "1.6"]


def test_a_changed_formula_that_reaches_the_solver_applies_to_new_runs_only(bench):
    bench.configure("echo {{h}}", [1, 2], derived={"h": "2 * x"})
    bench.call("run")
    bench.configure("echo {{h}}", [1, 2], derived={"h": "3 * x"})
    bench.edit("2,done", "2,pending")
    bench.call("run")
    assert bench.column("h") == bench.column("value") == ["2", "6", "3"]


def test_an_absent_template_keeps_its_stored_digests(bench):
    template = bench.write("input", "{{x}}\n")
    bench.configure("cat input", [1], template="input")
    bench.call("run")
    template.unlink()
    assert Study(load_config(bench.config)).config_changes() == []


def with_a_running_trial(bench, **keys):
    bench.configure(
        "echo {{r}}",
        [1, 2],
        derived={"r": 1, "k": 1, "cost": "k * r * value"},
        objectives={"value": "minimize"},
        **keys,
    )
    old = Study(load_config(bench.config))
    old.ask(Status.RUNNING)
    assert old.superseded() == ""
    return old


def change(bench, **keys):
    bench.config.write_text(json.dumps(json.loads(bench.config.read_text()) | {"start": []} | keys))
    bench.call("ask")


def finish(old):
    with old.editing() as history:
        history.put(old.record(history.get(1), Outcome({"value": 5})))


def test_an_older_config_neither_sees_nor_changes_rows_with_a_new_parameter(bench):
    old = with_a_running_trial(bench)
    change(bench, parameters=X | {"z": {"min": 0, "max": 10, "was": 2}})
    with (bench.study / "trials.csv").open("a") as stream:
        stream.write(",,3,10\n,done,4,10,-99\n")
    before = (bench.study / "trials.csv").read_text().splitlines()
    assert "parameters (z)" in old.superseded()
    finish(old)
    assert [trial.id for trial in old.read()] == [trial.id for trial in old.best()] == [1]
    after = (bench.study / "trials.csv").read_text().splitlines()
    assert after[1].startswith("1,done,1,2,5,") and after[:1] + after[2:] == before[:1] + before[2:]
    assert Study(load_config(bench.config)).read().get(3).parameters == {"x": 3, "z": 10}


def test_an_older_config_records_what_ran_and_leaves_newer_formulas_to_the_next_write(bench):
    old = with_a_running_trial(bench)
    change(bench, derived={"r": 1.6, "k": 10, "cost": "k * r * value", "twice": "2 * cost"})
    assert "derived (r, k, twice)" in old.superseded()
    finish(old)
    columns = [bench.column(name) for name in ("r", "k", "cost", "twice")]
    assert columns == [["1", "1.6"], ["10", "10"], ["", ""], ["", ""]]
    newer = Study(load_config(bench.config))
    assert newer.read().get(1).outputs == {"value": 5, "r": 1, "k": 10, "cost": 50, "twice": 100}
    newer.tell(2, None)
    columns = [bench.column(name) for name in ("r", "k", "cost", "twice")]
    assert columns == [["1", "1.6"], ["10", "10"], ["50", ""], ["100", ""]]


def test_an_older_config_records_its_trial_after_a_parameter_is_removed(bench):
    old = with_a_running_trial(bench)
    change(bench, parameters={"r": {"min": 2, "max": 3}}, derived={})
    finish(old)
    first, second = bench.rows()
    assert (first["status"], first["x"], first["r"], second["x"]) == ("done", "1", "1", "")
    assert float(second["r"]) >= 2


def test_an_older_config_derives_by_a_formula_that_is_still_the_same(bench):
    old = with_a_running_trial(bench)
    change(bench, derived={"r": 1.6, "k": 1, "cost": "k * r * value"})
    finish(old)
    assert (bench.column("r")[0], bench.column("cost")[0]) == ("1", "5")


def test_a_new_budget_or_constraint_supersedes_nothing(bench):
    old = with_a_running_trial(bench)
    change(bench, budget=9, constraints=["x <= 9"])
    assert old.superseded() == ""
